"""The checker. Each rule is a function that gives its findings; a schedule with none is proved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from tessera._arrays import Array
from tessera._report import Event, Finding, Report, Where
from tessera.pipeline import _comms
from tessera.pipeline._graph import MESSAGE_ROLES, DependencyGraph
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    INPUT,
    NAMES,
    RECV_B,
    RECV_F,
    SEND_B,
    SEND_F,
    WEIGHT,
)
from tessera.pipeline._table import NONE, Table

_SHOWN = 20  # findings of one rule
_REPAIRABLE = 20_000  # actions; each repair that is tried costs a whole check


def _misplaced(graph: DependencyGraph) -> Iterator[Finding]:
    table = graph.table
    for index in np.flatnonzero(table.rank != table.placement[table.stage]).tolist():
        stage = table.stage[index]
        message = (
            f"{table.name(index)} is on rank {table.rank[index]}, "
            f"but stage {stage} is on rank {table.placement[stage]}"
        )
        yield Finding("stage_on_two_ranks", message, table.where(index))


def _out_of_range(graph: DependencyGraph) -> Iterator[Finding]:
    table, count = graph.table, graph.table.microbatches
    for index in np.flatnonzero(table.batch >= count).tolist():
        message = (
            f"{table.name(index)} is out of range: with {count} micro-batches, "
            f"they are numbered 0 to {count - 1}"
        )
        yield Finding("microbatch_out_of_range", message, table.where(index))


def _duplicates(graph: DependencyGraph) -> Iterator[Finding]:
    table, firsts = graph.table, graph.at.ravel()[graph.slot]
    again = firsts != graph.in_range
    for first, index in zip(firsts[again], graph.in_range[again], strict=True):
        message = f"{table.name(index)} is a duplicate: this work is done twice"
        related = [table.event(first, f"{table.name(first)} does it first")]
        yield Finding("duplicate_action", message, table.where(index), related)
    backward, weight = graph.at[BACKWARD], graph.at[WEIGHT]
    twice = (backward != NONE) & (table.kind[backward] == BACKWARD) & (weight != NONE)
    for whole, index in zip(backward[twice], weight[twice], strict=True):
        message = f"{table.name(index)} is a duplicate: a full backward has the weight gradient"
        related = [table.event(whole, f"{table.name(whole)} is the full backward")]
        yield Finding("duplicate_action", message, table.where(index), related)


def _wanted(graph: DependencyGraph) -> Array:
    """Which of `graph.at` a complete schedule has."""
    table, backward = graph.table, graph.at[BACKWARD]
    wanted = np.zeros(graph.at.shape, bool)
    wanted[[FORWARD, BACKWARD]] = True
    wanted[WEIGHT] = (backward != NONE) & (table.kind[backward] == INPUT)
    if table.communicates:
        low = np.flatnonzero(graph.crossings)
        for role, stages in ((SEND_F, low), (RECV_F, low + 1), (SEND_B, low + 1), (RECV_B, low)):
            wanted[role, stages] = True
    wanted[:, table.placement == NONE] = False
    return wanted


def _missing(graph: DependencyGraph) -> Iterator[Finding]:
    table = graph.table
    for stage in np.flatnonzero(table.placement == NONE):
        above = int(np.argmax(table.stage > stage))
        message = f"stage {stage} is missing: no rank runs it, yet there is {table.name(above)}"
        yield Finding("missing_action", message, table.where(above))
    for role, stage, batch in np.argwhere(_wanted(graph) & (graph.at == NONE)):
        kin = graph.at[:, stage, batch]
        split = role == BACKWARD and kin[WEIGHT] != NONE
        name, rank = f"{stage}{NAMES[INPUT if split else role]}{batch}", table.placement[stage]
        related = [table.event(it, f"{table.name(it)} is here") for it in kin if it != NONE][:1]
        where = related[0].where if related else table.where(table.bounds[rank])
        yield Finding("missing_action", f"{name} is missing from rank {rank}", where, related)


def _stray_messages(graph: DependencyGraph) -> Iterator[Finding]:
    table = graph.table
    if table.communicates:
        messages = graph.at[MESSAGE_ROLES]
        for index in messages[(messages != NONE) & ~_wanted(graph)[MESSAGE_ROLES]]:
            message = f"{table.name(index)} has no stage on another rank at its other end"
            yield Finding("stray_message", message, table.where(index))


def _inversion(table: Table, needed: int, index: int, cause: str = "") -> Finding:
    message = f"{table.name(index)} comes before {table.name(needed)}, which it needs{cause}"
    related = [table.event(needed, f"{table.name(needed)} is here")]
    return Finding("inversion", message, table.where(index), related)


def _inversions(graph: DependencyGraph) -> Iterator[Finding]:
    table, (earlier, later) = graph.table, graph.edges
    wrong = (table.rank[earlier] == table.rank[later]) & (earlier > later)
    wrong &= table.stage[earlier] == table.stage[later]
    for needed, index in zip(earlier[wrong], later[wrong], strict=True):
        yield _inversion(table, needed, index)
    if table.decoupled:
        return
    # A rank's stages depend on each other through all the stages between them.
    stages = np.argsort(table.placement, kind="stable")
    together = np.diff(table.placement[stages]) == 0
    low, high = stages[:-1][together], stages[1:][together]
    for role, first, second, cause in (
        (FORWARD, low, high, ": the forward is in descending stage order"),
        (BACKWARD, high, low, ": the backward is in ascending stage order, not last to first"),
    ):
        earlier, later = graph.at[role, first], graph.at[role, second]
        wrong = (later != NONE) & (earlier > later) & (table.rank[earlier] == table.rank[later])
        for needed, index in zip(earlier[wrong], later[wrong], strict=True):
            yield _inversion(table, needed, index, cause)


def _loss_order(graph: DependencyGraph) -> Iterator[Finding]:
    table, forwards = graph.table, graph.at[FORWARD, -1]
    if table.decoupled:
        return
    for due, index in pairwise(forwards[forwards != NONE].tolist()):
        if index < due:
            message = (
                f"{table.name(index)} comes before {table.name(due)}: the last stage's forwards "
                "are out of order, and PyTorch finds each loss by its place in that order"
            )
            related = [table.event(due, f"{table.name(due)} is here")]
            yield Finding("last_stage_order", message, table.where(index), related)


def _cycles(graph: DependencyGraph) -> Iterator[list[int]]:
    """Each ring of ranks that wait for each other, as the actions at which they are stuck."""
    table = graph.table
    heads, seen = graph.walk(np.ones(len(table)), paired=True).heads, set[int]()
    for rank in range(table.ranks):
        path = []
        while rank not in seen and heads[rank] < table.bounds[rank + 1]:
            seen.add(rank)
            path.append(heads[rank])
            rank = int(table.rank[graph.awaited[heads[rank]]])
        if heads[rank] in path and table.rank[heads[rank]] == rank:
            yield path[path.index(heads[rank]) :]


def _deadlocks(graph: DependencyGraph) -> Iterator[Finding]:
    table = graph.table
    for cycle in _cycles(graph):
        names, related = [], list[Event]()
        for index, blocker in pairwise([*cycle, cycle[0]]):
            need = graph.awaited[index]
            stuck, needed = table.name(index), table.name(need)
            message = f"rank {table.rank[index]} waits at {stuck} for {needed}"
            related.append(table.event(index, message))
            names += [stuck] if need == blocker else [stuck, needed]
            if need != blocker:
                how = "comes after" if need > blocker else "is overlapped with"
                message = f"{needed} {how} {table.name(blocker)} on rank {table.rank[need]}"
                related.append(table.event(need, message))
        message = f"the ranks hang in a cycle of waits: {' -> '.join([*names, names[0]])}"
        yield Finding("deadlock", message, table.where(cycle[0]), related)


_RULES = (
    _misplaced,
    _out_of_range,
    _duplicates,
    _missing,
    _stray_messages,
    _inversions,
    _loss_order,
    _comms.form,
    _comms.message_order,
    _comms.reductions,
    _comms.sharding,
    _deadlocks,
)


def _sound(table: Table) -> bool:
    graph = DependencyGraph(table)
    return not table.empty_ranks and not any(next(rule(graph), None) for rule in _RULES)


def _edits(graph: DependencyGraph) -> Iterator[tuple[str, Table]]:
    """Changes that may mend the whole schedule."""
    table, everything = graph.table, np.arange(len(graph.table))
    if not table.only_computes and _sound(table.compute_only()):
        advice = "have the communication written anew: write_csv(path, communication=True)"
        yield advice, _comms.lower(DependencyGraph(table.compute_only()))
    if table.joined.any():
        yield "run the overlapped pairs apart", replace(table, joined=np.zeros(len(table), bool))
        return
    again = graph.in_range[graph.at.ravel()[graph.slot] != graph.in_range]
    if len(again):
        yield "delete the duplicates", table.take(np.delete(everything, again))
    for cycle in islice(_cycles(graph), 1):
        for index, blocker in islice(pairwise([*cycle, cycle[0]]), 8):
            need = graph.awaited[index]
            moved = np.insert(np.delete(everything, need), blocker, need)
            yield f"move {table.name(need)} before {table.name(blocker)}", table.take(moved)


def check(graph: DependencyGraph, notes: Sequence[Finding] = ()) -> Report:
    table, findings, notes = graph.table, list[Finding](), list(notes)
    for rule in _RULES:
        found = list(islice(rule(graph), _SHOWN + 1))
        findings += found[:_SHOWN]
        if len(found) > _SHOWN:
            message = f"only the first {_SHOWN} findings of {found[-1].code} are listed"
            notes.append(Finding("more_findings", message, Where(table.file)))
    if findings and len(table) <= _REPAIRABLE:
        repair = next((advice for advice, edited in _edits(graph) if _sound(edited)), None)
        findings[0] = replace(findings[0], repair=repair)
    form = "with communication" if table.communicates else "compute only"
    scope = (
        f"{table.ranks} ranks, {table.stages} stages, {table.microbatches} micro-batches, "
        f"{len(table)} actions, {'decoupled' if table.decoupled else form}"
    )
    return Report(findings, notes, scope=scope)
