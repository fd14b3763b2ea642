"""The builder's shape arithmetic. The engine checks every shape again when it loads a graph."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tessera._native import Refusal
from tessera.ops._sizes import Size, is_formless, same_size

Shape: TypeAlias = tuple[int, ...]
Pair: TypeAlias = int | Sequence[int]
# One count for every side; (y, x); ((top, bottom), (left, right)); or "same" or "valid".
Padding: TypeAlias = int | str | Sequence[int] | Sequence[Sequence[int]]


def mismatch(message: str) -> Refusal:
    return Refusal("shape_mismatch", message)


def integer(value: Any, what: str) -> int:
    """Python's own, since sums of numpy's integers wrap."""
    try:
        return operator.index(value)
    except TypeError:
        raise Refusal("graph_malformed", f"{what} must be an integer, not {value!r:.60}") from None


def listed(values: Any, what: str) -> tuple[Any, ...]:
    if isinstance(values, str | bytes) or not np.iterable(values):
        raise Refusal("graph_malformed", f"{what} must be a list, not {values!r:.60}")
    return tuple(values)


def integers(values: Any, what: str) -> Shape:
    return tuple(integer(value, f"each of {what}") for value in listed(values, what))


def sizes(values: Any, what: str) -> Shape:
    """As `integers`, but an open axis stays one."""
    shape = tuple(
        value if isinstance(value, Size) else integer(value, f"each of {what}")
        for value in listed(values, what)
    )
    for axis, size in enumerate(shape):
        if is_formless(size):
            raise mismatch(f"axis {axis} of {what} is not a constant times a product of extents")
    return shape


def bounds(value: Any, what: str, default: tuple[int, int]) -> Shape:
    ends = default if value is None else integers(value, what)
    if len(ends) != 2:
        raise Refusal("graph_malformed", f"{what} must be (low, high), not {value!r:.60}")
    return ends


def both(value: Any, what: str) -> tuple[Any, ...]:
    two = tuple(value) if np.iterable(value) else (value, value)
    if len(two) != 2:
        raise Refusal("graph_malformed", f"{what} must be one integer or two, not {value!r}")
    return two


def pair(value: Any, what: str) -> tuple[int, int]:
    first, second = both(value, what)
    return integer(first, what), integer(second, what)


def positive_pair(value: Pair, what: str) -> tuple[int, int]:
    two = pair(value, what)
    if min(two) < 1:
        raise Refusal("graph_malformed", f"{what} must be at least 1, not {value!r}")
    return two


def image(shape: Shape, what: str) -> Shape:
    if len(shape) != 4:
        raise mismatch(f"{what} must have rank 4, not shape {list(shape)}")
    return shape


def axis_of(axis: int, shape: Shape) -> int:
    """`axis` counted from the front of `shape`. One that `shape` lacks is refused."""
    axis = integer(axis, "an axis")
    if not -len(shape) <= axis < len(shape):
        raise mismatch(f"shape {list(shape)} has no axis {axis}")
    return axis % len(shape)


def broadcast(*shapes: Shape) -> Shape:
    merged = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(merged) - len(shape)):
            if size < 0 or not (1 in (size, merged[axis]) or same_size(size, merged[axis])):
                raise mismatch(f"shapes {[list(shape) for shape in shapes]} do not broadcast")
            if size != 1:
                merged[axis] = size
    return tuple(merged)


def reshaped(old: Shape, new: Sequence[int]) -> Shape:
    """`new` with its -1, if any, filled in."""
    new = sizes(new, "the shape")
    rest = math.prod(extent for extent in new if extent != -1)
    shape = tuple(math.prod(old) // rest if extent == -1 and rest else extent for extent in new)
    if math.prod(shape) != math.prod(old) or min(shape, default=0) < 0:
        raise mismatch(f"shape {list(old)} cannot become {list(new)}")
    return shape


def window(
    sides: Shape,
    kernel: Sequence[int],
    stride: Pair,
    dilation: Pair,
    padding: Padding,
    output_padding: Pair | None = None,
) -> tuple[Shape, dict[str, Any]]:
    """The output sides and the window attributes; with `output_padding`, of a transposed window."""
    strides, dilations = positive_pair(stride, "stride"), positive_pair(dilation, "dilation")
    outputs, pads = [], []
    for axis, (side, step) in enumerate(zip(sides, strides, strict=True)):
        reach = (kernel[axis] - 1) * dilations[axis] + 1
        if not isinstance(padding, str):
            before, after = pair(both(padding, "padding")[axis], "padding")
        elif padding == "valid":
            before = after = 0
        elif padding == "same":
            total = max(reach - (side % step or step), 0)
            if output_padding is not None:
                total = reach - step  # a negative one extends the end
            before = max(total, 0) // 2
            after = total - before
        else:
            raise Refusal("graph_malformed", f'padding {padding!r} is not "same" or "valid"')
        if output_padding is None:
            span = side + before + after - reach
            outputs.append(span // step + 1)
        else:
            after -= pair(output_padding, "output_padding")[axis]
            span = (side - 1) * step + reach - before - after
            outputs.append(span)
        if span < 0:
            raise mismatch(f"a window of {reach} leaves no output from a side of {side}")
        if isinstance(side, Size):
            scaled = side // step if output_padding is None else side * step
            if outputs[-1] != scaled or is_formless(scaled):
                raise mismatch(f"padding must let the stride alone scale the open side {side}")
            outputs[-1] = scaled
        pads.append({"before": before, "after": after})
    return tuple(outputs), {"stride": strides, "dilation": dilations, "pad": pads}
