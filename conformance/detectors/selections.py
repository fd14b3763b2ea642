"""Generated ONNX models round a NonMaxSuppression, as exporters write them, and their judge.

Scales are powers of two, so ONNX Runtime's floats are exact and it must select the same boxes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto

from conformance import Array, Case, Dice, Mismatch
from conformance.onnx_models.writer import Net

_END = 2**63 - 1


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


def heads(net: Net, items: int, count: int, classes: int) -> tuple[str, str]:
    """Boxes of [B, N, 4] on a coarse grid, and scores of [B, C, N] with many ties."""
    dice, rng = net.dice, net.rng
    corners = rng.integers(0, dice.choice((6, 40, 256)), (items, count, 4)).astype(np.uint8)
    levels = rng.choice(rng.integers(-128, 128, dice.choice((5, 99))), (items, classes, count))
    boxes = net.DequantizeLinear(net.given(corners), 0.25, np.uint8(dice.choice((0, 2))))
    return boxes, net.DequantizeLinear(net.given(levels.astype(np.int8)), 2.0**-8, np.int8(-128))


def _suppressed(net: Net, boxes: str, scores: str) -> str:
    dice = net.dice
    limits = [
        ints(dice.choice((1, 3, 20, _END))),
        np.array([dice.choice((0, 0.1, 1 / 3, 0.5, 0.7, 1, dice.random()))], np.float32),
        np.array([dice.choice((0, 0.25, 0.5, dice.random(), 1))], np.float32),
    ]
    given, centred = limits[: dice.choice((1, 2, 3, 3))], dice.between(0, 1)
    return str(net.NonMaxSuppression(boxes, scores, *given, center_point_box=centred))


def _size(net: Net, x: str, axis: int = 0) -> str:
    return str(net.Gather(net.Shape(x), ints(axis)))


def _rows(net: Net, boxes: str, scores: str, kept: str) -> str:
    """[n, 6]: each kept box, with its score and its class."""
    places = net.Gather(kept, ints(0, 2), axis=1)
    score = net.Unsqueeze(net.GatherND(scores, kept), ints(1))
    kind = net.Cast(net.Slice(kept, ints(1), ints(2), ints(1)), to=TensorProto.FLOAT)
    return str(net.Concat(net.GatherND(boxes, places), score, kind, axis=-1))


def _column(net: Net, rows: str, at: int = 4) -> str:
    return str(net.Gather(rows, np.int64(at), axis=1))


def _first_few(net: Net, rows: str) -> str:
    start, end = net.dice.choice((0, 0, 1)), net.dice.choice((2, 5, -1, _END))
    return str(net.Slice(rows, ints(start), ints(end), ints(0), ints(net.dice.between(1, 2))))


def _filtered(net: Net, rows: str) -> str:
    passes = net.Greater(_column(net, rows), net.dice.random())
    if net.dice.chance(0.5):
        return str(net.Compress(rows, passes, axis=0))
    return str(net.GatherND(rows, net.Transpose(net.NonZero(passes))))


def _best(net: Net, rows: str) -> str:
    rows = net.Concat(rows, np.zeros((1, 6), np.float32), axis=0)
    k = net.Min(_size(net, rows), ints(net.dice.choice((2, 300))))
    _, order = net.TopK(_column(net, rows), k, largest=net.dice.between(0, 1), results=2)
    return str(net.Gather(rows, order))


def _to_a_stated_count(net: Net, rows: str) -> str:
    rows = net.Slice(rows, ints(0), ints(8))
    missing = net.Mul(net.Sub(ints(8), _size(net, rows)), _size(net, rows, 1))
    flat = net.Pad(net.Reshape(rows, ints(-1)), net.Concat(ints(0), missing, axis=0), -2.0)
    return str(net.Reshape(flat, ints(8, 6)))


def _numbered(net: Net, rows: str) -> str:
    count = _size(net, rows)
    numbers = net.Range(np.int64(0), net.Squeeze(count), np.int64(1))
    column = net.Reshape(numbers, net.Concat(count, ints(1), axis=0), allowzero=1)
    spread = net.Expand(column, net.Shape(rows))
    return str(net.Add(rows, net.Cast(spread, to=TensorProto.FLOAT)))


def _less_the_last(net: Net, rows: str) -> str:
    longer = net.Concat(np.ones((1, 6), np.float32), rows, axis=0)
    return str(net.Sub(rows, net.Gather(longer, ints(-1))))


def _folded_in(net: Net, rows: str) -> str:
    longer = net.Pad(rows, ints(1, 0, 0, 0), 0.5)
    fold = net.dice.choice(("ReduceSum", "ReduceMax", "ReduceMin"))
    return str(net.Sub(rows, net.node(fold, longer, ints(0))))


def _turned(net: Net, rows: str) -> str:
    parts = net.Split(net.Unsqueeze(net.Transpose(rows), ints(0)), ints(2, 4), axis=1, results=2)
    joined = net.Transpose(net.Concat(*parts[::-1], axis=1), perm=[0, 2, 1])
    return str(net.Flatten(joined, axis=2))


def _requantized(net: Net, rows: str) -> str:
    grid = 2.0**-8, np.int16(3)
    return str(net.DequantizeLinear(net.QuantizeLinear(net.Clip(rows, -9.0, 50.0), *grid), *grid))


STEPS: dict[str, Callable[[Net, str], str]] = {
    it.__name__[1:]: it
    for it in (
        *(_first_few, _filtered, _best, _to_a_stated_count, _numbered),
        *(_less_the_last, _folded_in, _turned, _requantized),
    )
} | {"doubled": lambda net, rows: net.Concat(rows, _first_few(net, rows), axis=0)}


def _masked(net: Net, boxes: str, scores: str) -> tuple[str, str]:
    """The first item's boxes whose best score passes a threshold, with that score."""
    best = net.ReduceMax(net.Gather(scores, np.int64(0)), ints(0), keepdims=0)
    places = net.Transpose(net.NonZero(net.Greater(best, net.dice.random())))
    boxes = net.Unsqueeze(net.GatherND(net.Gather(boxes, np.int64(0)), places), ints(0))
    return boxes, net.Unsqueeze(net.GatherND(best, places), ints(0, 1))


def drawn(dice: Dice, form: str) -> Case:
    net = Net(dice)
    boxes, scores = heads(net, dice.choice((1, 1, 2)), dice.choice((3, 9, 70)), dice.between(1, 3))
    if dice.chance(0.3):
        boxes, scores = _masked(net, boxes, scores)
    kept = _suppressed(net, boxes, scores)
    rows = STEPS[form](net, _rows(net, boxes, scores, kept))
    if dice.chance(0.4):
        rows = dice.choice([*STEPS.values()])(net, rows)
    model = net.giving(kept, rows, _size(net, rows)).to_bytes()
    return {"format": "onnx", "form": form, "model": model, "inputs": [*net.examples.values()]}


def wanted(case: Case) -> list[Array]:
    options: Any = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(case["model"], options)
    names = [it.name for it in session.get_inputs()]
    return list(session.run(None, dict(zip(names, case["inputs"], strict=True))))


def compare(got: list[Array], want: list[Array]) -> None:
    """Each output starts as ONNX Runtime's. The rest is -1 for an index, and otherwise 0."""
    for index, (ours, theirs) in enumerate(zip(got, want, strict=True)):
        spare = [(0, a - b) for a, b in zip(ours.shape, theirs.shape, strict=True)]
        if ours.dtype != theirs.dtype or any(after < 0 for _, after in spare):
            raise Mismatch(f"output {index} is {ours.dtype}{ours.shape}, for {theirs.shape}")
        whole = np.pad(theirs, spare, constant_values=-1 if theirs.dtype == np.int64 else 0)
        if not np.allclose(ours, whole, rtol=0, atol=2.0**-10):
            raise Mismatch(f"output {index}: got {ours.tolist()}, want {theirs.tolist()}")
