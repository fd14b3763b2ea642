"""The machine of tessera.h by brute force: every state, and every fault in any of them."""

from tessera._explore import Op

ACCESSES = (Op.READ, Op.WRITE)


class Oracle:
    def __init__(self, machine):
        self.machine, self.ops = machine, machine.ops
        self.needs, last = [], {}
        for index, (_, thread, after, *_) in enumerate(self.ops):
            self.needs.append({after, last.get(thread, -1)} - {-1})
            last[thread] = index
        self.faults = set()

    def cells(self, index):
        return set(range(self.ops[index][3], self.ops[index][3] + self.ops[index][4]))

    def is_enabled(self, index, counters, barriers):
        kind, _, _, target, value, extra, _ = self.ops[index]
        if kind == Op.WAIT:
            return value <= counters[target] <= extra
        if kind == Op.WAIT_PHASE:
            return barriers[target][0] > value
        return kind != Op.WAIT_PARITY or barriers[target][0] % 2 != value

    def arrive(self, index, barrier, enabled):
        _, _, _, target, value, extra, _ = self.ops[index]
        phases, pending, owed = barrier
        if value > pending:
            self.faults.add(("overrun", index))
        pending, owed = max(0, pending - value), owed + extra
        if pending or owed:
            return phases, pending, owed
        for wait in enabled:
            if self.ops[wait][0] == Op.WAIT_PARITY and self.ops[wait][3] == target:
                self.faults.add(("lapped", wait))
        return phases + 1, self.machine.barriers[target], 0

    def step(self, index, state, enabled):
        done, counters, barriers, loaded = state[0], list(state[1]), list(state[2]), state[3]
        kind, _, _, target, value, extra, _ = self.ops[index]
        if kind == Op.READ and extra:
            written = [self.cells(op) for op in done if self.ops[op][0] == Op.WRITE]
            if self.cells(index).difference(*written):
                self.faults.add(("unwritten", index))
        elif kind in (Op.ADD, Op.SET):
            counters[target] = value + (counters[target] if kind == Op.ADD else 0)
        elif kind == Op.LOAD:
            loaded |= {(index, counters[target])}
        elif kind == Op.STORE:
            counters[target] = dict(loaded)[value]
        elif kind == Op.EXPECT and not value <= counters[target] <= extra:
            self.faults.add(("unexpected", index))
        elif kind == Op.ARRIVE:
            barriers[target] = self.arrive(index, barriers[target], enabled)
        elif kind == Op.WAIT_PHASE and barriers[target][0] > value + 1:
            self.faults.add(("lapped", index))
        return done | {index}, tuple(counters), tuple(barriers), loaded

    def search(self):
        barriers = tuple((0, count, 0) for count in self.machine.barriers)
        stack = [(frozenset(), tuple(self.machine.counters), barriers, frozenset())]
        seen = set(stack)
        while stack:
            state = stack.pop()
            ready = [i for i, n in enumerate(self.needs) if i not in state[0] and n <= state[0]]
            enabled = [i for i in ready if self.is_enabled(i, state[1], state[2])]
            if not enabled:
                self.faults |= {("hang", wait) for wait in ready}
            for a in (i for i in ready if self.ops[i][0] == Op.WRITE):
                for b in (i for i in ready if i != a and self.ops[i][0] in ACCESSES):
                    if self.cells(a) & self.cells(b):
                        self.faults.add(("race", min(a, b), max(a, b)))
            fresh = {self.step(index, state, enabled) for index in enabled} - seen
            seen |= fresh
            stack += fresh
        return self.faults


def key_of(fault):
    """An explorer's fault, as the oracle names it."""
    name = fault.kind.name.lower()
    if name == "race":
        return (name, *sorted((fault.op, fault.other)))
    return ("hang" if name in ("cycle", "starved", "passed") else name, fault.op)
