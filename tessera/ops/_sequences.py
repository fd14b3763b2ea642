"""The builder's methods for extents, and for the operators that work along them."""

from typing import Unpack

from tessera._native import Refusal, lib
from tessera.ops import _opset, _shapes
from tessera.ops._draft import Operand
from tessera.ops._emitter import Emitter, Result
from tessera.ops._nodes import Tensor
from tessera.ops._operators import FOLDS
from tessera.ops._sizes import Extent, Size


class SequenceOperators(Emitter):
    """Sizes that each run sets, and rows that a session keeps."""

    def extent(self, name: str, values: range) -> Size:
        """EXTENT-1: a size that each run picks from `values`, for use in shapes."""
        if not isinstance(values, range) or values.step != 1 or values.start < 0 or not values:
            message = f'extent "{name}" needs a range of sizes such as range(1, 9), not {values!r}'
            raise Refusal("graph_malformed", message)
        return self._declare(Extent(name, values.start, values.stop - 1))

    def total(self, name: str, extent: Size, *, most: int) -> Size:
        """EXTENT-2: the sum of `extent` over a session's runs, the present one included."""
        summed = self._extent_of(extent, "a total sums an open extent", is_total=False)
        return self._declare(Extent(name, summed.least, _shapes.integer(most, "most"), summed.name))

    def append(self, x: Operand, total: Size, **result: Unpack[Result]) -> Tensor:
        """APPEND-1: the rows of `x` in every run so far, this one included."""
        x = self._operand(x)
        self._extent_of(total, "append needs a total", is_total=True)
        result.setdefault("dtype", x.dtype)
        return self._emit("append", [x], (total, *x.shape[1:]), {}, result)

    def positions(self, count: int, total: Size | None = None, **result: Unpack[Result]) -> Tensor:
        """POSITIONS-1: `count` numbers from 0, or the places of this run's rows in `total`."""
        index = -1
        if total is not None:
            index = self._extents.index(self._extent_of(total, "positions needs a total", True))
        shape = _shapes.sizes([count], "the shape of positions")
        return self._emit("positions", [], shape, {"total": index}, result)

    def reduce_spans(
        self, x: Operand, first: Operand, end: Operand, kind: str = "sum", **result: Unpack[Result]
    ) -> Tensor:
        """SPANS-1: for each `i`, the "sum", "max" or "min" of the rows `x[first[i] : end[i]]`."""
        operands = self._operands(x, first, end)
        _opset.code_of(kind, ("sum", "max", "min"), "kind")
        shape = (*operands[1].shape[:1], *operands[0].shape[1:])
        return self._emit("reduce_spans", operands, shape, {"kind": FOLDS.index(kind)}, result)

    def _declare(self, extent: Extent) -> Size:
        self._check_name(extent.name, {it.name for it in self._extents})
        if extent.most < max(extent.least, 2):
            message = f'extent "{extent.name}" needs a most of {max(extent.least, 2)} or more'
            raise Refusal("graph_malformed", f"{message}, not {extent.most}")
        if len(self._extents) == lib.TSR_MAX_EXTENTS:
            message = f"a graph has at most TSR_MAX_EXTENTS ({lib.TSR_MAX_EXTENTS}) extents"
            raise Refusal("limit_exceeded", message)
        self._extents.append(extent)
        return Size(1, [extent])

    def _extent_of(self, size: Size, rule: str, is_total: bool) -> Extent:
        for extent in self._extents:
            is_it = isinstance(size, Size) and (size.factor, size.extents) == (1, (extent,))
            if is_it and is_total == (extent.total_of is not None):
                return extent
        raise Refusal("graph_malformed", f"{rule} of this graph, not {size!r:.60}")
