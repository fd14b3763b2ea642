"""The geometry of windows, and pooling."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, layout, means, reals
from tessera._layers.movement import picked
from tessera._layers.sizes import is_open
from tessera._layers.values import (
    Ints,
    Real,
    Span,
    as_ints,
    channels_last,
    check_folded,
    positions,
    real,
)
from tessera.importers._compound import same_padded, same_varies
from tessera.importers.onnx._rules import OnnxCall, rule
from tessera.ops import Graph, Tensor, same_padding

_PADDINGS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


@dataclass(frozen=True)
class WindowGeometry:
    kernel: Sequence[int]
    strides: Sequence[int]
    dilations: Sequence[int]
    pads: Sequence[tuple[int, int]]
    # The axes whose "same" padding differs from run to run. `framed` adds it, and `pads` lacks it.
    varying: Sequence[int] = ()
    extra_first: bool = False

    def framed(self, g: Graph, x: Ints, fill: int) -> Ints:
        for axis in self.varying:
            window, stored = (self.reach(axis), self.strides[axis]), x.order.index(2 + axis)
            x = x.like(x.tensor, (min(x.span[0], fill), max(x.span[1], fill)))
            padded = same_padded(g, x.tensor, stored, window, fill, self.extra_first)
            x = x.like(layout.found(g, x, padded).tensor)
        return x

    def reach(self, axis: int) -> int:
        return (self.kernel[axis] - 1) * self.dilations[axis] + 1

    def options(self) -> dict[str, Any]:
        """The builder's arguments. A 1-D window lies along an image of one row."""
        row = max(2 - len(self.kernel), 0)
        return {
            "stride": [1] * row + [*self.strides],
            "dilation": [1] * row + [*self.dilations],
            "padding": [(0, 0)] * row + [*self.pads],
        }

    def part(self, axes: slice) -> "WindowGeometry":
        return WindowGeometry(
            self.kernel[axes], self.strides[axes], self.dilations[axes], self.pads[axes]
        )


def window_of(
    op: OnnxCall, kernel: Sequence[int], most: int, *, frames: bool = False
) -> WindowGeometry:
    """A caller that `frames` its input takes any open side."""
    sides, count = op.value().shape[2:], len(kernel)
    strides, dilations = (op.attr(name) or [1] * count for name in ("strides", "dilations"))
    pads, mode = op.attr("pads") or [0] * 2 * count, op.choice("auto_pad", *_PADDINGS)
    one_for_each_axis = all(len(each) == count for each in (sides, strides, dilations))
    if count == 0 or not one_for_each_axis or len(pads) != 2 * count:
        raise ValueError(f"a window of {list(kernel)} does not fit {list(op.value().shape)}")
    if min(*kernel, *strides, *dilations) < 1:
        raise ValueError("a kernel's size, stride or dilation is not positive")
    if count > most:
        raise Unsupported(f"it has {count} spatial axes, and {most} is the most")
    window = WindowGeometry(
        kernel, strides, dilations, list(zip(pads[:count], pads[count:], strict=True))
    )
    if not mode.startswith("SAME"):
        return replace(window, pads=[(0, 0)] * count) if mode == "VALID" else window
    extra_first = mode == "SAME_LOWER"
    each = [(sides[axis], window.reach(axis), strides[axis], extra_first) for axis in range(count)]
    varying = [axis for axis in range(count) if frames and same_varies(*each[axis])]
    same = [(0, 0) if axis in varying else same_padding(*each[axis]) for axis in range(count)]
    return replace(window, pads=same, varying=varying, extra_first=extra_first)


def as_image(g: Graph, x: Ints) -> Tensor:
    """[N, C, W] or [N, C, H, W] as [N, H, W, C]."""
    tensor = x.laid(g, channels_last(len(x.shape)))
    return tensor if len(x.shape) == 4 else g.reshape(tensor, [x.shape[0], 1, *tensor.shape[1:]])


def from_image(g: Graph, image: Tensor, rank: int, span: Span) -> Ints:
    tensor = image if rank == 4 else g.reshape(image, [image.shape[0], *image.shape[2:]])
    return Ints(tensor, channels_last(rank), span)


def _ceiled(op: OnnxCall, window: WindowGeometry) -> WindowGeometry:
    """`ceil_mode` as more padding. A last window must start before the input's end."""
    if not op.attr("ceil_mode") or op.attr("auto_pad", "NOTSET").startswith("SAME"):
        return window
    pads = []
    for axis, side in enumerate(op.value().shape[2:]):
        (before, after), stride = window.pads[axis], window.strides[axis]
        extra, room = (
            (window.reach(axis) - side - before - after) % stride,
            window.reach(axis) - after,
        )
        if is_open(extra):  # padding that no window reaches changes nothing
            extra = max(min(stride, room) - 1, 0)
        pads.append((before, after + (extra if extra < room else 0)))
    return replace(window, pads=pads)


def _pool(g: Graph, x: Ints, kind: str, window: WindowGeometry, span: Span, zero: int = 0) -> Ints:
    rank, x = len(x.shape), window.framed(g, x, x.span[0] if kind == "max" else zero)
    if rank < 5:
        size = [1] * (4 - rank) + [*window.kernel]
        image = g.pool(as_image(g, x), kind, size, x_zero=zero, **window.options())
        return from_image(g, image, rank, span)
    batch, channels, depth, *sides = x.shape
    planes = g.reshape(x.laid(g, channels_last(5)), [batch * depth, *sides, channels])
    across, along = window.part(slice(1, 3)), window.part(slice(1))
    planes = g.pool(planes, kind, across.kernel, x_zero=zero, **across.options())
    rows = g.reshape(planes, [batch, 1, depth, math.prod(planes.shape[1:])])
    rows = g.pool(rows, kind, [1, *along.kernel], **along.options())
    return Ints(g.reshape(rows, [batch, rows.shape[2], *planes.shape[1:]]), channels_last(5), span)


@rule("MaxPool", note="1-D to 3-D; without the indices", moves=True)
def _max_pool(op: OnnxCall) -> Any:
    if any(op.node.outputs[1:]):
        raise Unsupported("its second output, the indices, is not computed")
    g, window = op.g, _ceiled(op, window_of(op, op.attr("kernel_shape"), 3, frames=True))
    return picked(g, op.value(), lambda x: _pool(g, x, "max", window, x.span))


def _counts(
    window: WindowGeometry, wider: WindowGeometry, sides: Sequence[int], padded: bool
) -> Array:
    """How many elements each window averages."""
    counts: list[Array] = []
    for axis, side in enumerate(sides):
        (before, after), stride = window.pads[axis], window.strides[axis]
        last = side + sum(wider.pads[axis]) - window.reach(axis)
        starts, step = positions(last // stride + 1) * stride - before, window.dilations[axis]
        low, high = (-before, side + after) if padded else (0, side)
        first, end = (
            np.clip(-((starts - at) // step), 0, window.kernel[axis]) for at in (low, high)
        )
        inside = np.maximum(end - first, 1)
        counts.append(inside[:1] if np.all(inside == inside[:1]) else inside)
    check_folded([each.size for each in counts])
    return np.asarray(functools.reduce(np.multiply.outer, counts))


def _open_counts(
    g: Graph, window: WindowGeometry, sides: Sequence[int], counted: Sequence[tuple[int, int]]
) -> Ints:
    """`_counts` in each run. So much of the window's padding is `counted`."""
    wide = [side + sum(both) for side, both in zip(sides, counted, strict=True)]
    ones = layout.broadcast(g, np.ones((), np.int8), [1, 1, *wide])
    pairs = zip(window.pads, counted, strict=True)
    rest = replace(window, pads=[(a[0] - b[0], a[1] - b[1]) for a, b in pairs])
    return _pool(g, ones, "sum", rest, (0, math.prod(window.kernel)))


@rule("AveragePool", note="1-D to 3-D")
def _average_pool(op: OnnxCall) -> Real:
    g, window = op.g, window_of(op, op.attr("kernel_shape"), 3, frames=True)
    wider, size = _ceiled(op, window), math.prod(window.kernel)
    term, error = reals.fixed(g, op.value(), max(reals.BITS - size.bit_length(), 24))
    reach = term.reach * size
    sums = _pool(g, as_ints(g, term.ints), "sum", wider, (-reach, reach), term.zero)
    counted = wider if op.attr("counts_overhang") else window
    sides, padded = op.value().shape[2:], op.attr("count_include_pad", 0)
    if not is_open(*sides):
        return real(sums, term.scale / _counts(counted, wider, sides, padded), 0, error)
    inside = counted.pads if padded else [(0, 0)] * len(sides)
    if list(inside) == list(wider.pads) and (padded or not window.varying):
        return real(sums, term.scale / size, 0, error)
    return means.quotient(g, sums, _open_counts(g, wider, sides, inside), term, error)


@rule("GlobalAveragePool", "GlobalMaxPool", note="any rank")
def _global_pool(op: OnnxCall) -> Any:
    average, sides = op.node.kind == "GlobalAveragePool", list(op.value().shape[2:])
    if len(sides) == 2 and min(sides) > 0 and not is_open(*sides):
        return op.as_kind("AveragePool" if average else "MaxPool", op.value(), kernel_shape=sides)
    axes = list(range(2, len(sides) + 2))
    return op.as_kind("ReduceMean" if average else "ReduceMax", op.value(), axes=axes, keepdims=1)
