"""Asynchronous work that nobody has waited for when the kernel ends."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tessera.schedule._model import RoleSpec, Spec
from tessera.schedule._paths import ASYNC_COPY, BULK_LOAD, TENSOR_CORE, TENSOR_LOAD, WARPGROUP
from tessera.schedule._unroll import Groups, RoleStep, StageSlot


def _in_groups(steps: Sequence[RoleStep]) -> Iterator[RoleStep]:
    """A load from tensor memory is also complete once its registers are used."""
    groups, last_deferred = Groups(), -1
    for at, step in enumerate(steps):
        groups.advance(at, step)
        if step.action.kind == "arrive" and step.action.asynchronous:
            last_deferred = at
    for at in groups.in_flight():
        deferred = at < last_deferred and steps[at].path in (ASYNC_COPY, WARPGROUP)
        if not deferred and steps[at].path is not TENSOR_LOAD:
            yield steps[at]


def _uncommitted(steps: Sequence[RoleStep]) -> Iterator[RoleStep]:
    for step in reversed(steps):
        if step.action.family == "signal" and step.action.asynchronous:
            return
        if step.path is TENSOR_CORE:
            yield step


def _on_barriers(spec: Spec, lanes: int, steps: Sequence[RoleStep]) -> Iterator[RoleStep]:
    """The last bulk load on each slot that has begun more phases than any role waits for."""
    barriers, loads = spec.barrier_table(), dict[StageSlot, RoleStep]()
    arrivals, copied, expected = Counter[StageSlot](), Counter[StageSlot](), Counter[StageSlot]()
    waits: dict[StageSlot, dict[RoleSpec, int]] = {}
    for step in (it for it in steps if it.barrier):
        for slot in step.signalled:
            if step.path is BULK_LOAD:
                loads[slot] = step
                copied[slot] += step.number or 0
                continue
            expected[slot] += step.number or 0
            arrivals[slot] += step.action.arrivals(step.role, barriers[slot.name].unit, lanes)
        if step.barrier and step.action.family == "wait":
            seen = waits.setdefault(step.barrier, {})
            phases = seen.get(step.role, 0)
            seen[step.role] = phases + (step.number is None or step.number == phases % 2)
    for slot, load in loads.items():
        awaited = max(waits.get(slot, {}).values(), default=0) * barriers[slot.name].count
        if arrivals[slot] > awaited or copied[slot] > expected[slot]:
            yield load


def unawaited(spec: Spec, lanes: int, steps: Sequence[Sequence[RoleStep]]) -> Iterator[RoleStep]:
    for own in steps:
        yield from _in_groups(own)
        yield from _uncommitted(own)
    yield from _on_barriers(spec, lanes, [step for own in steps for step in own])
