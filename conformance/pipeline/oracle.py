"""docs/pipelines.md as a machine that runs a schedule, with real queues and no graph."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

Action = tuple[int, str, int]  # stage, kind, micro-batch or -1
Rows = list[list[list[Action]]]  # by rank and cell; an overlapped pair is a cell of two steps

COMPUTE = ("F", "B", "I", "W")


class RunFailure(Exception):
    """The schedule hangs, crashes, or gives wrong gradients."""


def parse(text: str) -> Rows:
    def steps(cell: str) -> list[Action]:
        found = re.findall(r"(\d+)([A-Z_]+)(\d*)", cell)
        return [(int(stage), kind, int(batch or -1)) for stage, kind, batch in found]

    return [[steps(cell) for cell in line.split(",") if cell] for line in text.splitlines()]


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RunFailure(otherwise)


class _Ranks:
    def __init__(self, rows: Rows, microbatches: int, buffered: bool) -> None:
        self.rows, self.buffered = rows, buffered
        self.steps = [(rank, it) for rank, row in enumerate(rows) for cell in row for it in cell]
        self.owner = {stage: rank for rank, (stage, _, _) in self.steps}
        self.last, self.batches = max(self.owner), range(microbatches)
        kinds = {kind for _, (_, kind, _) in self.steps} - set(COMPUTE)
        self.explicit = bool(kinds)
        self.communicates = len(rows) == 1 or any(it[:4] in ("SEND", "RECV") for it in kinds)
        self.trains = any(kind[-1] in "BIW" for _, (_, kind, _) in self.steps)
        self.managed = {stage for _, (stage, kind, _) in self.steps if kind.endswith("SHARD")}
        self.sharded, self.done = set(self.managed), set[Action]()
        self.queues = defaultdict[tuple[int, int], list[Action]](list)
        _require(all(self.owner[it[0]] == rank for rank, it in self.steps), "a stage on two ranks")
        _require(len(self.owner) == self.last + 1, "a stage on no rank")

    def ran(self, stage: int, kinds: str, batch: int) -> bool:
        return any((stage, kind, batch) in self.done for kind in kinds)

    def source(self, stage: int, way: str) -> int:
        return stage - 1 if way == "F" else stage + 1

    def is_receiving(self, rank: int, sender: int) -> bool:
        """Whether the head of a rank's queue is a receive from `sender` that has no send yet."""
        if not self.rows[rank] or self.queues[sender, rank]:
            return False
        stage, kind, _ = self.rows[rank][0][0]
        return kind.startswith("RECV") and self.owner.get(self.source(stage, kind[-1])) == sender

    def ready(self, stage: int, kind: str, batch: int) -> bool:
        way = "F" if kind[-1] == "F" else "B"
        source = self.source(stage, way)
        if kind.startswith("RECV"):
            _require(self.owner.get(source, self.owner[stage]) != self.owner[stage], "no sender")
            return bool(self.queues[self.owner[source], self.owner[stage]])
        if kind.startswith("SEND") and not self.buffered:
            target = self.owner.get(2 * stage - source)
            return target is None or self.is_receiving(target, self.owner[stage])
        if kind not in ("F", "B", "I") or source not in self.owner:
            return True
        if self.explicit and self.owner[source] != self.owner[stage]:
            return (stage, f"RECV_{way}", batch) in self.done
        return self.ran(source, "F" if way == "F" else "BI", batch)

    def compute(self, stage: int, kind: str, batch: int) -> None:
        _require(stage not in self.sharded, "compute on a sharded stage")
        if kind == "F":
            in_turn = stage < self.last or batch == 0 or self.ran(stage, "F", batch - 1)
            _require(in_turn, "a loss out of order")
        elif kind == "W":
            _require(self.ran(stage, "I", batch), "W without I")
        else:
            _require(self.ran(stage, "F", batch), "a backward without its forward")
            _require(not self.ran(stage, "BI", batch), "two backwards")

    def perform(self, step: Action) -> None:
        stage, kind, batch = step
        rank, way = self.owner[stage], kind[-1]
        if kind.endswith("SHARD"):
            _require((stage in self.sharded) == (kind == "UNSHARD"), "sharding out of turn")
            self.sharded ^= {stage}
            return
        if kind == "REDUCE_GRAD" and not self.trains:
            _require(self.communicates, "a reduction in the form without communication")
            return
        _require(step not in self.done and batch < len(self.batches), "a repeat, or out of range")
        if kind in COMPUTE:
            self.compute(*step)
        elif kind == "REDUCE_GRAD":
            _require(all(self.ran(stage, "BW", it) for it in self.batches), "an early reduction")
        elif kind.startswith("SEND"):
            target = 2 * stage - self.source(stage, way)
            _require(self.owner.get(target, rank) != rank, "no receiver")
            _require(self.ran(stage, "F" if way == "F" else "BI", batch), "nothing to send")
            self.queues[rank, self.owner[target]].append((target, f"RECV_{way}", batch))
        elif kind.startswith("RECV"):
            sent = self.queues[self.owner[self.source(stage, way)], rank].pop(0)
            _require(sent == step, "the wrong tensor")
        else:
            raise ValueError(f"the oracle knows no action {kind}")
        self.done.add(step)


def fault(text: str, microbatches: int, buffered: bool = False) -> str | None:
    """The first thing that goes wrong when the schedule is run, if anything does."""
    rows = parse(text)
    try:
        machine = _Ranks(rows, microbatches, buffered)
        while any(rows):
            able = [row for row in rows if row and all(machine.ready(*it) for it in row[0])]
            _require(bool(able), "a hang")
            for step in able[0].pop(0):
                machine.perform(step)
        for stage in machine.owner:
            last = "BW" if machine.trains else "F"
            _require(all(machine.ran(stage, last, it) for it in machine.batches), "work left out")
            reduced = (stage, "REDUCE_GRAD", -1) in machine.done
            _require(reduced or not (machine.explicit and machine.trains), "no reduction")
    except RunFailure as found:
        return str(found)
    return None


def timeline(text: str, costs: Mapping[str, Sequence[int]]) -> dict[str, list[list[int]]]:
    """For a sound schedule and whole costs: each rank's start times, end times and two peaks."""
    rows = [[it for cell in row for it in cell if it[1] in COMPUTE] for row in parse(text)]
    owner = {stage: rank for rank, row in enumerate(rows) for stage, _, _ in row}
    parts = {"F": ["forward"], "I": ["backward_input"], "W": ["backward_weight"]}
    parts["B"] = parts["I"] + parts["W"]
    starts, ends = [list[int]() for _ in rows], [list[int]() for _ in rows]
    ended: dict[tuple[int, bool, int], int] = {}
    while any(len(row) > len(done) for row, done in zip(rows, ends, strict=True)):
        for rank, row in enumerate(rows):
            if len(ends[rank]) == len(row):
                continue
            stage, kind, batch = row[len(ends[rank])]
            source, start = stage + (-1 if kind == "F" else 1), max(ends[rank], default=0)
            if kind != "W" and source in owner:
                if (source, kind == "F", batch) not in ended:
                    continue
                arrival = ended[source, kind == "F", batch]
                if owner[source] != rank:
                    arrival += costs["communication"][min(stage, source)]
                start = max(start, arrival)
            starts[rank].append(start)
            ends[rank].append(start + sum(costs[part][stage] for part in parts[kind]))
            ended.setdefault((stage, kind == "F", batch), ends[rank][-1])
    return {
        "starts": starts,
        "ends": ends,
        "peaks": [_peaks(it, costs["activation"]) for it in rows],
    }


def _peaks(row: list[Action], sizes: Sequence[int]) -> list[int]:
    if all(kind == "F" for _, kind, _ in row):
        return [1, max(sizes[stage] for stage, _, _ in row)]
    alive, count, memory = set(), 0, 0
    for stage, kind, batch in row:
        if kind == "F":
            alive.add((stage, batch))
        elif kind != "I":
            alive.remove((stage, batch))
        count, memory = max(count, len(alive)), max(memory, sum(sizes[it] for it, _ in alive))
    return [count, memory]
