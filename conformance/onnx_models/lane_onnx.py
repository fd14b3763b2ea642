"""Generated ONNX models against ONNX Runtime, operator by operator."""

from collections.abc import Iterator

from conformance import Case, Dice
from conformance.onnx_models import FAMILIES, answers
from conformance.onnx_models.writer import SCHEMES


def required() -> set[str]:
    return {f"onnx:{name}" for name in (*FAMILIES, *SCHEMES)}


def generate(dice: Dice, profile: str) -> Case:
    """The families take turns."""
    family = list(FAMILIES)[dice.index % len(FAMILIES)]
    net = FAMILIES[family](dice)
    scheme = dice.choice(net.schemes)
    return {
        "keys": [family, scheme] if net.is_float else [family],
        "model": net.quantized(scheme) if net.is_float else net.to_bytes(),
        "inputs": net.examples,
    }


def check(case: Case) -> Iterator[str]:
    answers.hold(case["model"], case["inputs"])
    yield from (f"onnx:{key}" for key in case["keys"])
