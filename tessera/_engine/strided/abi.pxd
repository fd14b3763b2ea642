# include/tessera.h, as Cython sees it.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_allocator


cdef extern from "tessera.h" nogil:
    enum:
        TSR_OUT_OF_BOUNDS, TSR_READ_ONLY, TSR_SPAN_OVERFLOW, TSR_NOT_INJECTIVE
        TSR_LAYOUT_MISMATCH, TSR_UNSUPPORTED_DTYPE
        TSR_MAX_VIEW_RANK

    ctypedef struct tsr_view:
        void *base
        size_t bytes, offset, element_size
        const int64_t *shape
        const int64_t *strides
        int32_t rank, read_only

    ctypedef struct tsr_strided_options:
        size_t size
        const tsr_allocator *allocator
        const char *kernels
        const volatile int32_t *cancel
        uint64_t budget
        size_t cache_bytes
        int32_t threads

    ctypedef struct tsr_strided_report:
        int64_t tiles, elements
        int32_t route, threads, buffered, streamed

    ctypedef struct tsr_update:
        const void *alpha
        const void *beta
        int32_t dtype, conjugate

    ctypedef void (*tsr_map_function)(
        void *context, void *dst, int64_t dst_stride, const void *src, int64_t src_stride,
        int64_t count,
    ) noexcept nogil

    ctypedef struct tsr_strided_plan:
        pass

    ctypedef struct tsr_strided_info:
        const char *kernels
        const int64_t *shape
        const int64_t *dst_strides
        const int64_t *src_strides
        int64_t tile_rows, tile_columns, tiles
        size_t scratch_bytes
        int32_t rank, route, threads, staged, streamed
