"""What the planners and the search build with: orders of passes, and the placing of each W.

With V stages, a micro-batch follows a route of 2V *legs*: the forwards of stages 0 to V - 1, then
the backwards from V - 1 down to 0. A *pass* is one leg of one micro-batch, numbered
`leg * microbatches + microbatch`, so each needs the pass whose number is `microbatches` less.
The weight gradient of a backward pass has that pass's number plus `V * microbatches`.
"""

import math
from array import array
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeAlias

import numpy as np

from tessera._arrays import Array
from tessera.pipeline._costs import Costs
from tessera.pipeline._kinds import (
    BACKWARD,
    FORWARD,
    INPUT,
    WEIGHT,
)
from tessera.pipeline._table import Table

Orders: TypeAlias = list[list[int]]  # each rank's passes


def looped(ranks: int, chunks: int) -> list[int]:
    """The placement that deals the stages out to the ranks in turn."""
    return list(range(ranks)) * chunks


def folded(ranks: int, chunks: int) -> list[int]:
    """The placement that turns round at each end: a V, for two chunks."""
    return [rank for chunk in range(chunks) for rank in range(ranks)[:: -1 if chunk % 2 else 1]]


@dataclass(frozen=True)
class Filled:
    """Orders with their weight gradients in place."""

    orders: Orders
    ends: list[float]  # when each rank is done
    stalls: list[int]  # the passes that their rank had to wait for


class LegRoute:
    """The costs of each leg, under one placement."""

    def __init__(self, placement: Sequence[int], microbatches: int, costs: Costs) -> None:
        self.placement, self.microbatches, self.costs = list(placement), microbatches, costs
        self.stages, self.ranks = len(placement), max(placement) + 1
        self.rank = [*placement, *reversed(placement)]
        self.time: list[float] = np.append(costs.forward, costs.backward_input[::-1]).tolist()
        self.weight: list[float] = [0.0] * self.stages + costs.backward_weight[::-1].tolist()
        self.size: list[float] = np.append(costs.activation, costs.activation[::-1]).tolist()
        hops = np.where(np.diff(placement) != 0, costs.communication, 0.0).tolist()
        self.delay: list[float] = [0.0, *hops, 0.0, *reversed(hops)]  # on the way into a leg
        self.stages_of: list[list[int]] = [[] for _ in range(self.ranks)]
        for stage, rank in enumerate(placement):
            self.stages_of[rank].append(stage)

    def fill(
        self,
        orders: Orders,
        memory: float = math.inf,
        overrun: float = 0.0,
        whole: Collection[int] = (),
    ) -> Filled | None:
        """Puts each W where its rank would wait, or where a forward needs its memory.

        A W may overrun a wait by the share `overrun` of its own length. The passes in `whole`
        are full backwards that no W parts from the pass before. None means that the orders hang,
        or cannot keep within `memory`.
        """
        count, stages, half = self.microbatches, self.stages, self.stages * self.microbatches
        time, weight, size, delay = self.time, self.weight, self.size, self.delay
        end, stalls = array("d", [-1.0]) * (2 * half), []
        states = [(0, 0.0, 0.0, list[int](), deque[int]()) for _ in orders]
        runnable, parked = deque(range(len(orders))), dict[int, int]()
        while runnable:
            order = orders[rank := runnable.popleft()]
            place, now, held, out, debts = states[rank]
            while place < len(order):
                leg = (this := order[place]) // count
                if (ready := end[this - count] if leg else 0.0) < 0:
                    parked[this - count] = rank
                    break
                ready += delay[leg]
                if leg < stages:
                    held += size[leg]
                while debts and (held > memory or now < ready) and this not in whole:
                    debt = debts[0] // count
                    if held <= memory and now + weight[debt] * (1 - overrun) > ready:
                        break
                    now, held = now + weight[debt], held - size[debt]
                    out.append(debts.popleft() + half)
                if held > memory:
                    return None
                if now < ready:
                    now = ready
                    stalls.append(this)
                now += time[leg]
                if this in whole:
                    now, held = now + weight[leg], held - size[leg]
                elif leg >= stages:
                    debts.append(this)
                end[this] = now
                out.append(this)
                if this in parked:
                    runnable.append(parked.pop(this))
                place += 1
            states[rank] = place, now, held, out, debts
        ends = [now + sum(weight[it // count] for it in debts) for _, now, _, _, debts in states]
        filled = [out + [it + half for it in debts] for *_, out, debts in states]
        return None if parked else Filled(filled, ends, stalls)

    def table(self, orders: Orders, joined: Collection[int] = (), decoupled: bool = False) -> Table:
        """A backward with no W is a full one. Each of `joined` overlaps the pass before it."""
        stages, half = self.stages, self.stages * self.microbatches
        passes: Array = np.fromiter(chain.from_iterable(orders), np.int64)
        leg, batch = np.divmod(passes, self.microbatches)
        present, paired = np.zeros(4 * half, bool), np.zeros(3 * half, bool)
        present[passes], paired[list(joined)] = True, True
        cases = [leg < stages, leg >= 2 * stages, present[passes + half]]
        kind = np.select(cases, [FORWARD, WEIGHT, INPUT], BACKWARD)
        stage = np.where(leg < stages, leg, stages - 1 - leg % stages)
        rank = np.repeat(np.arange(self.ranks), [len(order) for order in orders])
        columns = rank, kind, stage, batch, paired[passes]
        return Table(self.ranks, stages, self.microbatches, *columns, decoupled)
