"""`tessera pipeline`: plan, check, simulate and compare pipeline schedules."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from tessera import Refusal, _files, pipeline
from tessera._report import Report
from tessera.cli._common import (
    Encoding,
    Json,
    conclude,
    new_app,
    print_json,
    print_table,
    printable,
    say,
)
from tessera.cli._sarif import Sarif, write_sarif
from tessera.cli._waiving import Waive

app = new_app(help="Plan, prove and simulate pipeline-parallel schedules.", no_args_is_help=True)

_NAMES = (*pipeline.PLANNERS, "best")


def _cost(what: str, each: str = "stage") -> Any:
    return typer.Option(metavar="X[,X...]", help=f"{what}: one value, or one for each {each}.")


Source = Annotated[
    str, typer.Argument(metavar="SCHEDULE", help=f"{', '.join(_NAMES)}; or a .csv or .tsr file.")
]
Ranks = Annotated[int | None, typer.Option("--ranks", "-p", help="Ranks in the pipeline.")]
Batches = Annotated[int | None, typer.Option("--microbatches", "-m", help="Micro-batches a step.")]
Chunks = Annotated[int | None, typer.Option("--chunks", "-v", help="Stages on each rank.")]
Forward = Annotated[str, _cost("Time of a forward")]
Input = Annotated[str, _cost("Time of an input gradient")]
Weight = Annotated[str, _cost("Time of a weight gradient")]
Travel = Annotated[str, _cost("Time of a message", "boundary between stages")]
Size = Annotated[str, _cost("Memory of an activation")]
Limit = Annotated[float | None, typer.Option(help="The most memory that a rank may hold.")]
Pictures = Annotated[
    list[Path] | None,
    typer.Option("--timeline", help="Write an .svg, a .png, or a .json for Perfetto. Repeatable."),
]
Buffered = Annotated[
    bool, typer.Option("--buffered", help="Assume that a send never waits for its receive.")
]


@dataclass(frozen=True)
class _Rules:
    """How a plan is checked, and how its findings are shown."""

    buffered: bool
    waive: list[str] | None
    as_json: bool
    pictures: list[Path] | None = None

    def check(self, plan: pipeline.Plan) -> Report:
        return plan.check(buffered=self.buffered, waive=self.waive or ())

    def draw(self, plan: pipeline.Plan) -> None:
        with _files.together():
            for path in self.pictures or ():
                plan.draw(path, buffered=self.buffered, waive=self.waive or ())


def _costs(*given: str) -> dict[str, Any]:
    names = ("forward", "backward_input", "backward_weight", "communication", "activation")
    costs = {}
    for name, text in zip(names, given, strict=True):
        try:
            values = [float(part) for part in text.split(",")]
        except ValueError:
            message = f"--{name.replace('_', '-')} {text} is not like 1.5, or 1,1,1.5,2"
            raise Refusal("invalid_argument", message) from None
        costs[name] = values if len(values) > 1 else values[0]
    return costs


def _counts(ranks: int | None, microbatches: int | None) -> tuple[int, int]:
    if ranks is None or microbatches is None:
        raise Refusal("invalid_argument", "planning needs both --ranks and --microbatches")
    return ranks, microbatches


def _open(
    path: str | Path, ranks: int | None, batches: int | None, chunks: int | None
) -> pipeline.Plan:
    plan = pipeline.read(path, batches)
    if ranks not in (None, plan.ranks) or (
        chunks is not None and chunks * plan.ranks != plan.stages
    ):
        message = f"{path} has {plan.ranks} ranks and {plan.stages} stages, unlike the other input"
        raise Refusal("invalid_argument", message)
    return plan


def _obtain(
    source: str,
    ranks: int | None,
    batches: int | None,
    chunks: int | None,
    costs: dict[str, Any],
    limit: float | None = None,
) -> tuple[pipeline.Plan, dict[str, float]]:
    """The plan that `source` names and, if it was searched for, how near the bound it is."""
    if source == "best":
        shape = *_counts(ranks, batches), 1 if chunks is None else chunks
        found = pipeline.best(*shape, **costs, memory_limit=limit)
        return found.plan, {"lower_bound": found.lower_bound, "gap": found.gap}
    if limit is not None:
        raise Refusal("invalid_argument", f"{source} is fixed; only best takes --memory-limit")
    if source not in _NAMES and (os.path.exists(source) or "." in source or os.sep in source):
        return _open(source, ranks, batches, chunks), {}
    if source not in _NAMES:
        message = f"{source!r} is not a file, nor one of {', '.join(_NAMES)}"
        raise Refusal("unknown_planner", message)
    return pipeline.plan(source, *_counts(ranks, batches), chunks), {}


def _images(timelines: list[Path] | None) -> list[Path]:
    return [it for it in timelines or () if _files.suffix_of(it) in ("png", "svg")]


def _run(plan: pipeline.Plan, costs: dict[str, Any], rules: _Rules) -> pipeline.Timeline:
    """A plan that is not proved ends the command with its report, drawn in place of a timeline."""
    report = rules.check(plan)
    if report.verdict != "proved":
        rules.draw(plan)
        conclude(report, rules.as_json)
    if rules.waive:
        print(printable(report), file=sys.stderr)
    return plan.simulate(**costs)


def _save(
    plan: pipeline.Plan,
    timeline: pipeline.Timeline,
    output: Path | None,
    pictures: list[Path] | None,
) -> None:
    """Writes all the files, or none."""
    with _files.together():
        for path in pictures or ():
            timeline.save(path)
        if output and output.suffix.lower() == ".tsr":
            plan.save(output)
        elif output:
            plan.write_csv(output)


def _show(
    plan: pipeline.Plan, timeline: pipeline.Timeline, near: dict[str, float], as_json: bool
) -> None:
    if as_json:
        names = ("name", "ranks", "stages", "microbatches", "placement", "digest")
        print_json({name: getattr(plan, name) for name in names} | timeline.to_dict() | near)
        return
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    print(timeline.text(shutil.get_terminal_size((120, 24)).columns, colour), end="\n\n")
    rows = []
    for rank, load in enumerate(timeline.per_rank):
        stages = ",".join(str(stage) for stage, it in enumerate(plan.placement) if it == rank)
        times = f"{load.busy:g}", f"{load.idle:g}", f"{load.bubble:.1%}"
        rows.append((rank, stages, *times, load.peak_activations, f"{load.peak_memory:g}"))
    print_table((">rank", "stages", ">busy", ">idle", ">bubble", ">activations", ">memory"), rows)
    if near:
        say(f"{near['gap']:.1%} above the lower bound of {near['lower_bound']:g}")
    say(f"digest {plan.digest}")


@app.command("plan")
def _plan(
    source: Source,
    ranks: Ranks = None,
    microbatches: Batches = None,
    chunks: Chunks = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="PyTorch's CSV, or a sealed .tsr file.")
    ] = None,
    comms: Annotated[
        bool | None,
        typer.Option("--comms/--no-comms", help="Derive the communication, or drop it."),
    ] = None,
    forward: Forward = "1",
    backward_input: Input = "1",
    backward_weight: Weight = "1",
    communication: Travel = "0",
    activation: Size = "1",
    memory_limit: Limit = None,
    pictures: Pictures = None,
    encoding: Encoding = None,
    buffered: Buffered = False,
    waive: Waive = None,
    as_json: Json = False,
) -> None:
    """Make a schedule, or convert one, and write it for PyTorch or as a sealed file."""
    if output and _files.suffix_of(output) in pipeline.Timeline.FORMATS:
        message = f"-o writes CSV or a sealed .tsr file; for {output}, use --timeline"
        raise Refusal("invalid_argument", message)
    costs = _costs(forward, backward_input, backward_weight, communication, activation)
    plan, near = _obtain(source, ranks, microbatches, chunks, costs, memory_limit)
    if comms is not None:
        plan = plan.in_form(communication=comms)
    timeline = _run(plan, costs, _Rules(buffered, waive, as_json, _images(pictures)))
    _save(plan, timeline, output, pictures)
    _show(plan, timeline, near, as_json)


@app.command("check")
def _check(
    source: Source,
    ranks: Ranks = None,
    microbatches: Batches = None,
    chunks: Chunks = None,
    digest: Annotated[str | None, typer.Option(help="Refuse a plan with another digest.")] = None,
    picture: Annotated[
        Path | None, typer.Option(help="Draw the actions and the findings: .png, .svg or .pdf.")
    ] = None,
    encoding: Encoding = None,
    buffered: Buffered = False,
    waive: Waive = None,
    sarif: Sarif = None,
    as_json: Json = False,
) -> None:
    """Prove a schedule, or name each fault with its cell."""
    plan, _ = _obtain(source, ranks, microbatches, chunks, {})
    if digest is not None and digest.lower() != plan.digest:
        raise Refusal("digest_mismatch", f"{source} has the digest {plan.digest}, not {digest}")
    rules = _Rules(buffered, waive, as_json, [picture] if picture else None)
    report = rules.check(plan)
    with _files.together(read=[source]):
        rules.draw(plan)
        write_sarif(sarif, report, source)
    conclude(report, as_json)


@app.command("simulate")
def _simulate(
    source: Source,
    ranks: Ranks = None,
    microbatches: Batches = None,
    chunks: Chunks = None,
    forward: Forward = "1",
    backward_input: Input = "1",
    backward_weight: Weight = "1",
    communication: Travel = "0",
    activation: Size = "1",
    memory_limit: Limit = None,
    pictures: Pictures = None,
    encoding: Encoding = None,
    buffered: Buffered = False,
    waive: Waive = None,
    as_json: Json = False,
) -> None:
    """Show a schedule's timeline, makespan, bubble and peak memory."""
    costs = _costs(forward, backward_input, backward_weight, communication, activation)
    plan, near = _obtain(source, ranks, microbatches, chunks, costs, memory_limit)
    timeline = _run(plan, costs, _Rules(buffered, waive, as_json, _images(pictures)))
    _save(plan, timeline, None, pictures)
    _show(plan, timeline, near, as_json)


@app.command("compare")
def _compare(
    files: Annotated[list[Path] | None, typer.Argument(help="Schedules of your own.")] = None,
    ranks: Ranks = None,
    microbatches: Batches = None,
    chunks: Annotated[
        int | None, typer.Option("--chunks", "-v", help="Stages on each rank. Default: 2.")
    ] = None,
    forward: Forward = "1",
    backward_input: Input = "1",
    backward_weight: Weight = "1",
    communication: Travel = "0",
    activation: Size = "1",
    memory_limit: Limit = None,
    encoding: Encoding = None,
    buffered: Buffered = False,
    waive: Waive = None,
    as_json: Json = False,
) -> None:
    """Rank the planners, the search and your files on one model. Files set its shape."""
    costs = _costs(forward, backward_input, backward_weight, communication, activation)
    own = {}
    for path in files or ():
        plan = _open(path, ranks, None, chunks)
        if microbatches not in (None, plan.microbatches) or plan.stages % plan.ranks:
            raise Refusal("invalid_argument", f"{path} does not have a shape to compare: {plan!r}")
        ranks, microbatches, chunks = plan.ranks, plan.microbatches, plan.stages // plan.ranks
        own[str(path)] = _run(plan, costs, _Rules(buffered, waive, as_json))
    shape = *_counts(ranks, microbatches), 2 if chunks is None else chunks
    found = pipeline.best(*shape, **costs, memory_limit=memory_limit)
    entries = [("best", found.timeline), *found.named.items(), *own.items()]
    entries.sort(key=lambda entry: entry[1].makespan)
    fits = [
        memory_limit is None or it.peak_memory <= memory_limit * (1 + 1e-10) for _, it in entries
    ]
    if as_json:
        rows = [
            {"name": n, "fits": f, **t.to_dict()} for (n, t), f in zip(entries, fits, strict=True)
        ]
        print_json({"lower_bound": found.lower_bound, "gap": found.gap, "schedules": rows})
        return
    print_table(
        ("schedule", ">makespan", ">bubble", ">memory", ""),
        [
            (
                n,
                f"{t.makespan:g}",
                f"{t.bubble:.1%}",
                f"{t.peak_memory:g}",
                "" if f else "too large",
            )
            for (n, t), f in zip(entries, fits, strict=True)
        ],
    )
    say(f"best is {found.gap:.1%} above the lower bound of {found.lower_bound:g}")
