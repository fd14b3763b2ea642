"""What the commands that convert or run large models share."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import Progress

from tessera import _files, _text, text
from tessera._native import Refusal

_CHECKPOINT = (".json", ".safetensors", ".txt", ".jinja")  # the files in a folder that may be read

Source = Annotated[
    str,
    typer.Argument(metavar="MODEL", help="A hub name, a checkpoint's folder or a .tsr file."),
]
Context = Annotated[
    int | None, typer.Option(help="For a checkpoint: the most tokens in a sequence.")
]


@contextlib.contextmanager
def stages_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Gives a function of a stage, its work done and its total. Its first call shows the bar."""
    bar = Progress(console=Console(stderr=True), disable=not sys.stderr.isatty(), transient=True)
    task = bar.add_task("")

    def show(stage: str, done: int, total: int) -> None:
        bar.start()
        bar.update(task, description=stage, completed=done, total=total)

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()


@contextlib.contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """For work of one stage."""
    with stages_bar() as show:
        yield functools.partial(show, description)


def load(source: str, **settings: Any) -> text.LanguageModel | text.Encoder:
    with progress_bar("converting") as progress:
        return text.load(source, progress=progress, **settings)


def read_text(path: Path) -> str:
    """ "-" is standard input."""
    is_input = str(path) == "-"
    data = _files.read_standard_input() if is_input else _files.read_bytes(path)
    return _text.decode(data, "standard input" if is_input else str(path))


def check_output(output: Path | None, sources: list[Path]) -> None:
    """Before the work, which may be long."""
    if output is None:
        return
    if not os.path.isdir(output.parent):
        raise Refusal("file_unwritable", f"{output}: there is no folder {output.parent}")
    within = (it for source in sources for depth in ("*", "*/*") for it in source.glob(depth))
    held = [it for it in within if it.suffix in _CHECKPOINT]
    if any(_files.same(output, source) for source in (*sources, *held)):
        raise Refusal("invalid_argument", f"-o {output} is also read by this command")
