"""Convolutional networks, on grids that samples fix.

A grid's scale may differ from channel to channel. That is free: the rescale before it has a
multiplier for each channel, and the convolution after it takes the scales into its weights.

    scheme        which tensors get a grid
    ranges        each grid, from the samples' statistics
    tensors       the widths that a tensor can have
    rounding      a value onto its grid
    weights       a convolution's weights as integers
    convolutions  a convolution, at each of its precisions
    between       pools, gates and activations on grids
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tessera._layers import Imprecise
from tessera._layers.values import is_constant, is_integer
from tessera._quantizer.calibrated import between, convolutions, rounding, tensors
from tessera._quantizer.calibrated.scheme import Scheme
from tessera._quantizer.evaluate.statistics import Key
from tessera._quantizer.lower import passage, products
from tessera._quantizer.lower.site import Site
from tessera.importers.onnx.extension import OWN_DOMAIN, Body, OnnxCall, by_importer


class Calibration:
    """A rule of `lower`. A tensor goes on its grid as it is made, or else when it is read."""

    def __init__(self, body: Body) -> None:
        self._scheme = Scheme(body)

    def wanted(self) -> Iterator[Key]:
        """The statistics that it needs."""
        return ((name, 1) for name in self._scheme)

    def _settled(self, site: Site, call: OnnxCall, name: str, value: Any) -> Any:
        role, key = self._scheme.get(name), ("settled", name)
        if role is None or (name, 1) not in site.plan.statistics or site.shared.get(key) is value:
            return value
        if is_integer(value) or is_constant(value):
            return value
        if not call.careful and passage.is_rough(site, name, value):
            raise Imprecise("the float operators before it are too coarse in fixed point")
        site.shared[key] = rounding.onto(site.g, value, tensors.chosen(site, name, role, value))
        return site.shared[key]

    def _own(self, site: Site, call: OnnxCall) -> Any:
        node = call.node
        if node.place in self._scheme.convolutions:
            return convolutions.lower(site, call)
        if node.place in self._scheme.curved:
            return between.activated(call) if node.kind == "tessera.Activate" else None
        if node.kind == "Log":
            products.magnifying(site, call)
            return between.logarithm(call)
        if node.place not in self._scheme.region:
            return None
        return between.gated(call) if node.kind == "Mul" else between.by_channel(call)

    def __call__(self, site: Site, call: OnnxCall) -> Any:
        node = call.node
        if gridded := [name for name in node.inputs if name in self._scheme]:
            for name in gridded:
                site.values[name] = self._settled(site, call, name, site.values[name])
            call = replace(call, given=[site.values.get(name) for name in node.inputs])
        result = self._own(site, call)
        is_plain = len(node.outputs) == 1 and not node.kind.startswith(OWN_DOMAIN)
        is_gridded = node.place in self._scheme and node.place in self._scheme.region
        if result is None and is_plain and (is_gridded or node.place in self._scheme.curved):
            result = by_importer(call)
        return None if result is None else self._settled(site, call, node.place, result)
