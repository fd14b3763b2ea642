"""The graph builder: one method for each operator of docs/operators.md."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from tessera._arrays import INT64_RANGE, dtype_range
from tessera.ops import _opset, _shapes
from tessera.ops._draft import Operand
from tessera.ops._emitter import Result
from tessera.ops._nodes import Tensor
from tessera.ops._operators import BY_NAME, FOLDS, RESIZE_MODES, ROUNDINGS
from tessera.ops._ranking import RankingOperators
from tessera.ops._rows import RowOperators
from tessera.ops._sequences import SequenceOperators
from tessera.ops._shapes import Padding, Pair


class Graph(RankingOperators, RowOperators, SequenceOperators):
    """Builds a graph of docs/operators.md. An operand is a tensor, an array or an integer."""

    def node(
        self,
        op: str,
        operands: Sequence[Operand],
        shape: Sequence[int] | None = None,
        attributes: Mapping[str, Any] | None = None,
        **result: Unpack[Result],
    ) -> Tensor:
        """Any operator but a source, as the manual's table has it, with every attribute by name.

        Without a `shape` the operands broadcast. Nothing has a default, and sealing checks it all.
        """
        computed = tuple(name for name, row in BY_NAME.items() if row.family != "source")
        _opset.code_of(op, computed, "the operator")
        listed = _shapes.listed(operands, "operands")
        if shape is None:
            return self._each(op, listed, result, attributes)
        shape = _shapes.sizes(shape, "the shape")
        return self._emit(op, self._operands(*listed), shape, attributes or {}, result)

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
        attributes = {"x_zero": x_zero, "w_zero": w_zero, "groups": groups}
        return self._conv("conv", (x, weights, bias), attributes, geometry, result)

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
        attributes = {"x_zero": x_zero, "w_zero": w_zero, "groups": groups}
        return self._conv("conv_transpose", (x, weights, bias), attributes, geometry, result)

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
        _shapes.expect_same(left[-1:], right[-2:-1], "the summed axis of matmul")
        shape = (*_shapes.broadcast(left[:-2], right[:-2]), left[-2], right[-1])
        return self._emit("matmul", operands, shape, {"a_zero": a_zero, "b_zero": b_zero}, result)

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
        code = _opset.code_of(rounding, ROUNDINGS, "rounding")
        low, high = _shapes.bounds(clamp, "clamp", INT64_RANGE)
        attributes = {
            "rounding": code,
            "x_zero": x_zero,
            "y_zero": y_zero,
            "low": low,
            "high": high,
        }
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
        code = _opset.code_of(rounding, ROUNDINGS, "rounding")
        return self._each("div", (a, b), result, {"rounding": code})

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
        bounds = {"low": least if low is None else low, "high": most if high is None else high}
        return self._each("clamp", (x,), result, bounds)

    def table(
        self, x: Operand, entries: Operand, first: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        """TABLE-1: `entries[x - first]`."""
        x, entries = self._operands(x, entries)
        result.setdefault("dtype", entries.dtype)
        return self._emit("table", [x, entries], x.shape, {"first": first}, result)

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
        _opset.code_of(kind, ("sum", "max"), "kind")
        attributes = {"kind": FOLDS.index(kind), "x_zero": x_zero, "size": size, "window": geometry}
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
        mask = sum(1 << axis for axis in folded)
        attributes = {"kind": _opset.code_of(kind, FOLDS, "kind"), "axes": mask}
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
        size = _shapes.sizes(_shapes.both(size, "size"), "size")
        units = [side or 1 for side in size] if unit is None else _shapes.pair(unit, "unit")
        steps = sides if step is None else _shapes.pair(step, "step")
        offsets = _shapes.pair(offset, "offset")
        grid = [{"unit": units[i], "step": steps[i], "offset": offsets[i]} for i in range(2)]
        code = _opset.code_of(mode, RESIZE_MODES, "mode")
        attributes = {"mode": code, "x_zero": x_zero, "grid": grid}
        result.setdefault("dtype", x.dtype if mode == "nearest" and x_zero == 0 else None)
        return self._emit("resize", [x], (batch, *size, channels), attributes, result)

    def reshape(self, x: Operand, shape: Sequence[int], **result: Unpack[Result]) -> Tensor:
        """MOVE-1. One extent may be -1."""
        x = self._operand(x)
        return self._move("reshape", [x], _shapes.reshaped(x.shape, shape), {}, result)

    def transpose(self, x: Operand, axes: Sequence[int], **result: Unpack[Result]) -> Tensor:
        x = self._operand(x)
        order = [_shapes.axis_of(axis, x.shape) for axis in _shapes.listed(axes, "axes")]
        shape = [x.shape[axis] for axis in order]
        return self._move("transpose", [x], shape, {"axes": order}, result)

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
        start, shape = _shapes.integers(start, "start"), _shapes.sizes(shape, "the shape")
        steps = [1] * len(x.shape) if step is None else _shapes.integers(step, "step")
        if not len(start) == len(shape) == len(steps) == len(x.shape):
            raise _shapes.mismatch(f"a slice of {list(x.shape)} needs {len(x.shape)} of each")
        axes = [{"start": first, "step": by} for first, by in zip(start, steps, strict=True)]
        return self._move("slice", [x], shape, {"axis": axes}, result)

    def broadcast_to(self, x: Operand, shape: Sequence[int], **result: Unpack[Result]) -> Tensor:
        """Repeats `x` as VALUE-4 does: a slice with steps of 0."""
        x, shape = self._operand(x), _shapes.sizes(shape, "the shape")
        if _shapes.broadcast(x.shape, shape) != shape:
            raise _shapes.mismatch(f"shape {list(x.shape)} does not broadcast to {list(shape)}")
        if len(x.shape) < len(shape):
            x = self.reshape(x, (1,) * (len(shape) - len(x.shape)) + x.shape)
        steps = [1 if old == new else 0 for old, new in zip(x.shape, shape, strict=True)]
        return self.slice(x, [0] * len(shape), shape, steps, **result)

    def pad(
        self, x: Operand, pads: Sequence[Sequence[int]], value: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        """MOVE-4: `pads` holds (before, after) for each axis. `after` may be a `Size`."""
        x, pads = self._operand(x), _shapes.listed(pads, "pads")
        if len(pads) != len(x.shape):
            raise _shapes.mismatch(f"padding {list(x.shape)} needs {len(x.shape)} pairs")
        pairs = [_shapes.pad_pair(both) for both in pads]
        shape = [extent + sum(both) for extent, both in zip(x.shape, pairs, strict=True)]
        attributes = {"value": value, "before": [before for before, _ in pairs]}
        return self._move("pad", [x], shape, attributes, result)

    def concat(self, parts: Sequence[Operand], axis: int, **result: Unpack[Result]) -> Tensor:
        operands = self._operands(*_shapes.listed(parts, "parts"))
        if len({len(part.shape) for part in operands}) != 1:
            raise _shapes.mismatch("concat needs one or more tensors of one rank")
        shape = list(operands[0].shape)
        axis = _shapes.axis_of(axis, operands[0].shape)
        shape[axis] = sum(part.shape[axis] for part in operands)
        for part in operands:
            _shapes.expect_same(
                [*part.shape[:axis], shape[axis], *part.shape[axis + 1 :]], shape, "concat"
            )
        if len({part.dtype for part in operands}) > 1:
            result.setdefault("dtype", None)
        return self._move("concat", operands, shape, {"axis": axis}, result)

    def gather(
        self, x: Operand, indices: Operand, axis: int = 0, **result: Unpack[Result]
    ) -> Tensor:
        x, indices = self._operands(x, indices)
        axis = _shapes.axis_of(axis, x.shape)
        shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
        return self._move("gather", [x, indices], shape, {"axis": axis}, result)

    def _each(
        self,
        op: str,
        values: Sequence[Operand],
        result: Result,
        attributes: Mapping[str, Any] | None = None,
    ) -> Tensor:
        operands = self._operands(*values)
        shape = _shapes.broadcast(*(operand.shape for operand in operands))
        return self._emit(op, operands, shape, attributes or {}, result)

    def _move(
        self,
        op: str,
        operands: Sequence[Tensor],
        shape: Sequence[int],
        attributes: Mapping[str, Any],
        result: Result,
    ) -> Tensor:
        result.setdefault("dtype", operands[0].dtype)
        return self._emit(op, operands, shape, attributes, result)

    def _conv(
        self,
        op: str,
        values: tuple[Operand, Operand, Operand | None],
        attributes: Mapping[str, Any],
        geometry: tuple[Pair, Pair, Padding, Pair | None],
        result: Result,
    ) -> Tensor:
        x, weights, bias = values
        operands = self._operands(x, weights) if bias is None else self._operands(x, weights, bias)
        batch, *sides, _ = _shapes.image(operands[0].shape, f"the input of {op}")
        channels, *kernel, _ = _shapes.image(operands[1].shape, f"the weights of {op}")
        out, window = _shapes.window(tuple(sides), kernel, *geometry)
        shape = (batch, *out, channels)
        return self._emit(op, operands, shape, {**attributes, "window": window}, result)
