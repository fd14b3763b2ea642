"""A list scheduler: whenever a rank is free, it runs the most urgent pass that is ready."""

import heapq
from collections import deque
from collections.abc import Sequence

from tessera.pipeline._route import LegRoute, Orders

BACKWARD_FIRST, FORWARD_FIRST, ALTERNATE = HABITS = range(3)


class _Dispatcher:
    def __init__(self, route: LegRoute, memory: float, windows: Sequence[int]) -> None:
        self.route, self.memory, self.windows = route, memory, windows
        self.last = 2 * route.stages - 1
        self.done = [0] * (2 * route.stages)  # the micro-batches that each leg has run
        self.arrivals = [deque[float]() for _ in self.done]
        self.arrivals[0] += [0.0] * route.microbatches
        self.held = [0.0] * route.ranks  # without what a W could free at once

    def forward(self, rank: int, now: float) -> int | None:
        """The deepest forward that may run.

        The front micro-batch is the oldest with a forward still to run on this rank. Those behind
        it leave room for all its chunks, and those ahead will finish, so no limit leads to a hang.
        """
        done, size, stages = self.done, self.route.size, self.route.stages_of[rank]
        front, room = done[stages[-1]], self.memory - self.held[rank]
        for stage in reversed(stages):
            queue, flying = self.arrivals[stage], done[stage] - done[self.last - stage]
            if queue and queue[0] <= now and flying < self.windows[stage] and size[stage] <= room:
                claimed = sum(size[it] * max(1, done[it] - front) for it in stages)
                if done[stage] == front or claimed + size[stage] <= self.memory:
                    return stage
        return None

    def backward(self, rank: int, now: float) -> int | None:
        """The ready backward with the longest way still to go."""
        for stage in reversed(self.route.stages_of[rank]):
            if (queue := self.arrivals[self.last - stage]) and queue[0] <= now:
                return self.last - stage
        return None

    def run(self, habits: Sequence[int]) -> Orders:
        route, count = self.route, self.route.microbatches
        orders: Orders = [[] for _ in range(route.ranks)]
        owed = [deque[int]() for _ in orders]
        stored, free, wakes = [0.0] * route.ranks, [0.0] * route.ranks, [(0.0, route.rank[0])]
        while wakes:
            now, rank = heapq.heappop(wakes)
            if now < free[rank]:
                continue
            order, debts = orders[rank], owed[rank]
            turn = habits[rank] == ALTERNATE and order and order[-1] // count >= route.stages
            if turn or habits[rank] == FORWARD_FIRST:
                first, second = self.forward, self.backward
            else:
                first, second = self.backward, self.forward
            if (leg := first(rank, now)) is None:
                leg = second(rank, now)
            needed = route.size[leg] if leg is not None and leg < route.stages else 0.0
            if debts and (leg is None or self.held[rank] + stored[rank] + needed > self.memory):
                stored[rank] -= route.size[debts[0]]
                free[rank] = now + route.weight[debts.popleft()]
            elif leg is None:
                continue
            else:
                order.append(leg * count + self.done[leg])
                self.done[leg] += 1
                self.arrivals[leg].popleft()
                free[rank] = now + route.time[leg]
                self.held[rank] += route.size[leg] if leg < route.stages else -route.size[leg]
                if leg >= route.stages:
                    debts.append(leg)
                    stored[rank] += route.size[leg]
                if leg < self.last:
                    self.arrivals[leg + 1].append(arrival := free[rank] + route.delay[leg + 1])
                    heapq.heappush(wakes, (arrival, route.rank[leg + 1]))
            heapq.heappush(wakes, (free[rank], rank))
        return orders


def dispatch(
    route: LegRoute, memory: float, windows: Sequence[int], habits: Sequence[int]
) -> Orders:
    """Stage s keeps at most windows[s] micro-batches in flight; rank r chooses by habits[r]."""
    return _Dispatcher(route, memory, windows).run(habits)
