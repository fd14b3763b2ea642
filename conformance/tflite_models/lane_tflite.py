"""Generated .tflite models under every kernel set, against TFLite Micro and LiteRT."""

import os
from collections.abc import Iterator

import tessera
from conformance import Case, Dice, missing, same
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.draw import Family
from tessera.ops import kernel_sets


def skip() -> str | None:
    return missing("tflite_micro", "ai_edge_litert")


def _unjudged() -> set[str]:
    """Later LiteRTs combine uint8 scales in float64, which now and then changes a byte."""
    if os.environ.get(oracles.PINNED_PYTHON):
        return set()
    return {str(one) for one in FAMILIES if one.needs_pinned_litert or one.dtype == "uint8"}


def gaps() -> Iterator[str]:
    if _unjudged():
        yield f"uint8 and int16 LEAKY_RELU: {oracles.PINNED_PYTHON} names no LiteRT 1.2.0"


def required() -> set[str]:
    return {f"tflite:{name}" for name in set(map(str, FAMILIES)) - _unjudged()}


def generate(dice: Dice, profile: str) -> Case:
    """Every other case is a network, and the rest take the families in turn."""
    networks = [one for one in FAMILIES if one.kind == "NETWORK"]
    family = dice.choice(networks) if dice.index % 2 else FAMILIES[dice.index // 2 % len(FAMILIES)]
    return case_of(family, dice.getrandbits(32))


def case_of(family: Family, seed: int) -> Case:
    case = family.case(seed)
    return {
        "family": str(family),
        "oracle": family.oracle,
        "model": case.model,
        "steps": case.steps,
    }


def answered(case: Case) -> Case:
    return case | {"wanted": oracles.ORACLES[case["oracle"]](case["model"], case["steps"])}


def check(case: Case) -> Iterator[str]:
    if case["family"] in _unjudged():
        return
    expected = case.get("wanted") or answered(case)["wanted"]
    sealed = tessera.load(case["model"], kernels="reference").to_bytes()
    for kernels in kernel_sets():
        model = tessera.load(sealed, threads=1, kernels=kernels)
        for step, (inputs, wanted) in enumerate(zip(case["steps"], expected, strict=True)):
            for at, (got, want) in enumerate(zip(model.run(*inputs), wanted, strict=True)):
                same(f"{case['family']} {kernels} step {step} out{at}", got, want)
    yield f"tflite:{case['family']}"


def shrink(case: Case) -> Iterator[Case]:
    for count in range(1, len(case["steps"])):
        yield {**case, "steps": case["steps"][:count], "wanted": None}
