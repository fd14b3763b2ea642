"""Changes to one source line of a compiled kernel, which change all the actions that it makes."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tessera._report import Where
from tessera.schedule._edits import Edit
from tessera.schedule._index import Expression
from tessera.schedule._model import RegionOperand, RoleAction, Spec, Statement
from tessera.schedule._words import Flaw

_Change = Callable[[RoleAction], RoleAction]
_WAYS = {-1: "before", 1: "after"}


def _moved(stage: Expression, by: int, stages: int) -> Expression:
    return (stage + by) % stages


def _signalled(action: RoleAction, by: int, stages: int, with_parity: bool) -> RoleAction:
    """With its parity, as when a counter that holds both is advanced at the wrong time."""
    parity = action.parity
    if with_parity and parity is not None:
        parity = parity + (action.stage % stages + by) // stages
    return replace(action, stage=_moved(action.stage, by, stages), parity=parity)


def _accessed(action: RoleAction, region: str, by: int, stages: int) -> RoleAction:
    def moved(it: RegionOperand) -> RegionOperand:
        stage = _moved(action.stage_of(it), by, stages)
        return replace(it, stage=stage) if it.region == region else it

    reads, writes = (tuple(map(moved, it)) for it in (action.reads, action.writes))
    return replace(action, reads=reads, writes=writes)


def _flipped(action: RoleAction) -> RoleAction:
    return action if action.parity is None else replace(action, parity=action.parity + 1)


def _changes(spec: Spec, action: RoleAction) -> Iterator[tuple[str, _Change]]:
    barrier = spec.barrier_table().get(action.barrier or "")
    if action.parity is not None:
        yield f"wait on {action.barrier} for the other parity", _flipped
    if isinstance(action.pending, int) and action.pending:
        fewer = action.pending - 1
        yield f"leave only {fewer} in flight", lambda it: replace(it, pending=fewer)
    for by, way in _WAYS.items():
        if barrier and barrier.stages > 1 and action.family != "end":
            text = f"use the stage of {barrier.name} {way} that one"
            change = partial(_signalled, by=by, stages=barrier.stages)
            if by < 0 or barrier.stages > 2:
                yield text, partial(change, with_parity=False)
            if action.parity is not None:
                yield f"{text}, with its parity", partial(change, with_parity=True)
        for name in dict.fromkeys(it.region for it in action.operands):
            if (region := spec.region_table().get(name)) and region.stages > max(1, 1 + by):
                change = partial(_accessed, region=name, by=by, stages=region.stages)
                yield f"use the stage of {name} {way} that one", change


def line_edits(spec: Spec, flaws: Sequence[Flaw]) -> Iterator[Edit]:
    """Lines on the flaws' own barriers go first, and then those on any barrier."""
    lines: dict[tuple[Where, str], list[RoleAction]] = defaultdict(list)
    for _, action in spec.actions():
        lines[action.where, action.kind].append(action)
    suspects = {step.action.barrier for flaw in flaws for step in flaw.steps} - {None}

    def rank(actions: list[RoleAction]) -> tuple[bool, bool]:
        return actions[0].barrier not in suspects, actions[0].family == "access"

    for actions in sorted(lines.values(), key=rank):
        for text, change in _changes(spec, actions[0]):
            nodes: dict[Statement, Sequence[Statement]] = {it: [change(it)] for it in actions}
            where = actions[0].where
            calls = f" {where.path}" if where.path else ""
            yield Edit(f"at line {where.line}{calls}, {text}", nodes)
