"""Verifies how a GPU kernel's roles share memory and barriers. See docs/kernel-schedules.md."""

from tessera.schedule._builder import Role
from tessera.schedule._index import Index
from tessera.schedule._lower import Lowering
from tessera.schedule._model import Barrier, Layout, Region
from tessera.schedule._schedule import Schedule
from tessera.schedule._targets import TARGETS, Target
from tessera.schedule._triton import assert_proved, assume_gpu, compile_triton, from_triton

__all__ = [
    "TARGETS",
    "Barrier",
    "Index",
    "Layout",
    "Lowering",
    "Region",
    "Role",
    "Schedule",
    "Target",
    "assert_proved",
    "assume_gpu",
    "compile_triton",
    "from_triton",
]
