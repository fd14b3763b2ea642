"""The traffic of real kernels, as machines of any size."""

from typing import TypeAlias

from conformance.explorer.oracle.machine import AT_LEAST, Kind, Machine

_Name: TypeAlias = tuple[int | str, ...]


class Grid:
    """A matmul's traffic: each edge site multicasts blocks along its line, by ready and valid."""

    def __init__(self, side: int, tiles: int, depth: int = 2) -> None:
        self.machine = Machine(3 * side * side)
        self.side, self.tiles, self.depth = side, tiles, depth
        self.counters: dict[_Name, int] = {}
        self.channels: dict[_Name, int] = {}
        self.rings: dict[_Name, int] = {}
        self.issued: dict[_Name, int] = {}

    def counter(self, *name: int | str) -> int:
        if name not in self.counters:
            self.counters[name] = len(self.machine.counters)
            self.machine.counters.append(0)
        return self.counters[name]

    def block(self, site: int, operand: int, step: int) -> int:
        if (site, operand) not in self.rings:
            self.rings[site, operand] = self.machine.cells
            self.machine.cells += self.depth * self.tiles
        return self.rings[site, operand] + step % self.depth * self.tiles

    def channel(self, *name: int) -> int:
        if name not in self.channels:
            self.channels[name] = self.machine.flow()
        return self.channels[name]

    def done(self, engine: int, flow: int, what: str) -> int:
        self.issued[engine, what] = self.issued.get((engine, what), 0) + 1
        return self.machine.add(Kind.ADD, flow, self.counter(engine, what), 1)

    def barrier(self, engine: int, what: str) -> None:
        issued = self.issued.get((engine, what), 0)
        self.machine.add(Kind.WAIT, engine, self.counter(engine, what), issued, AT_LEAST)

    def issue(
        self, engine: int, kind: Kind, target: int, value: int = 0, extra: int = 0
    ) -> tuple[int, int]:
        flow, mark = self.machine.flow(), self.machine.add(Kind.MARK, engine)
        return flow, self.machine.add(kind, flow, target, value, extra, after=mark)

    def send(self, site: int, operand: int, step: int, others: range) -> None:
        add, engine = self.machine.add, 3 * site + operand
        block = self.block(site, operand, step)
        for tile in range(self.tiles):
            self.done(engine, self.issue(engine, Kind.WRITE, block + tile, 1)[0], "reads")
        self.barrier(engine, "reads")
        add(Kind.WAIT, engine, self.counter(site, operand, "ready"), len(others), len(others))
        add(Kind.SET, engine, self.counter(site, operand, "ready"), 0)
        left = self.done(engine, self.issue(engine, Kind.READ, block, self.tiles, 1)[0], "departed")
        for other in others:
            flow = self.channel(engine, other)
            add(Kind.WRITE, flow, self.block(other, operand, step), self.tiles, after=left)
            self.done(engine, flow, "landed")
        add(Kind.SET, engine, self.counter(site, operand, "valid"), 1)
        flow, load = self.issue(engine, Kind.LOAD, self.counter(site, operand, "valid"))
        left = self.done(engine, flow, "departed")
        for other in others:
            flow = self.channel(engine, other)
            add(Kind.STORE, flow, self.counter(other, operand, "valid"), load, after=left)
            self.done(engine, flow, "landed")
        self.barrier(engine, "departed")

    def receive(self, site: int, operand: int, sender: int, clear_late: bool) -> None:
        add, engine = self.machine.add, 3 * site + operand
        valid, flow = self.counter(site, operand, "valid"), self.channel(engine, sender)
        if not clear_late:
            add(Kind.SET, engine, valid, 0)
        add(Kind.ADD, flow, self.counter(sender, operand, "ready"), 1, after=add(Kind.MARK, engine))
        self.done(engine, flow, "atomics")
        if clear_late:
            add(Kind.SET, engine, valid, 0)
        add(Kind.WAIT, engine, valid, 1, 1)

    def step(self, site: int, step: int, clear_late: bool) -> None:
        add, (row, column) = self.machine.add, divmod(site, self.side)
        row_sites = range(row * self.side, (row + 1) * self.side)
        for operand, line in enumerate((row_sites, range(column, self.side**2, self.side))):
            pushed, popped = (self.counter(site, operand, end) for end in ("pushed", "popped"))
            add(Kind.WAIT, 3 * site + operand, popped, step + 1 - self.depth, AT_LEAST)
            if site == line[0]:
                self.send(site, operand, step, line[1:])
            else:
                self.receive(site, operand, line[0], clear_late)
            add(Kind.ADD, 3 * site + operand, pushed, 1)
            add(Kind.WAIT, 3 * site + 2, pushed, step + 1, AT_LEAST)
            for tile in range(self.tiles):
                add(Kind.READ, 3 * site + 2, self.block(site, operand, step) + tile, 1, 1)
            add(Kind.ADD, 3 * site + 2, popped, 1)


def multicast_matmul(side: int, steps: int, tiles: int, late_site: int | None = None) -> Machine:
    """`late_site` clears its valid flag only after it has said that it is ready."""
    grid = Grid(side, tiles)
    for site in range(side * side):
        for step in range(steps):
            grid.step(site, step, site == late_site)
    for engine in range(grid.machine.engines):
        grid.barrier(engine, "landed")
        grid.barrier(engine, "atomics")
    return grid.machine


def all_to_all(engines: int, rounds: int, shortfall: int = 0) -> Machine:
    """Each engine writes its cell, counts itself in everywhere, and then reads its neighbour's."""
    machine = Machine(engines, 2 * engines, [0] * engines)
    for engine in range(engines):
        channels = [machine.flow() for _ in range(engines)]
        for turn in range(rounds):
            for _ in range(1 + engine * 7 % 5 * 3):
                machine.add(Kind.WRITE, engine, turn % 2 * engines + engine, 1)
            for other, channel in enumerate(channels):
                machine.add(Kind.ADD, channel, other, 1, after=machine.add(Kind.MARK, engine))
            machine.add(Kind.WAIT, engine, engine, engines * (turn + 1) - shortfall, AT_LEAST)
            machine.add(Kind.READ, engine, turn % 2 * engines + (engine + 1) % engines, 1, 1)
    return machine
