"""The builder's methods for the operators that give the places of a row's best scores."""

from typing import Unpack

from tessera._arrays import INT64_RANGE
from tessera.ops import _shapes
from tessera.ops._draft import Operand
from tessera.ops._emitter import Emitter, Result
from tessera.ops._nodes import Tensor


class RankingOperators(Emitter):
    """Each gives `count` places for a row, best first, and -1 where it has no more."""

    def top(
        self, scores: Operand, count: int, *, least: int = INT64_RANGE[0], **result: Unpack[Result]
    ) -> Tensor:
        """TOP-1: the places of the greatest scores along the last axis, down to `least`."""
        return self._places("top", [scores], count, {"least": least}, result)

    def suppress(
        self,
        scores: Operand,
        boxes: Operand,
        count: int,
        *,
        overlap: int,
        least: int = INT64_RANGE[0],
        **result: Unpack[Result],
    ) -> Tensor:
        """SUPPRESS-1: as `top` for `scores` of [B, C, N], without the boxes that better ones hide.

        `boxes` is [B, N, 4]. `overlap` is the greatest intersection over union, times 2^31.
        """
        attributes = {"least": least, "overlap": overlap}
        return self._places("suppress", [scores, boxes], count, attributes, result)

    def _places(
        self, op: str, values: list[Operand], count: int, attributes: dict[str, int], result: Result
    ) -> Tensor:
        operands = self._operands(*values)
        shape = _shapes.sizes([*operands[0].shape[:-1], count], f"the shape of {op}")
        return self._emit(op, operands, shape, attributes, result)
