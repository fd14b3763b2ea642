"""Operators that keep state in variable tensors. A rule replaces the state among `op.values`."""

from tessera._arrays import dtype_range
from tessera._layers import Unsupported
from tessera._layers.sizes import need_fixed
from tessera.importers.tflite._cells import CELL, HIDDEN, LiteRTCell, MicroCell
from tessera.importers.tflite._rules import TfliteCall, rule
from tessera.ops import Tensor

_TANH = 4  # the schema's code of that activation
_MAX_STEPS = 16384


def _cell(op: TfliteCall) -> MicroCell | LiteRTCell:
    if op.option("FusedActivationFunction") != _TANH:
        raise Unsupported("its activation is not tanh")
    if op.kind != "LSTM" and MicroCell.suits(op):
        return MicroCell(op)
    if op.slot().dtype != "int8" or len(op.operator.intermediates) != 5:
        raise Unsupported("this variant needs int8 operands and five intermediate tensors")
    return LiteRTCell(op)


@rule(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    "LSTM",
    types=("int8", "int16"),
    note="tanh; int8 also with peepholes, projection, layer norm or a coupled input gate",
)
def lstm(op: TfliteCall) -> Tensor:
    g, x, cell = op.g, op.x(), _cell(op)
    need_fixed(*x.shape)
    time = 0 if op.kind == "LSTM" or op.option("TimeMajor") else 1
    steps, batch = (1, x.shape[0]) if len(x.shape) == 2 else (x.shape[time], x.shape[1 - time])
    if steps > _MAX_STEPS:
        raise Unsupported(f"it has {steps:,} time steps, and at most {_MAX_STEPS:,} are unrolled")
    rows = g.reshape(g.transpose(x, (1, 0, 2)) if time and batch > 1 else x, (steps * batch, -1))
    projected = cell.project(rows)
    for state in (HIDDEN, CELL):
        op.values[state] = g.reshape(op.x(state), (batch, -1))
    results = []
    for step in range(steps):
        cell.advance(g.slice(projected, (step * batch, 0), (batch, projected.shape[1])))
        results.append(op.x(HIDDEN))
    return g.reshape(g.concat(results, time), (*x.shape[:-1], -1))


@rule("SVDF", types=("int8",), note="int8 or int16 state; as in TFLite, no activation")
def svdf(op: TfliteCall) -> Tensor:
    g, state, rank = op.g, op.slot(4), op.option("Rank")
    features, times = op.static(1, "feature matrix"), op.static(2, "time matrix")
    batch, (filters, memory) = op.x().shape[0], times.shape
    need_fixed(batch)
    precision = op.versioned_precision()
    real = precision(op.slot().scale) * precision(op.slot(1).scale) / precision(state.scale)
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
    real = precision(state.scale) * precision(op.slot(2).scale) / precision(op.out.scale)
    result = op.scale(sums, real, **op.onto_output(dtype_range(op.out.dtype)))
    return g.reshape(result, (batch, -1))
