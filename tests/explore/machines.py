"""Machines for the tests and the benchmark."""

import dataclasses

from tessera._explore import AT_LEAST, Machine, Op


class Draw:
    """A random machine, written as one run that works: only other orders can go wrong."""

    def __init__(self, dice):
        self.dice = dice
        counters = [dice.choice((0, 0, 1)) for _ in range(dice.randint(1, 3))]
        barriers = [dice.choice((1, 1, 2, 3)) for _ in range(2)]
        self.machine = Machine(dice.randint(2, 4), 3, counters, barriers)
        self.values, self.phases = list(counters), [[0, count, 0] for count in barriers]
        self.lasting = [self.machine.flow() for _ in range(2)]
        moves = [self.access, self.add, self.set, self.copy, self.wait, self.expect, self.join]
        moves += [self.arrive, self.wait_barrier, self.hand_over]
        self.moves = dice.sample(moves, dice.randint(2, 5)) + dice.choice(
            ([self.add, self.add, self.wait, self.access], [self.arrive, self.wait_barrier], [])
        )

    def engine(self):
        return self.dice.randrange(self.machine.engines)

    def counter(self):
        return self.dice.randrange(len(self.values))

    def anywhere(self, *op):
        if self.dice.random() < 0.7:
            return self.machine.add(op[0], self.engine(), *op[1:])
        issue = self.machine.add(Op.MARK, self.engine())
        flow = self.dice.choice([*self.lasting, self.machine.flow()])
        return self.machine.add(op[0], flow, *op[1:], after=issue)

    def access(self):
        kind, first = self.dice.choice((Op.READ, Op.WRITE)), self.dice.randrange(2)
        self.anywhere(kind, first, self.dice.choice((1, 1, 2)), self.dice.random() < 0.1)

    def add(self):
        counter, change = self.counter(), self.dice.choice((1, 1, 1, 1, 1, 2, -1))
        self.values[counter] += change
        self.anywhere(Op.ADD, counter, change)

    def set(self):
        counter = self.counter()
        self.values[counter] = self.dice.randrange(3)
        self.anywhere(Op.SET, counter, self.values[counter])

    def copy(self):
        source, target = self.counter(), self.counter()
        self.values[target] = self.values[source]
        load = self.anywhere(Op.LOAD, source)
        self.machine.add(Op.STORE, self.dice.choice(self.lasting), target, load, after=load)

    def window(self):
        counter = self.counter()
        value = self.values[counter]
        windows = [(value, AT_LEAST)] * 3 + [(value, value), (value - 1, AT_LEAST)] * 2
        return counter, *self.dice.choice([*windows, (-AT_LEAST - 1, value), (value, value + 1)])

    def wait(self):
        self.machine.add(Op.WAIT, self.engine(), *self.window())

    def expect(self):
        self.anywhere(Op.EXPECT, *self.window())

    def join(self):
        self.machine.add(Op.MARK, self.engine(), after=len(self.machine.ops) - 1)

    def hand_over(self):
        self.machine.counters.append(0)
        self.machine.add(Op.ADD, self.engine(), len(self.machine.counters) - 1, 1)
        self.machine.add(Op.WAIT, self.engine(), len(self.machine.counters) - 1, 1, AT_LEAST)

    def arrive(self):
        barrier = self.dice.randrange(2)
        state = self.phases[barrier]
        if state[2] and (not state[1] or self.dice.random() < 0.5):
            count, size = 0, -state[2]
        else:
            count, size = self.dice.choice([(1, 0)] * 5 + [(1, 4), (0, 4), (0, -4)])
        state[1:] = state[1] - count, state[2] + size
        if state[1:] == [0, 0]:
            state[:2] = state[0] + 1, self.machine.barriers[barrier]
        self.anywhere(Op.ARRIVE, barrier, count, size)

    def wait_barrier(self):
        barrier = self.dice.randrange(2)
        phase = self.phases[barrier][0] - 1
        if self.dice.random() < 0.4:
            self.machine.add(Op.WAIT_PARITY, self.engine(), barrier, phase % 2)
        elif phase >= 0:
            self.machine.add(Op.WAIT_PHASE, self.engine(), barrier, phase)


def random_machine(dice, most=14):
    draw, size = Draw(dice), dice.randint(4, most)
    for _ in range(4 * size):
        if len(draw.machine.ops) < size:
            dice.choice(draw.moves)()
    return draw.machine


def probed_machines(dice, probes):
    """One machine of counters alone, with two writes put at random places, to try what the clocks
    claim of their order."""
    draw = Draw(dice)
    moves = dice.choice([[draw.add] * 3, [draw.add, draw.add, draw.set, draw.copy]])
    moves += [draw.wait, draw.wait, draw.join]
    for _ in range(dice.randint(6, 16)):
        if dice.random() < 0.5:
            draw.anywhere(Op.MARK)
        dice.choice(moves)()
    marks = [at for at, op in enumerate(draw.machine.ops) if op[0] == Op.MARK]
    for _ in range(probes if len(marks) > 1 else 0):
        ops = list(draw.machine.ops)
        for at in dice.sample(marks, 2):
            ops[at] = (Op.WRITE, *ops[at][1:3], 0, 1, 0, at)
        yield dataclasses.replace(draw.machine, ops=ops)


class Grid:
    """A matmul's traffic: each edge site multicasts blocks along its line, by ready and valid."""

    def __init__(self, side, tiles, depth=2):
        self.machine, self.side, self.tiles, self.depth = (
            Machine(3 * side * side),
            side,
            tiles,
            depth,
        )
        self.counters, self.channels, self.rings, self.issued = {}, {}, {}, {}

    def counter(self, *name):
        if name not in self.counters:
            self.counters[name] = len(self.machine.counters)
            self.machine.counters.append(0)
        return self.counters[name]

    def block(self, site, operand, step):
        if (site, operand) not in self.rings:
            self.rings[site, operand] = self.machine.cells
            self.machine.cells += self.depth * self.tiles
        return self.rings[site, operand] + step % self.depth * self.tiles

    def channel(self, *name):
        return self.channels.get(name) or self.channels.setdefault(name, self.machine.flow())

    def done(self, engine, flow, what):
        self.issued[engine, what] = self.issued.get((engine, what), 0) + 1
        return self.machine.add(Op.ADD, flow, self.counter(engine, what), 1)

    def barrier(self, engine, what):
        issued = self.issued.get((engine, what), 0)
        self.machine.add(Op.WAIT, engine, self.counter(engine, what), issued, AT_LEAST)

    def issue(self, engine, kind, *rest):
        flow = self.machine.flow()
        return flow, self.machine.add(kind, flow, *rest, after=self.machine.add(Op.MARK, engine))

    def send(self, site, operand, step, others):
        add, engine = self.machine.add, 3 * site + operand
        block = self.block(site, operand, step)
        for tile in range(self.tiles):
            self.done(engine, self.issue(engine, Op.WRITE, block + tile, 1)[0], "reads")
        self.barrier(engine, "reads")
        add(Op.WAIT, engine, self.counter(site, operand, "ready"), len(others), len(others))
        add(Op.SET, engine, self.counter(site, operand, "ready"), 0)
        left = self.done(engine, self.issue(engine, Op.READ, block, self.tiles, 1)[0], "departed")
        for other in others:
            flow = self.channel(engine, other)
            add(Op.WRITE, flow, self.block(other, operand, step), self.tiles, after=left)
            self.done(engine, flow, "landed")
        add(Op.SET, engine, self.counter(site, operand, "valid"), 1)
        flow, load = self.issue(engine, Op.LOAD, self.counter(site, operand, "valid"))
        left = self.done(engine, flow, "departed")
        for other in others:
            flow = self.channel(engine, other)
            add(Op.STORE, flow, self.counter(other, operand, "valid"), load, after=left)
            self.done(engine, flow, "landed")
        self.barrier(engine, "departed")

    def receive(self, site, operand, sender, clear_late):
        add, engine = self.machine.add, 3 * site + operand
        valid, flow = self.counter(site, operand, "valid"), self.channel(engine, sender)
        if not clear_late:
            add(Op.SET, engine, valid, 0)
        add(Op.ADD, flow, self.counter(sender, operand, "ready"), 1, after=add(Op.MARK, engine))
        self.done(engine, flow, "atomics")
        if clear_late:
            add(Op.SET, engine, valid, 0)
        add(Op.WAIT, engine, valid, 1, 1)

    def step(self, site, step, clear_late):
        add, (row, column) = self.machine.add, divmod(site, self.side)
        row_sites = range(row * self.side, (row + 1) * self.side)
        for operand, line in enumerate((row_sites, range(column, self.side**2, self.side))):
            pushed, popped = (self.counter(site, operand, end) for end in ("pushed", "popped"))
            add(Op.WAIT, 3 * site + operand, popped, step + 1 - self.depth, AT_LEAST)
            if site == line[0]:
                self.send(site, operand, step, line[1:])
            else:
                self.receive(site, operand, line[0], clear_late)
            add(Op.ADD, 3 * site + operand, pushed, 1)
            add(Op.WAIT, 3 * site + 2, pushed, step + 1, AT_LEAST)
            for tile in range(self.tiles):
                add(Op.READ, 3 * site + 2, self.block(site, operand, step) + tile, 1, 1)
            add(Op.ADD, 3 * site + 2, popped, 1)


def multicast_matmul(side, steps, tiles, late_site=None):
    """`late_site` clears its valid flag only after it has said that it is ready."""
    grid = Grid(side, tiles)
    for site in range(side * side):
        for step in range(steps):
            grid.step(site, step, site == late_site)
    for engine in range(grid.machine.engines):
        grid.barrier(engine, "landed")
        grid.barrier(engine, "atomics")
    return grid.machine


def all_to_all(engines, rounds, shortfall=0):
    """Each engine writes its cell, counts itself in everywhere, and then reads its neighbour's."""
    machine = Machine(engines, 2 * engines, [0] * engines)
    for engine in range(engines):
        channels = [machine.flow() for _ in range(engines)]
        for turn in range(rounds):
            for _ in range(1 + engine * 7 % 5 * 3):
                machine.add(Op.WRITE, engine, turn % 2 * engines + engine, 1)
            for other, channel in enumerate(channels):
                machine.add(Op.ADD, channel, other, 1, after=machine.add(Op.MARK, engine))
            machine.add(Op.WAIT, engine, engine, engines * (turn + 1) - shortfall, AT_LEAST)
            machine.add(Op.READ, engine, turn % 2 * engines + (engine + 1) % engines, 1, 1)
    return machine
