"""Copies and updates between arrays of any rank and strides, near the speed of memcpy.

An operand is a numpy array, a buffer or a CPU DLPack tensor. Where operands overlap, the result is
as if the source had been read first. A refused call has written nothing. `threads=None` is the CPUs
that this process may use; small work stays serial.
"""

from tessera.strided._operations import (
    Run,
    concatenate,
    copy,
    dynamic_update,
    last_run,
    reverse,
    scatter_add,
    slice,
    transpose,
    update,
)
from tessera.strided._plans import CopyPlan, UpdatePlan

__all__ = [
    "CopyPlan",
    "Run",
    "UpdatePlan",
    "concatenate",
    "copy",
    "dynamic_update",
    "last_run",
    "reverse",
    "scatter_add",
    "slice",
    "transpose",
    "update",
]
