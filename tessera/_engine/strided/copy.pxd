# How the other engines move data: transpose, slice, reverse, concatenate, and fill or broadcast
# (source strides of 0).
#
# Axes are in row-major order, at most 64. Strides are bytes, of any sign and alignment; NULL
# strides are dense. `dst` and `src` point at the elements whose indices are all 0. An extent of 0
# moves nothing. The caller vouches that the operands are in bounds and do not overlap.
from libc.stdint cimport int64_t

from tessera._engine.base.arena cimport Arena
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.strided.tiling cimport Tiling


# Immutable, so threads may share it. NULL for want of memory. Its `scratch_bytes`, often 0, is what
# each worker of strided_run needs.
cdef extern const Tiling *strided_prepare(
    Arena *arena, int rank, const int64_t *extents, const int64_t *dst_strides,
    const int64_t *src_strides, int64_t element_size, const KernelSet *kernels,
) noexcept nogil

# Allocates nothing. Worker w, below `threads`, uses the cache-line-aligned scratch at
# scratch + w * scratch_pitch. Small work stays on the calling thread.
cdef extern void strided_run(
    const Tiling *plan, void *dst, const void *src, char *scratch, int64_t scratch_pitch,
    int threads,
) noexcept nogil

# Plans and copies on the calling thread, with 32 KiB of its stack. It allocates nothing.
cdef extern void strided_copy(
    void *dst, const int64_t *dst_strides, const void *src, const int64_t *src_strides, int rank,
    const int64_t *extents, int64_t element_size, const KernelSet *kernels,
) noexcept nogil
