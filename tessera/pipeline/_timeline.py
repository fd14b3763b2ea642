"""The simulator, and the timeline that it gives."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tessera import _files
from tessera._arrays import Array
from tessera._float_mode import in_default_float_mode
from tessera._native import Refusal
from tessera.pipeline import _draw
from tessera.pipeline._costs import Costs
from tessera.pipeline._graph import DependencyGraph
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    INPUT,
    MEMORY,
    WEIGHT,
)
from tessera.pipeline._table import NONE, Action, Table, whole_number


class Span(NamedTuple):
    rank: int
    action: Action
    start: float
    end: float


class RankLoad(NamedTuple):
    busy: float
    idle: float  # over the whole makespan
    bubble: float  # idle, as a share of the makespan
    peak_activations: int
    peak_memory: float


def _changes(table: Table, low: int, high: int) -> tuple[Array, Array]:
    """What a rank's actions take and give back, in order, with the stage of each change."""
    change, stage = MEMORY[table.kind[low:high]], table.stage[low:high]
    if table.trains:
        return change, stage
    return np.tile([1, -1], high - low), np.repeat(stage, 2)


class Timeline:
    """A schedule run at given costs, each action as early as its rank and its input allow.

    `bubble` is the share of all the ranks' time that is idle. `peak_activations` counts stages'
    micro-batches, `peak_memory` adds their sizes, and both are the worst rank's. `per_rank` has
    these figures for each rank.
    """

    __module__ = "tessera.pipeline"

    FORMATS = ("svg", "png", "json")

    def __init__(self, name: str, graph: DependencyGraph, costs: Costs) -> None:
        table, awaited = graph.table, graph.awaited
        backward = costs.backward_input + costs.backward_weight
        times = {
            FORWARD: costs.forward,
            BACKWARD: backward,
            INPUT: costs.backward_input,
            WEIGHT: costs.backward_weight,
        }
        duration = np.empty(len(table))
        for kind in np.flatnonzero(np.bincount(table.kind)).tolist():
            chosen = table.kind == kind
            duration[chosen] = times[kind][table.stage[chosen]]
        boundary = np.where(awaited == NONE, NONE, np.minimum(table.stage, table.stage[awaited]))
        walk = graph.walk(duration, np.append(costs.communication, 0)[boundary])
        self.makespan = float(walk.end.max())
        self.per_rank = tuple(
            self._load(duration[low:high], *_changes(table, low, high), costs)
            for low, high in pairwise(table.bounds)
        )
        self.bubble = sum(it.bubble for it in self.per_rank) / table.ranks
        self.peak_activations = max(it.peak_activations for it in self.per_rank)
        self.peak_memory = max(it.peak_memory for it in self.per_rank)
        title = (
            f"{name}: makespan {self.makespan:g}, bubble {self.bubble:.1%}, "
            f"peak memory {self.peak_memory:g}"
        )
        memory = MEMORY[table.kind] * costs.activation[table.stage]
        self._chart = _draw.Chart(title, table, walk.start, walk.end, memory)

    def _load(self, duration: Array, change: Array, stage: Array, costs: Costs) -> RankLoad:
        busy = math.fsum(duration.tolist())
        idle = max(0.0, self.makespan - busy)
        # The running sum only finds the peak: its rounding would otherwise show in the figure.
        until = np.cumsum(change * costs.activation[stage]).argmax() + 1
        held = np.bincount(stage[:until], change[:until], len(costs.activation))
        memory = math.fsum((held * costs.activation).tolist())
        bubble = idle / self.makespan if idle else 0.0
        return RankLoad(busy, idle, bubble, int(change.cumsum().max()), memory)

    def spans(self) -> list[Span]:
        """Every action with its rank, start and end: a rank at a time, in order."""
        chart = self._chart
        columns = chart.table.rank.tolist(), chart.table.actions(), chart.start.tolist()
        return list(map(Span, *columns, chart.end.tolist()))

    @in_default_float_mode
    def to_dict(self) -> dict[str, Any]:
        """The figures as JSON would hold them."""
        names = ("makespan", "bubble", "peak_activations", "peak_memory")
        per_rank = [load._asdict() for load in self.per_rank]
        return {**{name: getattr(self, name) for name in names}, "per_rank": per_rank}

    @in_default_float_mode
    def text(self, width: int = 100, colour: bool = False) -> str:
        """A line for each rank, for a terminal of this width."""
        return _draw.text(self._chart, whole_number("width", width), colour)

    def save(self, path: _files.Path) -> None:
        """Writes a picture (.svg or .png), or a trace that Perfetto opens (.json)."""
        _files.write_bytes(path, self.render(path))

    @in_default_float_mode
    def render(self, path: _files.Path) -> bytes:
        """The bytes that `save` would write to a file of this name."""
        suffix = _files.suffix_of(path)
        if suffix not in self.FORMATS:
            message = f"{path}: name a timeline .svg, .png, or .json for Perfetto"
            raise Refusal("invalid_argument", message)
        if suffix == "json":
            return _draw.trace(self._chart)
        return _draw.picture(self._chart, suffix)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Timeline {self._chart.title}>"
