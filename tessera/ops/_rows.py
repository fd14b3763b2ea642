"""The builder's methods for the operators of docs/row-operators.md."""

from typing import Unpack

from tessera.ops import _shapes
from tessera.ops._draft import Operand
from tessera.ops._emitter import Emitter, Result
from tessera.ops._nodes import Tensor


class RowOperators(Emitter):
    """The layers of a transformer."""

    def linear(
        self,
        x: Operand,
        weights: Operand,
        scales: Operand,
        bias: Operand | None = None,
        *,
        block: int,
        limit: int = 127,
        shift: int,
        clamp: tuple[int, int],
        **result: Unpack[Result],
    ) -> Tensor:
        """LINEAR-1: [..., K] to [..., N]. `pack_weights` lays the rotated weights out."""
        operands = self._present([x, weights, scales], bias)
        low, high = _shapes.bounds(clamp, "clamp", (-(2**61), 2**61))
        attributes = {"block": block, "limit": limit, "shift": shift, "low": low, "high": high}
        shape = (*operands[0].shape[:-1], *operands[2].shape[:1])
        return self._emit("linear", operands, shape, attributes, result)

    def embed(
        self,
        indices: Operand,
        weights: Operand,
        scales: Operand,
        *,
        width: int,
        block: int,
        shift: int,
        **result: Unpack[Result],
    ) -> Tensor:
        """EMBED-1: rows of `width` channels from the weights of a `linear`, turned back."""
        operands = self._operands(indices, weights, scales)
        shape = (*operands[0].shape, _shapes.integer(width, "width"))
        return self._emit("embed", operands, shape, {"block": block, "shift": shift}, result)

    def norm(
        self,
        x: Operand,
        gain: Operand,
        bias: Operand | None = None,
        *,
        center: bool = False,
        epsilon: int = 0,
        shift: int,
        **result: Unpack[Result],
    ) -> Tensor:
        """NORM-1: each row at length 2^30, times `gain / 2^shift`, plus `bias`."""
        operands = self._present([x, gain], bias)
        attributes = {"center": int(center), "epsilon": epsilon, "shift": shift}
        return self._emit("norm", operands, operands[0].shape, attributes, result)

    def activate(
        self,
        x: Operand,
        entries: Operand,
        factor: Operand | None = None,
        *,
        step: int,
        shift: int = 0,
        **result: Unpack[Result],
    ) -> Tensor:
        """ACTIVATE-1: `x` times its interpolated entry over 2^15, times `factor / 2^shift`."""
        operands = self._present([x, entries], factor)
        attributes = {"step": step, "shift": shift}
        return self._emit("activate", operands, operands[0].shape, attributes, result)

    def rotary(
        self,
        x: Operand,
        table: Operand,
        positions: Operand,
        *,
        shift: int,
        **result: Unpack[Result],
    ) -> Tensor:
        """ROTARY-1: `x` is [T, H, D], and `table` holds cosines and sines as [P, 2, R]."""
        operands = self._operands(x, table, positions)
        return self._emit("rotary", operands, operands[0].shape, {"shift": shift}, result)

    def attention(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        first: Operand,
        end: Operand,
        bias: Operand | None = None,
        *,
        shift: int,
        **result: Unpack[Result],
    ) -> Tensor:
        """ATTEND-1: queries [T, H, D] over the keys [S, G, D] from `first` up to `end`."""
        operands = self._present([q, k, v, first, end], bias)
        shape = (*operands[0].shape[:2], *operands[2].shape[-1:])
        return self._emit("attention", operands, shape, {"shift": shift}, result)

    def masked_attention(
        self,
        q: Operand,
        k: Operand,
        v: Operand,
        mask: Operand | None = None,
        *,
        shift: int,
        **result: Unpack[Result],
    ) -> Tensor:
        """MASK-1: queries [B, T, H, D] over keys [B, S, G, D], under a mask [B, H, T, S]."""
        operands = self._present([q, k, v], mask)
        shape = (*operands[0].shape[:3], *operands[2].shape[-1:])
        return self._emit("masked_attention", operands, shape, {"shift": shift}, result)

    def _present(self, values: list[Operand], optional: Operand | None) -> list[Tensor]:
        return self._operands(*values, *([] if optional is None else [optional]))
