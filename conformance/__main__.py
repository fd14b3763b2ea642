"""The command line. Status 0 is a pass, 1 a failure, and 2 input that cannot be used."""

import datetime
import enum
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from conformance import (
    _differential,
    _falsify,
    _fixtures,
    _fuzzing,
    _goldens,
    _recording,
    _subjects,
    _targets,
    _workers,
)
from conformance._machines import TARGETS
from conformance._outcome import Reports, Suite, printable
from conformance._skips import UnexpectedSkip
from conformance._store import BadInput

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, no_args_is_help=True)
DEFAULT_SECONDS = 60.0
FAILURES = Path("build/failures")


class Profile(enum.StrEnum):
    acc32 = "acc32"
    acc64 = "acc64"


Subjects = Annotated[list[str] | None, typer.Argument(help="Default: all of them.")]
Json = Annotated[Path | None, typer.Option("--json", help="Write a JSON report to this file.")]
Junit = Annotated[Path | None, typer.Option(help="Write a JUnit report to this file.")]
Seed = Annotated[int | None, typer.Option(help="Default: today's date in UTC, as YYYYMMDD.")]
Failures = Annotated[Path, typer.Option(help="Where failures are saved.")]
Drawn = Annotated[int, typer.Option(min=0, help="Add so many cases of each lane and profile.")]
Models = Annotated[Path | None, typer.Option(help="Add this folder's NAME.tflite and NAME.npz.")]
Heavy = Annotated[bool, typer.Option(help="Include the fixtures that take gigabytes.")]


def _seconds(duration: str) -> float:
    units = {"": 1, "s": 1, "m": 60, "h": 3600}
    match = re.fullmatch(r"(\d+(?:\.\d+)?)([smh]?)", duration)
    if not match or not float(match[1]):
        raise BadInput(f"--duration {duration} is not like 90s, 10m or 1h")
    return float(match[1]) * units[match[2]]


def _seed(seed: int | None) -> int:
    return int(f"{datetime.datetime.now(datetime.UTC):%Y%m%d}") if seed is None else seed


def _conclude(suites: list[Suite], reports: Reports | None = None) -> None:
    print(printable("\n".join(map(str, suites))))
    if reports:
        reports.write(suites)
    raise typer.Exit(1 if any(suite.failures for suite in suites) else 0)


@app.command()
def vectors(
    subjects: Subjects = None,
    write: Annotated[bool, typer.Option(help="Store what the oracles give now.")] = False,
    json: Json = None,
    junit: Junit = None,
) -> None:
    """Regenerate the golden vectors byte for byte, and run them."""
    names = _subjects.names("vectors", subjects)
    _conclude([_goldens.check(name, write) for name in names], Reports(json, junit))


@app.command()
def refusals(
    subjects: Subjects = None, heavy: Heavy = False, json: Json = None, junit: Junit = None
) -> None:
    """Run the refusal fixtures, and their twins that just pass."""
    names = _subjects.names("refusals", subjects)
    _conclude([_fixtures.check(name, heavy) for name in names], Reports(json, junit))


@app.command()
def differential(
    seed: Seed = None,
    duration: Annotated[str | None, typer.Option(help="As 90s, 10m or 1h. Default: 1m.")] = None,
    cases: Annotated[int | None, typer.Option(min=1, help="For each lane and profile.")] = None,
    profile: Annotated[list[Profile] | None, typer.Option(help="Default: both.")] = None,
    lane: Annotated[list[str] | None, typer.Option(help="Default: all that can run.")] = None,
    workers: Annotated[int | None, typer.Option(min=1, help="Default: the local cores.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    require_coverage: Annotated[bool, typer.Option(help="Fail on what is not reached.")] = False,
    shrink: Annotated[bool, typer.Option(help="Shrink and save the first failures.")] = True,
    failures: Failures = FAILURES,
    json: Json = None,
    junit: Junit = None,
) -> None:
    """Compare oracles, interpreter, kernels and peers on seeded random cases."""
    seconds = None if cases else DEFAULT_SECONDS
    if duration is not None:
        seconds = _seconds(duration)
    plan = _differential.RunPlan(_seed(seed), seconds, cases, 0, failures, require_coverage, shrink)
    streams = _differential.streams_of(lane or (), profile or ())
    pool = _workers.Cluster(scheduler) if scheduler else _workers.LocalPool(workers)
    print(f"seed {plan.seed}", flush=True)
    _conclude(_differential.Differential(plan, streams, pool).run(Reports(json, junit)))


@app.command()
def replay(
    file: Annotated[Path | None, typer.Argument(help="A saved failure, or stored vectors.")] = None,
    name: Annotated[str | None, typer.Option(help="Only this vector of the file.")] = None,
    lane: Annotated[str, typer.Option(help="The lane of the case.")] = "ops",
    profile: Annotated[Profile | None, typer.Option(help="Default: both.")] = None,
    seed: Seed = None,
    case: Annotated[int | None, typer.Option(min=0, help="The index of the case.")] = None,
    failures: Failures = FAILURES,
) -> None:
    """Run a file of vectors, or one case of the differential."""
    if file and case is None:
        _conclude([_goldens.replay(file, name)])
    if file or case is None:
        raise BadInput("replay takes either a file or --case")
    plan = _differential.RunPlan(_seed(seed), cases=1, first=case, failures=failures)
    streams = _differential.streams_of([lane], [profile] if profile else ())
    if skip := streams[0].skip:
        raise BadInput(f"the lane {lane} cannot run here: {skip}")
    suites = _differential.Differential(plan, streams, _workers.LocalPool(1)).run(Reports())
    for suite in suites:
        suite.unreached = []
    _conclude(suites)


@app.command()
def falsify(
    faults: Annotated[list[str] | None, typer.Argument(help="Faults or subjects.")] = None,
    json: Json = None,
    junit: Junit = None,
) -> None:
    """Plant each listed fault in a scratch copy, and show that the harness catches it."""
    _conclude([_falsify.falsify(_falsify.listed(faults or ()))], Reports(json, junit))


@app.command()
def tape(file: Path, seed: Seed = None, cases: Drawn = 0, models: Models = None) -> None:
    """Write the vectors and the refusals as a tape, for a replayer without Python."""
    _recording.write(file, _seed(seed), cases, models)


@app.command()
def native(
    target: Annotated[str, typer.Argument(help=", ".join(TARGETS))] = "host",
    seed: Seed = 1,
    cases: Drawn = 60,
    models: Models = None,
) -> None:
    """Build the C replayer for a machine or a sanitizer, and play a tape on it."""
    if _targets.named(target).build:
        _subjects.need_sources(f"native {target}")
    folder = _subjects.ROOT / "build/replay" / target
    command = _targets.replayer(target, folder)
    if TARGETS[target].starts:
        raise typer.Exit(0 if _targets.was_linked(target, folder) else 1)
    _recording.write(folder / "tape", _seed(seed), cases, models)
    raise typer.Exit(0 if _targets.play(target, command, folder / "tape") else 1)


@app.command()
def fuzz(
    inputs: Annotated[list[Path] | None, typer.Argument(help="Saved inputs to rerun.")] = None,
    duration: Annotated[str, typer.Option(help="As 90s, 10m or 1h.")] = "1m",
    seed: Seed = None,
    failures: Failures = FAILURES,
    target: Annotated[
        list[str] | None, typer.Option(help=f"{', '.join(_fuzzing.FUZZERS)}. Default: all.")
    ] = None,
) -> None:
    """Fuzz the loaders and the explorer. The targets share the time."""
    _subjects.need_sources("fuzz")
    passed = _fuzzing.fuzz(target or (), _seconds(duration), _seed(seed), failures, inputs or ())
    raise typer.Exit(0 if passed else 1)


if __name__ == "__main__":
    try:
        app(prog_name="python -m conformance")
    except BadInput as error:
        print(printable(f"conformance: {error}"), file=sys.stderr)
        sys.exit(2)
    except UnexpectedSkip as error:
        print(printable(f"FAILED {error}"))
        sys.exit(1)
