"""No attribute or input of a node goes unread: its rule reads it, it is listed here, or it refuses.

`OnnxCall` notes what a rule asks for. So whatever a later operator set adds is refused by name.
"""

import numpy as np

from tessera._layers import Unsupported
from tessera.importers.onnx._reader import NEWEST_OPSET, OnnxNode, has_default, last_change
from tessera.importers.onnx._rules import OnnxCall

_FLOAT8 = "only for 8-bit floats, which are refused"
_CROPPING = "only for tf_crop_and_resize, which is refused"
_FILLING = "read in the mode constant; no other fills"
_TRAINING = "only for training, which is refused"
_REAL = "the precision of a float runtime; the mean and variance are computed as real numbers"
_NORMS = (
    *("GroupNormalization", "LayerNormalization"),
    *("RMSNormalization", "SimplifiedLayerNormalization"),
)

# By operator, then by an attribute's name or an input's position: why it changes no result.
NO_EFFECT: dict[str, dict[str | int, str]] = {
    "BatchNormalization": {"momentum": _TRAINING},
    "Cast": {"saturate": _FLOAT8, "round_mode": _FLOAT8},
    "CastLike": {"saturate": _FLOAT8, "round_mode": _FLOAT8},
    "Dropout": {"ratio": _TRAINING, "seed": _TRAINING, 1: _TRAINING},
    "Gemm": {"broadcast": "it only permits what is done anyway"},
    "MaxPool": {"storage_order": "only for the indices, which are refused"},
    "Pad": {"value": _FILLING, 2: _FILLING},
    "QuantizeLinear": {"saturate": _FLOAT8},
    "Range": {"stash_type": "only for 16-bit floats, which are refused"},
    "Resize": {"extrapolation_value": _CROPPING, 1: _CROPPING},
    "TopK": {"sorted": "0 allows any order, so also the sorted one"},
    **{kind: {"stash_type": _REAL} for kind in _NORMS},
}
NO_EFFECT_ANYWHERE = {"consumed_inputs": "a hint on reusing memory, in operator set 1"}


def check_version(node: OnnxNode) -> None:
    if node.opset > NEWEST_OPSET and (changed := last_change(node)) > NEWEST_OPSET:
        raise Unsupported(f"operator set {changed} changed it; export with {NEWEST_OPSET}")


def check_all_read(op: OnnxCall) -> None:
    listed = NO_EFFECT.get(op.node.kind, {})
    for name in op.node.attributes:
        passes = name in op.attributes_read or name in listed or name in NO_EFFECT_ANYWHERE
        # ONNX keeps names with two underscores for the notes of tools.
        if not passes and not name.startswith("__") and not has_default(op.node, name):
            raise Unsupported(f'its attribute "{name}" is not supported')
    for index, value in enumerate(op.given):
        is_absent = value is None or (isinstance(value, np.ndarray) and value.size == 0)
        if not is_absent and index not in op.inputs_read and index not in listed:
            raise Unsupported(f"its input {index} is not supported")
