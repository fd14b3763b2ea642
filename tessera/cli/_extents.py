"""What the commands need for a model with extents."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

from tessera._native import Refusal
from tessera.ops import Extent, Model, Node, Port, Size


def is_open(port: Port) -> bool:
    return any(isinstance(size, Size) for size in port.shape)


def shape_at(shape: Sequence[int], values: Mapping[str, int]) -> list[int]:
    return [size.at(values) if isinstance(size, Size) else size for size in shape]


def formulas(shape: Sequence[int]) -> list[int | str]:
    """For JSON: an open axis is its formula, such as "2*tokens"."""
    return [repr(size) if isinstance(size, Size) else size for size in shape]


def describe(extent: Extent) -> str:
    if extent.total_of:
        return f"{extent.name}: the total of {extent.total_of}, up to {extent.most:,}"
    return f"{extent.name}: {extent.least:,} to {extent.most:,}"


def sized_for(port: Port, count: int, name: str) -> Port:
    """The input with the shape in which it holds `count` elements of a file that has no shape."""
    fixed = [size for size in port.shape if not isinstance(size, Size)]
    title = f'input "{port.name}" of shape {list(port.shape)}'
    if len(fixed) < len(port.shape) - 1:
        message = f"{name} does not say the open sizes of {title}; give it as .npy or nested lists"
        raise Refusal("shape_mismatch", message)
    size, rest = divmod(count, math.prod(fixed) or 1)
    if rest:
        raise Refusal(
            "shape_mismatch", f"{name} holds {count:,} elements, which do not fill {title}"
        )
    shape = tuple(size if isinstance(it, Size) else it for it in port.shape)
    return dataclasses.replace(port, shape=shape)


def for_a_picture(port: Port) -> Port:
    """A batch of one, and any other open axis at its most."""
    shape = [int(size) for size in port.shape]
    if len(shape) > 2 and isinstance(port.shape[0], Size):
        shape[0] = 1
    return dataclasses.replace(port, shape=tuple(shape))


def chosen(model: Model, given: Sequence[str], shown: Mapping[str, int]) -> dict[str, int]:
    """Each extent's value in one run: from NAME=VALUE, else as `shown`, else the most that fits.

    A total is by default that of a first run.
    """
    values = dict(shown)
    for text in given:
        name, _, value = text.rpartition("=")
        if name not in model.extents or not value.isdecimal() or len(value) > 10:
            message = f"--extent {text} is not NAME=VALUE, with a name among {list(model.extents)}"
            raise Refusal("invalid_argument", message)
        values[name] = int(value)
    for name, it in model.extents.items():
        totals = [other for other in model.extents.values() if other.total_of == name]
        most = min([it.most, *(values.get(other.name, other.most) for other in totals)])
        least = values[it.total_of] if it.total_of else it.least
        if not least <= values.setdefault(name, least if it.total_of else most) <= it.most:
            message = f'extent "{name}" is {values[name]:,}, outside [{least:,}, {it.most:,}]'
            raise Refusal("invalid_argument", message)
    return {name: values[name] for name in model.extents}


def multiply_adds(model: Model, node: Node, values: Mapping[str, int]) -> int:
    """A node's own count is that of the largest run."""
    summed = {"matmul": (0, -1), "attention": (1, 0)}  # an operand and its axis
    sizes = list(node.shape)
    if node.op in summed:
        operand, axis = summed[node.op]
        sizes.append(model.nodes[node.operands[operand]].shape[axis])
    greatest = math.prod(map(int, sizes))
    return node.multiply_adds * math.prod(shape_at(sizes, values)) // (greatest or 1)
