# csrc/kernels/rows.h and attention.h, which hold the contracts.
from libc.stdint cimport int32_t, int64_t


cdef extern from "kernels/rows.h" nogil:
    enum:
        MOST_LANES
        NORM_ROWS
        LEAST_SEGMENTS

    ctypedef struct NormJob:
        const int32_t *gain
        const int32_t *bias
        int64_t epsilon
        int channels, center, shift
        int source_size, target_size

    ctypedef struct ActivateJob:
        const int32_t *segments
        int segment_count, step, shift
        int target_size

    ctypedef struct RotaryJob:
        int64_t heads, width, pairs
        int shift
        int target_size

    ctypedef struct RowKernels:
        const char *norm_name
        const char *activate_name
        const char *rotary_name
        void (*norm)(
            const NormJob *job, const char *x, char *y, int64_t rows, int32_t *scratch
        ) noexcept nogil
        void (*activate)(
            const ActivateJob *job, const int32_t *x, const int32_t *factor, char *y, int64_t count
        ) noexcept nogil
        void (*rotary)(
            const RotaryJob *job, const int32_t *x, const int32_t *turn, char *y
        ) noexcept nogil

cdef extern from "kernels/attention.h" nogil:
    enum:
        BLOCK_KEYS
        TILE_QUERIES
        BUNDLE_QUERIES
        MARGIN
        DIGITS_PITCH
        MOST_MASK

    ctypedef struct Group:
        char *keys
        char *values
        int32_t *key_exponents
        int32_t *value_exponents
        int64_t value_pitch
        int depth, width

    ctypedef struct Query:
        const int32_t *q
        int32_t *y
        const int32_t *bias
        const int32_t *mask
        int64_t distance
        int32_t count, shift, peak

    ctypedef struct Cell:
        int32_t peak

    ctypedef struct Bundle:
        Group group
        char *digits
        char *cells
        int64_t cell_bytes, last_bias
        int32_t first, shift, count
        Query queries[BUNDLE_QUERIES]

    ctypedef void (*BlockKernel)(const Bundle *bundle, int block) noexcept nogil

    ctypedef struct AttentionKernels:
        const char *name
        int lanes
        void (*pack)(
            const Group *group, const int32_t *k, const int32_t *v, int64_t pitch, int64_t first,
            int64_t count,
        ) noexcept nogil
        bint (*begin)(Bundle *bundle) noexcept nogil
        BlockKernel score
        BlockKernel adjust
        BlockKernel mix
        void (*finish)(const Bundle *bundle) noexcept nogil
