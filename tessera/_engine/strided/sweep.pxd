# Carrying out a tiling. It allocates nothing and only reads the tiling, so threads may share one.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.strided.kernels cimport StridedRow
from tessera._engine.strided.tiling cimport Tiling


cdef struct Sweep:
    const Tiling *tiling
    char *dst  # the caller's first elements; the operands do not overlap
    const char *src
    StridedRow function  # NULL copies
    void *context
    char *scratch  # worker w has tiling.scratch_bytes at scratch + w * scratch_pitch
    int64_t scratch_pitch
    const volatile int32_t *cancel  # may be NULL
    int64_t tiles, elements  # the workers add what they have done


# False if the cancel flag stopped it short.
cdef extern bint sweep_tiles(Sweep *sweep, int threads) noexcept nogil
