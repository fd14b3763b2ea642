"""A decoder as training leaves it: float weights, and the float64 pass that calibrates them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._native import Refusal
from tessera.codecs import _synth
from tessera.codecs._synth import SynthLayer

_GEOMETRY = ("type", "stride", "padding", "output_padding", "relu")


def invalid(message: str) -> Refusal:
    return Refusal("invalid_argument", message)


def floats(value: Any, what: str) -> Array:
    """An array or a PyTorch tensor, on any device and of any type, as finite float64."""
    if hasattr(value, "detach"):
        value = value.detach().cpu().double().numpy()
    try:
        array = np.asarray(value, np.float64)
    except (TypeError, ValueError):
        raise invalid(f"{what} is not an array of numbers") from None
    if not np.isfinite(array).all():
        raise invalid(f"{what} holds NaN or an infinity")
    return array


def _from_state_dict(state: Mapping[str, Any], layers: Sequence[Any]) -> list[tuple[Any, Any]]:
    prefixes = [key.removesuffix("weight") for key in state if key.rpartition(".")[2] == "weight"]
    if any("name" in layer for layer in layers):
        chosen = [f"{layer.get('name')}." for layer in layers]
        for index, prefix in enumerate(chosen):
            if prefix not in prefixes:
                known = ", ".join(known[:-1] for known in prefixes)
                raise invalid(f"layers[{index}] needs a name out of the state dict's: {known}")
        prefixes = chosen
    elif rest := set(state) - {p + role for p in prefixes for role in ("weight", "bias")}:
        message = f'the state dict\'s "{min(rest)}" is no weight or bias of a convolution'
        raise invalid(f'{message}; fold it into one, or give each layer its "name"')
    return [(state[f"{prefix}weight"], state.get(f"{prefix}bias")) for prefix in prefixes]


def _layer(given: Mapping[str, Any], weights: Any, bias: Any, place: str) -> SynthLayer:
    if unknown := given.keys() - {*_GEOMETRY, "name"}:
        raise invalid(f'{place} has "{min(unknown)}"; it takes name, {", ".join(_GEOMETRY)}')
    weights = floats(weights, f"the weight of {place}")
    if weights.ndim != 4 or weights.shape[2] != weights.shape[3] or not weights.size:
        message = f"the weight of {place} is {list(weights.shape)}, not that of a square 2-D kernel"
        raise Refusal("shape_mismatch", message)
    weights = weights.transpose((0, 2, 3, 1) if given.get("type") == "conv" else (1, 2, 3, 0))
    fields = {name: given[name] for name in _GEOMETRY if name in given}
    for name, value in fields.items():
        if isinstance(value, tuple | list) and len(value) == 2 and value[0] == value[1]:
            fields[name] = value[0]  # as a PyTorch module holds it
    fields |= {name: it.item() for name, it in fields.items() if isinstance(it, np.generic)}
    unit = {"in_ch": 1, "out_ch": 1, "kernel": 1, "weights": [0], "bias": [0]}
    geometry = _synth.read_layer(fields | unit, place)
    outputs, kernel, _, inputs = weights.shape
    bias = np.zeros(outputs) if bias is None else floats(bias, f"the bias of {place}")
    if bias.shape != (outputs,):
        message = f"the bias of {place} is {list(bias.shape)}, but as a {geometry.type} it has"
        raise Refusal("shape_mismatch", f"{message} {outputs} output channels")
    return dataclasses.replace(
        geometry, in_ch=inputs, out_ch=outputs, kernel=kernel, weights=weights, bias=bias
    )


def read_layers(weights: Any, layers: Sequence[Mapping[str, Any]]) -> list[SynthLayer]:
    """Layers whose weights and biases are floats."""
    if not isinstance(layers, Sequence) or not all(isinstance(it, Mapping) for it in layers):
        raise invalid('layers is a list of mappings such as {"type": "conv", "padding": 1}')
    pairs: Sequence[Sequence[Any]]
    if isinstance(weights, Mapping):
        pairs = _from_state_dict(weights, layers)
    elif isinstance(weights, Sequence):
        pairs = [
            it if isinstance(it, tuple | list) and len(it) == 2 else (it, None) for it in weights
        ]
    else:
        kind = type(weights).__name__
        raise invalid(f"weights is a state dict or a list of (weight, bias), not {kind}")
    if len(pairs) != len(layers) or not pairs:
        raise invalid(f"there are {len(pairs)} weights for {len(layers)} layers")
    return [
        _layer(layers[i], weight, bias, f"layers[{i}]") for i, (weight, bias) in enumerate(pairs)
    ]


def forward(layer: SynthLayer, x: Array, place: str) -> Array:
    """One layer on [S, S, C], with no shift and no clamp."""
    if x.shape[2] != layer.in_ch:
        message = f"{place} takes {layer.in_ch} channels, and gets {x.shape[2]}"
        raise Refusal("shape_mismatch", message)
    side, step, pad = layer.output_side(len(x), place), layer.stride, layer.padding
    y = np.tile(layer.bias, (side, side, 1))
    # Position i of the coarse grid meets position i * stride + tap - padding of the fine one.
    coarse, fine = (side, len(x)) if layer.type == "conv" else (len(x), side)
    spans = []
    for tap in range(layer.kernel):
        first = max(0, -((tap - pad) // step))
        count = min(coarse, (fine - 1 + pad - tap) // step + 1) - first
        if count > 0:
            start = first * step + tap - pad
            both = slice(first, first + count), slice(start, start + count * step, step)
            spans.append((tap, *(both if layer.type == "conv" else both[::-1])))
    for u, rows, source_rows in spans:
        for v, columns, source_columns in spans:
            y[rows, columns] += x[source_rows, source_columns] @ layer.weights[:, u, v].T
    return np.maximum(y, 0) if layer.relu else y
