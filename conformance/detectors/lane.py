"""Generated detectors under every kernel set, against LiteRT and ONNX Runtime."""

from collections.abc import Iterator

import tessera
from conformance import Case, Dice, Skip, Tape, missing
from conformance._models import check_everywhere
from conformance.detectors import post_processing, selections

FORMS = [
    *((post_processing, form) for form in post_processing.OPERANDS * 2),
    *((selections, form) for form in selections.STEPS),
]


def skip() -> Skip | None:
    return missing("ai_edge_litert", "onnxruntime")


def required() -> Iterator[str]:
    yield from (f"tflite:{form}" for form in post_processing.OPERANDS)
    yield from (f"onnx:{form}" for form in selections.STEPS)
    yield from ("tflite:regular", "tflite:fast")


def generate(dice: Dice, profile: str) -> Case:
    subject, form = FORMS[dice.index % len(FORMS)]
    case: Case = subject.drawn(dice, form)
    return case


def check(case: Case) -> Iterator[str]:
    subject = post_processing if case["format"] == "tflite" else selections
    model = tessera.load(case["model"], kernels="reference")
    got = model.run(*case["inputs"])
    subject.compare(got, subject.wanted(case))
    check_everywhere(case["form"], model.to_bytes(), [case["inputs"]], [got])
    yield f"{case['format']}:{case['form']}"
    if "options" in case:
        yield "tflite:regular" if case["options"].get("use_regular_nms") else "tflite:fast"


def record(case: Case, tape: Tape) -> None:
    """A peer's boxes are only near, so the tape holds this machine's."""
    model = tessera.load(case["model"], kernels="reference")
    tape.load(model.to_bytes())
    tape.run(case["inputs"], model.run(*case["inputs"]))
