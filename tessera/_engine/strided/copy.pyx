from libc.stdint cimport int64_t

from tessera._engine.base.arena cimport Arena, arena_take
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.strided.kernels cimport strided_kernels
from tessera._engine.strided.layout cimport PairedLayout, compress_layout
from tessera._engine.strided.sweep cimport Sweep, sweep_tiles
from tessera._engine.strided.tiling cimport DEFAULT_CACHE, LEAN_WORDS, Tiling, choose_tiling


cdef const Tiling *strided_prepare(
    Arena *arena, int rank, const int64_t *extents, const int64_t *dst_strides,
    const int64_t *src_strides, int64_t element_size, const KernelSet *kernels,
) noexcept nogil:
    cdef Tiling *tiling = <Tiling *>arena_take(arena, 1, sizeof(Tiling))
    cdef PairedLayout layout
    if tiling:
        compress_layout(&layout, rank, extents, dst_strides, src_strides, element_size,
                        element_size)
        choose_tiling(tiling, &layout, strided_kernels(kernels), True, DEFAULT_CACHE, False)
    return tiling


cdef void strided_run(
    const Tiling *plan, void *dst, const void *src, char *scratch, int64_t scratch_pitch,
    int threads,
) noexcept nogil:
    cdef Sweep sweep = Sweep(
        plan, <char *>dst, <const char *>src, NULL, NULL, scratch, scratch_pitch, NULL, 0, 0
    )
    sweep_tiles(&sweep, threads)


cdef void strided_copy(
    void *dst, const int64_t *dst_strides, const void *src, const int64_t *src_strides, int rank,
    const int64_t *extents, int64_t element_size, const KernelSet *kernels,
) noexcept nogil:
    cdef int64_t scratch[LEAN_WORDS]
    cdef PairedLayout layout
    cdef Tiling tiling
    compress_layout(&layout, rank, extents, dst_strides, src_strides, element_size, element_size)
    choose_tiling(&tiling, &layout, strided_kernels(kernels), True, DEFAULT_CACHE, True)
    strided_run(&tiling, dst, src, <char *>scratch, 0, 1)
