"""Resize. The `resize` operator takes what its grid can say exactly, and gathers take the rest."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._layers import Unsupported, grids, layout, reals, sizes
from tessera._layers.movement import as_tensor, moved
from tessera._layers.sizes import is_open, need_fixed
from tessera._layers.values import (
    Ints,
    Real,
    Term,
    as_ints,
    check_folded,
    check_positions,
    check_result,
    each,
    is_constant,
    is_integer,
    plain,
    positions,
    real,
)
from tessera.importers.onnx._rules import OnnxCall, axis_in, rule
from tessera.importers.onnx._windows import as_image, from_image
from tessera.ops import Graph, Tensor, same_size

_MAX_UNIT = 1 << 11  # two of them and 8 bits fit int32
_TIE = 1e-6  # a float32 position this near a half is a tie, as in ONNX Runtime
_MAX_DENOMINATOR = 64  # of the scale of an open side
_FRACTION = 20  # bits of a position that a run computes
_Line = tuple[int, int, int]  # unit, step and offset, as in RESIZE-1


@dataclass(frozen=True)
class _Axis:
    old: int
    new: int
    scale: float

    @property
    def ratio(self) -> Fraction | None:
        """The scale, if the result's size is the input's times it, rounded down, in every run."""
        ratio = Fraction(self.scale).limit_denominator(_MAX_DENOMINATOR)
        is_close = np.float32(float(ratio)) == np.float32(self.scale)
        return (
            ratio
            if is_close and same_size(self.new, self.old * ratio.numerator // ratio.denominator)
            else None
        )

    def in_step(self, mode: str) -> bool:
        """Whether an output's position is the same in every run that has it."""
        if not is_open(self.old, self.new) or (self.scale == 1 and same_size(self.old, self.new)):
            return True
        if (ratio := self.ratio) is None or mode == "align_corners":
            return False
        if mode == "half_pixel_symmetric":
            return same_size(self.new * ratio.denominator, self.old * ratio.numerator)
        return mode != "pytorch_half_pixel" or sizes.least(self.new) > 1

    def widest(self) -> "_Axis":
        """A fixed axis that has the positions of one that is `in_step`."""
        if not is_open(self.old, self.new):
            return self
        ratio = self.ratio or Fraction(1)
        count = -(-int(self.old) // ratio.denominator)
        return replace(self, old=count * ratio.denominator, new=count * ratio.numerator)

    def positions(self, mode: str, dtype: Any) -> Array:
        """Where each output stands in the input, rounded where ONNX Runtime rounds to float32."""
        at, half = positions(self.new, dtype), dtype(0.5)
        old, new, scale = dtype(self.old), dtype(self.new), dtype(self.scale)
        shift = old / 2 * (1 - new / (scale * old))
        modes: dict[str, Callable[[], Array]] = {
            "half_pixel": lambda: (at + half) / scale - half,
            "pytorch_half_pixel": lambda: (at + half) / scale - half if self.new > 1 else at,
            "half_pixel_symmetric": lambda: shift + (at.astype(np.float64) + 0.5) / scale - 0.5,
            "align_corners": lambda: at * (old - 1) / (new - 1) if self.new > 1 else at,
            "asymmetric": lambda: at / scale,
            "tf_half_pixel_for_nn": lambda: (at + half) / scale,
        }
        if mode not in modes:
            raise Unsupported(f'it has the coordinate mode "{mode}"')
        return np.asarray(modes[mode](), dtype)


@dataclass(frozen=True)
class _Method:
    """The attributes of Resize. Each mode uses only some."""

    mode: str
    coordinates: str
    rounding: str
    bend: float
    antialias: bool
    exclude_outside: bool


def _is_old(op: OnnxCall) -> bool:
    return op.node.kind == "Upsample" or op.opset < 11


def _method(op: OnnxCall) -> _Method:
    mode = op.choice("mode", "nearest", "linear", "bilinear", "cubic")
    if _is_old(op):
        return _Method(mode, "asymmetric", "simple", -0.75, False, False)
    return _Method(
        mode,
        op.attr("coordinate_transformation_mode", "half_pixel"),
        op.choice("nearest_mode", "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        op.attr("cubic_coeff_a", -0.75),
        bool(op.attr("antialias")),
        bool(op.attr("exclude_outside")),
    )


def _scales(op: OnnxCall) -> list[float]:
    if op.node.kind == "Upsample" and "height_scale" in op.node.attributes:
        return [1.0, 1.0, op.attr("height_scale"), op.attr("width_scale")]
    return list(op.numbers("scales", 1 if _is_old(op) else 2))


def _scaled(size: int, scale: float) -> int:
    if (
        is_open(size)
        and 0 < scale < math.inf
        and (ratio := Fraction(scale)).denominator <= _MAX_DENOMINATOR
    ):
        return size * ratio.numerator // ratio.denominator
    need_fixed(size)
    return int(np.float32(scale) * np.float32(size))


def _axes(op: OnnxCall) -> list[_Axis]:
    shape = op.value().shape
    named = [axis_in(axis, len(shape)) for axis in op.attr("axes", range(len(shape)))]
    axes = [_Axis(extent, extent, 1.0) for extent in shape]
    policy = op.choice("keep_aspect_ratio_policy", "stretch", "not_larger", "not_smaller")
    if wanted := op.numbers("sizes", 3):
        scales = [size / shape[axis] for axis, size in zip(named, wanted, strict=True)]
        if policy != "stretch":
            need_fixed(*wanted, *(shape[axis] for axis in named))
            scales = [min(scales) if policy == "not_larger" else max(scales)] * len(named)
            wanted = [math.floor(scales[0] * shape[axis] + 0.5) for axis in named]
    else:
        scales = _scales(op)
        wanted = [_scaled(shape[axis], scale) for axis, scale in zip(named, scales, strict=True)]
    for axis, size, scale in zip(named, wanted, scales, strict=True):
        if not scale > 0:
            raise ValueError(f"it has the scale {scale}")
        axes[axis] = _Axis(shape[axis], size, scale)
    (check_folded if is_constant(op.value()) else check_result)([axis.new for axis in axes])
    check_positions(max((axis.new for axis in axes), default=0))
    return axes


def _is_image(axes: list[_Axis]) -> bool:
    return len(axes) in (3, 4) and all(axis.scale == 1 for axis in axes[:2])


def _by_lines(
    g: Graph, x: Ints, mode: str, axes: list[_Axis], lines: list[_Line], zero: int = 0
) -> Ints:
    row = 4 - len(axes)
    size = [1] * row + [axis.new for axis in axes[2:]]
    unit, step, offset = zip(*[(1, 1, 0)] * row, *lines, strict=True)
    image = g.resize(as_image(g, x), size, mode, unit=unit, step=step, offset=offset, x_zero=zero)
    return from_image(g, image, len(axes), x.span)


def _nearest_indices(axis: _Axis, mode: str, rounding: str) -> Array:
    at = axis.positions(mode, np.float32).astype(np.float64)
    if rounding == "simple":
        rounding = "ceil" if axis.scale < 1 else "floor"
    picks = {"floor": np.floor(at), "ceil": np.ceil(at)}
    picks["round_prefer_floor"] = np.ceil(at - 0.5 - _TIE)
    picks["round_prefer_ceil"] = np.floor(at + 0.5 + _TIE)
    indices = np.arange(axis.new) if axis.scale == 1 else picks[rounding]
    return np.asarray(np.clip(indices, 0, axis.old - 1), np.int32)


def _line_through(axis: _Axis, indices: Array) -> _Line | None:
    if axis.new == 0:
        return None
    unit, step = 2 * axis.new, 2 * axis.old
    for offset in (0, axis.old, axis.old - 1, axis.old - axis.new, axis.new, axis.new - 1):
        rows = (np.arange(axis.new) * step + offset) // unit
        if np.array_equal(np.clip(rows, 0, axis.old - 1), indices):
            common = math.gcd(unit, step)
            return unit // common, step // common, offset // common
    return None


def _nearest(op: OnnxCall, axes: list[_Axis], mode: str, rounding: str) -> Any:
    for axis in axes:
        if not axis.in_step(mode):
            need_fixed(axis.old, axis.new)
    widest = [axis.widest() for axis in axes]
    g, picks = op.g, [_nearest_indices(axis, mode, rounding) for axis in widest]
    lines = [line for both in zip(widest, picks, strict=True) if (line := _line_through(*both))]

    def pick(x: Any) -> Any:
        if isinstance(x, Ints) and _is_image(axes) and len(lines) == len(axes):
            return _by_lines(g, x, "nearest", axes, lines[2:])
        for index, axis in enumerate(axes):
            if axis.scale != 1:
                need_fixed(axis.old, axis.new)
                x = layout.gather(g, x, picks[index], index)
        return x

    return moved(g, op.value(), pick)


def _exact_line(at: Array) -> _Line | None:
    if not at.size:
        return None
    offset = Fraction(float(at[0])).limit_denominator(_MAX_UNIT)
    step = Fraction(float(at[-1] - at[0]) / max(at.size - 1, 1)).limit_denominator(_MAX_UNIT)
    unit = math.lcm(offset.denominator, step.denominator)
    drift = np.abs(np.arange(at.size) * float(step) + float(offset) - at).max()
    return (
        (unit, int(step * unit), int(offset * unit)) if unit <= _MAX_UNIT and drift < 1e-9 else None
    )


def _taps(method: _Method, axis: _Axis, at: Array) -> list[tuple[Array, Array]]:
    """The indices that each output reads, and their weights."""
    cubic, bend = method.mode == "cubic", method.bend
    squeeze = min(axis.scale, 1.0) if method.antialias else 1.0
    radius = math.ceil((2 if cubic else 1) / squeeze)
    check_folded([radius, max(at.size, 256), 64])  # each tap takes nodes as well as lists
    taps = []
    for shift in range(1 - radius, radius + 1):
        index = np.floor(at) + shift
        d = np.abs(index - at) * squeeze
        weight = np.maximum(1 - d, 0)
        if cubic:
            near, far = ((bend + 2) * d - bend - 3) * d * d + 1, (((d - 5) * d + 8) * d - 4) * bend
            weight = np.select([d <= 1, d < 2], [near, far], 0)
        if method.exclude_outside:
            weight = weight * ((index >= 0) & (index < axis.old))
        taps.append((np.clip(index, 0, axis.old - 1).astype(np.int32), weight))
    total = functools.reduce(np.add, [weight for _, weight in taps])
    return [(index, weight / total) for index, weight in taps]


def _open_positions(g: Graph, axis: _Axis, mode: str) -> Tensor:
    """Where each output stands in this run's input, in units of 2^-_FRACTION."""
    old, new = (sizes.count_of(g, size).tensor for size in (axis.old, axis.new))
    at, last = g.positions(axis.new), g.sub(old, 1)
    if mode == "align_corners":
        top, bottom = g.mul(at, last), g.sub(new, 1)
    else:
        if ratio := axis.ratio:
            old, new = g.constant(ratio.denominator), g.constant(ratio.numerator)
        top, bottom = g.mul(g.mul(at, 2), old), g.mul(new, 2)
        top = top if mode == "asymmetric" else g.add(top, g.sub(old, new))
    if mode == "pytorch_half_pixel":
        top = g.select(g.less(1, sizes.count_of(g, axis.new).tensor), top, 0)
    place = g.div(g.mul(top, 1 << _FRACTION), g.max(bottom, 1), rounding="half_even")
    return g.clamp(g.min(place, g.mul(last, 1 << _FRACTION)), 0, int(axis.old) - 1 << _FRACTION)


def _open_linear(g: Graph, value: Any, axis: _Axis, index: int, method: _Method) -> Real:
    """Along an axis whose positions each run works out."""
    modes = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    if method.mode == "cubic" or method.antialias or method.coordinates not in modes:
        need_fixed(axis.old, axis.new)
    (term, error), most = reals.fixed(g, value), int(axis.old) - 1
    place = _open_positions(g, axis, method.coordinates)
    rows = [g.div(g.add(place, up), 1 << _FRACTION) for up in (0, (1 << _FRACTION) - 1)]
    low, high = (layout.gather(g, term.ints, plain(row, (0, most)), index) for row in rows)
    shape = [axis.new, *[1] * (len(value.shape) - 1 - index)]
    share = plain(g.reshape(g.bit_and(place, (1 << _FRACTION) - 1), shape), (0, 1 << _FRACTION))
    width = term.ints.span[1] - term.ints.span[0]
    rise = real(each(g, g.sub, high, low, span=(-width, width)), term.scale)
    error += math.ldexp(width * float(term.scale), -_FRACTION - 1)
    below = real(low, term.scale, term.zero, error)
    return reals.add(g, below, reals.multiply(g, rise, real(share, 2.0**-_FRACTION)))


def _interpolated(g: Graph, value: Any, axes: list[_Axis], method: _Method) -> Any:
    places = [axis.widest().positions(method.coordinates, np.float64) for axis in axes]
    lines = [line for at in places[2:] if (line := _exact_line(at))]
    in_step = all(axis.in_step(method.coordinates) for axis in axes)
    simple = method.mode != "cubic" and not method.antialias and _is_image(axes)
    if simple and in_step and len(lines) == len(axes) - 2:
        term, error = reals.fixed(g, value)
        units = math.prod(line[0] for line in lines)
        sums = _by_lines(g, term.ints, "bilinear", axes, lines, term.zero)
        reach = term.reach * units
        return real(sums.like(sums.tensor, (-reach, reach)), term.scale / units, 0, error)
    for index, axis in enumerate(axes):
        if is_open(axis.old, axis.new) and not same_size(axis.old, axis.new):
            value = _open_linear(g, value, axis, index, method)
        elif axis.scale != 1:
            need_fixed(axis.old)
            (term, error), later = reals.fixed(g, value), [1] * (len(axes) - 1 - index)
            terms = []
            for at, weight in _taps(method, axis, places[index]):
                scale = (weight * term.scale).reshape(-1, *later)
                terms.append(Term(layout.gather(g, term.ints, at, index), term.zero, scale))
            value = Real(terms[0].ints.shape, tuple(terms), error=2 * error)
    return value


@rule("Resize", "Upsample", note="nearest, linear and cubic; not tf_crop_and_resize")
def _resize(op: OnnxCall) -> Any:
    x, axes, method = op.value(), _axes(op), _method(op)
    x = as_tensor(op.g, x) if is_open(*(axis.new for axis in axes)) else x
    if method.mode == "nearest":
        return _nearest(op, axes, method.coordinates, method.rounding)
    if not is_integer(x):
        return _interpolated(op.g, x, axes, method)
    result = _interpolated(op.g, real(as_ints(op.g, x), 1), axes, method)
    return grids.quantize(op.g, result, grids.Grid(np.ones(()), np.zeros((), int), str(x.dtype)))
