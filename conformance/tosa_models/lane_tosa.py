"""Generated TOSA graphs under every kernel set, against Arm's reference model."""

from collections.abc import Iterator

import tessera
from conformance import Case, Dice
from conformance._models import check_everywhere
from conformance.tosa_models import families, writer


def required() -> set[str]:
    return {f"tosa:{kind}" for kind in families.FAMILIES}


def generate(dice: Dice, profile: str) -> Case:
    """The operators take turns."""
    kind = list(families.FAMILIES)[dice.index % len(families.FAMILIES)]
    model, inputs = families.case(kind, dice)
    return {"kind": kind, "model": model, "inputs": inputs}


def answered(case: Case) -> Case:
    like = tessera.load(case["model"], threads=1, kernels="reference").run(*case["inputs"])
    return case | {"wanted": writer.reference(case["model"], case["inputs"], like)}


def check(case: Case) -> Iterator[str]:
    wanted = case.get("wanted") or answered(case)["wanted"]
    check_everywhere(case["kind"], case["model"], [case["inputs"]], [wanted])
    yield f"tosa:{case['kind']}"
