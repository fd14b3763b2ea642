"""The mean of a text's tokens under its mask, which is exact whatever the padding."""

from typing import Any

from tessera._layers import layout
from tessera._layers.movement import reshaped
from tessera._layers.rows.fixed import NARROW
from tessera._layers.values import Ints, Real, each, real
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OnnxCall, axis_in

_MOST_WEIGHT = 1 << 16


def _whole(value: Any) -> Ints | None:
    """The tensor, if a float is a small whole number that is not negative, before any clip."""
    term = value.only if isinstance(value, Real) else None
    if term is None or term.scale.ndim or term.scale != 1 or term.zero or value.offset.any():
        return None
    return term.ints if term.ints.span[0] >= 0 and term.ints.span[1] <= _MOST_WEIGHT else None


def _count(value: Any) -> Ints | None:
    """Exporters keep a count from 0 by a clip that is far below 1. The sum is 0 there too."""
    is_guarded = isinstance(value, Real) and value.low <= 1 and value.high > _MOST_WEIGHT
    return _whole(value) if is_guarded else None


def lower(site: Site, call: OnnxCall) -> Real | None:
    """Div(ReduceSum(Mul(x, mask)), count). No step computes the importer's own sum."""
    g, wiring = site.g, site.wiring
    total = wiring.made_by(call.node.inputs[0], "ReduceSum")
    product = total and wiring.made_by(total.inputs[0], "Mul")
    if not total or not product or (count := _count(call.value(1))) is None:
        return None
    axes = site.values.get(total.inputs[1]) if total.inputs[1:] else total.attributes.get("axes")
    for name, other in (product.inputs, product.inputs[::-1]):
        if axes is not None and len(axes) and (mask := _whole(site.values[other])):
            x = passage.settled(g, site.values[name], passage.magnitudes(site, name), most=NARROW)
            reach = x.reach * mask.span[1]
            kept = each(g, g.mul, x.ints, mask, span=(-reach, reach))
            sums = layout.reduce(g, kept, "sum", [axis_in(int(it), len(kept.shape)) for it in axes])
            sums = reshaped(g, sums, call.value(0).shape)
            divisor = each(g, g.max, count, 1, span=(1, max(count.span[1], 1)))
            return real(each(g, g.div, sums, divisor, rounding="half_up", span=sums.span), x.scale)
    return None
