"""How long the schedule verifier takes, and how that grows: python -m benchmarks.schedules."""

import sys
from functools import partial

from benchmarks._timing import hardware, interleaved
from tessera.schedule import Schedule

STAGES = 4


def pipeline(iterations: int, faulty: bool = False, in_python: bool = False) -> Schedule:
    """A producer and two consumers on a ring of four stages: nine actions an iteration."""
    s = Schedule("pipeline")
    a = s.region("a", (64, 64), "f16", stages=STAGES)
    full, empty = s.barrier("full", 1, STAGES), s.barrier("empty", 1 if faulty else 2, STAGES)
    producer = s.role("producer", [0])
    consumers = [s.role("left", range(4, 8)), s.role("right", range(8, 12))]
    if in_python:  # every action is written out, and no loop is left to the verifier
        for turn in range(iterations):
            producer.wait(empty, turn % STAGES, parity=turn // STAGES ^ 1)
            producer.load(a, turn % STAGES)
            producer.arrive(full, turn % STAGES)
            for r in consumers:
                r.wait(full, turn % STAGES)
                r.compute(reads=[a], stage=turn % STAGES)
                r.arrive(empty, turn % STAGES)
        return s
    with producer.loop(iterations) as k:
        producer.wait(empty, k, parity=k // STAGES ^ 1)
        producer.load(a, k)
        producer.arrive(full, k)
    for r in consumers:
        with r.loop(iterations) as k:
            r.wait(full, k)
            r.compute(reads=[a], stage=k)
            r.arrive(empty, k)
    return s


def main() -> int:
    cases = {  # the schedule, its verdict, and its target in seconds
        "64 iterations": (pipeline(64), "proved", 0.1),
        "64 iterations, faulty": (pipeline(64, faulty=True), "faulty", 0.1),
        "6,003 actions": (pipeline(667), "proved", 1.0),
        "6,003 actions, faulty": (pipeline(667, faulty=True), "faulty", 1.0),
        "6,003 actions, written out": (pipeline(667, in_python=True), "proved", 1.0),
        "6,003 actions, written out, faulty": (pipeline(667, True, True), "faulty", 1.0),
    }
    sides = {name: partial(case[0].verify, "sm_90") for name, case in cases.items()}
    seconds, missed = interleaved(sides, rounds=3), False
    print(f"{hardware()}; one thread; repairs and notes included")
    for name, (_, expected, target) in cases.items():
        verdict, ratio = sides[name]().verdict, seconds[name] / target
        missed |= verdict != expected or ratio > 1
        print(f"{name:36}{verdict:8}{seconds[name] * 1000:7.1f} ms {ratio:5.2f} of its target")
    growth = seconds["6,003 actions"] / seconds["64 iterations"]
    print(f"{667 / 64:.1f} times the actions take {growth:.1f} times as long")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
