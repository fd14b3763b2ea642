"""The dependency graph of a schedule, and the walk through it that both proves and times it."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    HAS_MICROBATCH,
    INPUT,
    IS_MESSAGE,
    RECV_B,
    RECV_F,
    SEND_B,
    SEND_F,
    WEIGHT,
)
from tessera.pipeline._table import NONE, Table

_ROLES = int(np.flatnonzero(HAS_MICROBATCH).max()) + 1
MESSAGE_ROLES = np.flatnonzero(IS_MESSAGE)


@dataclass(frozen=True)
class Timing:
    """When each action runs. Rank r got as far as action heads[r]; the rest have no times."""

    start: Array
    end: Array
    heads: list[int]


class DependencyGraph:
    """Edges are keyed by stage and micro-batch, never by rank, and never by what runs first."""

    def __init__(self, table: Table) -> None:
        self.table = table
        # A stage has one backward for each micro-batch, whole or not, so I shares B's slot.
        self.role = np.where(table.kind == INPUT, BACKWARD, table.kind)
        self.in_range = np.flatnonzero(
            HAS_MICROBATCH[table.kind] & (table.batch < table.microbatches)
        )
        shape = (_ROLES, table.stages, table.microbatches)
        keys = np.stack([self.role, table.stage, table.batch])[:, self.in_range]
        self.slot = np.ravel_multi_index(tuple(keys), shape)
        first = np.full(np.prod(shape), len(table))
        np.minimum.at(first, self.slot, self.in_range)
        # at[role, stage, micro-batch] is the first such action, or NONE.
        self.at = np.where(first == len(table), NONE, first).reshape(shape)

    @cached_property
    def crossings(self) -> Array:
        """For each stage but the last, whether the next one is on another rank."""
        owner = self.table.placement
        return np.asarray((owner[:-1] != owner[1:]) & (owner[:-1] >= 0) & (owner[1:] >= 0))

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Every dependency but rank order, as (earlier, later).

        An edge with an absent end cannot be listed; the checker reports that end as missing.
        """
        at = self.at
        forward, backward = at[FORWARD], at[BACKWARD]
        rules = [(forward, backward), (backward, at[WEIGHT])]
        if not self.table.decoupled:
            rules += [(forward[:-1], forward[1:]), (backward[1:], backward[:-1])]
        if self.table.communicates:
            low = np.flatnonzero(self.crossings)
            for work, send, receive, source, target in (
                (forward, SEND_F, RECV_F, low, low + 1),
                (backward, SEND_B, RECV_B, low + 1, low),
            ):
                sent, received = at[send, source], at[receive, target]
                rules += [(work[source], sent), (sent, received), (received, work[target])]
        earlier, later = (
            np.concatenate([it.ravel() for it in side]) for side in zip(*rules, strict=True)
        )
        present = (earlier != NONE) & (later != NONE)
        return earlier[present], later[present]

    @cached_property
    def awaited(self) -> Array:
        """For each action, the one on another rank that it waits for, or NONE."""
        earlier, later = self.edges
        remote = self.table.rank[earlier] != self.table.rank[later]
        awaited = np.full(len(self.table), NONE)
        awaited[later[remote]] = earlier[remote]
        return awaited

    @cached_property
    def meetings(self) -> tuple[Array, Array]:
        """Each send, and the receive that it meets, link by link and in order.

        Messages carry no name: from one rank to another, the nth send meets the nth receive.
        """
        table = self.table
        receives = np.flatnonzero(np.isin(table.kind, (RECV_F, RECV_B)) & (self.awaited != NONE))
        sends = self.awaited[receives]
        link = table.rank[sends] * table.ranks + table.rank[receives]
        return sends[np.lexsort((sends, link))], receives[np.lexsort((receives, link))]

    def walk(
        self,
        duration: Array,
        delay: Array | None = None,
        paired: bool = False,
        awaited: Array | None = None,
    ) -> Timing:
        """Starts each action as early as its rank and its input allow, until none can start.

        `delay` is the time that an action's input travels. With `paired`, neither result of an
        overlapped pair leaves before both halves are done, which is how PyTorch runs one.
        `awaited` takes the place of the graph's own.
        """
        table, awaited = self.table, self.awaited if awaited is None else awaited
        if paired:
            awaited = np.where(awaited == NONE, NONE, table.pair_ends()[awaited])
        times = np.full((2, len(table)), -1.0)
        columns = awaited, duration, np.zeros(len(table)) if delay is None else delay, *times
        # Views, not lists: a million boxed numbers, visited rank by rank, miss the cache.
        views: list[Any] = [column.data for column in columns]
        needs, lasts, lags, start, end = views
        heads, stops, free = table.bounds[:-1], table.bounds[1:], [0.0] * table.ranks
        runnable, parked = deque(range(table.ranks)), dict[int, list[int]]()
        while runnable:
            rank = runnable.popleft()
            index, stop, now = heads[rank], stops[rank], free[rank]
            while index < stop:
                if (need := needs[index]) != NONE:
                    if (sent := end[need]) < 0:
                        parked.setdefault(need, []).append(rank)
                        break
                    if (arrival := sent + lags[index]) > now:
                        now = arrival
                start[index] = now
                end[index] = now = now + lasts[index]
                if index in parked:
                    runnable += parked.pop(index)
                index += 1
            heads[rank], free[rank] = index, now
        return Timing(times[0], times[1], heads)
