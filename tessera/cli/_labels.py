"""The names of a classifier's classes."""

import math
from collections.abc import Sequence
from pathlib import Path

from tessera import _files, _text
from tessera._native import Refusal
from tessera.ops import Port


def _class_counts(port: Port) -> set[int]:
    """An output's classes are all its elements, or lie along its last axis."""
    return {math.prod(port.shape), *port.shape[-1:]}


def lines_of(path: Path) -> list[str]:
    text = _text.decode(_files.read_bytes(path), str(path))
    return [line.strip() for line in text.rstrip().split("\n")]


def read(path: Path, outputs: Sequence[Port]) -> list[str]:
    """One on each line. A blank line is a class without a name, if the count needs it."""
    lines = lines_of(path)
    named = [line for line in lines if line]
    for labels in (lines, named):
        if named and any(len(labels) in _class_counts(port) for port in outputs):
            return labels
    sizes = {math.prod(port.shape) for port in outputs}
    message = f"{path} has {len(named):,} labels, but the model scores "
    message += f"{' or '.join(f'{size:,}' for size in sorted(sizes))} classes"
    if not sizes.isdisjoint((len(named) - 1, len(named) + 1)):
        message += '; a header, or a first class such as "background", may be on one side only'
    raise Refusal("shape_mismatch", message)


def of(labels: Sequence[str], port: Port, element: int) -> str | None:
    """None for an output that has some other count of classes."""
    return labels[element % len(labels)] if len(labels) in _class_counts(port) else None
