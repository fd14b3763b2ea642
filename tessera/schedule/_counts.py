"""The trip counts that a survey goes through: the least first, and none that another stands for."""

import heapq
import math
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from tessera.schedule._index import Expression, Index, names_in
from tessera.schedule._model import Spec, TripRange, once, values_in, walk
from tessera.schedule._polynomial import polynomial, quotient
from tessera.schedule._unroll import Trips, trip_counts

MANY = 8  # values of a trip, from which it pays to ask how they are used


@once
def trips_in_use(spec: Spec) -> list[TripRange]:
    ranges = {trip.name: trip for trip in spec.trips}
    return [ranges[name] for name in next(trip_counts(spec))]


class _Scale(NamedTuple):
    """All that the schedule sees of a trip is (trip + offset) // divisor. The values with one such
    quotient are a *level*, and the least is level 0."""

    trip: TripRange
    offset: int = 0
    divisor: int = 1

    def level(self, value: int) -> int:
        return (value + self.offset) // self.divisor - (self.trip.low + self.offset) // self.divisor

    def value(self, level: int) -> int:
        first = self.trip.low - (self.trip.low + self.offset) % self.divisor
        return max(self.trip.low, first + level * self.divisor)


def _scales_in(value: Expression | None, trip: TripRange) -> Iterator[_Scale]:
    """One for each use of the trip."""
    if not isinstance(value, Index) or trip.name not in names_in(value):
        return
    dividend, divisor = quotient(value)
    terms = dict(polynomial(dividend) or {})
    offset = terms.pop((), 0)
    if terms == {(trip.name,): 1}:
        yield _Scale(trip, offset, divisor)
    else:
        for operand in value._operands:
            yield from _scales_in(operand, trip)


def _scale_of(spec: Spec, trip: TripRange) -> _Scale:
    if trip.high - trip.low < MANY:
        return _Scale(trip)
    values = (it for role in spec.roles for node, _ in walk(role.body) for it in values_in(node))
    scales = {scale for value in values for scale in _scales_in(value, trip)}
    return scales.pop() if len(scales) == 1 else _Scale(trip)


class Counts:
    """Each level within a stride of the least is taken. One a stride further is taken only if the
    one before it does not stand for it."""

    def __init__(self, spec: Spec, stride: Callable[[str], int]) -> None:
        self.trips = trips_in_use(spec)
        self._scales = [_scale_of(spec, trip) for trip in self.trips]
        self._strides = [  # in levels
            math.lcm(stride(it.trip.name), it.divisor) // it.divisor for it in self._scales
        ]
        self._seen: set[tuple[int, ...]] = set()
        self._queue: list[tuple[int, int, tuple[int, ...]]] = []
        self._add((0,) * len(self.trips))

    def _add(self, levels: tuple[int, ...]) -> None:
        if levels not in self._seen:
            self._seen.add(levels)
            far = max(levels, default=0)
            heapq.heappush(self._queue, (far, levels.index(far) if levels else 0, levels))

    def take(self) -> Trips | None:
        if not self._queue:
            return None
        levels = heapq.heappop(self._queue)[2]
        return {it.trip.name: it.value(at) for it, at in zip(self._scales, levels, strict=True)}

    def go_on_from(self, counts: Trips, unsettled: Collection[str]) -> None:
        """`counts` stands for all that are whole strides above it, but in the `unsettled` trips."""
        levels = tuple(it.level(counts[it.trip.name]) for it in self._scales)
        for at, (scale, stride) in enumerate(zip(self._scales, self._strides, strict=True)):
            steps = [1] if levels[at] + 1 < stride else []
            for step in [*steps, stride] if scale.trip.name in unsettled else steps:
                if scale.value(levels[at] + step) <= scale.trip.high:
                    self._add((*levels[:at], levels[at] + step, *levels[at + 1 :]))
