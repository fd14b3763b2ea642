# The generic form.
from libc.stdint cimport int64_t

from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine


# Computes op.body into the held accumulator, from tile `first` on.
cdef extern int choreo_generic(
    Machine *m, Engine *engine, const Op *op, int64_t first
) noexcept nogil
