"""Ranks that wait for each other, where sends are buffered and where they wait."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tessera._arrays import Array
from tessera._report import Event, Finding
from tessera.pipeline._graph import DependencyGraph
from tessera.pipeline._table import NONE


@dataclass(frozen=True, eq=False)
class Ending:
    """Where each rank stops, when all have gone as far as they can."""

    graph: DependencyGraph
    heads: list[int]  # the first action that each rank does not finish, or its end
    needs: Array  # for each action, the one on another rank that it waits for, or NONE
    sends_wait: bool

    @property
    def hangs(self) -> bool:
        return self.heads != self.graph.table.bounds[1:]

    def cycles(self) -> Iterator[list[int]]:
        """Each ring of ranks that wait for each other, as the actions at which they are stuck."""
        table, heads, seen = self.graph.table, self.heads, set[int]()
        for rank in range(table.ranks):
            path = []
            while rank not in seen and heads[rank] < table.bounds[rank + 1]:
                seen.add(rank)
                path.append(heads[rank])
                rank = int(table.rank[self.needs[heads[rank]]])
            if heads[rank] in path and table.rank[heads[rank]] == rank:
                yield path[path.index(heads[rank]) :]


def ending(graph: DependencyGraph, buffered: bool) -> Ending:
    """A hang that no buffer would mend is the one to show, so that model runs first."""
    table, ones = graph.table, np.ones(len(graph.table))
    lenient = Ending(graph, graph.walk(ones, paired=True).heads, graph.awaited, False)
    if buffered or lenient.hangs or not table.communicates:
        return lenient
    sends, receives = graph.meetings
    needs = graph.awaited.copy()
    needs[sends], needs[receives] = receives, sends
    # A send ends once its receive is next, and the receive ends with it.
    awaited, is_first = needs.copy(), np.isin(receives, table.bounds)
    awaited[sends] = np.where(is_first, NONE, receives - 1)
    return Ending(graph, graph.walk(ones, paired=True, awaited=awaited).heads, needs, True)


def deadlocks(end: Ending) -> Iterator[Finding]:
    table = end.graph.table
    how = "if a send waits for its receive, as NCCL's may, " if end.sends_wait else ""
    for cycle in end.cycles():
        names, related = [], list[Event]()
        for index, blocker in pairwise([*cycle, cycle[0]]):
            need = end.needs[index]
            stuck, needed = table.name(index), table.name(need)
            message = f"rank {table.rank[index]} waits at {stuck} for {needed}"
            related.append(table.event(index, message))
            names += [stuck] if need == blocker else [stuck, needed]
            if need != blocker:
                order = "comes after" if need > blocker else "is overlapped with"
                message = f"{needed} {order} {table.name(blocker)} on rank {table.rank[need]}"
                related.append(table.event(need, message))
        message = f"{how}the ranks hang in a cycle of waits: {' -> '.join([*names, names[0]])}"
        yield Finding("deadlock", message, table.where(cycle[0]), related)
