"""The builder's shape arithmetic. The engine checks every shape again when it loads a graph."""

import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tessera._native import Refusal
from tessera.ops._sizes import Size, extents_in, is_formless, same_size, with_bases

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
        if isinstance(size, Size):
            _check_open(size, f"axis {axis} of {what}")
    return shape


def _check_open(size: Size, what: str) -> None:
    """EXTENT-1 and EXTENT-3, for the extents that arithmetic has derived."""
    if size.factor < 0 or any(it.least < 0 or it.most < 2 for it in with_bases(size.extents)):
        low, high = size.ends
        message = f"{what} is {size}, from {low:,} to {high:,}"
        raise mismatch(f"{message}; an extent is never negative, and its most is at least 2")


def expect_same(a: Sequence[int], b: Sequence[int], what: str) -> None:
    """Only for open shapes. Sealing refuses fixed ones that differ, and names the node."""
    if any(map(extents_in, (*a, *b))) and not all(map(same_size, a, b)):
        raise mismatch(f"{what} needs {list(a)} to equal {list(b)}")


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


def pad_pair(value: Any) -> tuple[int, int]:
    before, after = both(value, "pads")
    if isinstance(before, Size):
        raise mismatch(f"the padding before an axis is fixed, and not {before}")
    return integer(before, "pads"), after if isinstance(after, Size) else integer(after, "pads")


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
    if not same_size(math.prod(shape), math.prod(old)) or min(shape, default=0) < 0:
        raise mismatch(f"shape {list(old)} cannot become {list(new)}")
    return shape


def same_padding(side: int, reach: int, stride: int, extra_first: bool = False) -> tuple[int, int]:
    """Before and after a side, so that a window gives `ceil(side / stride)` places."""
    rest = side % stride
    is_known = not isinstance(rest, Size)
    totals = [max(reach - last, 0) for last in ([rest or stride] if is_known else (1, stride))]
    most, least = (
        (total + 1) // 2 if extra_first else total // 2 for total in (totals[0], totals[-1])
    )
    if most != least:
        message = f'"same" padding changes with the open side {side}'
        raise mismatch(f"{message}, unless that is a multiple of the stride, {stride}")
    return most, totals[0] - most


def _check_open_side(side: Size, result: int, stride: int, is_transposed: bool) -> None:
    """OPEN-3."""
    fine, coarse = (result, side) if is_transposed else (side, result)
    least = result.ends[0] if isinstance(result, Size) else result
    if min(side.ends[0], least) < 1 and not same_size(fine, coarse * stride):
        message = f"a window leaves no output from the open side {side}"
        raise mismatch(f"{message} when that is {side.ends[0]:,}")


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
        elif padding == "same" and output_padding is None:
            before, after = same_padding(side, reach, step)
        elif padding == "same":
            before = max(reach - step, 0) // 2
            after = reach - step - before  # a negative one extends the end
        else:
            raise Refusal("graph_malformed", f'padding {padding!r} is not "same" or "valid"')
        if output_padding is None:
            span = side + (before + after - reach)
            outputs.append((span + step) // step)
        else:
            after -= pair(output_padding, "output_padding")[axis]
            span = side * step + (reach - step - before - after)
            outputs.append(span)
        if span < 0:
            raise mismatch(f"a window of {reach} leaves no output from a side of {side}")
        if isinstance(side, Size):
            _check_open_side(side, outputs[-1], step, output_padding is not None)
        pads.append({"before": before, "after": after})
    return tuple(outputs), {"stride": strides, "dilation": dilations, "pad": pads}
