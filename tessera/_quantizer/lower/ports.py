"""The grids of float inputs and outputs, and the range of a mask."""

import math
from typing import Any

from tessera._layers import Imprecise
from tessera._layers.rows.fixed import NARROW
from tessera._layers.values import Ints, Real, Shares, is_integer, plain, real, storage
from tessera._quantizer.lower import passage
from tessera._quantizer.lower.passage import Magnitudes
from tessera._quantizer.lower.site import Site

STATED_RANGE = 1024.0  # of a float input that has no samples
_HEADROOM = 256  # of one that has, over their largest value
_SMALL_BITS = 6  # that a quiet channel gets beyond a layer's needs, since inputs may cancel


def _float_input(site: Site, name: str, shape: tuple[int, ...]) -> Real:
    small, peak = passage.magnitudes(site, name)
    # Random inputs are far from 1 only where the model's own first steps say that real ones are.
    is_known = site.plan.has_samples or not 1 / _HEADROOM < peak < STATED_RANGE / 16
    if is_known and peak and name not in site.roles.masks:
        bound = peak * _HEADROOM
        exponent = passage.steps_for(
            bound, Magnitudes(math.ldexp(small, -_SMALL_BITS), peak)
        ).exponent
    else:
        bound, exponent = STATED_RANGE, int(math.log2(STATED_RANGE)) - NARROW
    most = min(math.ceil(math.ldexp(bound, -exponent)), 1 << passage.LONG)
    span, step = (-most, most), math.ldexp(1, exponent)
    dtype = "int32" if most <= 1 << NARROW else "int64"
    tensor = site.g.input(name, shape, dtype, span, scale=step, quantize="half_even")
    return real(plain(tensor, span), step)


def declare_input(site: Site, name: str, shape: tuple[int, ...], dtype: str) -> Real | Ints | None:
    if dtype == "float32":
        return _float_input(site, name, shape)
    if name in site.roles.switches and "int" in dtype:
        return plain(site.g.input(name, shape, storage(dtype), (0, 1)), (0, 1))
    return None


def declare_output(site: Site, name: str, value: Any, retried: set[str]) -> bool:
    """No output is refused for its precision, since the report measures it."""
    if is_integer(value):
        return False
    sizes = passage.magnitudes(site, name)
    is_coarse = (
        value.is_coarse if isinstance(value, Shares) else passage.is_rough(site, name, value)
    )
    if is_coarse and name not in retried:
        retried.add(name)
        raise Imprecise("its float result spans more than an output's fixed point can hold")
    if isinstance(value, Shares) and not is_coarse:
        return False
    fine = Magnitudes(math.ldexp(sizes.small, -_SMALL_BITS), sizes.peak)
    term = passage.settled(site.g, value, fine)
    site.g.output(name, term.ints.laid(site.g), scale=float(term.scale), dequantize=True)
    return True
