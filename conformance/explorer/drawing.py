"""Random machines for the explorer."""

import dataclasses
from collections.abc import Iterator
from random import Random

from conformance.explorer.oracle.machine import AT_LEAST, Kind, Machine


class Draw:
    """A random machine, written as one run that works: only other orders can go wrong."""

    def __init__(self, dice: Random) -> None:
        self.dice = dice
        counters = [dice.choice((0, 0, 1)) for _ in range(dice.randint(1, 3))]
        barriers = [dice.choice((1, 1, 2, 3)) for _ in range(2)]
        self.machine = Machine(dice.randint(2, 4), 3, counters, barriers)
        self.values, self.phases = list(counters), [(0, count, 0) for count in barriers]
        self.lasting = [self.machine.flow() for _ in range(2)]
        moves = [self.access, self.add, self.set, self.copy, self.wait, self.expect, self.join]
        moves += [self.arrive, self.wait_barrier, self.hand_over]
        self.moves = dice.sample(moves, dice.randint(2, 5)) + dice.choice(
            ([self.add, self.add, self.wait, self.access], [self.arrive, self.wait_barrier], [])
        )

    def engine(self) -> int:
        return self.dice.randrange(self.machine.engines)

    def counter(self) -> int:
        return self.dice.randrange(len(self.values))

    def anywhere(self, kind: Kind, target: int = 0, value: int = 0, extra: int = 0) -> int:
        if self.dice.random() < 0.7:
            return self.machine.add(kind, self.engine(), target, value, extra)
        issue = self.machine.add(Kind.MARK, self.engine())
        flow = self.dice.choice([*self.lasting, self.machine.flow()])
        return self.machine.add(kind, flow, target, value, extra, after=issue)

    def access(self) -> None:
        kind, first = self.dice.choice((Kind.READ, Kind.WRITE)), self.dice.randrange(2)
        count = self.dice.choice((1, 1, 2))
        self.anywhere(kind, first, count, 1 if self.dice.random() < 0.1 else 0)

    def add(self) -> None:
        counter, change = self.counter(), self.dice.choice((1, 1, 1, 1, 1, 2, -1))
        self.values[counter] += change
        self.anywhere(Kind.ADD, counter, change)

    def set(self) -> None:
        counter = self.counter()
        self.values[counter] = self.dice.randrange(3)
        self.anywhere(Kind.SET, counter, self.values[counter])

    def copy(self) -> None:
        source, target = self.counter(), self.counter()
        self.values[target] = self.values[source]
        load = self.anywhere(Kind.LOAD, source)
        self.machine.add(Kind.STORE, self.dice.choice(self.lasting), target, load, after=load)

    def window(self) -> tuple[int, int, int]:
        counter = self.counter()
        value = self.values[counter]
        windows = [(value, AT_LEAST)] * 3 + [(value, value), (value - 1, AT_LEAST)] * 2
        return counter, *self.dice.choice([*windows, (-AT_LEAST - 1, value), (value, value + 1)])

    def wait(self) -> None:
        self.machine.add(Kind.WAIT, self.engine(), *self.window())

    def expect(self) -> None:
        self.anywhere(Kind.EXPECT, *self.window())

    def join(self) -> None:
        self.machine.add(Kind.MARK, self.engine(), after=len(self.machine.ops) - 1)

    def hand_over(self) -> None:
        self.machine.counters.append(0)
        self.machine.add(Kind.ADD, self.engine(), len(self.machine.counters) - 1, 1)
        self.machine.add(Kind.WAIT, self.engine(), len(self.machine.counters) - 1, 1, AT_LEAST)

    def arrive(self) -> None:
        barrier = self.dice.randrange(2)
        phases, pending, owed = self.phases[barrier]
        if owed and (not pending or self.dice.random() < 0.5):
            count, size = 0, -owed
        else:
            count, size = self.dice.choice([(1, 0)] * 5 + [(1, 4), (0, 4), (0, -4)])
        pending, owed = pending - count, owed + size
        if not pending and not owed:
            phases, pending = phases + 1, self.machine.barriers[barrier]
        self.phases[barrier] = phases, pending, owed
        self.anywhere(Kind.ARRIVE, barrier, count, size)

    def wait_barrier(self) -> None:
        barrier = self.dice.randrange(2)
        phase = self.phases[barrier][0] - 1
        if self.dice.random() < 0.4:
            self.machine.add(Kind.WAIT_PARITY, self.engine(), barrier, phase % 2)
        elif phase >= 0:
            self.machine.add(Kind.WAIT_PHASE, self.engine(), barrier, phase)


def random_machine(dice: Random, most: int = 14) -> Machine:
    draw, size = Draw(dice), dice.randint(4, most)
    for _ in range(4 * size):
        if len(draw.machine.ops) < size:
            dice.choice(draw.moves)()
    return draw.machine


def probed_machines(dice: Random, probes: int) -> Iterator[Machine]:
    """One machine of counters alone, with two writes put at random places, to try what the clocks
    claim of their order."""
    draw = Draw(dice)
    moves = dice.choice([[draw.add] * 3, [draw.add, draw.add, draw.set, draw.copy]])
    moves += [draw.wait, draw.wait, draw.join]
    for _ in range(dice.randint(6, 16)):
        if dice.random() < 0.5:
            draw.anywhere(Kind.MARK)
        dice.choice(moves)()
    marks = [at for at, op in enumerate(draw.machine.ops) if op.kind == Kind.MARK]
    if len(marks) < 2:
        return
    for _ in range(probes):
        ops = list(draw.machine.ops)
        for at in dice.sample(marks, 2):
            ops[at] = ops[at]._replace(kind=Kind.WRITE, value=1)
        yield dataclasses.replace(draw.machine, ops=ops)
