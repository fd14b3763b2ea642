"""A plan, and the ways to get one."""

import os
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from tessera import _files
from tessera._container import MAGIC, Container
from tessera._figures import format_of
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera._report import Finding, Report
from tessera._waivers import Waivers, read_waivers
from tessera.pipeline import _check, _comms, _csv, _hangs, _picture, _planners, _sealed
from tessera.pipeline._costs import Cost, Costs
from tessera.pipeline._graph import DependencyGraph
from tessera.pipeline._table import Action, Table, whole_number
from tessera.pipeline._timeline import Timeline

_MAX_FILE_BYTES = 2**28


class Plan:
    """What each rank does, in order. It never changes, and it may be wrong: see `check`.

    Get one from `plan`, `best`, `read_csv`, `load` or `read`.
    """

    __module__ = "tessera.pipeline"

    def __init__(self, name: str, table: Table, notes: Sequence[Finding] = ()) -> None:
        self.name, self._table, self._notes = name, table, notes

    @property
    def ranks(self) -> int:
        return self._table.ranks

    @property
    def stages(self) -> int:
        return self._table.stages

    @property
    def microbatches(self) -> int:
        return self._table.microbatches

    @property
    def placement(self) -> tuple[int, ...]:
        """The rank of each stage."""
        return tuple(self._table.placement.tolist())

    @cached_property
    def actions(self) -> tuple[tuple[Action, ...], ...]:
        """Each rank's actions in order. An overlapped pair is two."""
        actions = self._table.actions()
        return tuple(tuple(actions[low:high]) for low, high in pairwise(self._table.bounds))

    @cached_property
    def digest(self) -> str:
        """The sealed file's. Plans with the same actions share it, wherever they are from."""
        return Container(_sealed.write(self._table)).digest

    @cached_property
    def _graph(self) -> DependencyGraph:
        return DependencyGraph(self._table)

    @cached_property
    def _report(self) -> Report:
        return _check.check(self._graph, self._notes)

    def check(self, *, buffered: bool = False, waive: Waivers = ()) -> Report:
        """Proves that every action runs once, after all that it needs, and that no rank hangs.

        A send waits for its receive, unless sends are `buffered`. `waive` accepts findings, each
        as "CODE" or "CODE@PLACE".
        """
        if (waivers := read_waivers(waive)) or buffered:
            return _check.check(self._graph, self._notes, bool(buffered), waivers)
        return self._report

    def draw(self, path: _files.Path, *, buffered: bool = False, waive: Waivers = ()) -> None:
        """Writes a .png, .svg or .pdf of each rank's actions, with the findings of `check`.

        Unlike a timeline, it can show a schedule that hangs.
        """
        kind, report = format_of(path), self.check(buffered=buffered, waive=waive)
        end = _hangs.ending(self._graph, bool(buffered))
        _files.write_bytes(path, _picture.picture(self.name, end, report, kind))

    def dependencies(self) -> list[tuple[Action, Action]]:
        """The graph's edges as (earlier, later), beside each rank's own order in `actions`."""
        actions, (earlier, later) = self._table.actions(), self._graph.edges
        return [(actions[a], actions[b]) for a, b in zip(earlier, later, strict=True)]

    @cached_property
    def _computed(self) -> "Plan":
        """The compute actions alone."""
        table = self._table.compute_only()
        if empty := table.empty_ranks:
            message = f"rank {empty[0]} of {self.name} has no forward and no backward"
            raise Refusal("schedule_empty", message)
        return Plan(self.name, table)

    def in_form(self, *, communication: bool) -> "Plan":
        """The same compute actions: alone, or with communication derived if they are sound."""
        bare = self if self._table.only_computes else self._computed
        if not communication or bare.check().findings:
            return bare
        _require_pytorch_form(bare._table)
        return Plan(self.name, _comms.lower(bare._graph))

    def _computation(self, purpose: str) -> DependencyGraph:
        """The graph of the compute actions, which must be sound."""
        plan = self.in_form(communication=False)
        if findings := plan.check().findings:
            first = f"{findings[0].where}: {findings[0].code}: {findings[0].message}"
            message = f"a faulty schedule cannot {purpose}; check lists its faults, from {first}"
            raise Refusal("schedule_faulty", message)
        return plan._graph

    @in_default_float_mode
    def simulate(
        self,
        forward: Cost = 1,
        backward_input: Cost = 1,
        backward_weight: Cost = 1,
        *,
        communication: Cost = 0,
        activation: Cost = 1,
    ) -> Timeline:
        """Times the compute actions. Each cost is one number, or one for each stage.

        `communication` is the time from a stage to the next, paid only between ranks, so it has
        one value fewer. `activation` is the memory that a stage holds from its F to its B or W.
        """
        times = forward, backward_input, backward_weight, communication
        costs = Costs.of(self.stages, *times, activation)
        if self._table.communicates:
            for finding in _hangs.deadlocks(_hangs.ending(self._graph, buffered=True)):
                message = f"{finding.where}: it never ends: {finding.message}"
                raise Refusal("schedule_faulty", message)
        return Timeline(self.name, self._computation("be simulated"), costs)

    def write_csv(self, path: _files.Path, *, communication: bool | None = None) -> None:
        """Writes PyTorch's CSV, by default in the form that the plan has.

        With `communication` True, sends, receives, reductions and sharding are derived from the
        compute actions. With False, they are left out.
        """
        _require_pytorch_form(self._table)
        if communication:
            self._computation("be given its communication")
        chosen = self if communication is None else self.in_form(communication=communication)
        _files.write_bytes(path, _csv.write(chosen._table))

    def save(self, path: _files.Path) -> None:
        """Writes the sealed file, which `load` opens."""
        _files.write_bytes(path, _sealed.write(self._table))

    def __repr__(self) -> str:
        shape = f"{self.ranks} ranks, {self.stages} stages, {self.microbatches} micro-batches"
        return f"<Plan {self.name}: {shape}>"


def _require_pytorch_form(table: Table) -> None:
    if table.decoupled:
        message = "a decoupled schedule has no form in PyTorch's CSV; save it as a sealed file"
        raise Refusal("no_pytorch_form", message)


@in_default_float_mode
def plan(name: str, ranks: int, microbatches: int, chunks: int | None = None) -> Plan:
    """The schedule `name`, one of PLANNERS, with `chunks` stages on each rank."""
    return Plan(name, _planners.build(name, ranks, microbatches, chunks))


def _from_csv(data: bytes, file: str, microbatches: int | None) -> Plan:
    count = None if microbatches is None else whole_number("microbatches", microbatches)
    return Plan(os.path.basename(file), *_csv.read(data, file, count))


def read_csv(path: _files.Path, microbatches: int | None = None) -> Plan:
    """Reads PyTorch's CSV in either form. `microbatches` is by default what most stages run."""
    return _from_csv(_files.read_bytes(path, _MAX_FILE_BYTES), os.fspath(path), microbatches)


def load(source: _files.Path | bytes, digest: str | None = None) -> Plan:
    """Opens a sealed plan. One whose digest is not `digest` is refused."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Plan("sealed plan", _sealed.read(bytes(source), None, digest))
    data, file = _files.read_bytes(source, _MAX_FILE_BYTES), os.fspath(source)
    return Plan(os.path.basename(file), _sealed.read(data, file, digest))


def read(path: _files.Path, microbatches: int | None = None) -> Plan:
    """A sealed plan or a CSV file, known by its content. A pipe is read only once."""
    data, file = _files.read_bytes(path, _MAX_FILE_BYTES), os.fspath(path)
    if not data.startswith(MAGIC[:4]):
        return _from_csv(data, file, microbatches)
    table = _sealed.read(data, file, None)
    if microbatches not in (None, table.microbatches):
        message = f"{file} is sealed with {table.microbatches} micro-batches, not {microbatches}"
        raise Refusal("invalid_argument", message)
    return Plan(os.path.basename(file), table)


def clock(kind: str, stage: int, microbatch: int, stages: int) -> int:
    """The analytic clock's tick for a forward ("F") or a backward ("B").

    It orders every dependency, but is no timeline: a rank may have several actions at one tick.
    """
    stage, stages = whole_number("stage", stage, 0), whole_number("stages", stages)
    if kind not in ("F", "B") or stage >= stages:
        message = (
            f"the clock has F and B of stages 0 to {stages - 1}, not {kind!r} of stage {stage}"
        )
        raise Refusal("invalid_argument", message)
    leg = stage if kind == "F" else 2 * stages - 1 - stage
    return leg + whole_number("microbatch", microbatch, 0)
