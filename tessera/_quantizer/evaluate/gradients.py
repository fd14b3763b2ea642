"""How much each tensor matters to the outputs, by one pass backward through the model.

Each output is multiplied by random signs and summed. Independent noise of variance v in a tensor
then adds v times the squared length of that sum's gradient to the outputs' squared error. The
gradients only steer the search, whose result is measured, so some are estimates.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.evaluate import Tensors, arithmetic, operators, windows
from tessera._quantizer.evaluate.operators import Normalized
from tessera._quantizer.noise import Noise
from tessera.importers.onnx.extension import RULES, OnnxCall, window_of

Tape = list[tuple[OnnxCall, list[Array]]]  # each node's operands and results, in order
# From a node, its first result, that result's gradient and an operand's index, to the operand's.
Adjoint = Callable[[OnnxCall, Array, Array, int], Array | None]
_ADJOINTS: dict[str, Adjoint] = {}
_NUDGE = 2.0**-7  # of an operand's size, to find a function's slope
_ELEMENTWISE = (
    *("tessera.Activate", "Abs", "Celu", "Clip", "Cos", "Elu", "Erf", "Gelu", "HardSigmoid"),
    *("HardSwish", "LeakyRelu", "Log", "Max", "Mean", "Min", "Mish", "Neg", "PRelu", "Pow"),
    *("Reciprocal", "Selu", "Sin", "Softplus", "Softsign", "Sqrt", "Swish", "BatchNormalization"),
)


def _adjoint(*kinds: str) -> Callable[[Adjoint], Adjoint]:
    def enter(adjoint: Adjoint) -> Adjoint:
        _ADJOINTS.update(dict.fromkeys(kinds, adjoint))
        return adjoint

    return enter


def _with_operand(call: OnnxCall, index: int, operand: Array) -> OnnxCall:
    return replace(call, given=[*call.given[:index], operand, *call.given[index + 1 :]])


_ADJOINTS |= {
    **dict.fromkeys(("Add", "Sum", "Cast"), lambda _call, _y, dy, _index: dy),
    "Sub": lambda _call, _y, dy, index: -dy if index else dy,
    "Mul": lambda call, _y, dy, index: dy * call.value(1 - index),
    "Div": lambda call, y, dy, index: (-dy * y if index else dy) / call.value(1),
    "Where": lambda call, _y, dy, index: dy * (call.value(0) == (index == 1)),
    "Relu": lambda _call, y, dy, _index: dy * (y > 0),
    "Exp": lambda _call, y, dy, _index: dy * y,
    "Sigmoid": lambda _call, y, dy, _index: dy * y * (1 - y),
    "Tanh": lambda _call, y, dy, _index: dy * (1 - y * y),
    "tessera.Linear": lambda call, _y, dy, _index: arithmetic.linear(dy, call.value(1).T),
}


@_adjoint(*_ELEMENTWISE)
def _by_slope(call: OnnxCall, y: Array, dy: Array, index: int) -> Array | None:
    if index and call.node.kind == "BatchNormalization":  # its operands do not broadcast
        return None
    x = call.value(index)
    nudge = np.abs(x) * _NUDGE + _NUDGE * _NUDGE * _NUDGE
    (nudged,) = operators.computed(_with_operand(call, index, np.asarray(x + nudge)))
    return np.asarray(dy * ((nudged - y) / nudge))


@_adjoint("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Identity", "Dropout")
def _reshaped(call: OnnxCall, _y: Array, dy: Array, _index: int) -> Array:
    return dy.reshape(call.value().shape)


@_adjoint("Transpose")
def _transposed(call: OnnxCall, _y: Array, dy: Array, _index: int) -> Array:
    return dy.transpose(np.argsort(call.attr("perm", range(dy.ndim)[::-1])))


@_adjoint("Concat")
def _part(call: OnnxCall, _y: Array, dy: Array, index: int) -> Array:
    axis = call.axis(1)
    return np.split(dy, np.cumsum([x.shape[axis] for x in call.given[:-1]], dtype=int), axis)[index]


def _to_sources(call: OnnxCall, gradients: Sequence[Array | None]) -> Array:
    """For a node that picks elements: it picks from their numbers instead. Padding gets 0."""
    x, node = call.value(), call.node
    numbers = np.arange(1, x.size + 1).reshape(x.shape)
    if node.kind in ("Resize", "Upsample"):
        call = replace(call, node=replace(node, attributes=node.attributes | {"mode": "nearest"}))
    elif node.kind == "Pad" and call.has(2):
        call = _with_operand(call, 2, np.zeros((), np.int64))
    result = np.zeros(x.size + 1)
    picked = operators.computed(_with_operand(call, 0, numbers))
    for sources, dy in zip(picked, gradients, strict=False):
        if dy is not None:
            result += np.bincount(sources.clip(0, x.size).ravel(), dy.ravel(), x.size + 1)
    return result[1:].reshape(x.shape).astype(np.float32)


@_adjoint("MatMul")
def _matmul(call: OnnxCall, _y: Array, dy: Array, index: int) -> Array | None:
    a, b = call.values
    if min(a.ndim, b.ndim) < 2:
        return None
    if index:
        return arithmetic.matmul(a.swapaxes(-1, -2), dy)
    return arithmetic.matmul(dy, b.swapaxes(-1, -2))


@_adjoint("Conv", "ConvTranspose")
def _convolution(call: OnnxCall, _y: Array, dy: Array, index: int) -> Array | None:
    convolved = windows.scattered if call.node.kind == "Conv" else windows.gathered
    geometry = call.attr("group", 1), operators.window_in(call), call.value().shape[2:]
    return None if index else convolved(dy, call.value(1), *geometry)


@_adjoint("MaxPool", "AveragePool")
def _pool(call: OnnxCall, _y: Array, dy: Array, _index: int) -> Array:
    x, window = call.value(), window_of(call, call.attr("kernel_shape"), 3)
    if call.node.kind == "MaxPool":
        return windows.to_winners(dy, x, window)
    share = np.float32(1 / math.prod(map(min, window.kernel, x.shape[2:])))
    weights = np.broadcast_to(share, (x.shape[1], 1, *window.kernel))
    return windows.scattered(dy, weights, x.shape[1], window, x.shape[2:])


_SLOPES: dict[str, Callable[[Array, Array], Array | float]] = {  # from the input and the result
    "ReduceSum": lambda _x, _y: 1.0,
    **dict.fromkeys(("ReduceMean", "GlobalAveragePool"), lambda x, y: y.size / x.size),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "GlobalMaxPool"), lambda x, y: x == y),
    "ReduceL1": lambda x, _y: np.sign(x),
    "ReduceL2": lambda x, y: x / y,
    "ReduceSumSquare": lambda x, _y: 2 * x,
}


@_adjoint(*_SLOPES)
def _fold(call: OnnxCall, y: Array, dy: Array, _index: int) -> Array:
    x, axes = call.value(), operators.reduced_axes(call)
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    return np.broadcast_to(dy.reshape(kept) * _SLOPES[call.node.kind](x, y.reshape(kept)), x.shape)


def _through_softmax(shares: Array, dy: Array, axes: Sequence[int]) -> Array:
    return np.asarray(shares * (dy - arithmetic.total(dy * shares, axes)))


@_adjoint("Softmax", "LogSoftmax")
def _softmax(call: OnnxCall, y: Array, dy: Array, _index: int) -> Array:
    axes = operators.softmax_axes(call)
    if call.node.kind == "Softmax":
        return _through_softmax(y, dy, axes)
    return np.asarray(dy - arithmetic.exp(y) * arithmetic.total(dy, axes))


@_adjoint(*Normalized.KINDS)
def _norm(call: OnnxCall, _y: Array, dy: Array, index: int) -> Array | None:
    if index:
        return None
    norm = Normalized(call)
    rows = (dy * norm.gain).reshape(norm.unit.shape)
    rows = rows - arithmetic.mean(rows, [-1]) if norm.center else rows
    rows = rows - norm.unit * arithmetic.mean(rows * norm.unit, [-1])
    return np.asarray(rows / norm.spread).reshape(dy.shape)


def _attention(call: OnnxCall, dy: Array) -> list[Array]:
    q, k, v = (x.swapaxes(-1, -2) for x in call.values[:3])
    shares = operators.attention_shares(call)
    scores = _through_softmax(shares, arithmetic.matmul(dy, v), [-1])
    scale = call.attr("scale", 1.0)
    dq, dk = arithmetic.matmul(scores, k) * scale, arithmetic.matmul(q, scores) * scale
    return [dq, dk, arithmetic.matmul(shares.swapaxes(-1, -2), dy), scores]


def _in_proportion(x: Array, y: Array, dy: Array, noise: Noise) -> Array:
    """For an operator with no adjoint: as if its result had its operand's relative error."""
    matters = arithmetic.energy(dy) * arithmetic.energy(np.nan_to_num(y)) / y.size
    return noise.signs(x.shape) * math.sqrt(matters / (arithmetic.energy(x) or math.inf))


def _of_operands(
    call: OnnxCall, y: Array, gradients: Sequence[Array | None], wanted: list[int], noise: Noise
) -> Iterator[tuple[int, Array]]:
    kind, dy = call.node.kind, gradients[0]
    picks = kind in ("Resize", "Upsample") or (kind in RULES and RULES[kind].moves)
    if picks and kind not in _ADJOINTS:
        yield from [(0, _to_sources(call, gradients))] if 0 in wanted else ()
    elif dy is None:
        return
    elif kind == "tessera.Attention":
        yield from (pair for pair in enumerate(_attention(call, dy)) if pair[0] in wanted)
    else:
        for index in wanted:
            dx = _ADJOINTS[kind](call, y, dy, index) if kind in _ADJOINTS else None
            yield index, _in_proportion(call.value(index), y, dy, noise) if dx is None else dx


def _folded_to(dx: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting."""
    padded = (1,) * (dx.ndim - len(shape)) + shape
    spread = [axis for axis, extent in enumerate(padded) if extent != dx.shape[axis]]
    folded = arithmetic.total(dx, spread).reshape(shape)
    return folded if np.isfinite(folded).all() else np.nan_to_num(folded, posinf=0, neginf=0)


def backward(
    tape: Tape, seeds: Tensors, constants: Tensors, noise: Noise
) -> Iterator[tuple[str, Array, Array]]:
    """Each float tensor's name, value and gradient, from the last. It empties the tape."""
    pending, known = dict(seeds), dict[str, Array]()
    while tape:
        call, results = tape.pop()
        node = call.node
        gradients = [pending.pop(name, None) for name in node.outputs]
        for name, y, dy in zip(node.outputs, results, gradients, strict=False):
            known.pop(name, None)
            if dy is not None:
                yield name, y, dy
        if all(dy is None for dy in gradients) or not results[0].size:
            continue
        wanted = [
            index
            for index, (name, x) in enumerate(zip(node.inputs, call.given, strict=True))
            if name and name not in constants and x.dtype == np.float32 and x.size
        ]
        for index, dx in _of_operands(call, results[0], gradients, wanted, noise):
            name, x = node.inputs[index], call.value(index)
            known[name], dx = x, _folded_to(np.asarray(dx, np.float32), x.shape)
            pending[name] = pending[name] + dx if name in pending else dx
    yield from ((name, known[name], dx) for name, dx in pending.items() if name in known)
