"""The graph builder: one method for each operator of docs/operators.md."""

from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from tessera._arrays import INT64_RANGE, dtype_range
from tessera._native import Refusal
from tessera.ops import _opset, _shapes
from tessera.ops._draft import Draft, Operand
from tessera.ops._nodes import Tensor
from tessera.ops._shapes import Padding, Pair


class Result(TypedDict, total=False):
    """What every operator takes: its tensor's name and storage type."""

    name: str | None
    dtype: Any


class Graph(Draft):
    """Builds a graph in tessera-ops/1. An operand is a tensor, an array or an integer."""

    def conv(
        self,
        x: Operand,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = 0,
        groups: int = 1,
        x_zero: int = 0,
        w_zero: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """CONV-1: `x` is [N, H, W, C] and `weights` are [O, KH, KW, C / groups]."""
        geometry = stride, dilation, padding, None
        return self._conv("conv", (x, weights, bias), (x_zero, w_zero, groups), geometry, result)

    def conv_transpose(
        self,
        x: Operand,
        weights: Operand,
        bias: Operand | None = None,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = 0,
        output_padding: Pair = 0,
        groups: int = 1,
        x_zero: int = 0,
        w_zero: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """CONVT-1: the operands of `conv`. Padding crops, and output padding extends the end."""
        geometry = stride, dilation, padding, output_padding
        operands = x, weights, bias
        return self._conv("conv_transpose", operands, (x_zero, w_zero, groups), geometry, result)

    def matmul(
        self,
        a: Operand,
        b: Operand,
        bias: Operand | None = None,
        *,
        a_zero: int = 0,
        b_zero: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """MATMUL-1: [..., M, K] by [..., K, N]."""
        operands = self._operands(a, b) if bias is None else self._operands(a, b, bias)
        left, right = operands[0].shape, operands[1].shape
        if len(left) < 2 or len(right) < 2 or left[-1] != right[-2]:
            raise _shapes.mismatch(f"matmul cannot multiply {list(left)} by {list(right)}")
        shape = (*_shapes.broadcast(left[:-2], right[:-2]), left[-2], right[-1])
        return self._emit("matmul", operands, shape, (a_zero, b_zero), result)

    def rescale(
        self,
        x: Operand,
        multiplier: Operand,
        shift: Operand,
        *,
        rounding: str = "half_up",
        x_zero: int = 0,
        y_zero: int = 0,
        clamp: tuple[int, int] | None = None,
        **result: Unpack[Result],
    ) -> Tensor:
        """RESCALE-1. It saturates only to `clamp`: without one, the result must fit its type."""
        code = _opset.code_of(rounding, _opset.ROUNDINGS, "rounding")
        attributes = (code, x_zero, y_zero, *_shapes.bounds(clamp, "clamp", INT64_RANGE))
        return self._each("rescale", (x, multiplier, shift), result, attributes)

    def add(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("add", (a, b), result)

    def sub(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("sub", (a, b), result)

    def mul(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("mul", (a, b), result)

    def div(
        self, a: Operand, b: Operand, *, rounding: str = "floor", **result: Unpack[Result]
    ) -> Tensor:
        """ARITH-2. The range of `b` must exclude 0."""
        code = _opset.code_of(rounding, _opset.ROUNDINGS, "rounding")
        return self._each("div", (a, b), result, (code,))

    def min(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("min", (a, b), result)

    def max(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("max", (a, b), result)

    def bit_and(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("bit_and", (a, b), result)

    def bit_or(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("bit_or", (a, b), result)

    def bit_xor(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("bit_xor", (a, b), result)

    def shift_left(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("shift_left", (a, b), result)

    def equal(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("equal", (a, b), {"dtype": "bool", **result})

    def less(self, a: Operand, b: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("less", (a, b), {"dtype": "bool", **result})

    def select(
        self, condition: Operand, a: Operand, b: Operand, **result: Unpack[Result]
    ) -> Tensor:
        return self._each("select", (condition, a, b), result)

    def abs(self, x: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("abs", (x,), result)

    def bit_length(self, x: Operand, **result: Unpack[Result]) -> Tensor:
        return self._each("bit_length", (x,), result)

    def clamp(
        self, x: Operand, low: int | None = None, high: int | None = None, **result: Unpack[Result]
    ) -> Tensor:
        """CLAMP-1. A bound left out is that of `dtype`, so this is also a saturating cast."""
        least, most = dtype_range(_opset.dtype_name(result.get("dtype")))
        bounds = least if low is None else low, most if high is None else high
        return self._each("clamp", (x,), result, bounds)

    def table(
        self, x: Operand, entries: Operand, first: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        """TABLE-1: `entries[x - first]`."""
        x, entries = self._operands(x, entries)
        result.setdefault("dtype", entries.dtype)
        return self._emit("table", [x, entries], x.shape, (first,), result)

    def pool(
        self,
        x: Operand,
        kind: str,
        window: Pair,
        *,
        stride: Pair = 1,
        dilation: Pair = 1,
        padding: Padding = 0,
        x_zero: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """POOL-1 and POOL-2: `kind` is "sum" or "max"."""
        x = self._operand(x)
        batch, *sides, channels = _shapes.image(x.shape, "the input of pool")
        size = _shapes.positive_pair(window, "window")
        out, geometry = _shapes.window(tuple(sides), size, stride, dilation, padding)
        attributes = (_opset.code_of(kind, _opset.FOLDS[:2], "kind"), x_zero, *size, *geometry)
        result.setdefault("dtype", x.dtype if kind == "max" else None)
        return self._emit("pool", [x], (batch, *out, channels), attributes, result)

    def reduce(
        self,
        x: Operand,
        kind: str,
        axes: int | Sequence[int] | None = None,
        *,
        keepdims: bool = True,
        **result: Unpack[Result],
    ) -> Tensor:
        """REDUCE-1 and REDUCE-2, over `axes` or all of them."""
        x = self._operand(x)
        listed: Any = range(len(x.shape)) if axes is None else axes
        listed = listed if np.iterable(listed) else [listed]
        folded = {_shapes.axis_of(axis, x.shape) for axis in listed}
        shape = [1 if axis in folded else extent for axis, extent in enumerate(x.shape)]
        attributes = _opset.code_of(kind, _opset.FOLDS, "kind"), sum(1 << axis for axis in folded)
        if keepdims:
            return self._emit("reduce", [x], shape, attributes, result)
        kept = self._emit("reduce", [x], shape, attributes, {"dtype": result.get("dtype")})
        rest = [extent for axis, extent in enumerate(x.shape) if axis not in folded]
        return self.reshape(kept, rest, **result)

    def resize(
        self,
        x: Operand,
        size: Pair,
        mode: str = "nearest",
        *,
        unit: Pair | None = None,
        step: Pair | None = None,
        offset: Pair = 0,
        x_zero: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """RESIZE-1. By default `unit` is the new size and `step` the old one."""
        x = self._operand(x)
        batch, *sides, channels = _shapes.image(x.shape, "the input of resize")
        size = _shapes.pair(size, "size")
        units = [side or 1 for side in size] if unit is None else _shapes.pair(unit, "unit")
        steps = sides if step is None else _shapes.pair(step, "step")
        rows, columns = zip(units, steps, _shapes.pair(offset, "offset"), strict=True)
        attributes = (_opset.code_of(mode, _opset.RESIZE_MODES, "mode"), x_zero, *rows, *columns)
        result.setdefault("dtype", x.dtype if mode == "nearest" and x_zero == 0 else None)
        return self._emit("resize", [x], (batch, *size, channels), attributes, result)

    def reshape(self, x: Operand, shape: Sequence[int], **result: Unpack[Result]) -> Tensor:
        """MOVE-1. One extent may be -1."""
        x = self._operand(x)
        return self._move("reshape", [x], _shapes.reshaped(x.shape, shape), (), result)

    def transpose(self, x: Operand, axes: Sequence[int], **result: Unpack[Result]) -> Tensor:
        x = self._operand(x)
        order = [_shapes.axis_of(axis, x.shape) for axis in _shapes.listed(axes, "axes")]
        return self._move("transpose", [x], [x.shape[axis] for axis in order], order, result)

    def slice(
        self,
        x: Operand,
        start: Sequence[int],
        shape: Sequence[int],
        step: Sequence[int] | None = None,
        **result: Unpack[Result],
    ) -> Tensor:
        """MOVE-3: on each axis, `shape` elements from `start`, `step` apart."""
        x = self._operand(x)
        start, shape = _shapes.integers(start, "start"), _shapes.integers(shape, "the shape")
        steps = [1] * len(x.shape) if step is None else _shapes.integers(step, "step")
        if not len(start) == len(shape) == len(steps) == len(x.shape):
            raise _shapes.mismatch(f"a slice of {list(x.shape)} needs {len(x.shape)} of each")
        attributes = [word for both in zip(start, steps, strict=True) for word in both]
        return self._move("slice", [x], shape, attributes, result)

    def broadcast_to(self, x: Operand, shape: Sequence[int], **result: Unpack[Result]) -> Tensor:
        """Repeats `x` as VALUE-4 does: a slice with steps of 0."""
        x, shape = self._operand(x), _shapes.integers(shape, "the shape")
        if _shapes.broadcast(x.shape, shape) != shape:
            raise _shapes.mismatch(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
        if len(x.shape) < len(shape):
            x = self.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
        steps = [int(old == new) for old, new in zip(x.shape, shape, strict=True)]
        return self.slice(x, [0] * len(shape), shape, steps, **result)

    def pad(
        self, x: Operand, pads: Sequence[Sequence[int]], value: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        """MOVE-4: `pads` holds (before, after) for each axis."""
        x, pads = self._operand(x), _shapes.listed(pads, "pads")
        if len(pads) != len(x.shape):
            raise _shapes.mismatch(f"padding {list(x.shape)} needs {len(x.shape)} pairs")
        pairs = [_shapes.pair(both, "pads") for both in pads]
        shape = [extent + sum(both) for extent, both in zip(x.shape, pairs, strict=True)]
        return self._move("pad", [x], shape, (value, *(both[0] for both in pairs)), result)

    def concat(self, parts: Sequence[Operand], axis: int, **result: Unpack[Result]) -> Tensor:
        operands = self._operands(*_shapes.listed(parts, "parts"))
        if len({len(part.shape) for part in operands}) != 1:
            raise _shapes.mismatch("concat needs one or more tensors of one rank")
        shape = list(operands[0].shape)
        axis = _shapes.axis_of(axis, operands[0].shape)
        shape[axis] = sum(part.shape[axis] for part in operands)
        if len({part.dtype for part in operands}) > 1:
            result.setdefault("dtype", None)
        return self._move("concat", operands, shape, (axis,), result)

    def gather(
        self, x: Operand, indices: Operand, axis: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        x, indices = self._operands(x, indices)
        axis = _shapes.axis_of(axis, x.shape)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return self._move("gather", [x, indices], shape, (axis,), result)

    def _operands(self, *values: Operand) -> list[Tensor]:
        return [self._operand(value) for value in values]

    def _emit(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[int],
        attributes: Sequence[int],
        result: Result,
    ) -> Tensor:
        if unknown := result.keys() - {"name", "dtype"}:
            raise TypeError(f"{op}() got an unexpected keyword argument {min(unknown)!r}")
        if min(shape, default=0) < 0:
            raise Refusal("shape_mismatch", f"{op} would have the shape {list(shape)}")
        return self._node(op, operands, shape, attributes, result.get("name"), result.get("dtype"))

    def _each(
        self, op: str, values: Sequence[Operand], result: Result, attributes: Sequence[int] = ()
    ) -> Tensor:
        operands = self._operands(*values)
        shape = _shapes.broadcast(*(operand.shape for operand in operands))
        return self._emit(op, operands, shape, attributes, result)

    def _move(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[int],
        attributes: Sequence[int],
        result: Result,
    ) -> Tensor:
        result.setdefault("dtype", operands[0].dtype)
        return self._emit(op, operands, shape, attributes, result)

    def _conv(
        self,
        op: str,
        values: tuple[Operand, Operand, Operand | None],
        attributes: Sequence[int],
        geometry: tuple[Pair, Pair, Padding, Pair | None],
        result: Result,
    ) -> Tensor:
        x, weights, bias = values
        operands = self._operands(x, weights) if bias is None else self._operands(x, weights, bias)
        batch, *sides, _ = _shapes.image(operands[0].shape, f"the input of {op}")
        channels, *kernel, _ = _shapes.image(operands[1].shape, f"the weights of {op}")
        out, window = _shapes.window(tuple(sides), kernel, *geometry)
        return self._emit(op, operands, (batch, *out, channels), (*attributes, *window), result)
