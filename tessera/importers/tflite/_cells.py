"""One time step of an LSTM: TFLite Micro's, and LiteRT's for the variants that Micro lacks.

The gates lie side by side along the last axis, so one matmul serves them all. `project` takes the
inputs of every step at once, and `advance` replaces the two states among the operator's values.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy import float32 as f32

from tessera._arrays import Array, dtype_range
from tessera._layers import Unsupported
from tessera.importers.tflite import _fixed, _sigmoid
from tessera.importers.tflite._contractions import ratio
from tessera.importers.tflite._fixed import INT16, INT32
from tessera.importers.tflite._rules import TfliteCall, levels
from tessera.ops import Graph, Tensor

_ADMIT, _KEEP, _CANDIDATE, _SHOW = _GATES = range(4)  # the input, forget, cell and output gates
# Operands. A group of four has one for each gate.
_FROM_INPUT, _FROM_HIDDEN, _BIASES, _NORMS = range(1, 5), range(5, 9), range(12, 16), range(20, 24)
_PEEPHOLES = {_ADMIT: 9, _KEEP: 10, _SHOW: 11}
_PROJECTION, _PROJECTION_BIAS, HIDDEN, CELL = range(16, 20)
_GATE_SCALE = 2.0**-12
_UNIT_SCALE = 2.0**-15  # of a logistic's or a tanh's result


def _sums(
    op: TfliteCall, x: Tensor, zero: int, weights: Sequence[int], biases: Sequence[int] = ()
) -> Tensor:
    matrix = np.concatenate([op.static(index, "weight matrix") for index in weights]).T
    bias = np.concatenate([op.static(index, "bias") for index in biases]) if biases else None
    return op.g.matmul(x, matrix, bias, a_zero=zero)


def _by_column(op: TfliteCall, reals: Sequence[Any]) -> Array:
    units = op.slot(_FROM_INPUT[_KEEP]).shape[0]
    return np.concatenate([np.broadcast_to(real, units) for real in reals])


def _apart(g: Graph, gates: Tensor, count: int) -> list[Tensor]:
    batch, units = gates.shape[0], gates.shape[1] // count
    return [g.slice(gates, (0, gate * units), (batch, units)) for gate in range(count)]


def _store_cell(op: TfliteCall, kept: Tensor, added: Tensor, steps: Any) -> None:
    """`steps` is the cell's clip in its own steps, or 0 for none."""
    clip = int(min(steps, INT16[1]))
    bounds = (-clip, clip) if steps > 0 else INT16
    op.values[CELL] = op.g.clamp(op.g.add(kept, added), *bounds, dtype="int16")


class MicroCell:
    def __init__(self, op: TfliteCall) -> None:
        self._op = op

    @staticmethod
    def suits(op: TfliteCall) -> bool:
        extras = (*_PEEPHOLES.values(), _PROJECTION, *_NORMS)
        return op.has(_FROM_INPUT[_ADMIT]) and not any(map(op.has, extras))

    def _share(self, x: Tensor, source: int, weights: range, biases: Sequence[int]) -> Tensor:
        op, slot = self._op, self._op.slot(source)
        if any(op.slot(at).zeros.any() for at in weights):
            raise Unsupported("its weights have a zero point")
        precision = op.versioned_precision()
        reals = _by_column(op, [ratio(slot, op.slot(at), _GATE_SCALE, precision) for at in weights])
        scale = op.scale_wide if op.slot(_BIASES[_KEEP]).dtype == "int64" else op.scale
        return scale(_sums(op, x, slot.zero, weights, biases), reals, clamp=INT16, dtype="int16")

    def project(self, rows: Tensor) -> Tensor:
        return self._share(rows, 0, _FROM_INPUT, _BIASES)

    def advance(self, from_input: Tensor) -> None:
        op, g = self._op, self._op.g
        hidden, cell = op.slot(HIDDEN), op.slot(CELL)
        sums = g.add(from_input, self._share(op.x(HIDDEN), HIDDEN, _FROM_HIDDEN, ()))
        is_tanh = _by_column(op, [gate == _CANDIDATE for gate in _GATES])
        admit, keep, candidate, show = _apart(
            g, _sigmoid.mixed(g, g.clamp(sums, *INT16), is_tanh), 4
        )
        kept = op.scale(g.mul(keep, op.x(CELL)), _UNIT_SCALE, clamp=INT16)
        added = op.scale(g.mul(admit, candidate), 2.0**-30 / cell.scale, clamp=INT16)
        _store_cell(op, kept, added, op.option("CellClip") / cell.scale)
        left = 12 + _sigmoid.nearest_power(cell.scale)
        squashed = _sigmoid.tanh(g, op.x(CELL), 3 << min(max(left, 0), 16), min(max(-left, 0), 62))
        op.values[HIDDEN] = op.scale(
            g.mul(squashed, show),
            2.0**-30 / hidden.scale,
            y_zero=hidden.zero,
            clamp=dtype_range(hidden.dtype),
            dtype=hidden.dtype,
        )


@cache
def _entries(function: str, integer_bits: int) -> Array:
    """gemmlowp's 16-bit logistic or tanh of every int16."""

    def build(g: Graph) -> Tensor:
        every = g.constant(levels("int16").reshape(256, 256))
        return g.clamp(getattr(_fixed.Word(g, 15), function)(every, integer_bits), dtype="int16")

    return _fixed.evaluate(build).ravel()


class LiteRTCell:
    """Its scales combine in float32."""

    def __init__(self, op: TfliteCall) -> None:
        self._op = op
        has_input_gate = op.has(_FROM_INPUT[_ADMIT])
        self._gates = _GATES if has_input_gate else (_KEEP, _CANDIDATE, _SHOW)
        self._normalizes = op.has(_NORMS[_KEEP])
        self._cell_bits = 15 + _sigmoid.nearest_power(op.slot(CELL).scale)
        if not 0 <= self._cell_bits <= 6:
            raise Unsupported("its cell's scale is not between 2^-15 and 2^-9")

    def _ratio(self, source: int, weights: int, gate: int) -> Any:
        op = self._op
        scale = op.operator.intermediates[gate].scale if self._normalizes else _GATE_SCALE
        return f32(op.slot(weights).scale) * f32(op.slot(source).scale) / f32(scale)

    def _share(self, x: Tensor, source: int, group: range, biased: bool, **rest: Any) -> Tensor:
        op, gates = self._op, self._gates
        biases = [_BIASES[gate] for gate in gates] if biased else []
        sums = _sums(op, x, op.slot(source).zero, [group[gate] for gate in gates], biases)
        reals = _by_column(op, [self._ratio(source, group[gate], gate) for gate in gates])
        return op.scale(sums, reals, **rest)

    def project(self, rows: Tensor) -> Tensor:
        return self._share(rows, 0, _FROM_INPUT, not self._normalizes, clamp=INT16, dtype="int16")

    def _normalized(self, x: Tensor, gate: int) -> Tensor:
        """Layer norm, with the mean in steps of 2^-10."""
        op, g, count, gains = self._op, self._op.g, x.shape[1], self._op.slot(_NORMS[gate])
        mean = g.div(g.mul(g.reduce(x, "sum", 1), 1 << 10), count, rounding="trunc")
        energy = g.mul(g.reduce(g.mul(x, x), "sum", 1), (1 << 20) // count)
        variance = g.rescale(g.sub(energy, g.mul(mean, mean)), 1, 20, rounding="floor", clamp=INT32)
        guard = max(1, int(f32(10000) * f32(gains.scale)))
        root = _fixed.inverse_root(g, g.select(g.less(variance, 1), guard, variance))
        unit = g.rescale(g.sub(g.mul(x, 1 << 10), mean), *root, rounding=op.rounding)
        result = _fixed.halve(g, g.add(g.mul(unit, op.x(_NORMS[gate])), op.x(_BIASES[gate])), 10)
        return op.scale(g.clamp(result, *INT32), gains.scale / _GATE_SCALE, clamp=INT16)

    def _opened(self, sums: Tensor, gate: int) -> Tensor:
        op, g = self._op, self._op.g
        if gate in _PEEPHOLES and op.has(weights := _PEEPHOLES[gate]):
            peep = op.scale(g.mul(op.x(CELL), op.x(weights)), self._ratio(CELL, weights, gate))
            sums = g.clamp(g.add(sums, peep), *INT16)
        sums = self._normalized(sums, gate) if self._normalizes else sums
        return g.table(sums, _entries("tanh" if gate == _CANDIDATE else "logistic", 3), INT16[0])

    def advance(self, from_input: Tensor) -> None:
        op, g = self._op, self._op.g
        total = g.add(from_input, self._share(op.x(HIDDEN), HIDDEN, _FROM_HIDDEN, biased=False))
        *first, keep, candidate, show = _apart(g, g.clamp(total, *INT16), len(self._gates))
        keep, candidate = self._opened(keep, _KEEP), self._opened(candidate, _CANDIDATE)
        admit = self._opened(first[0], _ADMIT) if first else g.sub(INT16[1], keep)
        kept = _fixed.halve(g, g.mul(keep, op.x(CELL)), 15)
        added = _fixed.halve(g, g.mul(admit, candidate), 15 + self._cell_bits)
        _store_cell(op, kept, added, int(f32(op.option("CellClip")) / f32(op.slot(CELL).scale)))
        squashed = g.table(op.x(CELL), _entries("tanh", self._cell_bits), INT16[0])
        inner, byte = op.operator.intermediates[4], {"clamp": dtype_range("int8"), "dtype": "int8"}
        product = g.mul(squashed, self._opened(show, _SHOW))
        # Before a projection LiteRT negates the zero point, which moves only where it saturates.
        zero = -inner.zero if op.has(_PROJECTION) else inner.zero
        hidden = op.scale(product, f32(2.0**-30 / inner.scale), y_zero=zero, **byte)
        if op.has(_PROJECTION):
            biases = [_PROJECTION_BIAS] if op.has(_PROJECTION_BIAS) else []
            real = f32(op.slot(_PROJECTION).scale) * f32(inner.scale) / f32(op.slot(HIDDEN).scale)
            if (clip := min(int(f32(op.option("ProjClip")) / f32(op.out.scale)), 127)) > 0:
                byte["clamp"] = -clip, clip
            sums = _sums(op, hidden, zero, [_PROJECTION], biases)
            hidden = op.scale(sums, real, y_zero=op.slot(HIDDEN).zero, **byte)
        op.values[HIDDEN] = hidden
