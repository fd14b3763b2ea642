"""Runs a launch's compiled kernels in a child process, and reads what they did."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tessera._native import Refusal, lib
from tessera.choreo._arrays import Array
from tessera.choreo.metal import _compiler, _places, _setup
from tessera.choreo.metal._children import run_child
from tessera.choreo.metal._compiler import Compiled
from tessera.choreo.metal._parts import Layout
from tessera.choreo.metal._places import Place

_MOST_EVENTS = lib.TSR_CHOREO_MAX_OPERATIONS
_REMARKS = ("unmodelled", "order", "data")
_STOPS = ("crash", "too_long", "too_slow", "too_large", "no_argument", "unlinked", "failure")


class Limits(NamedTuple):
    seconds: float
    memory: int


class Event(NamedTuple):
    """A line of the log. recorder/calls.h gives the numbers of each."""

    name: str
    place: int
    numbers: tuple[int, ...]


class Remark(NamedTuple):
    name: str
    kernel: int  # in the order of Layout.running
    place: int
    text: str


@dataclass
class Recording:
    events: list[list[Event]]  # of each kernel on each core
    places: dict[int, Place] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)
    compared: dict[tuple[int, int], int] = field(default_factory=dict)  # by kernel and place
    before_hang: list[int] | None = None  # how many events each had, if all were blocked
    tensors: dict[str, tuple[Array, Array]] = field(default_factory=dict)
    stop: Remark | None = None
    is_done: bool = False


def _read(lines: Iterable[str], count: int) -> tuple[Recording, dict[int, tuple[int, list[int]]]]:
    """Also gives each place's kernel and stack."""
    recording, stacks = Recording([[] for _ in range(count)]), {}
    for line in lines:
        if not line.endswith("\n"):  # the child was killed
            break
        name, kernel, place, rest = line.replace("\n", " ").split(" ", 3)
        if name == "place":
            stacks[int(place)] = int(kernel), [*map(int, rest.split())]
        elif name in _REMARKS:
            recording.remarks.append(Remark(name, int(kernel), int(place), rest.strip()))
        elif name in _STOPS:
            recording.stop = Remark(name, int(kernel), int(place), rest.strip())
        elif name == "compared":
            recording.compared[int(kernel), int(place)] = int(rest)
        elif name == "hang":
            recording.before_hang = [*map(len, recording.events)]
        elif name == "done":
            recording.is_done = True
        elif name == "registers":
            recording.events[int(kernel)].append(Event(f"regs_{rest.strip()}", int(place), ()))
        else:
            recording.events[int(kernel)].append(
                Event(name, int(place), (*map(int, rest.split()),))
            )
    return recording, stacks


def record(
    layout: Layout, compiled: Sequence[Compiled], trial: _setup.Trial, limits: Limits
) -> Recording:
    """It may have stopped early: see `refusal_of`."""
    running, recorder = layout.running, _compiler.recorder()
    with tempfile.TemporaryDirectory(prefix="tessera-") as name:
        folder = Path(name)
        (folder / "setup").write_bytes(_setup.setup(layout, trial, _MOST_EVENTS, *limits))
        (folder / "log").touch()
        for number, (index, _) in enumerate(running):
            shutil.copyfile(compiled[index].library, folder / f"{number}.so")
        run_child([recorder], folder, 10 * limits.seconds + 10, quiet=True)
        with open(folder / "log", errors="replace") as log:
            recording, stacks = _read(log, len(running))
        for number, kernel in enumerate(layout.kernels):
            own = {at: stack for at, (by, stack) in stacks.items() if running[by][0] == number}
            recording.places |= _places.resolve(compiled[number], kernel.build.file, own, folder)
        if recording.is_done:
            recording.tensors = _setup.results(layout, trial, (folder / "results").read_bytes())
    return recording


def refusal_of(recording: Recording, layout: Layout, limits: Limits) -> Refusal:
    """For a recording that is not done."""
    stop, room = recording.stop, f"max_memory, {limits.memory:,} bytes"
    if stop is None:
        files = ", ".join(str(it.build.file) for it in layout.kernels)
        return Refusal("kernel_crashed", f"one of the kernels ended their recording: {files}")
    if stop.name == "failure":
        return Refusal("limit_exceeded", f"the launch cannot be recorded: {stop.text} ({room})")
    number, core = layout.running[stop.kernel]
    build = layout.kernels[number].build
    if stop.name == "unlinked":
        return Refusal("compile_failed", f"{build.file}: {stop.text.partition(': ')[2]}")
    code, what = {
        "crash": ("kernel_crashed", f"crashes: {stop.text}"),
        "no_argument": ("invalid_argument", "reads a run-time argument that the launch lacks"),
        "too_slow": ("limit_exceeded", f"is still running after the limit of {limits.seconds} s"),
        "too_large": ("limit_exceeded", f"needs more than {room}"),
        "too_long": (
            "limit_exceeded",
            f"is still running after TSR_CHOREO_MAX_OPERATIONS ({_MOST_EVENTS:,}) in all",
        ),
    }[stop.name]
    where, *callers = recording.places[stop.place]
    through = f" (called from {callers[-1]})" if callers else ""
    return Refusal(code, f"{where}: the {build.processor} at {core} {what}{through}")
