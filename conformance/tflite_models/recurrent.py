"""Families with state."""

from conformance.tflite_models.draw import Draw, family
from conformance.tflite_models.layers import SIGNED, bias_of, weights_of
from conformance.tflite_models.writer import Operator, Tensor, constant


def _variable(tensor: Tensor) -> Tensor:
    tensor.variable = True
    return tensor


@family("UNIDIRECTIONAL_SEQUENCE_LSTM", SIGNED)
def lstm(d: Draw) -> Operator:
    batch, steps, depth, units = d.between(1, 3), d.between(1, 5), *d.shape(2, 2, 12)
    time_major = d.flag()
    leading = (steps, batch) if time_major else (batch, steps)
    x, y = d.tensor((*leading, depth), 4), d.tensor((*leading, units), 2)
    y.zero //= 16
    forward = [weights_of(d, (units, depth), per_channel=False) for _ in range(4)]
    recurrent = [weights_of(d, (units, units), per_channel=False) for _ in range(4)]
    biases = [bias_of(d, x, weights, units) for weights in forward]
    cell = Tensor((batch, units), "int16", 2.0 ** d.between(-15, -9))
    state = [_variable(d.like(y, (batch, units))), _variable(cell)]
    inputs = [x, *forward, *recurrent, *[None] * 3, *biases, None, None, *state, *[None] * 4]
    options = {
        "FusedActivationFunction": 4,
        "CellClip": d.pick(0, 10, 0.7),
        "TimeMajor": time_major,
    }
    operator = d.operator(inputs, y, "UnidirectionalSequenceLSTM", **options)
    operator.intermediates = [d.like(y, (0,)) for _ in range(5)]
    return operator


def _vector(d: Draw, units: int, dtype: str, reach: int, scale: float) -> Tensor:
    return constant(d.integers(-reach, reach - 1, units), dtype, scale)


@family("LSTM LSTM_VARIANTS", "", "int8")
def lstm_variants(d: Draw) -> Operator:
    """A single step, or a sequence with at least one of the four features that Micro lacks."""
    operator, features = lstm(d), d.between(0 if d.kind == "LSTM" else 1, 15)
    inputs, (y,), inner = list(operator.inputs), operator.outputs, operator.intermediates
    x, hidden, units = inputs[0], inputs[18], y.shape[-1]
    assert x and hidden
    if features & 1:  # peepholes
        inputs[9:12] = [_vector(d, units, "int16", 32767, 2e-5) for _ in range(3)]
    if features & 2:  # layer norm
        inputs[20:] = [_vector(d, units, "int16", 32767, d.spread(1e-5, 3e-4)) for _ in range(4)]
        inputs[12:16] = [_vector(d, units, "int32", 1 << 22, 1e-8) for _ in range(4)]
        inner = [*(d.tensor((0,), 30, "int16") for _ in range(4)), inner[4]]
    if features & 4:  # a projection
        # LiteRT takes the projection's width for the peepholes' own.
        width, inner = units if features & 1 else d.between(1, 12), [*inner[:4], d.tensor((0,), 2)]
        inner[4].zero //= 16
        inputs[5:9] = [weights_of(d, (units, width), per_channel=False) for _ in range(4)]
        projection = weights_of(d, (width, units), per_channel=False)
        inputs[16:18] = projection, d.pick(None, bias_of(d, inner[4], projection, width))
        y.shape, hidden.shape = (*y.shape[:2], width), (hidden.shape[0], width)
        operator.options["ProjClip"] = d.pick(0, 0.4)
    if features & 8:  # the input gate is coupled to the forget gate
        inputs[1] = inputs[5] = inputs[9] = inputs[12] = inputs[20] = None
    kind, table, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", operator.table, operator.options
    if d.kind == "LSTM":
        kind = table = "LSTM"
        x.shape, y.shape = (hidden.shape[0], x.shape[2]), hidden.shape
        del options["TimeMajor"]
    return Operator(kind, inputs, [y], table, options, inner)


@family("SVDF", "int8")
def svdf(d: Draw) -> Operator:
    batch, rank, (units, depth, memory) = d.between(1, 2), d.between(1, 3), d.shape(3, 3, 8)
    x, features = d.tensor((batch, depth), 8), weights_of(d, (units * rank, depth), 0, False)
    dtype = d.pick("int8", "int16")
    state = _variable(d.tensor((batch, units * rank * memory), 24 * depth**0.5, dtype))
    times = d.tensor((units * rank, memory), 8, dtype)
    state.zero = times.zero = 0
    d.ranges[times] = (-2000, 2000) if dtype == "int16" else (-8, 8)
    bias = constant(d.integers(-999, 999, units), "int32", state.scale * times.scale)
    inputs = [x, features, d.filled(times), bias, state]
    y = d.tensor((batch, units), 8)
    return d.operator(inputs, y, "SVDF", Rank=rank, FusedActivationFunction=1)
