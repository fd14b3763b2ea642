# csrc/kernels/linear.h, which holds the contracts.
from libc.stdint cimport int32_t, int64_t, uint16_t


cdef extern from "kernels/linear.h" nogil:
    enum:
        PANEL_COLUMNS, PANEL_WORD, STRIP_PANELS, STRIP_COLUMNS, ROTATED_MULTIPLE

    ctypedef struct Linear:
        const char *weights
        const uint16_t *scales
        const int64_t *bias
        int64_t width, outputs, low, high
        int block, limit, shift, x_size, y_size
        int64_t pitch

    ctypedef struct LinearStrip:
        int64_t panel, spread
        int panels

    ctypedef struct LinearPiece:
        LinearStrip strip
        const char *quantized
        char *y
        int rows
        char *kept

    ctypedef struct LinearKernel:
        const char *name
        int most_limit, tile_rows, row_size, kept_size
        bint must_keep
        void (*quantize)(
            const Linear *linear, const void *x, char *quantized, int32_t *scratch
        ) noexcept nogil
        void (*multiply)(const Linear *linear, const LinearPiece *piece) noexcept nogil

    ctypedef struct LinearKernels:
        const LinearKernel *choices[3]
        void (*arrange_bias)(int64_t *bias, int64_t count) noexcept nogil
        const char *embed_name
        void (*embed)(const Linear *linear, int64_t index, char *y, int32_t *scratch) noexcept nogil
