# The accumulator and its operations. Each function gives a status.
from libc.stdint cimport int64_t

from tessera._engine.choreo.machine cimport *


# Any operation from OP_ACQUIRE on.
cdef extern int choreo_compute(Machine *m, Engine *engine, const Op *op) noexcept nogil

# Checks that `count` tiles from `first` on exist.
cdef extern int choreo_within_accumulator(
    Machine *m, const Accumulator *held, int64_t first, int64_t count
) noexcept nogil

# Makes a tile ready to take values of this kind: a fresh one is zero, unless it is overwritten.
cdef extern int choreo_prepare_tile(
    Machine *m, Accumulator *held, int tile, bint real, bint adding
) noexcept nogil

cdef extern int choreo_fold_in(Machine *m, Accumulator *held, Fold fold) noexcept nogil
cdef extern int choreo_require_value(Machine *m, const Accumulator *held, int tile) noexcept nogil
cdef extern void choreo_observe_tile(Machine *m, Accumulator *held, int tile) noexcept nogil


cdef inline char *accumulated(const Machine *m, const Accumulator *held, int tile) noexcept nogil:
    return held.data + <int64_t>tile * m.area * 8
