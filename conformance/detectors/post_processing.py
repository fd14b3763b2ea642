"""Generated models that end in TFLite_Detection_PostProcess, and what LiteRT finds with them."""

from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from conformance import Array, Case, Dice, Mismatch, same
from conformance.tflite_models import oracles
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write

KIND = "TFLite_Detection_PostProcess"
OPERANDS = ("uint8", "int8", "int16", "island")  # all but the first are dequantised for it
USUAL = {
    "max_detections": 3,
    "max_classes_per_detection": 1,
    "num_classes": 2,
    "nms_score_threshold": 0.0,
    "nms_iou_threshold": 0.5,
    "y_scale": 10.0,
    "x_scale": 10.0,
    "h_scale": 5.0,
    "w_scale": 5.0,
}


def post_process(operands: list[Tensor], options: dict[str, Any]) -> Operator:
    results = [Tensor((), "float32", name=it) for it in ("boxes", "classes", "scores", "count")]
    return Operator(KIND, [*operands], results, custom=bytes(flexbuffers.Dumps(options)))


def _options(dice: Dice, classes: int) -> dict[str, Any]:
    options = {
        "max_detections": dice.choice((1, 5, 10, 100)),
        "max_classes_per_detection": dice.choice((1, 1, 2, 3)),
        "num_classes": classes,
        "nms_score_threshold": dice.choice((-20.0, 0.0, 1e-8, 0.25, 0.5, dice.random(), 2.0)),
        "nms_iou_threshold": dice.choice((0.5, 0.6, 1.0, dice.uniform(0.01, 0.9))),
        **{f"{it}_scale": dice.choice((10.0, 5.0, dice.uniform(3, 12))) for it in "yxhw"},
    }
    if dice.chance(0.7):
        options["use_regular_nms"] = dice.chance(0.7)
    return options | (
        {"detections_per_class": dice.choice((1, 3, 100))} if dice.chance(0.6) else {}
    )


def _levels(dice: Dice, shape: tuple[int, ...], dtype: str, are_distinct: bool) -> Array:
    """Scores with many ties. LiteRT has no rule for ties among several classes of one box."""
    limits, rng = np.iinfo(dtype), dice.numpy()
    choices = rng.choice(np.arange(limits.min, limits.max + 1), dice.choice((8, 200)), False)
    if not are_distinct:
        return rng.choice(choices, shape).astype(dtype)
    rows = [rng.choice(choices, shape[2], replace=False) for _ in range(shape[1])]
    return np.array([rows], dtype)


def _anchors(dice: Dice, count: int, kind: str) -> tuple[list[Operator], Tensor]:
    rng, unit = dice.numpy(), dice.choice((1 / 255, 1 / 255, 0.0064, 2.5))
    levels = np.hstack([rng.integers(0, 256, (count, 2)), rng.integers(8, 200, (count, 2))])
    if kind == "uint8":
        return [], constant(levels, "uint8", unit)
    if dice.chance(0.5):
        return [], constant((levels + rng.random(levels.shape)) * unit, "float32")
    stored, floats = constant(levels - 128, "int8", unit, zero=-128), Tensor((count, 4), "float32")
    return [Operator("DEQUANTIZE", [stored], [floats])], floats


def drawn(dice: Dice, kind: str) -> Case:
    count, classes = dice.choice((1, 7, 60, 400)), dice.choice((1, 2, 7))
    options, dtype = _options(dice, classes), "int8" if kind == "island" else kind
    low, steps = int(np.iinfo(dtype).min), 2 ** np.iinfo(dtype).bits
    zero = 0 if dtype == "int16" else low + dice.between(100, 190)
    codes = Tensor((1, count, dice.choice((4, 4, 6))), dtype, dice.uniform(3, 20) / steps, zero)
    shape, least = (1, count, classes + dice.between(0, 1)), 0 if dtype == "int16" else low
    scores = Tensor(shape, dtype, 1 / steps, dice.choice((least, zero)))
    operators, anchors = _anchors(dice, count, kind)
    operands = [codes, scores]
    if kind != "uint8":
        operands = [Tensor(it.shape, "float32") for it in (codes, scores)]
        operators += [
            Operator("DEQUANTIZE", [a], [b]) for a, b in zip((codes, scores), operands, strict=True)
        ]
    if kind == "island":  # so that the scores fall as their levels rise
        operators.append(Operator("NEG", operands[1:], [Tensor(shape, "float32")]))
        operands[1] = operators[-1].outputs[0]
    model = write(chain(*operators, post_process([*operands, anchors], options)))
    are_distinct = options["max_classes_per_detection"] > 1 and not options.get("use_regular_nms")
    given = [dice.array(codes.shape, dtype), _levels(dice, shape, dtype, are_distinct)]
    return {"format": "tflite", "form": kind, "options": options, "model": model, "inputs": given}


def wanted(case: Case) -> list[Array]:
    """LiteRT's outputs, with 0 wherever it leaves them unwritten."""
    (*listed, count), options = (
        oracles.installed_litert(case["model"], [case["inputs"]])[0],
        case["options"],
    )
    rows, each = np.arange(listed[0].shape[1]), options["max_classes_per_detection"]
    is_written = (rows // each < count) & (rows % each < options["num_classes"])
    for array in listed:
        array[:, ~(rows < count if options.get("use_regular_nms") else is_written)] = 0
    return [*listed, count]


def compare(got: list[Array], want: list[Array]) -> None:
    for name, ours, theirs in zip(("classes", "scores", "count"), got[1:], want[1:], strict=True):
        same(name, ours, theirs + np.float32(0))  # which makes -0 into 0
    same("the shape of the boxes", got[0].shape, want[0].shape)
    if (error := np.abs(got[0] - want[0]).max()) > 1e-6 * max(np.abs(want[0]).max(), 1000 / 255):
        raise Mismatch(f"a box is {error} from LiteRT's")
