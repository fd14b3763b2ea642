"""What `tessera run` adds for a detector: the objects in a picture, listed and drawn."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from tessera import _files
from tessera._arrays import Array
from tessera._native import Refusal
from tessera.cli import _boxes, _detections, _labels
from tessera.cli._images import Picture
from tessera.codecs import pictures
from tessera.ops import Model

Draw = Annotated[
    Path | None,
    typer.Option(help="Write the picture with a detector's boxes on it; for several, a folder."),
]
MinScore = Annotated[float, typer.Option(help="The least score of a box that is listed or drawn.")]
Corners = Annotated[
    str | None,
    typer.Option(
        help=f"What a box's numbers are: {', '.join(_detections.CORNERS)}. Default: guessed."
    ),
]


@dataclass(frozen=True)
class Found:
    """The objects in one picture."""

    picture: Array
    detections: list[dict[str, Any]]
    note: str


class Finder:
    """Without `draw`, it lists objects only for a model that says which outputs hold them."""

    def __init__(
        self,
        model: Model,
        draw: Path | None,
        least: float,
        corners: str | None,
        labels: Path | None,
    ) -> None:
        if corners not in (None, *_detections.CORNERS):
            raise Refusal(
                "invalid_argument", f"--corners is one of {', '.join(_detections.CORNERS)}"
            )
        if np.isnan(least):
            raise Refusal("invalid_argument", "--min-score is a number")
        self._ports, self._record = model.outputs, _detections.record_of(model)
        self._draw, self._least, self._corners, self._labels = draw, least, corners, labels
        self._names = self._record.labels if self._record else []
        if labels and (draw or self._record):
            self._names = _labels.lines_of(labels)

    def check_target(self, is_batch: bool) -> None:
        if self._draw is None:
            return
        is_picture = self._draw.suffix.lower() in _boxes.FORMATS and not os.path.isdir(self._draw)
        if is_batch and is_picture:
            raise Refusal("invalid_argument", "--draw takes a folder, for several pictures")
        if not is_batch and not is_picture:
            raise Refusal("invalid_argument", f"--draw must end in {', '.join(_boxes.FORMATS)}")

    def _names_for(self, count: int | None) -> Sequence[str]:
        """One more than the classes starts with the background."""
        if not self._names or count is None:
            return self._names
        if len(self._names) not in (count, count + 1):
            message = f"has {len(self._names):,} labels, but the model has {count:,} classes"
            raise Refusal("shape_mismatch", f"{self._labels or 'the model'} {message}")
        return self._names[-count:]

    def find(self, given: Sequence[Picture], outputs: Sequence[Array], cases: int) -> Found | None:
        if not given or cases > 1:
            if self._draw:
                raise Refusal(
                    "invalid_argument", "--draw needs one case, with a picture as an input"
                )
            return None
        if not (self._draw or self._record):
            return None
        source, found = given[0], _detections.candidates_in(self._ports, outputs, self._record)
        # ONNX says y first, but models from PyTorch, which take planes, have x first.
        corners = self._corners or found.corners or ("xyxy" if source.is_planar else "yxyx")
        names, picture = self._names_for(found.class_count), pictures.read(source.data)
        found = _detections.detections(found, corners, source.size, self._least)
        boxes = np.rint(found.boxes.clip(0, 1) * (np.array(picture.shape[:0:-1] * 2) - 1))
        rows = zip(
            found.classes.tolist(), found.scores.tolist(), boxes.astype(int).tolist(), strict=True
        )
        detections = [
            {"class": kind, "label": names[kind] if 0 <= kind < len(names) else None}
            | {"score": score, "box": box}
            for kind, score, box in rows
        ]
        guess = f"took {found.source}, and a box as {corners}; --corners changes that"
        return Found(picture, detections, guess if found.source else "")

    def draw(self, found: Found, name: str) -> None:
        """`name` is the picture's among several, and otherwise empty."""
        if self._draw is None:
            return
        if name:
            _files.make_folder(self._draw)
        path = self._draw / f"{name}.png" if name else self._draw
        _files.write_bytes(path, _boxes.drawn(found.picture, found.detections, path.suffix.lower()))


def lines_of(detections: Sequence[dict[str, Any]]) -> list[str]:
    lines = [f"  {_boxes.caption_of(it)} at {it['box']}" for it in detections]
    return lines or ["  no box reaches --min-score"]
