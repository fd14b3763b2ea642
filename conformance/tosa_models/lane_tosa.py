"""Generated TOSA graphs under every kernel set, against Arm's reference model."""

from collections.abc import Iterator

import tessera
from conformance import Case, Dice, same
from conformance.tosa_models import families, writer
from tessera.ops import kernel_sets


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
    sealed = tessera.load(case["model"], kernels="reference").to_bytes()
    wanted = case.get("wanted") or answered(case)["wanted"]
    for kernels in kernel_sets():
        results = tessera.load(sealed, threads=1, kernels=kernels).run(*case["inputs"])
        for at, (got, want) in enumerate(zip(results, wanted, strict=True)):
            same(f"{case['kind']} {kernels} out{at}", got, want)
    yield f"tosa:{case['kind']}"
