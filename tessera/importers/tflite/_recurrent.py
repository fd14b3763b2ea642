"""Operators that keep state in variable tensors. A rule replaces the state among `op.values`."""

import numpy as np

from tessera.importers.tflite import _sigmoid
from tessera.importers.tflite._contractions import ratio
from tessera.importers.tflite._fixed import INT16
from tessera.importers.tflite._reader import Slot, Unsupported
from tessera.importers.tflite._step import Step, rule
from tessera.ops._nodes import Tensor
from tessera.ops._opset import dtype_range

# Operands of an LSTM. Each group of four is in the order input, forget, cell, output.
_INPUT_WEIGHTS, _RECURRENT_WEIGHTS, _BIASES = range(1, 5), range(5, 9), range(12, 16)
_HIDDEN, _CELL = 18, 19
_VARIANTS = {"peepholes": (9, 10, 11), "a projection": (16, 17), "layer norm": (20, 21, 22, 23)}
_TANH = 4  # the schema's code of that activation
_GATE_SCALE = 2.0**-12
_UNIT_SCALE = 2.0**-15  # of a logistic's or a tanh's result
_MAX_STEPS = 16384


def _project(op: Step, x: Tensor, source: Slot, weights: range, biased: bool) -> Tensor:
    """All four gates' share of `x`, side by side in int16."""
    matrices = [op.static(index, "weight matrix") for index in weights]
    biases = [op.static(index, "bias") for index in _BIASES]
    reals = [
        np.broadcast_to(ratio(source, op.slot(index), _GATE_SCALE), len(rows))
        for index, rows in zip(weights, matrices, strict=True)
    ]
    bias = np.concatenate(biases) if biased else None
    sums = op.g.matmul(x, np.concatenate(matrices).T, bias, a_zero=source.zero)
    scale = op.scale_wide if biases[0].dtype == np.int64 else op.scale
    return scale(sums, np.concatenate(reals), clamp=INT16, dtype="int16")


def _gates(op: Step, sums: Tensor) -> list[Tensor]:
    g, (batch, width) = op.g, sums.shape
    units = width // 4
    all_four = _sigmoid.mixed(g, sums, np.repeat([False, False, True, False], units))
    return [g.slice(all_four, (0, gate * units), (batch, units)) for gate in range(4)]


def _advance(op: Step, from_input: Tensor) -> Tensor:
    """One time step."""
    g, hidden, cell = op.g, op.slot(_HIDDEN), op.slot(_CELL)
    from_hidden = _project(op, op.x(_HIDDEN), hidden, _RECURRENT_WEIGHTS, biased=False)
    admit, keep, candidate, show = _gates(op, g.clamp(g.add(from_input, from_hidden), *INT16))
    kept = op.scale(g.mul(keep, op.x(_CELL)), _UNIT_SCALE, clamp=INT16)
    added = op.scale(g.mul(admit, candidate), _UNIT_SCALE**2 / cell.scale, clamp=INT16)
    clip = int(min(op.option("CellClip") / cell.scale, INT16[1]))
    bounds = (-clip, clip) if op.option("CellClip") > 0 else INT16
    op.values[_CELL] = g.clamp(g.add(kept, added), *bounds, dtype="int16")
    left = 12 + _sigmoid.nearest_power(cell.scale)
    squashed = _sigmoid.tanh(g, op.x(_CELL), 3 << min(max(left, 0), 16), min(max(-left, 0), 62))
    op.values[_HIDDEN] = op.scale(
        g.mul(squashed, show),
        _UNIT_SCALE**2 / hidden.scale,
        y_zero=hidden.zero,
        clamp=dtype_range(hidden.dtype),
        dtype=hidden.dtype,
    )
    return op.x(_HIDDEN)


@rule(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    types=("int8", "int16"),
    note="four gates and tanh; no peepholes, projection or layer norm",
)
def lstm(op: Step) -> Tensor:
    extras = [name for name, operands in _VARIANTS.items() if any(map(op.has, operands))]
    extras += ["no input gate"] * (not op.has(_INPUT_WEIGHTS[0]))
    extras += ["an activation other than tanh"] * (op.option("FusedActivationFunction") != _TANH)
    if extras:
        raise Unsupported(f"it has {' and '.join(extras)}")
    g, x, time = op.g, op.x(), 0 if op.option("TimeMajor") else 1
    steps, batch = x.shape[time], x.shape[1 - time]
    if steps > _MAX_STEPS:
        raise Unsupported(f"it has {steps:,} time steps, and at most {_MAX_STEPS:,} are unrolled")
    rows = g.reshape(g.transpose(x, (1, 0, 2)) if time and batch > 1 else x, (steps * batch, -1))
    projected = _project(op, rows, op.slot(), _INPUT_WEIGHTS, biased=True)
    for state in (_HIDDEN, _CELL):
        op.values[state] = g.reshape(op.x(state), (batch, projected.shape[1] // 4))
    shape = (batch, projected.shape[1])
    results = [_advance(op, g.slice(projected, (step * batch, 0), shape)) for step in range(steps)]
    return g.reshape(g.concat(results, time), (*x.shape[:2], -1))


@rule("SVDF", types=("int8",), note="int8 or int16 state; as in TFLite, no activation")
def svdf(op: Step) -> Tensor:
    g, state, rank = op.g, op.slot(4), op.option("Rank")
    features, times = op.static(1, "feature matrix"), op.static(2, "time matrix")
    batch, (filters, memory) = op.x().shape[0], times.shape
    real = op.slot().scale * op.slot(1).scale / state.scale
    sums = g.matmul(op.x(), features.T, a_zero=op.slot().zero)
    newest = op.scale(sums, real, clamp=dtype_range(state.dtype))
    newest = g.clamp(g.add(newest, state.zero), dtype=state.dtype)
    history = g.reshape(op.x(4), (batch, filters, memory))
    older = g.slice(history, (0, 0, 1), (batch, filters, memory - 1))
    op.values[4] = g.concat([older, g.reshape(newest, (batch, filters, 1))], 2)
    # A unit weighs the histories of its `rank` filters, which makes it a group of a convolution.
    sums = g.conv(
        g.reshape(op.x(4), (batch, 1, 1, -1)),
        times.reshape(-1, 1, 1, rank * memory),
        op.value(3) if op.has(3) else None,
        groups=filters // rank,
        x_zero=state.zero,
    )
    real = state.scale * op.slot(2).scale / op.out.scale
    result = op.scale(sums, real, **op.onto_output(dtype_range(op.out.dtype)))
    return g.reshape(result, (batch, -1))
