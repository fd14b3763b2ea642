"""The checker. Each rule is a function that gives its findings; a schedule with none is proved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np

from tessera._arrays import Array
from tessera._report import Finding, Report, Where
from tessera._waivers import Waiver, with_waivers
from tessera.pipeline import _comms
from tessera.pipeline._graph import MESSAGE_ROLES, DependencyGraph
from tessera.pipeline._hangs import Ending, deadlocks, ending
from tessera.pipeline._kinds import (
    BACKWARD,
    BACKWARD_KINDS,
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
    if not table.trains:
        wanted[list(BACKWARD_KINDS)] = False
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
                f"are out of order, and PyTorch finds each {'loss' if table.trains else 'output'} "
                "by its place in that order"
            )
            related = [table.event(due, f"{table.name(due)} is here")]
            yield Finding("last_stage_order", message, table.where(index), related)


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
)
# The ranks run on as planned past these. Past any other, the check does not say what they do.
_HARMLESS = (
    *("last_stage_order", "mixed_form", "sharding_order"),
    *("missing_reduce_grad", "early_reduce_grad"),
)
CODES = (
    *_HARMLESS,
    *("stage_on_two_ranks", "microbatch_out_of_range", "duplicate_action", "missing_action"),
    *("stray_message", "inversion", "message_order", "deadlock"),
    *("older_dialect", "spreadsheet_form", "needless_reduce_grad", "more_findings"),
)


def _sound(table: Table, buffered: bool) -> bool:
    graph = DependencyGraph(table)
    if table.empty_ranks or any(next(rule(graph), None) for rule in _RULES):
        return False
    return not ending(graph, buffered).hangs


def _moves(end: Ending) -> Iterator[tuple[str, Table]]:
    table, everything = end.graph.table, np.arange(len(end.graph.table))
    for cycle in islice(end.cycles(), 1):
        for index, blocker in islice(pairwise([*cycle, cycle[0]]), 8):
            need = end.needs[index]
            if not table.joined[need : need + 2].any():
                moved = np.insert(np.delete(everything, need), blocker, need)
                yield f"move {table.name(need)} before {table.name(blocker)}", table.take(moved)


def _edits(end: Ending) -> Iterator[tuple[str, Table]]:
    """Changes that may mend the whole schedule."""
    graph, table = end.graph, end.graph.table
    if end.sends_wait:
        yield from _moves(end)
    if not table.only_computes and _sound(table.compute_only(), buffered=True):
        advice = "have the communication written anew: write_csv(path, communication=True)"
        yield advice, _comms.lower(DependencyGraph(table.compute_only()))
    if table.joined.any():
        yield "run the overlapped pairs apart", replace(table, joined=np.zeros(len(table), bool))
        return
    again = graph.in_range[graph.at.ravel()[graph.slot] != graph.in_range]
    if len(again):
        yield "delete the duplicates", table.take(np.delete(np.arange(len(table)), again))
    if not end.sends_wait:
        yield from _moves(end)


def _scope(table: Table, buffered: bool) -> str:
    form = "decoupled" if table.decoupled else "compute only"
    if table.communicates:
        form = f"with communication, {'buffered sends' if buffered else 'sends that wait'}"
    return (
        f"{table.ranks} ranks, {table.stages} stages, {table.microbatches} micro-batches, "
        f"{len(table)} actions, {'' if table.trains else 'forward only, '}{form}"
    )


def check(
    graph: DependencyGraph,
    notes: Sequence[Finding] = (),
    buffered: bool = False,
    waivers: Sequence[Waiver] = (),
) -> Report:
    table, end, findings = graph.table, ending(graph, buffered), list[Finding]()
    notes = [*notes, *_comms.needless_reductions(table)]
    for found in (*(rule(graph) for rule in _RULES), deadlocks(end)):
        shown = 0  # what is waived takes no room, so that it hides nothing
        for finding in found:
            if not any(waiver.covers(finding) for waiver in waivers):
                shown += 1
            if shown > _SHOWN:
                message = f"only the first {_SHOWN} findings of {finding.code} are listed"
                notes.append(Finding("more_findings", message, Where(table.file)))
                break
            findings.append(finding)
    exhaustive = all(it.code in _HARMLESS for it in findings)
    report = Report(findings, notes, scope=_scope(table, buffered))
    report = with_waivers(report, waivers, CODES, exhaustive)
    if not report.findings or len(table) > _REPAIRABLE:
        return report
    repair = next((advice for advice, edited in _edits(end) if _sound(edited, buffered)), None)
    first, *others = report.findings
    return replace(report, findings=[replace(first, repair=repair), *others])
