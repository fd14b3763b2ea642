"""Generated .tflite models under every kernel set, against TFLite Micro and LiteRT."""

import os
from collections.abc import Iterator

from conformance import Case, Dice, Skip, missing
from conformance._models import check_everywhere
from conformance.tflite_models import FAMILIES, oracles
from conformance.tflite_models.draw import Family


def skip() -> Skip | None:
    return missing("mpmath", "tflite_micro", "ai_edge_litert")


def _unjudged() -> set[str]:
    """Later LiteRTs combine uint8 scales in float64, which now and then changes a byte."""
    if os.environ.get(oracles.PINNED_PYTHON):
        return set()
    return {str(one) for one in FAMILIES if one.needs_pinned_litert or one.dtype == "uint8"}


def gaps() -> Iterator[Skip]:
    if _unjudged():
        reason = f"uint8 and int16 LEAKY_RELU: {oracles.PINNED_PYTHON} names no LiteRT 1.2.0"
        yield Skip("litert-1.2.0", reason)
    if not oracles.has_older_micro():
        reason = f"scales in float32: {oracles.PINNED_PYTHON} names no older TFLite Micro"
        yield Skip("litert-1.2.0", reason)


def required() -> set[str]:
    return {f"tflite:{name}" for name in set(map(str, FAMILIES)) - _unjudged()}


def generate(dice: Dice, profile: str) -> Case:
    """Every other case is a network, and the rest take the families in turn."""
    networks = [one for one in FAMILIES if one.kind == "NETWORK"]
    family = dice.choice(networks) if dice.index % 2 else FAMILIES[dice.index // 2 % len(FAMILIES)]
    case, scales = case_of(family, dice.getrandbits(32)), dice.choice([None, "float32", "float64"])
    return case | {"scales": scales} if scales and family.has_micro_kernel else case


def case_of(family: Family, seed: int) -> Case:
    case = family.case(seed)
    return {
        "family": str(family),
        "oracle": family.oracle,
        "model": case.model,
        "steps": case.steps,
    } | ({} if case.judged is case.model else {"twin": case.judged})


def answered(case: Case) -> Case:
    scales = case.get("scales")
    oracle = oracles.MICRO_VERSIONS[scales] if scales else oracles.ORACLES[case["oracle"]]
    return case | {"wanted": oracle(case.get("twin") or case["model"], case["steps"])}


def check(case: Case) -> Iterator[str]:
    scales = case.get("scales")
    if not case.get("wanted"):
        if case["family"] in _unjudged() or (scales == "float32" and not oracles.has_older_micro()):
            return
        case = answered(case)
    check_everywhere(case["family"], case["model"], case["steps"], case["wanted"], scales=scales)
    yield f"tflite:{case['family']}"


def shrink(case: Case) -> Iterator[Case]:
    for count in range(1, len(case["steps"])):
        yield {**case, "steps": case["steps"][:count], "wanted": None}
