# One call of the ABI: its options, what it does to each element, and the memory that it borrows.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.strided.abi cimport tsr_strided_options, tsr_strided_report, tsr_update
from tessera._engine.strided.kernels cimport StridedFactors, StridedKernels, StridedRow
from tessera._engine.strided.layout cimport PairedLayout
from tessera._engine.strided.tiling cimport Tiling
from tessera._engine.strided.views cimport View


cdef struct Mover:  # may be copied while it holds no memory
    tsr_strided_options options
    const StridedKernels *kernels
    int64_t cache
    StridedRow function  # NULL copies
    bint maps  # `function` is the caller's, and takes `context` in place of `factors`
    void *context
    StridedFactors factors
    int dtype  # of an update; otherwise 0
    Arena arena
    char *scratch
    int64_t scratch_bytes
    tsr_strided_report report


# Starts as a copy. Whatever this returns, end with mover_close.
cdef extern int mover_open(
    Mover *mover, const tsr_strided_options *options, tsr_error *error
) noexcept nogil
cdef extern int mover_close(Mover *mover, int status, tsr_strided_report *report) noexcept nogil
cdef extern int mover_set_update(
    Mover *mover, const tsr_update *update, tsr_error *error
) noexcept nogil

# Refuses element sizes that do not suit the operation, and more elements than the budget.
cdef extern int mover_admits(
    const Mover *mover, const View *dst, const View *src, int64_t count, tsr_error *error
) noexcept nogil

# The threads worth using on this tiling.
cdef extern int mover_threads(const Mover *mover, const Tiling *tiling) noexcept nogil

# Chooses a tiling and finds its scratch. Short of memory, it settles for a lean one.
cdef extern void mover_tile(Mover *mover, Tiling *tiling, const PairedLayout *layout) noexcept nogil

# Without enough scratch in the mover, the tiling must be lean, and runs on the calling thread.
cdef extern int mover_sweep(
    Mover *mover, const Tiling *tiling, char *dst, const char *src, tsr_error *error
) noexcept nogil

# Points `src` at a copy of its elements, which lives as long as the mover.
cdef extern int mover_buffer(Mover *mover, View *src, tsr_error *error) noexcept nogil

# Everything for one pair of views: the checks, the buffer if they overlap, and the move.
cdef extern int mover_move(
    Mover *mover, const View *dst, View *src, tsr_error *error
) noexcept nogil
