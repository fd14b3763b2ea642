"""Golden vectors for kernel schedules: drawn schedules, with the faults that a full search finds.

A vector's rule is the heading of docs/kernel-schedules.md that it holds.
"""

import copy
from collections import Counter
from collections.abc import Iterator

from conformance import Case, Dice, Vector
from conformance.schedules import kernels, oracle
from conformance.schedules.lane import MOST_STATES, Actions, bodies_of, compare, ring_or_lockstep

_DRAWN = 200
_ALIKE = 6  # with one set of faults; three times as many are sound
_ORDERING = ("fence", "tensor_fence", "tensor_commit", "wait_async", "sync", "wait")
_WRONG = {"name": "other", "space": "shared", "queue": "load"}
# A family, the draw that is kept, and whether it is also kept with each single change.
_KERNELS = (
    (kernels.through_global, 0, True),
    (kernels.through_global, 2, True),
    (kernels.split_tile, 0, True),
    (kernels.reused_memory, 0, True),
    (kernels.reused_memory, 2, False),
    (kernels.warpgroup_ring, 0, True),
    (kernels.warpgroup_ring, 1, False),
    (kernels.tensor_matmul, 5, True),
    (kernels.tensor_attention, 24, False),
    (kernels.tensor_attention, 2, False),
    (kernels.tensor_chain, 0, True),
    (kernels.tensor_scratch, 0, True),
    (kernels.multicast, 0, False),
    (kernels.exchange, 0, True),
    (kernels.exchange, 5, True),
    (kernels.paired_matmul, 0, True),
)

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


def _changed_once(document: Case) -> dict[str, Case]:
    """Without the last action of each kind that orders something, or with a field of it wrong."""
    found = {"whole": document}
    for number, body in enumerate(bodies_of(document)):
        for at, action in enumerate(body):
            name = "_".join(action[it] for it in ("do", "side", "scope") if it in action)
            changes: dict[str, Actions] = {}
            if action["do"] in _ORDERING:
                changes[f"{'last' if at else 'first'}_{name}_removed"] = []
            for field in (it for it in _WRONG if it in action and "actions" not in action):
                changes[f"wrong_{field}"] = [action | {field: _WRONG[field]}]
            for change, actions in changes.items():
                found[change] = copy.deepcopy(document)
                list(bodies_of(found[change]))[number][at : at + 1] = actions
    return found


def _of_each_family() -> Iterator[Vector]:
    for family, index, changed in _KERNELS:
        whole = family(Dice(family.__name__, index))
        for change, document in (_changed_once(whole) if changed else {"whole": whole}).items():
            try:
                faults = sorted(oracle.faults(document, MOST_STATES // (4 if changed else 1)))
            except oracle.TooLarge:
                continue
            case = {"schedule": document, "faults": faults}
            yield Vector(f"{family.__name__}/{index}/{change}", ["Findings"], case)


def build() -> Iterator[Vector]:
    for name, between in _BETWEEN.items():
        document = _one_role(between)
        faults = sorted(oracle.faults(document, MOST_STATES))
        yield Vector(f"drift/{name}", ["Actions"], {"schedule": document, "faults": faults})
    yield from _of_each_family()
    kept: Counter[str] = Counter()
    for index in range(_DRAWN):
        document = ring_or_lockstep(Dice("schedules", index))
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
