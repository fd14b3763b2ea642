"""Softmax, and the normalisations by a mean and a variance."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera.importers.onnx import _curves, _fixed_point, _functions, _layout, _reals
from tessera.importers.onnx._curves import ONE
from tessera.importers.onnx._movement import reshaped
from tessera.importers.onnx._step import Step, rule
from tessera.importers.onnx._values import (
    Ints,
    Real,
    Shares,
    Term,
    Unsupported,
    Value,
    channels_last,
    each,
    real,
)
from tessera.ops import Graph

_FAINT = 22  # exp(-22) is under half of 2^-30
_GAP_FRACTION = 24


def _gaps(g: Graph, value: Value, axis: int, faint: bool) -> tuple[Term, float]:
    """How far each element is below the largest along `axis`. Masks are cut down if `faint`."""
    x = _reals.as_real(g, value)
    if faint and not x.grid and not x.clipped:
        offset = x.offset.reshape((1,) * (len(x.shape) - x.offset.ndim) + x.offset.shape)
        x = replace(x, offset=offset - offset.max(axis, keepdims=True))
        sizes = sorted(term.bound for term in x.terms)
        x = _reals.tamed(g, x, 2 * _FAINT + (math.fsum(sizes[:-1]) or math.fsum(sizes)))
    term, error = _reals.fixed(g, x, _reals.BITS - 1)
    span = 0, term.ints.span[1] - term.ints.span[0]
    gaps = each(g, g.sub, _layout.reduce(g, term.ints, "max", [axis]), term.ints, span=span)
    return Term(gaps, 0, term.scale), 2 * error


def _shares(g: Graph, gaps: Term, error: float, axis: int) -> Shares:
    count = int(min(gaps.reach, _FAINT / float(gaps.scale) + 1)) + 1
    if count <= 1 << 16:
        entries = np.rint(_functions.exp(-np.arange(count) * gaps.scale) * ONE).astype(np.int32)
        index = gaps.ints.like(g.clamp(gaps.ints.tensor, 0, count - 1, dtype="int32"))
        return Shares(index.like(g.table(index.tensor, entries), (0, ONE)), axis, error)
    value = Real(gaps.ints.shape, (gaps,), error=error)
    term, error = _fixed_point.in_steps(g, value, _GAP_FRACTION, 0, _FAINT)
    ints, unit = term.ints, float(term.scale)
    line = _curves.polyline(
        g, ints.tensor, ints.span, 16, lambda v: _functions.exp(-v * unit) * ONE
    )
    return Shares(ints.like(line, (0, ONE)), axis, error + 2**-19)


def _log_shares(g: Graph, gaps: Term, error: float, shares: Shares) -> Real:
    total = _layout.reduce(g, shares.weights, "sum", [shares.axis])
    total = total.like(total.tensor, (ONE, total.span[1]))
    mantissa, pairs = _curves.mantissa_curve(g, total, lambda m: -_functions.log(m) / 2)
    ln4 = float(_functions.log(np.array(4.0)))
    terms = (
        replace(gaps, scale=-gaps.scale),
        Term(mantissa, 0, np.array(2 / ONE)),
        Term(pairs, 15, np.array(-ln4)),
    )
    return Real(shares.shape, terms, error=error + shares.error + _curves.ROOT_ERROR)


@rule("Softmax", "LogSoftmax", note="any axis; a trailing Softmax gives float32 (EDGE-3)")
def _softmax(op: Step) -> Any:
    g, x, shape = op.g, op.value(), op.value().shape
    axis = op.axis(-1 if op.opset >= 13 else 1)
    if op.opset < 13 and math.prod(shape[axis + 1 :]) > 1:  # these took all the later axes too
        x = reshaped(g, x, [*shape[:axis], math.prod(shape[axis:])])
    gaps, error = _gaps(g, x, axis, op.node.kind == "Softmax")
    shares = _shares(g, gaps, error, axis)
    result = shares if op.node.kind == "Softmax" else _log_shares(g, gaps, error, shares)
    return reshaped(g, result, shape)


def _centred(g: Graph, x: Term, axes: Sequence[int], count: int) -> tuple[Ints, Ints]:
    """`x` less its mean rounded down, and what that leaves of the sum: in `[0, count)`."""
    sums, width = _layout.reduce(g, x.ints, "sum", axes), x.ints.span[1] - x.ints.span[0]
    mean = g.div(sums.tensor, count)
    rest = g.clamp(g.sub(sums.tensor, g.mul(mean, count)), 0, count - 1)
    deviations = g.clamp(g.sub(x.ints.tensor, mean), -width, width)
    return sums.like(deviations, (-width, width)), sums.like(rest, (0, count - 1))


def _standardized(
    g: Graph, value: Value, axes: Sequence[int], epsilon: float, centre: bool = True
) -> Real:
    """`(x - mean) / sqrt(variance + epsilon)`. The sums are exact, and only the root rounds."""
    count = math.prod(value.shape[axis] for axis in axes)
    x, error = _reals.fixed(g, value, min(24, (54 - count.bit_length()) // 2))
    d, rest = _centred(g, x, axes, count) if centre else (x.centred(g), None)
    reach = max(map(abs, d.span)) + 1
    floor = epsilon * count / float(x.scale * x.scale)
    bound = max(count * reach * reach + floor, count * count)
    if not 0 <= floor <= bound < 2**60:
        raise Unsupported("its epsilon is out of all proportion to its input")
    # `spread` is count * (variance + epsilon) * 4^lift, and `top` is (x - mean) * 2^fine.
    lift, fine = min((60 - _reals.exponent(bound)) // 2, 12), _reals.BITS - reach.bit_length()
    squares = _layout.reduce(g, d.like(g.mul(d.tensor, d.tensor), (0, 0)), "sum", axes)
    spread = g.add(g.mul(squares.tensor, 4**lift), round(floor * 4**lift))
    top = g.mul(d.tensor, 1 << fine)
    if rest:
        spread = g.sub(spread, g.div(g.mul(g.mul(rest.tensor, rest.tensor), 4**lift), count))
        top = g.sub(top, g.div(g.mul(rest.tensor, 1 << fine), count, rounding="half_up"))
    span = 1, int(bound + 1) * 4**lift
    inverse, pairs = _curves.mantissa_curve(
        g, d.like(g.clamp(spread, *span), span), lambda m: 0.5 / np.sqrt(m)
    )
    # The quotient is at most 1. `kept` fraction bits of it remain.
    kept = min(_reals.BITS - 1, fine + 30 - lift)
    shift = g.clamp(g.add(pairs.tensor, fine + 29 - lift - kept), 0, 62)
    ends = -(1 << kept), 1 << kept
    ints = d.like(g.rescale(top, inverse.tensor, shift, clamp=ends), ends)
    deviation = max(math.sqrt(epsilon), _fixed_point.least_divisor(x.bound))
    error = 4 * _curves.ROOT_ERROR + (error and error / deviation)
    return real(ints, math.sqrt(count) / 2**kept, 0, error)


def _affine(op: Step, x: Any, shape: Sequence[int] | None = None) -> Any:
    """`x * scale + bias`, from inputs 1 and 2."""
    for index, kind in ((1, "Mul"), (2, "Add")):
        if op.has(index):
            operand = op.value(index) if shape is None else reshaped(op.g, op.value(index), shape)
            x = op.as_kind(kind, x, operand)
    return x


def _per_channel(x: Value) -> list[int]:
    return [x.shape[1]] + [1] * (len(x.shape) - 2)


@rule(
    "LayerNormalization",
    "RMSNormalization",
    "SimplifiedLayerNormalization",
    note="without the statistics as outputs",
)
def _layer(op: Step) -> Any:
    axes = range(op.axis(-1), len(op.value().shape))
    centre = op.node.kind == "LayerNormalization"
    return _affine(op, _standardized(op.g, op.value(), axes, op.attr("epsilon", 1e-5), centre))


@rule("InstanceNormalization", note="any rank")
def _instance(op: Step) -> Any:
    x = op.value()
    normal = _standardized(op.g, x, range(2, len(x.shape)), op.attr("epsilon", 1e-5))
    return _affine(op, normal, _per_channel(x))


@rule("GroupNormalization", note="any rank")
def _group(op: Step) -> Any:
    g, x, groups = op.g, op.value(), op.attr("num_groups")
    grouped = reshaped(g, x, [x.shape[0], groups, math.prod(x.shape[1:]) // groups])
    normal = _standardized(g, grouped, [2], op.attr("epsilon", 1e-5))
    if op.value(1).shape != (x.shape[1],):  # before version 21, a scale for each group
        return reshaped(g, _affine(op, normal, [groups, 1]), x.shape)
    return _affine(op, reshaped(g, normal, x.shape), _per_channel(x))


@rule("LpNormalization", note="p = 2")
def _unit_length(op: Step) -> Any:
    if op.attr("p", 2) != 2:
        raise Unsupported("its p is not 2")
    x, axis = op.value(), op.axis(-1)
    normal = _standardized(op.g, x, [axis], 0.0, centre=False)
    return _reals.scaled(op.g, normal, 1 / math.sqrt(x.shape[axis]))


def _falling_power(g: Graph, x: Ints, unit: float, beta: float) -> Real:
    """`(x * unit) ^ -beta`, for a positive `x`: its mantissa's power times its exponent's."""

    def power(values: Array) -> Array:
        return _functions.power(values, np.array(-beta))

    mantissa, pairs = _curves.mantissa_curve(g, x, lambda m: power(4 * m))
    counts = np.arange(pairs.span[0], pairs.span[1] + 1, dtype=np.int32)
    factors = power(np.ldexp(unit, 2 * counts - 2))
    entries = np.rint(factors / factors[0] * ONE).astype(np.int32)
    ints = g.rescale(mantissa.tensor, g.table(pairs.tensor, entries, pairs.span[0]), 30)
    return real(x.like(ints, (0, ONE)), factors[0] / ONE, 0, factors[0] * _curves.ROOT_ERROR)


@rule("LRN", note="a positive bias, and beta up to 1")
def _local_response(op: Step) -> Any:
    g, size, beta = op.g, op.attr("size"), op.attr("beta", 0.75)
    bias, alpha = op.attr("bias", 1.0), op.attr("alpha", 1e-4)
    if not (bias > 0 and alpha > 0 and 0 < beta <= 1):
        raise Unsupported("it needs a positive bias and alpha, and beta up to 1")
    x, error = _reals.fixed(g, op.value(), 24)
    last = x.centred(g).laid(g, order := channels_last(len(op.value().shape)))
    squares = g.reshape(g.mul(last, last), [1, -1, last.shape[-1], 1])
    sums = g.pool(squares, "sum", (1, size), padding=((0, 0), ((size - 1) // 2, size // 2)))
    # In units of `unit`, the bias has some 30 bits, or what the largest sum leaves it.
    step, most = alpha / size * float(x.scale * x.scale), x.reach * x.reach * size
    lift = max(min(30 - _reals.exponent(bias / step), 58 - most.bit_length()), 0)
    unit = step / 2**lift
    span = round(bias / unit), round(bias / unit) + (most << lift)
    total = g.add(g.mul(g.reshape(sums, last.shape), 1 << lift), span[0])
    factor = _falling_power(g, Ints(g.clamp(total, *span), order, span), unit, beta)
    return _reals.multiply(g, Real(factor.shape, (x,), error=3 * error), factor)


@rule("BatchNormalization", note="not in training")
def _batch(op: Step) -> Any:
    if op.attr("training_mode"):
        raise Unsupported("it is in training mode")
    g, x = op.g, op.value()
    scale, bias, mean, variance = (
        op.static(index, "statistics").astype(np.float64).reshape(_per_channel(x))
        for index in range(1, 5)
    )
    gain = scale / np.sqrt(variance + op.attr("epsilon", 1e-5))
    return _reals.add(g, _reals.scaled(g, x, gain), bias - mean * gain)
