"""PyTorch's form with communication: how it is written, and the rules that only it has."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._report import Finding
from tessera.pipeline._graph import DependencyGraph
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    IS_COMPUTE,
    RECV_B,
    RECV_F,
    REDUCE,
    RESHARD,
    SEND_B,
    SEND_F,
    UNSHARD,
    WEIGHT,
)
from tessera.pipeline._table import NONE, Table


def lower(graph: DependencyGraph) -> Table:
    """A proved compute-only schedule, with its messages, reductions and sharding.

    A send and its receive share one moment of one timeline, so every rank meets its messages in
    the same order. That cannot hang even where a send waits for its receive.
    """
    table, count = graph.table, len(graph.table)
    walk = graph.walk(np.where(table.kind == BACKWARD, 2.0, 1.0), paired=True)
    # Both halves of a pair take the second one's times, so that nothing comes between them.
    timed = table.pair_ends()
    start, end = walk.start[timed], walk.end[timed]
    target = np.flatnonzero(graph.awaited != NONE)
    source = graph.awaited[target]
    forward = table.kind[source] == FORWARD
    last = np.zeros(table.stages, int)
    np.maximum.at(last, table.stage, np.arange(count))
    stages = np.arange(table.stages)
    # Kind, stage and micro-batch; then time, precedence and tie-break.
    blocks: list[tuple[Any, ...]] = [
        (table.kind, table.stage, table.batch, start, 2, np.arange(count)),
        (UNSHARD, stages, NONE, 0, 0, stages),
        (RESHARD, stages, NONE, end[last], 1, 2 * stages + 1),
    ]
    if table.trains:
        blocks.append((REDUCE, stages, NONE, end[last], 1, 2 * stages))
    for kinds, at in (((SEND_F, SEND_B), source), ((RECV_F, RECV_B), target)):
        kind = np.where(forward, *kinds)
        blocks.append((kind, table.stage[at], table.batch[at], end[source], 0, source))
    columns = zip(*(np.broadcast_arrays(*block) for block in blocks), strict=True)
    kind, stage, batch, time, precedence, tie = map(np.concatenate, columns)
    rank, joined = table.placement[stage], np.pad(table.joined, (0, len(kind) - count))
    mixed = replace(
        table, rank=rank, kind=kind, stage=stage, batch=batch, joined=joined, cells=None
    )
    return mixed.take(np.lexsort((tie, precedence, time, rank)))


def form(graph: DependencyGraph) -> Iterator[Finding]:
    table = graph.table
    if not table.communicates and not table.only_computes:
        index = np.flatnonzero(~IS_COMPUTE[table.kind])[0]
        message = (
            f"{table.name(index)} belongs to the form with communication, but there is no "
            "send or receive: PyTorch runs this in neither form"
        )
        yield Finding("mixed_form", message, table.where(index))


def message_order(graph: DependencyGraph) -> Iterator[Finding]:
    """The first receive of each link that meets another's send."""
    table, (sends, receives) = graph.table, graph.meetings
    crossed = np.flatnonzero(graph.awaited[receives] != sends)
    links = table.rank[sends[crossed]] * table.ranks + table.rank[receives[crossed]]
    for place in crossed[np.unique(links, return_index=True)[1]]:
        index, got, due = receives[place], sends[place], graph.awaited[receives[place]]
        message = (
            f"{table.name(index)} gets the tensor of {table.name(got)}, not of {table.name(due)}: "
            f"messages from rank {table.rank[got]} to rank {table.rank[index]} match in order"
        )
        related = [table.event(it, f"{table.name(it)} is here") for it in (got, due)]
        yield Finding("message_order", message, table.where(index), related)


def reductions(graph: DependencyGraph) -> Iterator[Finding]:
    table, found = graph.table, defaultdict(list)
    if not table.communicates:
        return
    for index in np.flatnonzero(table.kind == REDUCE).tolist():
        found[table.stage[index]].append(index)
    for stage, last in enumerate(graph.at[[BACKWARD, WEIGHT]].max(axis=(0, 2)).tolist()):
        if last == NONE:
            continue
        if not found[stage]:
            message = (
                f"{stage}REDUCE_GRAD is missing after {table.name(last)}: the stage's gradients "
                f"are never reduced, and come out {table.microbatches} times too large"
            )
            yield Finding("missing_reduce_grad", message, table.where(last))
        elif (first := found[stage][0]) < last:
            message = (
                f"{table.name(first)} comes before {table.name(last)}, whose gradient it omits"
            )
            related = [table.event(last, f"{table.name(last)} is here")]
            yield Finding("early_reduce_grad", message, table.where(first), related)
        for index in found[stage][1:]:
            message = f"{table.name(index)} is a duplicate: the gradients are scaled twice"
            yield Finding("duplicate_action", message, table.where(index))


def needless_reductions(table: Table) -> Iterator[Finding]:
    if not table.trains:
        for index in np.flatnonzero(table.kind == REDUCE)[:1]:
            message = f"{table.name(index)} has no gradient to reduce: nothing runs a backward"
            yield Finding("needless_reduce_grad", message, table.where(index))


def sharding(graph: DependencyGraph) -> Iterator[Finding]:
    """A stage that is ever sharded computes only between an UNSHARD and the next RESHARD."""
    table = graph.table
    switches = (table.kind == UNSHARD) | (table.kind == RESHARD)
    if not table.communicates:
        return
    chosen = (switches | IS_COMPUTE[table.kind]) & np.isin(table.stage, table.stage[switches])
    order = np.flatnonzero(chosen)
    order = order[np.argsort(table.stage[order], kind="stable")]
    kind, stage = table.kind[order], table.stage[order]
    sharded = np.append(True, (stage[1:] != stage[:-1]) | (kind[:-1] == RESHARD))[: len(order)]
    for place in np.flatnonzero(sharded != (kind == UNSHARD)):
        state = "sharded: it needs an UNSHARD first" if sharded[place] else "already unsharded"
        message = f"{table.name(order[place])} runs while stage {stage[place]} is {state}"
        yield Finding("sharding_order", message, table.where(order[place]))
