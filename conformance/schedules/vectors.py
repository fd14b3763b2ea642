"""Golden vectors for kernel schedules: drawn schedules, with the faults that a full search finds.

A vector's rule is the heading of docs/kernel-schedules.md that it holds.
"""

from collections import Counter
from collections.abc import Iterator

from conformance import Case, Dice, Vector
from conformance.schedules import oracle
from conformance.schedules.lane import MOST_STATES, compare, generate

_DRAWN = 200
_ALIKE = 6  # with one set of faults; three times as many are sound

# What one role may do between writing a region and reading it. Only some order its threads.
_BETWEEN: dict[str, list[dict[str, str]]] = {
    "nothing": [],
    "an_arrival": [{"do": "arrive", "barrier": "b"}],
    "an_arrival_and_a_wait": [{"do": "arrive", "barrier": "b"}, {"do": "wait", "barrier": "b"}],
    "a_fence": [{"do": "fence"}],
    "a_sync": [{"do": "sync", "scope": "role"}],
}


def _one_role(between: list[dict[str, str]]) -> Case:
    actions = [{"do": "load", "region": "x"}, *between, {"do": "compute", "reads": ["x"]}]
    return {
        "name": "one role",
        "regions": [{"name": "x", "dims": [8, 8], "dtype": "f16"}],
        "barriers": [{"name": "b"}],
        "roles": [{"name": "all", "warps": [0, 1], "actions": actions}],
    }


def build() -> Iterator[Vector]:
    for name, between in _BETWEEN.items():
        document = _one_role(between)
        faults = sorted(oracle.faults(document, MOST_STATES))
        yield Vector(f"drift/{name}", ["Actions"], {"schedule": document, "faults": faults})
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
