"""Changes that might mend a flaw, likeliest first. None is offered until it has been verified."""

import functools
import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tessera._report import Where
from tessera.schedule._actions import kinds_of
from tessera.schedule._edits import Edit, the
from tessera.schedule._faults import RACES
from tessera.schedule._index import Expression, Index
from tessera.schedule._model import Barrier, ControlBlock, RoleAction, Spec, Statement, walk
from tessera.schedule._unroll import RoleStep
from tessera.schedule._words import Flaw

NEIGHBOURS = 4  # how many nearby actions or barriers a kind of repair tries
_OF_WAITS = (
    "cyclic_wait",
    "unsatisfied_wait",
    "barrier_count",
    "lapped_phase",
    "unwritten_read",
    "register_handoff",
)
_ARRIVALS = ("arrive", "tensor_commit")
_NEW = Where(path="a repair")


def _arrives(action: RoleAction) -> bool:
    return action.kind in _ARRIVALS


class _Neighbourhood:
    """A step's action among its neighbours."""

    def __init__(self, step: RoleStep) -> None:
        self.step, self.action, self.role = step, step.action, step.role
        self.around = next(around for node, around in walk(step.role.body) if node is step.action)
        self.body = self.around[-1].body if self.around else step.role.body
        self.at = self.body.index(step.action)
        self.the = the(step.action)

    def following(self, *kinds: str) -> list[RoleAction]:
        return self._among(self.body[self.at + 1 :], kinds)

    def preceding(self, *kinds: str) -> list[RoleAction]:
        return self._among(self.body[: self.at][::-1], kinds)

    @staticmethod
    def _among(nodes: Sequence[Statement], kinds: Sequence[str]) -> list[RoleAction]:
        return [it for it in nodes if isinstance(it, RoleAction) and it.kind in kinds][:NEIGHBOURS]

    def end_of_run(self, direction: int) -> RoleAction:
        """The first or last of the accesses around this one, which usually share a barrier."""
        found, at = self.action, self.at + direction
        while 0 <= at < len(self.body) and isinstance(node := self.body[at], RoleAction):
            if not (node.operands or node.bytes is not None or node.family == "group"):
                break
            found, at = node, at + direction
        return found

    def after_first_lap(self, stage: Expression, stages: int) -> Expression | None:
        if isinstance(stage, Index):
            return stage >= stages
        turns = [Index(block.variable) for block in self.around if block.variable]
        return functools.reduce(operator.add, turns) >= 1 if turns else None


def _before(anchor: RoleAction, text: str, *new: Statement) -> Edit:
    return Edit(f"{text} before {the(anchor)}", {anchor: (*new, anchor)})


def _after(anchor: RoleAction, text: str, *new: Statement) -> Edit:
    return Edit(f"{text} after {the(anchor)}", {anchor: (anchor, *new)})


def _moved(action: RoleAction, anchor: RoleAction, side: str) -> Edit:
    pair = (action, anchor) if side == "before" else (anchor, action)
    return Edit(f"move {the(action)} {side} {the(anchor)}", {action: (), anchor: pair})


def _sync(spec: Spec) -> tuple[str, RoleAction]:
    if len(spec.roles) == 1:
        return "sync()", RoleAction("sync", _NEW)
    return 'sync("role")', RoleAction("sync", _NEW, scope="role")


def _stage(site: _Neighbourhood, other: _Neighbourhood) -> tuple[Expression, str | None]:
    """The stage at which `site` uses a region that `other` uses too."""
    names = {operand.region for operand in other.action.operands}
    for operand in site.action.operands:
        if operand.region in names:
            return site.action.stage_of(operand), operand.region
    return site.action.stage, None


def _waits(barrier: Barrier, first: _Neighbourhood, second: _Neighbourhood) -> Iterator[Edit]:
    stage, anchor = _stage(second, first)[0], second.end_of_run(-1)
    wait = RoleAction("wait", _NEW, stage, barrier=barrier.name)
    text = f"wait on `{barrier.name}`" + (f" at stage {stage}" if barrier.stages > 1 else "")
    yield _before(anchor, text, wait)
    if (condition := second.after_first_lap(stage, barrier.stages)) is not None:
        yield _before(
            anchor, f"when {condition}, {text}", ControlBlock(condition, None, _NEW, [wait])
        )


def _arrival(barrier: Barrier, first: _Neighbourhood, second: _Neighbourhood) -> Edit:
    stage = _stage(first, second)[0]
    text = f"arrive on `{barrier.name}`" + (f" at stage {stage}" if barrier.stages > 1 else "")
    return _after(
        first.end_of_run(1), text, RoleAction("arrive", _NEW, stage, barrier=barrier.name)
    )


def _reorderings(first: _Neighbourhood, second: _Neighbourhood) -> Iterator[Edit]:
    for wait in second.following("wait", "sync", "wait_async"):
        yield _moved(wait, second.end_of_run(-1), "before")
    for arrival in first.preceding(*_ARRIVALS):
        yield _moved(arrival, first.end_of_run(1), "after")


def _completions(spec: Spec, first: _Neighbourhood, second: _Neighbourhood) -> Iterator[Edit]:
    name, sync = _sync(spec)
    finish = RoleAction("wait_async", _NEW)
    if first.role is second.role:
        yield _before(second.action, f"add {name}", sync)
    if not first.action.asynchronous:
        return
    for wait in first.following("wait_async") + first.preceding("wait_async"):
        if isinstance(wait.pending, int) and wait.pending:
            fewer = replace(wait, pending=wait.pending - 1)
            yield Edit(f"give {the(wait)} pending={fewer.pending}", {wait: (fewer,)})
    for anchor in first.following("arrive", "sync"):
        yield _before(anchor, "add wait_async()", finish)
    if first.role is second.role:
        yield _before(second.action, "add wait_async()", finish)
        yield _before(second.action, f"add wait_async() and {name}", finish, sync)


def _barriers_near(spec: Spec, first: _Neighbourhood, second: _Neighbourhood) -> list[Barrier]:
    """Those that only one side uses come first, since they may lack their other half."""
    users = [
        {node.barrier for node, _ in walk(site.role.body) if isinstance(node, RoleAction)}
        for site in (first, second)
    ]
    barriers = spec.barrier_table().values()
    one_sided = users[0] ^ users[1]
    return sorted(barriers, key=lambda it: it.name not in one_sided)[:8]


def _half_handoffs(
    spec: Spec, first: _Neighbourhood, second: _Neighbourhood, again: bool
) -> Iterator[Edit]:
    """`again` picks the barriers on which one role arrives and the other already waits."""
    # Each block of a cluster has its own copy of a role, and all share its body.
    done = {
        (id(role.body), "arrive" if _arrives(it) else it.kind, it.barrier)
        for role, it in spec.actions()
    }
    for barrier in _barriers_near(spec, first, second):
        arrives = (id(first.role.body), "arrive", barrier.name) in done
        waits = (id(second.role.body), "wait", barrier.name) in done
        if arrives and waits == again:
            yield from _waits(barrier, first, second)
        elif waits and not (arrives or again):
            yield _arrival(barrier, first, second)


def _new_handoffs(spec: Spec, first: _Neighbourhood, second: _Neighbourhood) -> Iterator[Edit]:
    region, taken = _stage(first, second)[1], spec.barrier_table()
    stages = spec.region_table()[region].stages if region else 1
    stem = "full" if any(it.region == region for it in first.action.writes) else "empty"
    name = next(it for n in itertools.count() if (it := f"{stem}{n or ''}") not in taken)
    barrier = Barrier(name, 1, stages, "roles", None, None, _NEW)
    arrival = _arrival(barrier, first, second)
    for wait in _waits(barrier, first, second):
        staged = f" of {stages} stages" if stages > 1 else ""
        text = f"add a barrier `{name}`{staged}; {arrival.text}; {wait.text}"
        yield Edit(text, {**arrival.nodes, **wait.nodes}, [barrier])


def recounts(spec: Spec, flaw: Flaw, lanes: int) -> Iterator[Edit]:
    """For the flaw's barriers whose count is not that of their arrivals."""
    names = [step.action.barrier for step in flaw.steps]
    if flaw.code in RACES:
        names = [it.barrier for step in flaw.steps for it in _Neighbourhood(step).preceding("wait")]
    for barrier in spec.barrier_table().values():
        if barrier.name in names:
            weights = {
                role: 1 if action.elected else role.weight(barrier.unit, lanes)
                for role, action in spec.actions()
                if _arrives(action) and action.barrier == barrier.name
            }
            for blocks in sorted({1, min(2, spec.blocks), spec.blocks}):  # that arrive on one copy
                if (count := blocks * sum(weights.values())) not in (0, barrier.count):
                    text = f"give `{barrier.name}` a count of {count}"
                    yield Edit(text, barriers=[replace(barrier, count=count)])


def _reguardings(spec: Spec, site: _Neighbourhood) -> Iterator[Edit]:
    """A wait for a free slot is skipped on the first lap only."""
    barriers = spec.barrier_table()
    for block in site.body[max(0, site.at - NEIGHBOURS) : site.at]:
        if not isinstance(block, ControlBlock) or block.variable or len(block.body) != 1:
            continue
        wait = block.body[0]
        if isinstance(wait, RoleAction) and (barrier := barriers.get(wait.barrier or "")):
            condition = site.after_first_lap(wait.stage, barrier.stages)
            if condition is not None:
                guarded = replace(block, count=condition)
                yield Edit(f"make {the(wait)} when {condition}", {block: (guarded,)})


def _restagings(spec: Spec, wait: RoleAction, uses: Sequence[RoleAction]) -> Iterator[Edit]:
    arrivals = (it for _, it in spec.actions() if (it.kind, it.barrier) == ("arrive", wait.barrier))
    stages = dict.fromkeys(it.stage for it in arrivals if isinstance(it.stage, int))
    for stage, use in itertools.product(list(stages)[:NEIGHBOURS], uses[:1]):
        nodes: dict[Statement, Sequence[Statement]] = {
            it: (replace(it, stage=stage),) for it in (wait, use)
        }
        yield Edit(f"give {the(wait)} and {the(use)} stage={stage}", nodes)


def _orders(flaw: Flaw) -> list[list[_Neighbourhood]]:
    """Which side of a race should come first is open, unless they are of one role."""
    sites = [_Neighbourhood(step) for step in flaw.steps]
    return [sites] if sites[0].role is sites[1].role else [sites, sites[::-1]]


def _for_race(spec: Spec, flaw: Flaw) -> Iterator[Edit]:
    orders = _orders(flaw)
    for first, second in orders:
        yield from _reorderings(first, second)
        yield from _completions(spec, first, second)
        yield from _reguardings(spec, second)
    for first, second in orders:
        if first.role is not second.role:
            yield from _half_handoffs(spec, first, second, again=False)


def _waiters(flaw: Flaw) -> list[_Neighbourhood]:
    return [_Neighbourhood(it) for it in flaw.steps[::-1][:NEIGHBOURS] if it.action.kind == "wait"]


def _for_wait(spec: Spec, flaw: Flaw) -> Iterator[Edit]:
    for site in _waiters(flaw):
        if flaw.code == "cyclic_wait":
            for arrival in site.following(*_ARRIVALS):
                yield _moved(arrival, site.action, "before")
        barrier = spec.barrier_table()[site.action.barrier or ""]
        if (later := site.after_first_lap(site.action.stage, barrier.stages)) is not None:
            guarded = ControlBlock(later, None, _NEW, [site.action])
            yield Edit(f"make {site.the} only when {later}", {site.action: (guarded,)})


def _missing_arrivals(spec: Spec, site: _Neighbourhood) -> Iterator[Edit]:
    barrier, uses = (
        spec.barrier_table()[site.action.barrier or ""],
        site.following(*kinds_of("access")),
    )
    names = {operand.region for action in uses for operand in action.operands}
    for role, action in spec.actions():
        if role.body is not site.role.body and any(it.region in names for it in action.operands):
            giver = _Neighbourhood(site.step._replace(role=role, action=action))
            yield _arrival(barrier, giver, site)


def _for_tensor_fence(flaw: Flaw) -> Iterator[Edit]:
    earlier, later = map(_Neighbourhood, flaw.steps)
    edits = []
    for side, insert, anchors in (
        ("before", _before, earlier.following("sync", *_ARRIVALS)),
        ("after", _after, later.preceding("sync", "wait")),
    ):
        fence = RoleAction("tensor_fence", _NEW, side=side)
        edits += [insert(it, f'add tensor_fence("{side}")', fence) for it in anchors[:1]]
    yield from edits
    if len(edits) == 2 and edits[0].nodes.keys() != edits[1].nodes.keys():
        yield Edit(f"{edits[0].text}; {edits[1].text}", {**edits[0].nodes, **edits[1].nodes})


def _cluster_syncs(spec: Spec) -> Iterator[Edit]:
    """Every block has started by the first, and none has left before the last."""
    sync = (RoleAction("sync", _NEW, scope="cluster"),)
    yield Edit('end each role with sync("cluster")', last=sync)
    yield Edit('begin each role with sync("cluster")', first=sync)
    yield Edit('begin and end each role with sync("cluster")', first=sync, last=sync)


def _for_fence(flaw: Flaw) -> Iterator[Edit]:
    writer, fence = _Neighbourhood(flaw.steps[0]), RoleAction("fence", _NEW)
    for anchor in writer.following("sync", "arrive")[:1]:
        yield _before(anchor, "add fence()", fence)
    yield _before(flaw.steps[1].action, "add fence()", fence)


def adjustments(spec: Spec, flaw: Flaw) -> Iterator[Edit]:
    """Changes that complete or reorder the synchronisation that is there."""
    if flaw.code in RACES:
        yield from _for_race(spec, flaw)
    elif flaw.code == "missing_fence":
        yield from _for_fence(flaw)
    elif flaw.code == "missing_tensor_fence":
        yield from _for_tensor_fence(flaw)
    elif flaw.code == "block_not_running":
        yield from _cluster_syncs(spec)
    elif flaw.code == "missing_wait":
        yield _before(flaw.steps[1].action, "add wait_async()", RoleAction("wait_async", _NEW))
    elif flaw.code in _OF_WAITS:
        yield from _for_wait(spec, flaw)


def last_resorts(spec: Spec, flaw: Flaw) -> Iterator[Edit]:
    """Changes that can prove a schedule and leave its real mistake in place."""
    if flaw.code in RACES:
        for first, second in _orders(flaw):
            if first.role is not second.role:
                yield from _half_handoffs(spec, first, second, again=True)
                yield from _new_handoffs(spec, first, second)
    elif flaw.code == "unsatisfied_wait":
        for site in _waiters(flaw):
            yield from _restagings(spec, site.action, site.following(*kinds_of("access")))
            yield Edit(f"remove {site.the}", {site.action: ()})
            yield from _missing_arrivals(spec, site)
