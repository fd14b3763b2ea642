"""Linear layers, at each of their precisions."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tessera._arrays import Array
from tessera._layers.rows import dense, fixed, matrices, sums
from tessera._layers.rows.dense import Dense, Precision, Product
from tessera._layers.rows.fixed import Rows
from tessera._layers.rows.matrices import ROUNDING, Rounded
from tessera._layers.values import Real
from tessera._quantizer.lower import activations, attention, balancing, passage
from tessera._quantizer.lower.balancing import Moments
from tessera._quantizer.lower.passage import Steps
from tessera._quantizer.lower.plan import Level
from tessera._quantizer.lower.roles import ACTIVATE
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, OnnxNode

Levels = tuple[Level, ...]


class _Figures(NamedTuple):
    label: str
    time: float  # between what x86 takes with and without 8-bit dot products
    inputs: float  # the power of their noise, over what it is at 8 bits
    weights: float


_PRECISIONS = {
    dense.QUICK: _Figures("7.5-bit inputs, 8-bit weights", 1.0, 2.0, 1.0),
    dense.COARSE: _Figures("8-bit inputs, 8-bit weights", 1.15, 1.0, 1.0),
    dense.FINE: _Figures("14-bit inputs, 8-bit weights", 1.5, 2.0**-12, 1.0),
    dense.FULL: _Figures("14-bit inputs, 15-bit weights", 2.5, 2.0**-12, 2.0**-12),
}
_FEW_ROWS = 8  # take as long as one, since memory sets the pace


def _precisions(site: Site, node: OnnxNode) -> list[Precision]:
    """Real pictures and sounds are smooth, so a first layer's result is a small difference."""
    is_first = node.inputs[0] in site.roles.raw and not site.plan.has_samples
    return [dense.FULL] if is_first or _is_stem(site, node) else list(_PRECISIONS)


def _is_stem(site: Site, node: OnnxNode) -> bool:
    return node.kind == "Conv" and node.inputs[0] in site.roles.raw


def _levels(precisions: list[Precision], x: Rows, moments: Moments, lengths: Array) -> Levels:
    """`lengths` are those of the rows of weights, whose rounding errs alike in every token."""
    shift = moments.mean - x.offset
    whole, steady = (
        float(sums.total(squares / (x.scale * x.scale))) / x.width
        for squares in (moments.about(x.offset), moments.between + shift * shift)
    )
    work = max(math.prod(map(int, x.tensor.shape[:-1])), _FEW_ROWS) * x.width * len(lengths)
    return tuple(
        Level(
            it.label,
            it.time * work,
            lengths
            * (ROUNDING * math.sqrt(whole * it.inputs + max(whole - steady, 0) * it.weights)),
            lengths * (ROUNDING * math.sqrt(steady * it.weights)),
        )
        for it in map(_PRECISIONS.__getitem__, precisions)
    )


def joined(parts: Sequence[Levels]) -> Levels:
    """Of layers whose results lie side by side."""
    return tuple(
        Level(
            each[0].label,
            math.fsum(it.cost for it in each),
            np.hstack([it.noise for it in each]),
            np.hstack([it.steady for it in each]),
        )
        for each in zip(*parts, strict=True)
    )


def _steps(site: Site, name: str, peak: float, gain: float) -> Steps:
    """What the reader of a result takes without another pass."""
    small, largest = passage.magnitudes(site, name)
    sizes = passage.Magnitudes(small * gain, largest * gain)
    if name in site.roles.attended:
        return passage.steps_for(peak, sizes, attention.BITS, attention.BITS)
    if any(node.kind == ACTIVATE for node in site.wiring.readers[name]):
        return activations.steps_for(peak, sizes)
    return passage.steps_for(peak, sizes, most=passage.most_bits(site, name))


def _emitted(site: Site, name: str, product: Product, gain: float) -> Real:
    g, terms = site.g, list(product.terms())
    exponent, ceiling = _steps(site, name, product.peak, gain)
    reader = site.wiring.only_reader(name)
    is_rectified = len(terms) == 1 and reader is not None and reader.kind == "Relu"
    parts = [
        it.emit(g, exponent, ceiling / 2**index, is_rectified) for index, it in enumerate(terms)
    ]
    result = functools.reduce(functools.partial(fixed.add, g), parts)
    result = replace(result, scale=result.scale / gain)
    return passage.as_value(site, result, 0 if is_rectified else -math.inf)


def layer(
    site: Site, node: OnnxNode, x: Rows, moments: Moments, source: Dense, part: int = 0
) -> tuple[Real, Levels]:
    """A node's weights on these rows. A grouped convolution has one `part` for each group."""
    precisions, gain = _precisions(site, node), site.roles.score_gains.get(node.place, 1.0)
    precision = precisions[min(site.plan.levels.get(node.place, 0), len(precisions) - 1)]

    def work() -> tuple[list[Rounded], Array]:
        refined = len(source.bias) if precision.is_refined else 0
        bias = (source.bias + matrices.times(source.weights, x.offset)) * gain
        return matrices.rounded(source.weights, x.scale, gain, refined=refined), np.asarray(bias)

    basis = precision.is_refined, x.scale.tobytes(), x.offset.tobytes()
    rounded, bias = site.remembered(("weights", node.place, part), basis, work)
    levels = _levels(precisions, x, moments, rounded[0].lengths / gain)
    stored = [it.stored(site.g) for it in rounded]
    product = Product(x, stored, bias, precision.limit, dense.QUICK.limit)
    return _emitted(site, node.place, product, gain), levels


def lower(site: Site, call: OnnxCall) -> Real:
    name = call.node.inputs[0]
    source = Dense(call.static(1, "weights"), call.static(2, "bias").astype(np.float64))
    moments = balancing.moments(site, name, source.weights.shape[1])

    def rows() -> Rows:
        term = passage.operand(site, call)
        if not site.plan.has_samples or (site.roles.has_attention and name not in site.roles.raw):
            return passage.as_rows(site, term)
        weights = balancing.readers_weights(site, name) or [source.weights]
        return balancing.balanced(site, term, balancing.balance_of(site, name, weights))

    call.value()  # which a norm or another layer may have prepared already
    result, levels = layer(site, call.node, site.once(("rows", name), rows), moments, source)
    site.choose(call.node, levels)
    return result
