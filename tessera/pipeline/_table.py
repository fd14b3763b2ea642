"""A schedule as columns of numbers: every rank's actions in order, one rank after another."""

import operator
import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera._report import Event, Where
from tessera.pipeline._kinds import (
    BACKWARD_KINDS,
    IS_COMPUTE,
    IS_MESSAGE,
    NAMES,
)

NONE = -1  # no micro-batch, no such action, no rank

MAX_STAGES = 2**14
MAX_FORWARDS = 2**21  # stages times micro-batches


class Action(NamedTuple):
    """One step of a rank. It prints as PyTorch spells it, such as `2F0`."""

    stage: int
    kind: str
    microbatch: int | None

    def __str__(self) -> str:
        return f"{self.stage}{self.kind}{'' if self.microbatch is None else self.microbatch}"


def spelling(stage: int, kind: int, batch: int) -> str:
    """An action's columns as PyTorch spells them."""
    return f"{stage}{NAMES[kind]}{'' if batch == NONE else batch}"


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        message = f"{name} is {value!r}; give a whole number of at least {least}"
        raise Refusal("invalid_argument", message)
    return operator.index(value)


def admit(stages: int, microbatches: int) -> None:
    if stages > MAX_STAGES or stages * microbatches > MAX_FORWARDS:
        raise Refusal(
            "limit_exceeded",
            f"{stages:,} stages with {microbatches:,} micro-batches is too large: a schedule has "
            f"at most {MAX_STAGES:,} stages and {MAX_FORWARDS:,} forwards",
        )


@dataclass(frozen=True, eq=False)
class Table:
    """Actions are known by their index here. Nothing about them is assumed to be right."""

    ranks: int
    stages: int
    microbatches: int
    rank: Array  # ascending
    kind: Array
    stage: Array
    batch: Array
    joined: Array  # True for the second half of an overlapped pair
    decoupled: bool = False
    file: str | None = None
    cells: Array | None = None  # the line and the column of each action in `file`

    def __len__(self) -> int:
        return len(self.kind)

    @cached_property
    def bounds(self) -> list[int]:
        """Rank r has the actions from bounds[r] up to bounds[r + 1]."""
        return [int(it) for it in np.searchsorted(self.rank, np.arange(self.ranks + 1))]

    @property
    def empty_ranks(self) -> list[int]:
        return [int(it) for it in np.flatnonzero(np.diff(self.bounds) == 0)]

    @cached_property
    def placement(self) -> Array:
        """The rank of each stage: the one with most of its actions, or NONE."""
        pairs, counts = np.unique(self.stage * self.ranks + self.rank, return_counts=True)
        owner = [NONE] * self.stages
        for pair in pairs[np.lexsort((-pairs, counts))].tolist():
            owner[pair // self.ranks] = pair % self.ranks
        return np.array(owner)

    @cached_property
    def communicates(self) -> bool:
        """Whether this is PyTorch's form with communication. One rank has no message to show it."""
        if self.ranks == 1:
            return not self.only_computes
        return bool(IS_MESSAGE[self.kind].any())

    @cached_property
    def only_computes(self) -> bool:
        return bool(IS_COMPUTE[self.kind].all())

    @cached_property
    def trains(self) -> bool:
        """Whether anything of a backward pass is here. If so, all of it must be."""
        return bool(np.isin(self.kind, BACKWARD_KINDS).any())

    def pair_ends(self) -> Array:
        """For each action, itself; or for the first half of an overlapped pair, the second."""
        ends, seconds = np.arange(len(self)), np.flatnonzero(self.joined)
        ends[seconds - 1] = seconds
        return ends

    def take(self, chosen: Array) -> "Table":
        columns = ("rank", "kind", "stage", "batch", "joined")
        taken = {name: getattr(self, name)[chosen] for name in columns}
        return replace(self, **taken, cells=None if self.cells is None else self.cells[chosen])

    def compute_only(self) -> "Table":
        return self if self.only_computes else self.take(IS_COMPUTE[self.kind])

    def actions(self) -> list[Action]:
        columns = zip(self.stage.tolist(), self.kind.tolist(), self.batch.tolist(), strict=True)
        return [Action(s, NAMES[k], None if b == NONE else b) for s, k, b in columns]

    def name(self, index: int) -> str:
        return spelling(self.stage[index], self.kind[index], self.batch[index])

    def where(self, index: int) -> Where:
        if self.cells is not None:
            return Where(self.file, *self.cells[index].tolist())
        rank = int(self.rank[index])
        return Where(self.file, path=f"rank {rank}, action {index - self.bounds[rank]}")

    def at(self, where: Where) -> list[int]:
        """The actions at a place that `where` gave: two for an overlapped pair's cell."""
        if self.cells is not None:
            found = (self.cells[:, 0] == where.line) & (self.cells[:, 1] == where.column)
            return [int(it) for it in np.flatnonzero(found)]
        place = re.fullmatch(r"rank (\d+), action (\d+)", where.path or "")
        return [self.bounds[int(place[1])] + int(place[2])] if place else []

    def event(self, index: int, message: str) -> Event:
        return Event(message, self.where(index))
