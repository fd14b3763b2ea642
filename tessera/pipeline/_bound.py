"""A makespan that no schedule can beat, for one placement and one limit on memory."""

from collections.abc import Iterator

import numpy as np

from tessera.pipeline._route import LegRoute


def _forward_time_within(route: LegRoute, stages: list[int], memory: float) -> float:
    """The most forward time whose activations fit, were a forward divisible."""
    total = 0.0
    for stage in sorted(stages, key=lambda it: route.size[it] / (route.time[it] or 1e-300)):
        size = route.size[stage]
        count = min(route.microbatches, memory / size) if size else route.microbatches
        total, memory = total + count * route.time[stage], max(0.0, memory - count * size)
    return total


def _bounds(route: LegRoute, memory: float) -> Iterator[float]:
    count, last = route.microbatches, 2 * route.stages - 1
    time, weight, size = np.array(route.time), np.array(route.weight), np.array(route.size)
    # One micro-batch alone: when each leg starts and ends, and how much must still follow it.
    end = np.cumsum(time + route.delay)
    start = end - time
    tail = np.maximum.accumulate((end + weight)[::-1])[::-1] - end
    # The micro-batches queue for each leg.
    yield float((start + count * time + tail).max())
    for stages in route.stages_of:
        forwards = np.array(stages)
        backwards = last - forwards
        first, turn = start[forwards[0]], start[backwards[-1]]
        passes = count * (time[forwards].sum() + time[backwards].sum())
        work = passes + count * weight[backwards].sum()
        # A rank does all its work after its first input, and its last pass has a way to go.
        yield first + max(work, passes + tail[backwards[0]])
        # Until a gradient returns, it can only run the forwards that it has memory for.
        yield turn + work - _forward_time_within(route, stages, memory)
        # An activation is held for its whole round trip, and only so many are held at once.
        lives = end[backwards] + weight[backwards] - start[forwards]
        yield first + count * float(size[forwards] @ lives) / (memory or 1)


def lower_bound(route: LegRoute, memory: float) -> float:
    return float(max(_bounds(route, memory)))
