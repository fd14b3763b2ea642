# The meaning of the machine: what one step does, and how it is taken back.
from libc.stdint cimport int32_t

from tessera._engine.explore.state cimport Explorer


# Links the operations of a valid machine.
cdef extern int explorer_prepare(Explorer *x) noexcept nogil

cdef extern void run_restart(Explorer *x) noexcept nogil

# Makes a ready, enabled operation happen, and reports the faults that need only this step. The
# operations that it makes ready are the last in `ready`; it returns how many they are.
cdef extern int32_t run_step(Explorer *x, int32_t op) noexcept nogil
cdef extern void run_undo(Explorer *x) noexcept nogil
