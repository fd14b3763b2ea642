"""Batch norms, constant scales and offsets, and zero padding, folded into the layer beside them."""

import numpy as np

from tessera._arrays import Array
from tessera._quantizer.source.building import (
    LINEAR,
    NORM,
    RESHAPES,
    either_way,
    inverse,
    operands,
    padded,
    permutation,
)
from tessera._quantizer.source.draft import Draft
from tessera._quantizer.source.inference import Unknown
from tessera._quantizer.source.sizes import product
from tessera.importers.onnx.extension import OnnxNode

_CONVS = ("Conv", "ConvTranspose")


def _along(array: Array, axis: int, count: int) -> Array:
    """One number for each channel, of an array that varies along no other axis."""
    if array.size != array.shape[axis] or array.size not in (1, count):
        raise Unknown
    return np.broadcast_to(array.ravel(), count)


def _scaled(layer: OnnxNode, weights: Array, scale: Array) -> Array:
    if (scale == 1).all():
        return weights
    if layer.kind != "ConvTranspose":
        return np.asarray(weights * scale.reshape(-1, *[1] * (weights.ndim - 1)))
    groups = layer.attributes.get("group", 1)
    grouped = weights.reshape(groups, len(weights) // groups, weights.shape[1], -1)
    return np.reshape(grouped * scale.reshape(groups, 1, -1, 1), weights.shape)


def _into_layer(draft: Draft, layer: OnnxNode, scale: Array, offset: Array) -> str:
    x, name, bias = operands(layer, 3)
    weights = draft.array(name)
    count = len(weights)
    if layer.kind == "ConvTranspose":
        count = weights.shape[1] * layer.attributes.get("group", 1)
    axis = 1 if layer.kind in _CONVS else -1
    scale, offset = (_along(array, axis, count) for array in (scale, offset))
    offset = draft.array(bias) * scale + offset if bias else offset
    return draft.add_like(layer, x, _scaled(layer, weights, scale), offset)[0]


def _before(draft: Draft, view: OnnxNode, array: Array) -> Array:
    """A constant that meets the result of a view, as it would meet its input."""
    if view.kind == "Transpose":
        return array.transpose(inverse(permutation(draft, view)))
    before, after = draft.shape(view.inputs[0]), draft.shape(view.outputs[0])
    if array.size == 1:
        return array.reshape((1,) * len(before))
    first = next(axis for axis, size in enumerate(array.shape) if size != 1)
    for start in range(first, -1, -1):  # the axes from there on may be the input's last one
        sizes = [size for size in after[start:] if isinstance(size, int)]
        if len(sizes) == len(after) - start and (product(sizes),) == before[-1:]:
            if any(n not in (1, size) for n, size in zip(array.shape[start:], sizes, strict=True)):
                break  # the constant is larger than the tensor
            return padded(np.broadcast_to(array, [1] * start + sizes).ravel(), len(before))
    raise Unknown


def _folded(draft: Draft, x: str, scale: Array, offset: Array) -> str:
    """x * scale + offset, with no node of its own."""
    node = draft.maker(x, LINEAR, NORM, *_CONVS, "Transpose", *RESHAPES)
    if node is None or not draft.has_one_reader(x):
        raise Unknown
    if node.kind in (LINEAR, NORM, *_CONVS):
        return _into_layer(draft, node, scale, offset)
    inner = _folded(draft, node.inputs[0], *(_before(draft, node, it) for it in (scale, offset)))
    return draft.add_like(node, inner, *node.inputs[1:])[0]


def _applied(draft: Draft, x: str, scale: Array, offset: Array) -> str:
    rank = max(scale.ndim, offset.ndim)
    if rank > 1 or draft.facts(x).shape is not None or draft.maker(x, *_CONVS):
        layer = draft.maker(x, *_CONVS)
        rank = len(draft.shape(layer.inputs[1] if layer else x))
    scale, offset = padded(scale, max(rank, 1)), padded(offset, max(rank, 1))
    if scale.size == offset.size == 1 and (scale.item(), offset.item()) == (1, 0):
        return x
    if not np.isfinite(scale).all() or not (np.abs(offset) < np.inf).all():
        raise Unknown
    return _folded(draft, x, scale, offset)


def fold(draft: Draft, node: OnnxNode) -> str | None:
    if node.kind not in ("Add", "Sub", "Mul", "Div"):
        return None
    one, zero = np.ones((), np.float32), np.zeros((), np.float32)
    for x, other in either_way(node):
        if other in draft.constants and (c := draft.array(other)).dtype == np.float32:
            if node.kind in ("Add", "Sub"):
                return _applied(draft, x, one, c if node.kind == "Add" else np.asarray(-c))
            return _applied(draft, x, c if node.kind == "Mul" else np.asarray(one / c), zero)
    return None


def spell_batch_norm(draft: Draft, node: OnnxNode) -> str | None:
    """As a Mul and an Add. Its mean and variance may be computed, as in a layer norm of Keras."""
    said = node.attributes
    if node.kind != "BatchNormalization" or said.get("training_mode") or not said.get("spatial", 1):
        return None
    x, *parameters = node.inputs
    shape = [-1] + [1] * (len(draft.shape(x)) - 2)
    gain, bias, mean, variance = (draft.add("Reshape", name, shape) for name in parameters)
    spread = draft.add("Sqrt", draft.add("Add", variance, said.get("epsilon", 1e-5)))
    scale = draft.add("Div", gain, spread)
    offset = draft.add("Sub", bias, draft.add("Mul", mean, scale))
    return draft.add("Add", draft.add("Mul", x, scale), offset)


def fold_padding(draft: Draft, node: OnnxNode) -> str | None:
    if node.kind != "Conv" or not (pad := draft.maker(node.inputs[0], "Pad")):
        return None
    x, _, fill, axes = operands(pad, 4)
    value = draft.scalar(fill) if fill else pad.attributes.get("value", 0)
    is_plain = pad.attributes.get("mode", "constant") == "constant" and value == 0 and not axes
    if not is_plain or node.attributes.get("auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
        return None
    pads = np.reshape(draft.query(pad).listed("pads", 1), (2, -1))
    if pads[:, :2].any() or pads.min() < 0:
        return None
    total = pads[:, 2:].ravel() + node.attributes.get("pads", 0)
    attributes = node.attributes | {"auto_pad": "NOTSET", "pads": total.tolist()}
    return draft.add("Conv", x, *node.inputs[1:], **attributes)
