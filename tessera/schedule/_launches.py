"""A compiled kernel's schedule, cut into the ranges of launches that have one form."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

from tessera.schedule._index import Index, names_in
from tessera.schedule._model import ControlBlock, RoleSpec, Spec
from tessera.schedule._origin import LAUNCH, MAX_LAUNCHES
from tessera.schedule._unroll import Trips, value_of


def _choices(role: RoleSpec) -> dict[object, str]:
    """The outermost conditions on the launch, each with its text."""
    blocks = (it for it in role.body if isinstance(it, ControlBlock) and it.variable is None)
    return {it: str(it.count) for it in blocks if set(names_in(it.count)) == {LAUNCH}}


def _resolved(role: RoleSpec, choices: dict[object, str], met: Collection[str]) -> RoleSpec:
    """An empty condition stays, so that each step still knows its launch."""
    kept = [ControlBlock(Index(LAUNCH) >= 0, None, role.where)] if role.body else []
    resolved = replace(role, body=[*kept])
    for node in role.body:
        if node not in choices:
            resolved.body.append(node)
        elif isinstance(node, ControlBlock) and choices[node] in met:
            resolved.body.extend(node.body)
    return resolved


def alike_launches(spec: Spec) -> Iterator[Spec]:
    """Together they are the schedule. Each has a steady state of its own, where the whole has
    none. Any other schedule is its own only part."""
    names = [it.name for it in spec.trips]
    if not spec.origin or names != [LAUNCH] or spec.trips[0].high >= MAX_LAUNCHES:
        yield spec
        return
    (trip,) = spec.trips
    choices = {node: text for role in spec.roles for node, text in _choices(role).items()}
    tests = {text: node for node, text in choices.items() if isinstance(node, ControlBlock)}

    def met_by(launch: int) -> set[str]:
        return {text for text, it in tests.items() if value_of(it, it.count, {LAUNCH: launch})}

    for met, alike in itertools.groupby(range(trip.low, trip.high + 1), met_by):
        launches = list(alike)
        trips = [replace(trip, low=launches[0], high=launches[-1])]
        yield replace(spec, trips=trips, roles=[_resolved(it, choices, met) for it in spec.roles])


def only_launch(spec: Spec, trips: Trips) -> Spec:
    """The schedule of one launch, with the same actions."""
    own = [
        replace(it, low=trips[it.name], high=trips[it.name])
        for it in spec.trips
        if it.name in trips
    ]
    return next(alike_launches(replace(spec, trips=own))) if own else spec
