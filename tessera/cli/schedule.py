"""tessera schedule verify|lower FILE, and verify FILE::KERNEL."""

from pathlib import Path
from typing import Annotated

import typer

from tessera._explore import DEFAULT_BUDGET
from tessera._report import Report
from tessera.cli import _kernels as kernels
from tessera.cli._common import Encoding, Json, conclude, new_app, print_json, print_table, say
from tessera.cli._sarif import Sarif, write_sarif
from tessera.cli._script import built_by
from tessera.cli._waiving import Waive
from tessera.schedule import TARGETS, Lowering, Schedule, Target

app = new_app(help="Verify a GPU kernel's schedule, or lower it.", no_args_is_help=True)

ScheduleFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE", help="A JSON schedule, or a Python file, which is run, that makes one."
    ),
]
VerifiedFile = Annotated[
    Path,
    typer.Argument(
        metavar="FILE[::KERNEL]",
        help="A JSON schedule, or a Python file, which is run: one that makes a schedule, or one "
        "with the Triton or Gluon kernel that is named.",
    ),
]
SavedSchedule = Annotated[Path | None, typer.Option(help="Write the schedule as JSON.")]
TargetName = Annotated[
    str, typer.Option("--target", help=f"{', '.join(TARGETS)}, or a JSON file of your own.")
]
VerifyBudget = Annotated[
    int, typer.Option(min=1, help='Steps of work before the verdict is "bounded".')
]
SchedulePicture = Annotated[
    Path | None, typer.Option(help="Draw roles, hand-offs and shared memory: .png, .svg or .pdf.")
]


def _read(path: Path) -> Schedule:
    return built_by(path, Schedule) if path.suffix.lower() == ".py" else Schedule.load(path)


def _target(name: str) -> Target | str:
    is_file = name not in TARGETS and (name.lower().endswith(".json") or "/" in name)
    return Target.load(name) if is_file else name


def _verified(
    schedule: Schedule, target: Target | str, picture: Path | None, budget: int, waive: list[str]
) -> Report:
    report = schedule.verify(target, budget=budget, waive=waive)
    if picture:
        schedule.draw(picture, target, report)
    return report


def _print(lowering: Lowering) -> None:
    dynamic = ", which the launch must opt in to as dynamic" if lowering.dynamic_shared else ""
    say(f"{lowering.target}: {lowering.threads:,} threads")
    say(f"{lowering.shared_bytes:,} bytes of shared memory{dynamic}")
    tables: dict[tuple[str, ...], list[tuple[object, ...]]] = {
        ("region", ">offset", ">stride", ">bytes"): [
            (name, it.offset, it.stride, it.bytes) for name, it in lowering.regions.items()
        ],
        ("barrier", ">first slot", ">stages", ">offset"): [
            (name, it.first, it.stages, "-" if it.offset is None else it.offset)
            for name, it in lowering.barriers.items()
        ],
        ("role", ">first warp"): list(lowering.first_warps.items()),
    }
    for columns, rows in tables.items():
        if rows:
            say()
            print_table(columns, rows)


@app.command()
def verify(
    file: VerifiedFile,
    target: TargetName,
    signature: kernels.Signature = None,
    constant: kernels.Constants = None,
    arg: kernels.Arguments = None,
    grid: kernels.Grid = None,
    option: kernels.Options = None,
    save: SavedSchedule = None,
    picture: SchedulePicture = None,
    budget: VerifyBudget = DEFAULT_BUDGET,
    waive: Waive = None,
    sarif: Sarif = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Report every finding, over all interleavings and trip counts."""
    launch = kernels.Launch(signature or [], constant or [], arg or [], grid, option or [])
    file, kernel = kernels.split(file, launch)
    schedule = kernels.read(file, kernel, target, launch) if kernel else _read(file)
    if save:
        schedule.save(save)
    report = _verified(schedule, _target(target), picture, budget, waive or [])
    write_sarif(sarif, report, file)
    conclude(report, as_json)


@app.command()
def lower(
    file: ScheduleFile,
    target: TargetName,
    picture: SchedulePicture = None,
    budget: VerifyBudget = DEFAULT_BUDGET,
    waive: Waive = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Derive offsets, barrier slots, first warps and the launch's size from a proved schedule."""
    schedule, machine = _read(file), _target(target)
    report = _verified(schedule, machine, picture, budget, waive or [])
    if report.verdict != "proved":
        conclude(report, as_json)
    lowering = schedule.lower(machine, budget=budget, waive=waive or ())
    if as_json:
        accepted = {key: report.to_dict()[key] for key in ("waived", "notes")} if waive else {}
        print_json(lowering.to_dict() | accepted)
        return
    _print(lowering)
    if waive:
        say()
        say(report)
