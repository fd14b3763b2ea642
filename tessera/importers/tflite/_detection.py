"""TFLite_Detection_PostProcess: boxes decoded from anchors in fixed point, and suppressed."""

import io
import json
import math
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._functions import FLOAT64
from tessera._layers import Unsupported
from tessera._layers.detection import is_found, overlap_of, rows_at
from tessera._layers.reals import unit_for
from tessera.importers.tflite import _islands
from tessera.importers.tflite._control import control
from tessera.importers.tflite._fields import DETECTION
from tessera.importers.tflite._islands import FloatSoftmax, FloatSteps, InFloats, Island
from tessera.importers.tflite._lowering import SubgraphWalk
from tessera.importers.tflite._reader import Operator, Slot
from tessera.importers.tflite._rules import QUANTIZED, TfliteCall, listable
from tessera.importers.tflite._schema import malformed
from tessera.ops import Graph, Tensor

_ANCHOR_BITS = 27  # of an anchor's largest number. A box's corners have the same steps.
_FACTOR_BITS = 61 - _ANCHOR_BITS
_MOST_FACTOR = 2.0**12  # of an anchor's side; a larger one saturates, and leaves the others bits
_USUAL_PER_CLASS = 100
_SHARE_BITS = 30
_MAX_LABEL_BYTES = 1 << 20


@dataclass(frozen=True)
class _Settings:
    count: int
    classes: int
    is_regular: bool
    per_box: int  # classes, in the fast form
    per_class: int  # boxes, in the regular form
    least: float
    overlap: int


@dataclass(frozen=True)
class _Found:
    """For each detection of each item: its box or -1, its class, and its score's key."""

    places: Tensor
    classes: Tensor
    keys: Tensor
    count: Tensor


def _settings(op: TfliteCall) -> _Settings:
    def whole(name: str, least: int, default: int = 0) -> int:
        if not least <= (value := op.option(name, default)) < 2**31:
            raise malformed(f"its {name} is {value:g}")
        return int(value)

    is_regular, threshold = bool(op.option("use_regular_nms")), op.option("nms_iou_threshold")
    if not 0 < threshold <= 1:
        raise malformed(f"its nms_iou_threshold is {threshold:g}")
    settings = _Settings(
        whole("max_detections", 1),
        whole("num_classes", 1),
        is_regular,
        whole("max_classes_per_detection", 1),
        whole("detections_per_class", 1 if is_regular else 0, _USUAL_PER_CLASS),
        float(np.float32(op.option("nms_score_threshold"))),
        overlap_of(threshold),
    )
    listable(settings.count * max(settings.per_box, settings.classes if is_regular else 1))
    return settings


def _floats(op: TfliteCall, index: int) -> Island:
    """An operand, which is quantised, dequantised or constant."""
    slot, value = op.slot(index), op.values[index]
    if slot.dtype in QUANTIZED:
        return _islands.dequantized(op.x(index), slot)
    if slot.dtype != "float32":
        raise Unsupported(f"it has a {slot.dtype} operand")
    if not isinstance(value, Island | np.ndarray):
        raise InFloats
    island = _islands.as_island(op, value)
    if not np.isfinite(island.values).all():
        raise Unsupported("one of its operands can be infinite or NaN")
    return island


def _columns(g: Graph, x: Tensor, first: int, count: int) -> Tensor:
    return g.slice(x, [0] * (len(x.shape) - 1) + [first], [*x.shape[:-1], count])


def _anchors(op: TfliteCall) -> tuple[Any, Any, float]:
    """The centres and the sides, each as [N, 2] in steps of the last result."""
    anchors = _floats(op, 2)
    known = anchors.index.value
    values = anchors.values if known is None else anchors.values[known.astype(int) - anchors.first]
    unit = max(unit_for(float(np.abs(values).max()), _ANCHOR_BITS), 2.0**-126)
    steps = np.rint(values.astype(np.float64) / unit).astype(np.int32)
    if known is not None:
        return steps[:, :2], steps[:, 2:], unit
    computed = op.g.table(anchors.index, steps, anchors.first)
    return _columns(op.g, computed, 0, 2), _columns(op.g, computed, 2, 2), unit


def _times_sides(g: Graph, codes: Tensor, first: int, factors: Array, sides: Any) -> Tensor:
    """`factors` has a row of entries for each of the two columns of `codes`."""
    factors = np.clip(factors, -_MOST_FACTOR, _MOST_FACTOR)
    shift = _FACTOR_BITS - max(math.frexp(np.abs(factors).max())[1], 0)
    entries = np.rint(np.ldexp(factors, shift)).astype(np.int64).ravel()
    index = g.add(codes, np.array([0, factors.shape[1]], np.int32))
    return g.rescale(g.table(index, entries, first), sides, shift)


def _decoded(op: TfliteCall, codes: Island) -> FloatSteps:
    """Each box as its least y and x, and then its greatest."""
    g, divisors = op.g, np.array([op.option(f"{it}_scale") for it in "yxhw"], np.float32)
    if not (np.isfinite(divisors) & (divisors != 0)).all():
        raise malformed(f"its y, x, h and w scales are {divisors.tolist()}")
    centres, sides, unit = _anchors(op)
    ratios = codes.values.astype(np.float64) / divisors[:, None]
    growths = FLOAT64.exp(np.clip(ratios[2:], -_FACTOR_BITS, _FACTOR_BITS))
    moves = _times_sides(g, _columns(g, codes.index, 0, 2), codes.first, ratios[:2], sides)
    halves = _times_sides(g, _columns(g, codes.index, 2, 2), codes.first, growths / 2, sides)
    middles = g.add(moves, centres)
    return FloatSteps(g.concat([g.sub(middles, halves), g.add(middles, halves)], -1), unit)


def _rising(g: Graph, scores: Island) -> Island:
    """The same floats, with an index that is in their order."""
    if np.all(np.diff(scores.values) > 0):
        return scores
    distinct, ranks = np.unique(scores.values, return_inverse=True)
    return Island(g.table(scores.index, ranks.astype(np.int32), scores.first), 0, distinct)


def _scores(op: TfliteCall, least: float) -> tuple[Island | FloatSteps, int]:
    """The scores, with integers that are in their order, and the least of those that counts."""
    g, given = op.g, op.values[1]
    if isinstance(given, FloatSoftmax):
        sums = g.max(g.reduce(given.weights, "sum", -1), 1)
        shares = g.div(g.shift_left(given.weights, _SHARE_BITS), sums, rounding="half_up")
        steps = FloatSteps(g.clamp(shares, 0, 1 << _SHARE_BITS), 2.0**-_SHARE_BITS)
        return steps, math.ceil(np.clip(np.nan_to_num(least, nan=2), 0, 2) / steps.unit)
    scores = _rising(g, _floats(op, 1))
    return scores, scores.first + int(np.count_nonzero(~(scores.values >= least)))


def _fast(g: Graph, boxes: Tensor, keys: Tensor, least: int, settings: _Settings) -> _Found:
    """Each box stands for its best class. One that is kept is listed for each of its first few."""
    (batch, count, _), ranks = keys.shape, min(settings.per_box, settings.classes)
    best = g.reshape(g.reduce(keys, "max", -1, dtype=keys.dtype), [batch, 1, count])
    places = g.suppress(best, boxes, settings.count, overlap=settings.overlap, least=least)
    places = g.reshape(places, [batch, settings.count])
    rows = rows_at(g, keys, places)
    classes = g.top(rows, ranks)
    flat = batch * settings.count
    ranked = rows_at(
        g, g.reshape(rows, [flat, settings.classes]), g.reshape(classes, [flat, ranks])
    )

    def listed(x: Tensor, fill: int) -> Tensor:
        x = g.broadcast_to(g.reshape(x, [batch, settings.count, -1]), classes.shape)
        x = g.pad(x, [(0, 0), (0, 0), (0, settings.per_box - ranks)], fill)
        return g.reshape(x, [batch, settings.count * settings.per_box])

    found = g.reduce(is_found(g, places), "sum", 1, keepdims=False)
    return _Found(listed(places, -1), listed(classes, 0), listed(ranked, 0), found)


def _regular(g: Graph, boxes: Tensor, keys: Tensor, least: int, settings: _Settings) -> _Found:
    """Each class is suppressed alone. Among equal scores, the earlier class comes first."""
    batch, count, classes = keys.shape
    each = min(settings.per_class, settings.count, count)
    by_class = g.transpose(keys, [0, 2, 1])
    places = g.suppress(by_class, boxes, each, overlap=settings.overlap, least=least)
    kept = rows_at(
        g, g.reshape(by_class, [batch * classes, count]), g.reshape(places, [batch * classes, each])
    )
    places, kept = (g.reshape(x, [batch, classes * each]) for x in (places, kept))
    order = g.top(g.select(is_found(g, places), kept, least - 1), settings.count, least=least)
    is_used = is_found(g, order)
    found = _Found(
        g.select(is_used, rows_at(g, places, order), -1),
        g.div(g.max(order, 0), each),
        rows_at(g, kept, order),
        g.reduce(is_used, "sum", 1, keepdims=False),
    )
    # TFLite gives this form the length of the other, and leaves the rest unwritten.
    spare = [(0, 0), (0, settings.count * (settings.per_box - 1))]
    longer = g.pad(found.places, spare, -1), g.pad(found.classes, spare), g.pad(found.keys, spare)
    return _Found(*longer, found.count)


def _picked_scores(g: Graph, scores: Island | FloatSteps, found: _Found) -> Island | FloatSteps:
    """With 0 where there is no detection."""
    is_used = is_found(g, found.places)
    if isinstance(scores, FloatSteps):
        return replace(scores, steps=g.select(is_used, found.keys, 0))
    if not (scores.values == 0).any():
        scores = Island(scores.index, scores.first, np.append(scores.values, np.float32(0)))
    zero = scores.first + int(np.argmax(scores.values == 0))
    last = scores.first + scores.values.size - 1
    index = g.clamp(g.select(is_used, found.keys, zero), scores.first, last)
    return replace(scores, index=index)


def _check_shapes(op: TfliteCall, codes: Tensor, keys: Tensor, classes: int) -> None:
    anchors = _floats(op, 2).index.shape
    if len(codes.shape) != 3 or codes.shape[2] < 4 or anchors != (codes.shape[1], 4):
        raise ValueError(f"it has boxes of {list(codes.shape)} and anchors of {list(anchors)}")
    if not codes.shape[1] or keys.shape not in [(*codes.shape[:2], classes + n) for n in (0, 1)]:
        wanted = f"{codes.shape[1]:,} boxes and {classes:,} classes"
        raise ValueError(f"it has scores of {list(keys.shape)}, for {wanted}")


@control(DETECTION, "the fast and the regular form, of quantised or dequantised operands")
def _post_process(walk: SubgraphWalk, op: TfliteCall) -> Sequence[Any]:
    g, settings = op.g, _settings(op)
    if len(op.values) != 3 or any(slot.dtype != "float32" for slot in op.operator.outputs):
        raise malformed("it needs three operands, and results of float32")
    codes, (scores, least) = _floats(op, 0), _scores(op, settings.least)
    keys = scores.index if isinstance(scores, Island) else scores.steps
    _check_shapes(op, codes.index, keys, settings.classes)
    if keys.shape[2] > settings.classes:  # the first is the background
        keys = _columns(g, keys, 1, settings.classes)
    boxes = _decoded(op, codes)
    found = (_regular if settings.is_regular else _fast)(g, boxes.steps, keys, least, settings)
    classes = g.select(is_found(g, found.places), found.classes, 0)
    return [
        replace(boxes, steps=rows_at(g, boxes.steps, found.places)),
        _islands.whole_numbers(g.clamp(classes, 0, settings.classes - 1), 0, settings.classes - 1),
        _picked_scores(g, scores, found),
        _islands.whole_numbers(g.clamp(found.count, 0, settings.count), 0, settings.count),
    ]


def _packed_labels(data: bytes) -> list[str]:
    """The lines of the one text file in the archive that a model with metadata ends in."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            (entry,) = (it for it in archive.infolist() if it.filename.endswith(".txt"))
            with archive.open(entry) as file:
                text = file.read(_MAX_LABEL_BYTES).decode("utf-8-sig")
    except Exception:  # names are a convenience, and zipfile has many kinds of error
        return []
    return [line.strip() for line in text.rstrip().split("\n")]


def describe(g: Graph, data: bytes, operators: Sequence[Operator], outputs: Sequence[Slot]) -> None:
    """Seals which outputs are a detector's, so that a .tsr file can be drawn from too."""
    for operator in operators:
        if operator.kind == DETECTION and set(operator.outputs[:3]) <= set(outputs):
            names = (slot.name for slot in operator.outputs)
            record: dict[str, Any] = dict(zip(("boxes", "classes", "scores"), names, strict=False))
            count, labels = int(operator.options["num_classes"]), _packed_labels(data)
            labels = labels[-count:] if len(labels) in (count, count + 1) else []
            record |= {"corners": "yxyx", "class_count": count, "labels": labels}
            g.attach("detections", json.dumps(record).encode())
            return
