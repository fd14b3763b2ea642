"""A detector's outputs as a list of boxes. Most models leave their meaning to a guess."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import msgspec
import numpy as np

from tessera._arrays import Array
from tessera._layers.detection import overlap_of
from tessera._native import Refusal
from tessera.ops import Graph, Model, Port

CORNERS = ("xyxy", "yxyx", "cxcywh")
_RAW_OVERLAP, _RAW_COUNT = 0.45, 300
_RAW_STEPS = 1 << 16  # in a picture's side, and in a score of 1


class Record(msgspec.Struct):
    """The attachment `detections`: the names of three outputs, and what is known of them."""

    boxes: str
    classes: str
    scores: str
    corners: Literal["xyxy", "yxyx", "cxcywh"]
    class_count: Annotated[int, msgspec.Meta(ge=1)]
    labels: list[str] = []


@dataclass(frozen=True)
class Candidates:
    """A row for each box."""

    boxes: Array
    scores: Array
    classes: Array
    source: str = ""  # how the outputs were read, if that is a guess
    corners: str | None = None  # if the form settles their order
    class_count: int | None = None
    is_raw: bool = False  # boxes that overlap are not yet suppressed

    def only(self, rows: Array) -> "Candidates":
        return replace(
            self, boxes=self.boxes[rows], scores=self.scores[rows], classes=self.classes[rows]
        )


Outputs = dict[str, Array]  # real values, by name, without leading axes of 1


def record_of(model: Model) -> Record | None:
    if "detections" not in model.attachments:
        return None
    try:
        return msgspec.json.decode(model.attachment("detections"), type=Record)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise Refusal(
            "model_malformed", f'its attachment "detections" is damaged: {error}'
        ) from None


def _real(port: Port, array: Array) -> Array:
    real = array.astype(np.float64)
    if port.scale and not port.edge:
        real = (real - port.zero_point) * port.scale
    while real.ndim > 2 and len(real) == 1:
        real = real[0]
    return np.atleast_2d(real)


def _are_whole(values: Array) -> bool:
    return bool((values == np.rint(values)).all())


def _recorded(outputs: Outputs, record: Record) -> Candidates:
    parts = (
        outputs.get(it, np.zeros(0)).ravel() for it in (record.boxes, record.scores, record.classes)
    )
    boxes, scores, classes = parts
    if not boxes.size or not boxes.size == 4 * scores.size == 4 * classes.size:
        raise Refusal("model_malformed", 'its attachment "detections" does not fit its outputs')
    return Candidates(boxes.reshape(-1, 4), scores, classes, "", record.corners, record.class_count)


def _with_columns(outputs: Outputs, *widths: int) -> list[str]:
    return [name for name, it in outputs.items() if it.ndim == 2 and it.shape[1] in widths]


def _selected(outputs: Outputs) -> Candidates | None:
    """The result of a NonMaxSuppression, beside its two operands."""
    places = [name for name in _with_columns(outputs, 3) if _are_whole(outputs[name])]
    for boxes in _with_columns(outputs, 4) if places else ():
        if outputs[places[0]].shape == (1, len(outputs[boxes])):  # the classes of three boxes
            continue
        for scores in set(_with_columns(outputs, len(outputs[boxes]))) - {boxes, places[0]}:
            _, kind, at = outputs[places[0]].astype(np.int64).T
            counts = outputs[scores].shape
            is_used = (kind >= 0) & (kind < counts[0]) & (at >= 0) & (at < counts[1])
            kind, at = kind[is_used], at[is_used]
            source = f'"{places[0]}" as places in "{boxes}" and "{scores}"'
            return Candidates(outputs[boxes][at], outputs[scores][kind, at], kind, source)
    return None


def _listed(outputs: Outputs) -> Candidates | None:
    """Boxes, with their scores in a fifth column or in a list, and perhaps a list of classes."""
    for name in _with_columns(outputs, 4, 5):
        boxes = outputs[name]
        lists = {f'"{key}"': it.ravel() for key, it in outputs.items() if it.size == len(boxes)}
        # Classes are whole, or nearly so once quantised, and scores are not.
        ranked = sorted(lists, key=lambda it: -np.abs(lists[it] - np.rint(lists[it])).sum())
        if boxes.shape[1] == 5:
            lists["the fifth column"], ranked = boxes[:, 4], ["the fifth column", *ranked]
        if ranked:
            roles = zip(ranked, ("scores", "classes"), strict=False)
            source = ", ".join([f'"{name}" as boxes', *(f"{it} as {role}" for it, role in roles)])
            classes = lists[ranked[1]] if len(ranked) > 1 else np.zeros(len(boxes))
            return Candidates(boxes[:, :4], lists[ranked[0]], classes, source)
    return None


def _table(outputs: Outputs) -> Candidates | None:
    """One row for each detection. A raw head has the same shape, and no column of whole numbers."""
    for name, rows in outputs.items():
        if rows.ndim != 2 or rows.shape[1] < 6 or not _are_whole(rows[:, 5]):
            continue
        if rows.shape[1] == 7 and not rows[:, 0].any():
            source = f'the rows of "{name}" as item, box, class and score'
            return Candidates(rows[:, 1:5], rows[:, 6], rows[:, 5], source)
        if rows[:, 5].any() or rows.shape[1] == 6:
            source = f'the rows of "{name}" as box, score and class'
            return Candidates(rows[:, :4], rows[:, 4], rows[:, 5], source)
    return None


def _raw(outputs: Outputs) -> Candidates | None:
    """A YOLO head: [4 + C, N], or [N, 5 + C] with the chance that there is an object at all."""
    name, head = next(iter(outputs.items()))
    if head.ndim != 2 or min(head.shape) < 5 or max(head.shape) < 2 * min(head.shape):
        return None
    if len(head) < head.shape[1]:
        boxes, scores, parts = head[:4].T, head[4:].T, "box and class scores"
    else:
        boxes, scores = head[:, :4], head[:, 5:] * head[:, 4:5]
        parts = "box, objectness and class scores"
    if not scores.size or scores.min() < 0 or scores.max() > 1.01:
        return None
    source = f'"{name}" as a YOLO head of {parts}, suppressed at an overlap of {_RAW_OVERLAP}'
    best = scores.max(1), scores.argmax(1)
    return Candidates(boxes, *best, source, "cxcywh", scores.shape[1], is_raw=True)


_GUESSES: Sequence[Callable[[Outputs], Candidates | None]] = (_selected, _listed, _table, _raw)


def candidates_in(
    ports: Sequence[Port], arrays: Sequence[Array], record: Record | None
) -> Candidates:
    outputs = {port.name: _real(port, it) for port, it in zip(ports, arrays, strict=True)}
    if record:
        return _recorded(outputs, record)
    for guess in _GUESSES:
        if found := guess(outputs):
            return found
    shapes = ", ".join(
        f'"{port.name}" {list(it.shape)}' for port, it in zip(ports, arrays, strict=True)
    )
    raise Refusal(
        "shape_mismatch",
        f"--draw finds no boxes with scores among the outputs {shapes}; if the model has them "
        "elsewhere, name them with --outputs",
    )


def _apart(found: Candidates) -> Array:
    """The rows that no better box of their class hides."""
    boxes = np.rint(np.clip(found.boxes, -2, 2) * _RAW_STEPS).astype(np.int64)
    boxes += found.classes.astype(np.int64)[:, None] * 8 * _RAW_STEPS
    g, scores = Graph(), np.rint(found.scores * _RAW_STEPS).astype(np.int32)
    kept = g.suppress(scores[None, None], boxes[None], _RAW_COUNT, overlap=overlap_of(_RAW_OVERLAP))
    g.output("kept", kept)
    places = g.build().run()[0].ravel()
    return places[places >= 0]


def detections(found: Candidates, corners: str, size: tuple[int, int], least: float) -> Candidates:
    """Best first, each as left, top, right and bottom in fractions of the input's `size`."""
    found = found.only(
        np.isfinite(found.boxes).all(1) & found.boxes.any(1) & (found.scores >= least)
    )
    first, second = found.boxes[:, :2], found.boxes[:, 2:]
    if corners == "cxcywh":
        first, second = first - second / 2, first + second / 2
    elif corners == "yxyx":
        first, second = first[:, ::-1], second[:, ::-1]
    boxes = np.hstack([np.minimum(first, second), np.maximum(first, second)])
    are_pixels = boxes.size and np.median(boxes[:, 2:]) > 2
    found = replace(found, boxes=boxes / (size * 2) if are_pixels else boxes)
    found = replace(found, classes=np.rint(found.classes).astype(np.int64))
    return found.only(_apart(found) if found.is_raw else np.argsort(-found.scores, kind="stable"))
