"""What the commands share. A Refusal that escapes a command is printed, with exit status 2."""

import json
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

import tessera
from tessera import _text
from tessera._report import Report

EXIT_FINDING = 1
EXIT_REFUSED = 2
EXIT_PIPE_CLOSED = 141  # what a shell reports of a tool that SIGPIPE ends


def _state_encoding(context: typer.Context, encoding: str | None) -> None:
    context.with_resource(_text.stated_as(encoding))


# The option acts for as long as its command runs, which need not pass it on.
Encoding = Annotated[
    str | None,
    typer.Option(callback=_state_encoding, help="Of text files, like cp1250. Default: detected."),
]
Json = Annotated[bool, typer.Option("--json", help="Report as JSON.")]
ModelFile = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A .tsr, .tflite, .onnx or .tosa file.")
]
Threads = Annotated[int | None, typer.Option(help="Default: the CPUs that this process may use.")]
Kernels = Annotated[str, typer.Option(help=f"auto, {', '.join(tessera.kernel_sets())}.")]
Digest = Annotated[str | None, typer.Option(help="Refuse a model whose digest is not this one.")]
Starts = Annotated[
    list[str] | None, typer.Option("--inputs", help="Start the model at this tensor. Repeatable.")
]
Outputs = Annotated[
    list[str] | None, typer.Option("--outputs", help="Cut the model at this tensor. Repeatable.")
]
Shapes = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="NAME=1,3,8,8",
        help="An input's symbolic shape. 1..32 leaves an axis open, and 32..512:32 in steps.",
    ),
]
Rounding = Annotated[
    str | None, typer.Option(help="For TFLite: single, to match a single-rounding build.")
]
Scales = Annotated[
    str | None,
    typer.Option(
        help="For TFLite: float32, to match TFLite Micro up to 12 October 2026, "
        "or float64 for one from 17 October."
    ),
]


def new_app(**settings: Any) -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, **settings)


def _axis(text: str) -> int | range:
    """A size, or FIRST..LAST with an optional :STEP."""
    first, dots, rest = text.partition("..")
    last, colon, step = rest.partition(":")
    return range(int(first), int(last) + 1, int(step) if colon else 1) if dots else int(text)


def source_arguments(
    outputs: list[str] | None,
    shapes: list[str] | None,
    rounding: str | None,
    scales: str | None,
    starts: list[str] | None = None,
) -> dict[str, Any]:
    """What `tessera.load` takes for a source model, from the options above."""
    fixed = {}
    for given in shapes or ():
        name, _, extents = given.rpartition("=")
        try:
            fixed[name] = [_axis(extent) for extent in extents.replace("x", ",").split(",")]
        except ValueError:
            name = ""
        if not name:
            raise tessera.Refusal(
                "invalid_argument",
                f"--shape {given} is not like x=1,3,224,224 or x=1..32,3,224,224",
            )
    cuts = {"inputs": starts or None, "outputs": outputs or None}
    return {**cuts, "shapes": fixed, "rounding": rounding, "scales": scales}


def load_model(
    path: Path,
    outputs: list[str] | None = None,
    shapes: list[str] | None = None,
    rounding: str | None = None,
    scales: str | None = None,
    starts: list[str] | None = None,
    **settings: Any,
) -> tessera.Model:
    arguments = source_arguments(outputs, shapes, rounding, scales, starts)
    return tessera.load(path, **arguments, **settings)


def printable(value: object) -> str:
    """Text whose control characters, which a file's names may hold, cannot drive the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(value))


def say(line: object = "") -> None:
    print(printable(line))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A column whose title starts with ">" is aligned right. Cells are never read as markup."""
    table = Table(box=None, pad_edge=False)
    for title in columns:
        right = title.startswith(">")
        table.add_column(title.lstrip(">"), justify="right" if right else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(highlight=False, width=None if sys.stdout.isatty() else 1000).print(table)


def complain(refusal: tessera.Refusal, as_json: bool = False) -> None:
    print(f"tessera: {printable(refusal)}", file=sys.stderr)
    if as_json:
        print_json({"refusal": {"code": refusal.code, "message": refusal.message}})


def show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    kind = "note" if category is _text.Guess else category.__name__
    print(f"tessera: {kind}: {printable(message)}", file=sys.stderr)


def conclude(report: Report, as_json: bool) -> None:
    """Prints a checker's report. Anything short of a proof exits with status 1."""
    if as_json:
        print_json(report.to_dict())
    else:
        say(report)
    if report.verdict != "proved":
        raise typer.Exit(EXIT_FINDING)
