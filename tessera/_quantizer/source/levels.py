"""Another tool's quantisation, undone: each tensor of levels gives way to the floats that it means.

Weights keep the rounding that they have. Activations lose theirs.
"""

import math
from dataclasses import replace

import numpy as np

from tessera._arrays import Array
from tessera._layers.values import RANGES, storage
from tessera._quantizer.source.building import operands
from tessera._quantizer.source.draft import Draft, Operand
from tessera._quantizer.source.inference import Unknown
from tessera._quantizer.source.plain import as_float
from tessera.importers.onnx.extension import MICROSOFT, Body, OnnxNode, axis_in, type_name

_DYNAMIC = "DynamicQuantizeLinear"
_PACKED = "__levels"  # an attribute: the type of levels of under 8 bits, which arrays do not tell
# They give the same floats whether they come before dequantising or after it.
_MOVES = (
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split", "Expand"),
    *("Gather", "Tile", "MaxPool", "Resize", "DepthToSpace", "SpaceToDepth"),
)
_MEANS = ("AveragePool", "GlobalAveragePool", "ReduceMean")
_ANY = -math.inf, math.inf
_ENDS = {
    **dict.fromkeys(("Relu", "Exp", "Sqrt", "Abs"), (0.0, math.inf)),
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax"), (0.0, 1.0)),
    **dict.fromkeys(("Erf", "Tanh"), (-1.0, 1.0)),
}


def with_packed_types(body: Body) -> Body:
    def noted(node: OnnxNode) -> OnnxNode:
        index = {"QuantizeLinear": 2, "GatherBlockQuantized": 0}.get(
            node.kind.removeprefix(MICROSOFT)
        )
        said = None if index is None else body.declared.get(operands(node, 3)[index])
        if said is None or storage(said.dtype) == said.dtype:
            return node
        return replace(node, attributes=node.attributes | {_PACKED: said.dtype})

    return replace(body, nodes=[*map(noted, body.nodes)])


def spread(parameter: Array, shape: tuple[int, ...], axis: int, block: int = 0) -> Array:
    """A scale or a zero point, in a shape that broadcasts."""
    if parameter.size == 1:
        return parameter.reshape(())
    axis = axis_in(axis, len(shape))
    if block:
        return np.take(parameter, np.arange(shape[axis]) // block, axis)
    return (
        parameter.reshape(-1, *[1] * (len(shape) - 1 - axis)) if parameter.ndim == 1 else parameter
    )


class _Grid:
    """What levels mean: (level - zero) * scale."""

    def __init__(self, draft: Draft, scale: str, zero: str, axis: int, block: int = 0) -> None:
        self.scale = draft.array(scale) if scale else np.ones((), np.float32)
        self.zero = (draft.array(zero) if zero else np.zeros(())).astype(np.float32)
        self._axis, self._block = axis, block
        self.is_uniform = self.scale.size == self.zero.size == 1

    def over(self, draft: Draft, x: str) -> tuple[Array, Array]:
        """Its scale and its zero point, to broadcast with a tensor."""
        known = () if self.is_uniform else draft.shape(x)
        shape = tuple(size if isinstance(size, int) else 1 for size in known)
        if self._block and shape != known:
            raise Unknown
        scale, zero = (spread(it, shape, self._axis, self._block) for it in (self.scale, self.zero))
        return scale, zero


def _grid_of(draft: Draft, node: OnnxNode) -> _Grid:
    _, scale, zero = operands(node, 3)
    said = node.attributes
    return _Grid(draft, scale, zero, said.get("axis", 1), said.get("block_size", 0))


def _affine(draft: Draft, x: str, scale: Array, offset: Array) -> str:
    x = x if (scale == 1).all() else draft.add("Mul", x, scale)
    return draft.add("Add", x, offset) if offset.any() else x


def _ends(draft: Draft, x: str, depth: int = 6) -> tuple[float, float]:
    """Bounds of a tensor that follow from the last operators on the way to it."""
    if x in draft.constants and draft.array(x).size:
        return float(draft.array(x).min()), float(draft.array(x).max())
    if not depth or not (node := draft.maker(x)):
        return _ANY
    first, second, third = operands(node, 3)
    if node.kind in (*_MOVES, *_MEANS):
        return _ends(draft, first, depth - 1)
    if node.kind == "Pad" and (not third or draft.scalar(third) == 0):
        low, high = _ends(draft, first, depth - 1)
        return min(low, 0), max(high, 0)
    if node.kind in ("Add", "Concat"):
        lows, highs = zip(*(_ends(draft, name, depth - 1) for name in node.inputs), strict=True)
        return (sum(lows), sum(highs)) if node.kind == "Add" else (min(lows), max(highs))
    if node.kind == "Clip":
        return _ends(draft, second, 0)[0], _ends(draft, third, 0)[1]
    is_square = (node.kind, draft.scalar(second)) == ("Pow", 2) or (node.kind, first) == (
        "Mul",
        second,
    )
    return (0, math.inf) if is_square else _ENDS.get(node.kind, _ANY)


def _saturated(draft: Draft, quantizer: OnnxNode, grid: _Grid) -> str:
    """A quantiser's input, with the activation that its range may stand for.

    Tools drop a Relu or a Clip that saturation makes needless. Any other range only says what
    calibration saw, but for a convolution's, which training may have clipped to.
    """
    x, _, zero = operands(quantizer, 3)
    named = type_name(quantizer.attributes.get("output_dtype") or 2)
    dtype = quantizer.attributes.get(_PACKED) or (draft.facts(zero).dtype if zero else named)
    least, most = _ends(draft, x)
    if not grid.is_uniform or dtype not in RANGES or least >= 0 or (least, most) == (-1, 1):
        return x
    step = grid.scale.item()
    low, high = ((level - grid.zero.item()) * step for level in RANGES[dtype])
    is_unit = max(abs(low + 1), abs(high - 1)) <= 1.01 * step
    if low == 0 or is_unit or draft.maker(x, "Conv", "ConvTranspose"):
        return draft.add("Clip", x, low, high)
    return x


def _origin(draft: Draft, x: str) -> str:
    while node := draft.maker(x, *_MOVES, "Concat", "Pad"):
        x = node.inputs[0]
    return x


def _is_levels(draft: Draft, x: str) -> bool:
    """Whether a tensor comes from a quantiser."""
    return draft.maker(_origin(draft, x), "QuantizeLinear", _DYNAMIC) is not None


def _is_from_floats(draft: Draft, x: str) -> bool:
    return _is_levels(draft, x) or _origin(draft, x) in draft.constants


def _real(draft: Draft, x: str, grid: _Grid) -> str:
    """The floats that a tensor of levels means."""
    node = draft.maker(x)
    if x in draft.constants:
        scale, zero = grid.over(draft, x)
        return draft.tensor((draft.array(x).astype(np.float32) - zero) * scale)
    is_plain = grid.is_uniform and (grid.scale > 0).all()
    if node and node.kind in _MOVES and is_plain and _is_from_floats(draft, x):
        moved = draft.add_like(node, _real(draft, node.inputs[0], grid), *node.inputs[1:])
        return moved[node.outputs.index(x)]
    if node and node.kind == "Concat" and grid.is_uniform:
        return draft.add_like(node, *(_real(draft, name, grid) for name in node.inputs))[0]
    if node and node.kind == "Pad" and grid.is_uniform and len(node.inputs) > 1:
        data, pads, fill, axes = operands(node, 4)
        fill = _real(draft, fill or draft.tensor(0), grid)
        return draft.add_like(node, _real(draft, data, grid), pads, fill, *filter(None, [axes]))[0]
    scale, zero = grid.over(draft, x)
    if node and node.kind == _DYNAMIC:  # its scale is taken to be 1, and its zero point 0
        return _affine(draft, node.inputs[0], scale, np.asarray(-zero * scale))
    if node and node.kind == "QuantizeLinear":
        own = _grid_of(draft, node)
        step, origin = own.over(draft, x)
        floats = _saturated(draft, node, own)
        return _affine(draft, floats, np.asarray(scale / step), np.asarray((origin - zero) * scale))
    return _affine(draft, as_float(draft, x), scale, np.asarray(-zero * scale))


def _integer_product(draft: Draft, node: OnnxNode) -> str | None:
    """In floats, which the Cast and the scales after it take as they took its integers."""
    a, b, a_zero, b_zero = operands(node, 4)
    if not (_is_levels(draft, a) or _is_levels(draft, b)):
        return None
    axes = (1, 0) if node.kind == "ConvInteger" else (-2, -1)
    left = _real(draft, a, _Grid(draft, "", a_zero, axes[0]))
    right = _real(draft, b, _Grid(draft, "", b_zero, axes[1]))
    return draft.add_like(replace(node, kind=node.kind.removesuffix("Integer")), left, right)[0]


def undo(draft: Draft, node: OnnxNode) -> str | list[Operand] | None:
    if node.kind == "DequantizeLinear":
        return _real(draft, node.inputs[0], _grid_of(draft, node))
    if node.kind == _DYNAMIC:
        return [node.outputs[0], 1.0, np.zeros((), np.uint8)]
    if node.kind in ("MatMulInteger", "ConvInteger"):
        return _integer_product(draft, node)
    return None


def _unpacked(packed: Array, bits: int, rows: int) -> Array:
    """Each row's numbers, of which a byte holds the earliest in its lowest bits."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    return np.reshape((packed.reshape(rows, -1, 1) >> shifts) & (2**bits - 1), (rows, -1))


def _blocked_matmul(draft: Draft, node: OnnxNode) -> str | None:
    x, packed, scales, zeros, groups, bias = operands(node, 6)
    depth, count, block = (node.attributes[name] for name in ("K", "N", "block_size"))
    if (bits := node.attributes.get("bits", 4)) not in (2, 4, 8):
        return None
    levels = _unpacked(draft.array(packed), bits, count)[:, :depth].astype(np.float32)
    blocks = draft.array(groups)[:depth] if groups else np.arange(depth) // block
    if not zeros:
        levels -= 2 ** (bits - 1)
    elif draft.array(zeros).dtype == np.uint8:
        levels -= _unpacked(draft.array(zeros), bits, count)[:, blocks]
    else:
        levels -= draft.array(zeros).reshape(count, -1)[:, blocks]
    levels *= draft.array(scales).reshape(count, -1)[:, blocks]
    result = draft.add("MatMul", x, levels.T)
    return draft.add("Add", result, bias) if bias else result


def _blocked_gather(draft: Draft, node: OnnxNode) -> str:
    (name, indices, scales, zeros), said = operands(node, 4), node.attributes
    table, scale = draft.array(name), draft.array(scales)
    zero = draft.array(zeros) if zeros else np.zeros(())
    if table.dtype == np.uint8 and not said.get(_PACKED):  # bytes that hold several levels
        bits, rows = said.get("bits", 4), table[..., 0].size
        table = _unpacked(table, bits, rows).reshape(*table.shape[:-1], -1)
        zero = np.asarray(2 ** (bits - 1))
        if zeros:
            zero = _unpacked(draft.array(zeros), bits, rows)[:, : scale.shape[-1]].reshape(
                scale.shape
            )
    where = table.shape, said.get("quantize_axis", 1), said.get("block_size", 128)
    floats = (table - spread(zero.astype(np.float32), *where)) * spread(scale, *where)
    return draft.add("Gather", floats, indices, axis=said.get("gather_axis", 0))


def unpack(draft: Draft, node: OnnxNode) -> str | None:
    """ONNX Runtime's operators on weights that are quantised in blocks."""
    if node.kind == MICROSOFT + "MatMulNBits":
        return _blocked_matmul(draft, node)
    if node.kind == MICROSOFT + "GatherBlockQuantized":
        return _blocked_gather(draft, node)
    return None
