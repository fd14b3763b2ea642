"""Reads a DLPack capsule. numpy's own reader lacks bfloat16, and before 2.3 is always read-only."""

import ctypes
from typing import Any

import numpy as np

from tessera._arrays import Array
from tessera._extras import bfloat16
from tessera._native import Refusal

_CPU_DEVICES = (1, 3, 11)  # plain memory, and that pinned by CUDA or ROCm
_KINDS = {0: "i", 1: "u", 2: "f", 5: "c", 6: "b"}
_BFLOAT = 4
_READ_ONLY, _IS_COPIED = 1, 2


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _DLTensor),
    )


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Loan:
    """Keeps the capsule, unconsumed, so that its own destructor ends the loan."""

    def __init__(self, capsule: object, interface: dict[str, Any]) -> None:
        self.capsule = capsule
        self.__array_interface__ = interface


def _export(value: Any, role: str) -> object:
    try:
        if value.__dlpack_device__()[0] not in _CPU_DEVICES:
            raise BufferError("it is not in the CPU's memory")
        if getattr(value, "is_neg", bool)():
            raise BufferError("its negation is pending; call resolve_neg")
        try:
            return value.__dlpack__(max_version=(1, 0))
        except TypeError:
            return value.__dlpack__()
    except (BufferError, RuntimeError, ValueError, AttributeError) as cause:
        raise Refusal("invalid_argument", f"the {role} cannot be lent: {cause}") from cause


def _dtype(tensor: _DLTensor, role: str) -> np.dtype[Any]:
    if (tensor.code, tensor.bits, tensor.lanes) == (_BFLOAT, 16, 1):
        return bfloat16()
    if tensor.bits % 8 or tensor.bits == 0 or tensor.lanes == 0:
        raise Refusal("unsupported_dtype", f"the {role}'s elements are not whole bytes")
    size = tensor.bits // 8 * tensor.lanes
    name = f"{_KINDS.get(tensor.code)}{size}"
    if tensor.lanes == 1 and tensor.code in _KINDS and name != "c4":
        return np.dtype(name)
    return np.dtype([(f"dlpack_{tensor.code}_{tensor.bits}", f"V{size}")])


def borrow(value: Any, role: str) -> Array:
    capsule = _export(value, role)
    name, flags = _name(capsule), 0
    if name == b"dltensor":
        tensor = _DLTensor.from_address(_pointer(capsule, name))
    else:
        managed = _Versioned.from_address(_pointer(capsule, b"dltensor_versioned"))
        if managed.version[0] != 1:
            raise Refusal("unsupported", f"the {role} uses DLPack {managed.version[0]}, not 1")
        tensor, flags = managed.tensor, managed.flags
    dtype, shape = _dtype(tensor, role), tuple(tensor.shape[: tensor.rank])
    if 0 in shape:
        return np.empty(shape, dtype)
    steps = tensor.strides[: tensor.rank] if tensor.strides else None
    interface = {
        "version": 3,
        "shape": shape,
        "typestr": f"|V{dtype.itemsize}",
        "strides": tuple(step * dtype.itemsize for step in steps) if steps else None,
        # Writing to a copy would be lost.
        "data": (tensor.data + tensor.byte_offset, bool(flags & (_READ_ONLY | _IS_COPIED))),
    }
    return np.asarray(_Loan(capsule, interface)).view(dtype)
