"""The float32 inputs and outputs of a graph (EDGE-1 to EDGE-3)."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tessera._layers import Imprecise, mantissas, reals
from tessera._layers.values import (
    COARSE,
    RANGES,
    Floating,
    Ints,
    Listed,
    Real,
    Shares,
    Value,
    largest,
    plain,
    real,
    storage,
)
from tessera.ops import Graph


def _input(
    g: Graph,
    name: str,
    shape: Sequence[int],
    scale: float,
    zero: int,
    dtype: str,
    span: tuple[int, int],
) -> Ints:
    tensor = g.input(name, shape, dtype, span, scale=scale, zero_point=zero, quantize="half_even")
    return plain(tensor, span)


def quantized_input(
    g: Graph, name: str, shape: Sequence[int], scale: float, zero: int, dtype: str
) -> Real:
    """An input that the model itself quantises so. That rounding is therefore no error."""
    return real(_input(g, name, shape, scale, zero, storage(dtype), RANGES[dtype]), scale, zero)


def fine_input(g: Graph, name: str, shape: Sequence[int], unit: float) -> Real:
    """An input in steps of `unit`, which saturates at `2^BITS` of them. See `reals.unit_for`."""
    span = -(2**reals.BITS), 2**reals.BITS
    return real(_input(g, name, shape, unit, 0, "int32", span), unit, 0, unit / 2)


def _output_bits(g: Graph, value: Value) -> int:
    """Few enough to stay within int32 where that is good to a millionth."""
    if isinstance(value, Listed):
        return reals.BITS if largest(np.nan_to_num(value.values, posinf=0)) < 1024 else 60
    if isinstance(value, Floating):
        return reals.BITS if value.bound < 1024 else 60
    if isinstance(value, Real) and value.grid:
        return 62
    return reals.BITS if reals.as_real(g, value).bound < 1024 else 50


def float_output(g: Graph, name: str, value: Value) -> None:
    """`Imprecise` unless it is good to 2^-10, or to 26 bits of its largest value and to 1.

    The second is for quotients, whose error is reckoned for a divisor far below any usual one.
    A `Floating` may be off by 2^-16 of each element besides.
    """
    if isinstance(value, Shares):
        if value.is_coarse:
            raise Imprecise("its argument spans more than fixed point can hold")
        g.output(name, value.weights.laid(g), normalize=value.axis)
        return
    if isinstance(value, Floating) and value.relative < 2**-16:
        value = replace(mantissas.normal(g, value) if value.power else value, relative=0.0)
    term, error = reals.fixed(g, value, _output_bits(g, value))
    if not error <= max(COARSE, min(math.ldexp(term.bound, -26), 1)):
        raise Imprecise("its float result spans more than an output's fixed point can hold")
    scale, tensor = float(term.scale), term.ints.laid(g)
    g.output(name, tensor, scale=scale, zero_point=term.zero, dequantize=True)
