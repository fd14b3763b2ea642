"""Golden vectors for kernel schedules: drawn schedules, with the faults that a full search finds.

A vector's rule is the heading of docs/kernel-schedules.md that it holds.
"""

from collections import Counter
from collections.abc import Iterator

from conformance import Case, Dice, Vector
from conformance.lanes.schedules import MOST_STATES, compare, generate
from conformance.oracles import schedules as oracle

_DRAWN = 200
_ALIKE = 6  # with one set of faults; three times as many are sound


def build() -> Iterator[Vector]:
    kept: Counter[str] = Counter()
    for index in range(_DRAWN):
        document = generate(Dice("schedules", index), "any")
        try:
            faults = sorted(oracle.faults(document, MOST_STATES // 4))
        except oracle.TooLarge:
            continue
        kind = "+".join(faults) or "sound"
        kept[kind] += 1
        if kept[kind] <= _ALIKE * (1 if faults else 3):
            yield Vector(f"{kind}/{index}", ["Findings"], {"schedule": document, "faults": faults})


def check(case: Case) -> set[str]:
    return compare(case["schedule"], set(case["faults"]))
