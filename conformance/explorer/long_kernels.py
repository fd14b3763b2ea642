"""The small kernels of the `schedules` lane, for each part of the hardware, with long loops."""

import copy
from collections.abc import Iterator
from typing import Any

from conformance import Case, Dice
from conformance.explorer.long_schedules import Actions, condition
from conformance.schedules.kernels import FAMILIES, do
from conformance.schedules.lane import slipped

LOOPING = ("reused_memory", "warpgroup_ring", "tensor_matmul", "multicast", "paired_matmul")


def _loop_of(role: dict[str, Any], scope: str) -> dict[str, Any]:
    """A role that has none goes round all its actions, and meets the others after each turn."""
    if not any(it["do"] == "loop" for it in role["actions"]):
        meet = do("sync", scope=scope)
        turn = [meet, *role["actions"], do("wait_async"), do("fence"), meet]
        role["actions"] = [do("loop", name="k", actions=turn)]
    loop: dict[str, Any] = next(it for it in role["actions"] if it["do"] == "loop")
    loop |= {"count": "steps", "actions": [copy.deepcopy(it) for it in loop["actions"]]}
    return loop


def _leaves(actions: Actions) -> Iterator[dict[str, Any]]:
    for action in actions:
        yield from _leaves(action["actions"]) if "actions" in action else [action]


def _rotate(kernel: Case, loops: Actions, stages: int) -> None:
    """Each barrier, and each region that a loop writes, becomes a ring."""
    written = repr([it.get("writes") or it.get("region") for it in _leaves(loops)])
    for ring in kernel["barriers"] + [
        it for it in kernel["regions"] if repr(it["name"]) in written
    ]:
        ring["stages"] = stages
    for action in _leaves(loops):
        if action.keys() & {"barrier", "region", "reads", "writes"}:
            action["stage"] = "k"
        if "parity" in action:
            action["parity"] = f"k // {stages} ^ 1"


def draw(dice: Dice) -> Case:
    """A case as `long_schedules` draws them. One action may be left out of a few turns."""
    family, late, most = dice.choice(FAMILIES), dice.between(12, 24), dice.between(30, 36)
    kernel: Case = copy.deepcopy(family(dice)) | {"name": family.__name__}
    kernel["trips"] = [{"name": "steps", "low": dice.between(0, 1), "high": most}]
    scope = "cluster" if "cluster" in kernel else "block"
    loops = [_loop_of(role, scope) for role in kernel["roles"]]
    if not any("within" in it for it in kernel["regions"]):
        _rotate(kernel, loops, dice.between(1, 3))
    slipped(dice, kernel, dice.choice([0, 0, 1]))
    if dice.chance(0.5):
        body = dice.choice(loops)["actions"]
        at, rare = dice.between(0, len(body) - 1), condition(dice, "k", late, "steps")
        body[at] = do("when", condition=f"({rare}) == 0", actions=[body[at]])
    blackwell = any(it.get("space") == "tensor" for it in kernel["regions"])
    return {
        "schedule": kernel,
        "target": "sm_100a" if blackwell else "sm_90a",
        "sound": False,
        "counts": [{"steps": it} for it in (*range(late, late + 4), most - 1, most)],
    }
