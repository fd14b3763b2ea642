"""The trip counts that a survey goes through: the least first, and none that another stands for."""

import heapq
from collections.abc import Callable, Collection

from tessera.schedule._model import Spec, TripRange
from tessera.schedule._unroll import Trips, trip_counts


def trips_in_use(spec: Spec) -> list[TripRange]:
    ranges = {trip.name: trip for trip in spec.trips}
    return [ranges[name] for name in next(trip_counts(spec))]


class Counts:
    """Each count within a stride of the least is taken. One a stride further is taken only if the
    one before it does not stand for it."""

    def __init__(self, trips: list[TripRange], stride: Callable[[str], int]) -> None:
        self._trips, self._strides = trips, [stride(trip.name) for trip in trips]
        self._seen: set[tuple[int, ...]] = set()
        self._queue: list[tuple[int, int, tuple[int, ...]]] = []
        self._add((0,) * len(trips))

    def _add(self, above: tuple[int, ...]) -> None:
        if above not in self._seen:
            self._seen.add(above)
            far = max(above, default=0)
            heapq.heappush(self._queue, (far, above.index(far) if above else 0, above))

    def take(self) -> Trips | None:
        if not self._queue:
            return None
        above = heapq.heappop(self._queue)[2]
        return {trip.name: trip.low + it for trip, it in zip(self._trips, above, strict=True)}

    def go_on_from(self, counts: Trips, unsettled: Collection[str]) -> None:
        """`counts` stands for all that are whole strides above it, but in the `unsettled` trips."""
        above = tuple(counts[trip.name] - trip.low for trip in self._trips)
        for at, (trip, stride) in enumerate(zip(self._trips, self._strides, strict=True)):
            steps = [1] if above[at] + 1 < stride else []
            for step in [*steps, stride] if trip.name in unsettled else steps:
                if counts[trip.name] + step <= trip.high:
                    self._add((*above[:at], above[at] + step, *above[at + 1 :]))
