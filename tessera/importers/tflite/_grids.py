"""What kernels assume of their tensors' scales and zero points, where TFLite checks it too."""

from tessera._arrays import dtype_range
from tessera._layers import Unsupported
from tessera.importers.tflite._reader import Slot
from tessera.importers.tflite._rules import QUANTIZED, TfliteCall
from tessera.ops import Tensor

# Builtins that copy values, with the types on which TFLite demands that they keep their meaning.
_COPYING = {
    "CONCATENATION": ("int8",),
    "PADV2": ("int8", "uint8"),
    **dict.fromkeys(("REDUCE_MAX", "REDUCE_MIN"), QUANTIZED),
    **dict.fromkeys(("PACK", "UNPACK"), ("uint8",)),
    **dict.fromkeys(("MIRROR_PAD", "SPACE_TO_BATCH_ND", "BATCH_TO_SPACE_ND"), ("uint8", "int16")),
}
_NEAR = 0.01  # by ratio: TFLite's own checks of a prescribed scale allow less


def _has_one_scale(slot: Slot | None) -> bool:
    return slot is not None and slot.quantized and slot.scales.size == 1 and slot.scales[0] > 0


def _means_the_same(source: Slot, result: Slot) -> bool:
    return all(
        abs((end - source.zero) * source.scale / result.scale + result.zero - end) < 0.5
        for end in dtype_range(source.dtype)
    )


def check_zero_points(op: TfliteCall) -> None:
    """These int16 kernels would drop one."""
    if op.kind in ("EXP", "LOG"):
        is_dropped = op.out.zero != 0
    elif op.kind == "CONCATENATION":
        is_dropped = any(slot.zero != op.out.zero for slot in filter(None, op.operator.inputs))
    else:
        return
    if is_dropped and op.out.dtype == "int16":
        raise Unsupported("an int16 tensor has a zero point, which TFLite refuses too")


def check_copies(op: TfliteCall) -> None:
    if op.kind not in _COPYING or op.out.dtype not in _COPYING[op.kind]:
        return
    copied = op.operator.inputs[2:] if op.kind == "PADV2" else op.operator.inputs
    for source in filter(_has_one_scale, copied):
        for result in filter(_has_one_scale, op.operator.outputs):
            if source and not _means_the_same(source, result):
                raise Unsupported(
                    "it copies values between different scales or zero points, which TFLite "
                    "refuses too"
                )


def prescribed(op: TfliteCall, result: Tensor, scale: float, zero: int) -> Tensor:
    """A result in the steps that the format prescribes, brought to those that the file declares."""
    out = op.out
    if not _has_one_scale(out) or (abs(out.scale / scale - 1) < _NEAR and out.zero == zero):
        return result
    return op.scale(result, scale / out.scale, x_zero=zero, **op.onto_output())
