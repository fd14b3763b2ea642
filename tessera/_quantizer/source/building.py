"""Small pieces of graph that several rewrites look for or write."""

from collections.abc import Iterator, Sequence

from tessera._arrays import Array
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import Unknown
from tessera._quantizer.source.sizes import OpenSize, Shape, Size
from tessera.importers.onnx.extension import OWN_DOMAIN, OnnxNode

LINEAR, NORM = OWN_DOMAIN + "Linear", OWN_DOMAIN + "Norm"
ACTIVATE, ATTENTION = OWN_DOMAIN + "Activate", OWN_DOMAIN + "Attention"
RESHAPES = ("Reshape", "Flatten", "Squeeze", "Unsqueeze")
FLOAT32, INT64, BOOL = 1, 7, 9  # in TensorProto.DataType


def operands(node: OnnxNode, count: int) -> tuple[str, ...]:
    """Its first inputs, with "" for each that is left out."""
    return (*node.inputs, *[""] * count)[:count]


def either_way(node: OnnxNode) -> Iterator[tuple[str, str]]:
    """The two operands, and then the other way round if their order does not matter."""
    if len(node.inputs) == 2 and not node.attributes:
        yield node.inputs[0], node.inputs[1]
        if node.kind in ("Add", "Mul", "Max", "Min"):
            yield node.inputs[1], node.inputs[0]


def padded(array: Array, rank: int) -> Array:
    """With the leading axes that broadcasting would give it."""
    if array.ndim > rank:
        raise Unknown
    return array.reshape((1,) * (rank - array.ndim) + array.shape)


def permutation(draft: Draft, node: OnnxNode) -> list[int]:
    """Of a Transpose."""
    return node.attributes.get("perm") or [*reversed(range(len(draft.shape(node.inputs[0]))))]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def transposed(draft: Draft, x: str, order: Sequence[int]) -> str:
    return x if list(order) == sorted(order) else draft.add("Transpose", x, perm=list(order))


def swapped(draft: Draft, x: str) -> str:
    """With its last two axes exchanged."""
    rank = len(draft.shape(x))
    return transposed(draft, x, [*range(rank - 2), rank - 1, rank - 2])


def size_tensor(draft: Draft, size: Size) -> str:
    """A list of one number, read from the earliest tensors that tell it."""
    if isinstance(size, int):
        return draft.tensor([size])
    places = draft.symbols.places
    factors = [OpenSize(1, (symbol,)) for symbol in size.symbols]
    if factors != [size] and all(factor in places for factor in factors):
        total, *others = (size_tensor(draft, factor) for factor in factors)
        for other in others if size.factor == 1 else [*others, draft.tensor([size.factor])]:
            total = draft.add("Mul", total, other)
        return total
    if size not in places:
        raise Unknown
    name, axis = places[size]
    return draft.add("Gather", draft.add("Shape", name), [axis])


def shape_tensor(draft: Draft, shape: Sequence[Size]) -> str:
    fixed = [size for size in shape if isinstance(size, int)]
    if len(fixed) == len(shape):
        return draft.tensor(fixed)
    parts = [size_tensor(draft, size) for size in shape]
    return parts[0] if len(parts) == 1 else draft.add("Concat", *parts, axis=0)


def reshaped(draft: Draft, x: str, shape: Shape) -> str:
    if draft.facts(x).shape == shape:
        return x
    return draft.add("Reshape", x, shape_tensor(draft, shape))
