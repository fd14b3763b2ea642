# csrc/kernels/strided.h, which holds the contracts.
from libc.stdint cimport int64_t

from tessera._engine.base.kernel_sets cimport KernelSet


cdef extern from "kernels/strided.h" nogil:
    enum:
        CACHE_LINE, MAX_WOVEN, STREAM_GRAIN

    ctypedef struct StridedTile:
        char *to
        const char *source "from"
        const int64_t *rows
        const int64_t *segments
        const int64_t *columns
        int64_t row_count, segment_count, run, size, step
        bint prefetch

    ctypedef struct StridedPlane:
        char *to
        const char *source "from"
        int64_t count[2]
        int64_t to_step[2]
        int64_t from_step[2]
        int64_t size

    ctypedef struct StridedFactors:
        unsigned char alpha[24]
        unsigned char beta[24]
        bint alpha_is_one, beta_is_one, beta_is_zero, conjugate

    ctypedef void (*StridedRow)(
        void *context, void *to, int64_t to_step, const void *source, int64_t from_step,
        int64_t count,
    ) noexcept nogil

    ctypedef struct StridedKernels:
        const char *name
        bint clashes
        void (*transpose)(const StridedTile *tile) noexcept nogil
        void (*copy_plane)(const StridedPlane *plane) noexcept nogil
        void (*interleave)(const StridedPlane *plane) noexcept nogil
        void (*deinterleave)(const StridedPlane *plane) noexcept nogil
        void (*stream)(char *to, const char *source, int64_t bytes) noexcept nogil
        void (*fence)() noexcept nogil
        StridedRow (*update)(int dtype) noexcept nogil


cdef inline const StridedKernels *strided_kernels(const KernelSet *kernels) noexcept nogil:
    return <const StridedKernels *>kernels.strided
