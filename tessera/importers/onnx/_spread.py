"""Constants that repeat along open axes. They stay constants while elementwise nodes take them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tessera._arrays import Array
from tessera._layers.movement import expanded
from tessera._layers.sizes import is_open, same_shape
from tessera._layers.values import Shape, Weights, is_constant
from tessera.ops import Graph


@dataclass(frozen=True, eq=False)
class Spread:
    """A constant that is broadcast to an open shape."""

    constant: Array | Weights
    shape: Shape


def spread(g: Graph, value: Any, shape: Sequence[int]) -> Any:
    """Any value, broadcast to any shape."""
    if not is_open(*shape):
        return expanded(g, value, shape)
    if is_constant(value):
        return Spread(value, tuple(shape))
    return value if same_shape(value.shape, shape) else expanded(g, value, shape)
