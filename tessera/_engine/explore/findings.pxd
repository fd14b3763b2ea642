# Findings. Each is made from the current run, with the part of it that leads to the fault.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.explore.state cimport Explorer


cdef extern void report_fault(
    Explorer *x, int kind, int32_t op, int32_t other, int64_t value
) noexcept nogil

# Reports a race for each ready access that conflicts with the ready operation `op`.
cdef extern void report_races_with(Explorer *x, int32_t op) noexcept nogil

# Needs a run in which something is ready and nothing is enabled.
cdef extern void report_hang(Explorer *x) noexcept nogil
