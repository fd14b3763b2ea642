"""`tessera choreo run|check FILE`, and `census`."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
import typer

import tessera
from tessera import _files, choreo
from tessera._figures import format_of
from tessera._native import Refusal
from tessera._report import Report
from tessera.choreo import Array, Site, Trace, little_endian, numpy_dtype
from tessera.choreo.picture import picture
from tessera.choreo.timeline import Timeline, perfetto, replays
from tessera.cli import _arrays, _common
from tessera.cli._census import census
from tessera.cli._sarif import Sarif, write_sarif
from tessera.cli._script import built_by
from tessera.cli._waiving import Waive

app = _common.new_app(help="Run a choreography, or prove it sound.", no_args_is_help=True)

Checked: TypeAlias = "choreo.Program | choreo.Launch"
_MODELS = (".tflite", ".onnx", ".tosa")
_GIVEN = ("input", "param", "state")

File = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="JSON, a sealed .tsr, a model, a Python file that builds a program, or a TOML "
        "launch of tt-metal kernels. Python files and kernels are run.",
    ),
]
Grid = Annotated[str | None, typer.Option(metavar="4x4", help="Lower FILE, a model, to this grid.")]
TraceFile = Annotated[Path | None, typer.Option("--trace", help="Write a Perfetto trace, as JSON.")]
Picture = Annotated[
    Path | None, typer.Option(help="Draw engines and buffers against time: .png, .svg or .pdf.")
]
Sites = Annotated[
    list[str] | None, typer.Option("--site", metavar="X,Y", help="Draw this site. Repeatable.")
]
Steps = Annotated[int, typer.Option(min=1, help="The first steps that a trace or picture shows.")]
Budget = Annotated[int | None, typer.Option(min=1, help="Stop after this much work.")]


def _pair(text: str, option: str) -> Site:
    found = re.fullmatch(r"\s*(\d{1,9})\s*[x,]\s*(\d{1,9})\s*", text)
    if not found:
        raise Refusal("invalid_argument", f"{option} {text} is not two numbers, like 4x4 or 0,1")
    return int(found[1]), int(found[2])


def _program(file: Path, grid: str | None) -> "Checked":
    if file.suffix.lower() == ".toml" and grid is None:
        return choreo.Launch.load(file)
    if grid is not None or file.suffix.lower() in _MODELS:
        lowered: choreo.Program = choreo.lower(tessera.load(file), _pair(grid or "4x4", "--grid"))
        return lowered
    kinds: list[type[Checked]] = [choreo.Program, choreo.Launch]
    return built_by(file, *kinds) if file.suffix.lower() == ".py" else choreo.load(file)


@dataclass
class _Views:
    """The trace and the picture that were asked for."""

    title: str
    trace: Path | None
    picture: Path | None
    sites: list[str]
    steps: int

    def __post_init__(self) -> None:
        self._sites = [_pair(site, "--site") for site in self.sites]
        self._kind = format_of(self.picture) if self.picture else None
        self.events = self.steps if self.trace or self.picture else 0

    def write(self, lines: list[Timeline], report: Report | None = None) -> None:
        """A trace holds the first of the timelines."""
        known = {site for line in lines for site, _ in line.slices}
        if lines and (idle := set(self._sites) - known):
            raise Refusal("invalid_argument", f"--site: no engine runs on {min(idle)}")
        with _files.together():
            if self.picture and self._kind:
                _files.write_bytes(self.picture, picture(lines, self._kind, self._sites, report))
            if self.trace and lines:
                _files.write_bytes(self.trace, perfetto(lines[0]))

    def write_run(self, trace: Trace | None, fault: choreo.Fault | None = None) -> None:
        if self.events:
            lines = [Timeline(self.title, trace, fault)] if trace else []
            self.write(lines, Report([fault.finding]) if fault else None)


def _keep_apart(read: list[Path], *written: Path | None) -> None:
    taken = {path.resolve() for path in read}
    for path in filter(None, written):
        if path.resolve() in taken:
            raise Refusal("invalid_argument", f"{path} would overwrite a file of this command")
        taken.add(path.resolve())


def _split(argument: str, tensors: Mapping[str, choreo.Tensor]) -> tuple[str | None, Path]:
    named = [name for name in tensors if argument.startswith(f"{name}=")]
    name = max(named, key=len, default=None)
    if name is None and "=" in argument and not Path(argument).exists():
        name = argument.partition("=")[0]
    return name, Path(argument if name is None else argument[len(name) + 1 :])


def _read(path: Path, tensor: choreo.Tensor | None) -> dict[str, Array]:
    """A file's arrays by name. One without a name has the key ""."""
    data = _files.read_bytes(path)
    if _arrays.is_numpy(path, data):
        return _arrays.read_numpy(data, str(path))
    if path.suffix.lower() not in _arrays.TEXT_SUFFIXES:
        shape, dtype = (tensor.shape, tensor.dtype) if tensor else ((len(data),), "uint8")
        bits = np.dtype(f"u{numpy_dtype(dtype).itemsize}")
        return {"": _arrays.read_raw(data, str(path), shape, bits).view(numpy_dtype(dtype))}
    wanted = _arrays.Wanted(tensor.shape, numpy_dtype(tensor.dtype)) if tensor else None
    return _arrays.read_text(path, data, wanted)


def _inputs(
    files: list[tuple[str | None, Path]], tensors: Mapping[str, choreo.Tensor]
) -> dict[str, Array]:
    """Outputs in a file are passed over, so that one run's .npz gives the next its state."""
    given: dict[str, Array] = {}
    named = {name for name, _ in files}
    for name, path in files:
        free = [it for it in tensors if tensors[it].role == "input" and it not in {*given, *named}]
        target = name or next(iter(free), "")
        arrays = _read(path, tensors.get(target))
        if name and name not in arrays and len(arrays) != 1:
            raise Refusal("input_count", f'{path} has no array "{name}", but {list(arrays)}')
        if name:
            arrays = {name: arrays.get(name, next(iter(arrays.values())))}
        for key, array in arrays.items():
            if not key and not target:
                raise Refusal("input_count", f"no input is left for {path}; give it as NAME=FILE")
            if name or key not in tensors or tensors[key].role in _GIVEN:
                given[key or target] = array
    return given


def _results(run: choreo.Run) -> Iterator[tuple[str, Array]]:
    """numpy's files have no bf16, so it is written as the float32 of the same value."""
    for name, array in (run.outputs | run.state).items():
        yield name, array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _report(run: choreo.Run, as_json: bool) -> None:
    results = [
        {"name": name, "dtype": array.dtype.name, "shape": list(array.shape)}
        | {"sha256": hashlib.sha256(little_endian(array)).hexdigest()}
        for name, array in (run.outputs | run.state).items()
    ]
    buffers: dict[str, dict[str, int]] = {}
    for (site, name), depth in run.trace.depths.items():
        most = max(run.trace.high_water[site, name], buffers.get(name, {}).get("high_water", 0))
        buffers[name] = {"pages": depth, "high_water": most}
    if as_json:
        notes: list[dict[str, Any]] = [asdict(note) for note in run.notes]
        seen = {"steps": run.trace.steps, "results": results, "buffers": buffers}
        _common.print_json(seen | {"findings": [], "notes": notes})
        return
    _common.say(f"ran {run.trace.steps:,} steps on {len(run.trace.engines)} engines")
    for it in results:
        _common.say(f"  {it['name']}: {it['dtype']}{it['shape']} sha256 {it['sha256']:.16}")
    if buffers:
        rows = ((name, *it.values()) for name, it in buffers.items())
        _common.print_table(("buffer", ">pages", ">high water"), rows)
    for note in run.notes:
        _common.say(f"note: {note}")


@app.command()
def run(
    file: File,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="INPUT...",
            help="FILE or NAME=FILE for each input, or an .npz by name: .npy, CSV, JSON or raw.",
        ),
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="An .npz of the outputs and the state.")
    ] = None,
    scheduler: Annotated[
        str, typer.Option(help=f"{', '.join(choreo.SCHEDULERS)}, or all.")
    ] = "round_robin",
    seed: Annotated[int, typer.Option(min=0, help="Of the seeded scheduler.")] = 0,
    dry: Annotated[bool, typer.Option("--dry", help="Move tokens only, with no data.")] = False,
    trace: TraceFile = None,
    picture: Picture = None,
    sites: Sites = None,
    steps: Steps = 100_000,
    grid: Grid = None,
    budget: Budget = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Run one interleaving. A fault exits with status 1, and is still traced and drawn."""
    views = _Views(file.name, trace, picture, sites or [], steps)
    if output and (dry or output.suffix.lower() != ".npz"):
        raise Refusal("invalid_argument", "-o takes an .npz, and a run that is not --dry")
    try:
        program = _program(file, grid)
        files = [_split(argument, program.tensors) for argument in inputs or []]
        _keep_apart([file, *(path for _, path in files)], output, trace, picture)
        order: dict[str, Any] = {"scheduler": scheduler, "seed": seed, "budget": budget}
        done = program.run(_inputs(files, program.tensors), dry=dry, events=views.events, **order)
    except choreo.Fault as fault:
        if fault.code == "missing_input":
            raise Refusal(fault.code, f"{fault.message}; give NAME=FILE, or --dry") from None
        views.write_run(fault.trace, fault)
        _common.conclude(Report([fault.finding]), as_json)
        return
    with _files.together():
        if output:
            _arrays.write_npz(output, _results(done))
        views.write_run(done.trace)
    _report(done, as_json)


def _replays(title: str, checked: "Checked", report: Report, *limits: Any) -> list[Timeline]:
    try:
        program = checked if isinstance(checked, choreo.Program) else checked.program()
    except choreo.Fault:  # no choreography can hold what a kernel did
        return []
    return replays(title, program, report, *limits)


@app.command()
def check(
    file: File,
    trace: TraceFile = None,
    picture: Picture = None,
    sites: Sites = None,
    steps: Steps = 100_000,
    grid: Grid = None,
    budget: Budget = None,
    waive: Waive = None,
    sarif: Sarif = None,
    encoding: _common.Encoding = None,
    as_json: _common.Json = False,
) -> None:
    """Give a verdict over all interleavings and trip counts. A picture replays its findings."""
    views = _Views(file.name, trace, picture, sites or [], steps)
    _keep_apart([file], trace, picture, sarif)
    try:
        program = _program(file, grid)
    except choreo.Fault as fault:
        views.write_run(None, fault)
        write_sarif(sarif, Report([fault.finding]), file)
        _common.conclude(Report([fault.finding]), as_json)
        return
    if isinstance(program, choreo.Launch):
        _keep_apart(program.sources, trace, picture, sarif)
    report = program.check(budget=budget, waive=waive or ())
    if views.events:
        views.write(_replays(file.name, program, report, steps, budget), report)
    write_sarif(sarif, report, file)
    if report.verdict == "proved" and report.depths and not as_json:
        _common.print_table(("buffer", ">least pages"), report.depths.items())
    _common.conclude(report, as_json)


app.command()(census)
