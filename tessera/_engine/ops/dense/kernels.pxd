# csrc/kernels/dense.h holds the contracts.
from libc.stdint cimport int32_t, int64_t, uint32_t

from tessera._engine.base.kernel_sets cimport KernelSet


cdef extern from "kernels/dense.h" nogil:
    enum:
        GEMM, DEPTHWISE
        FORM_BYTES, FORM_PAIRS, FORM_THIN, FORM_WIDE, FORM_COUNT
        FINISH_PLAIN, FINISH_SIGNED, FINISH_FLOAT, FINISH_FLOAT_SIGNED, FINISH_GENERAL
        ROW_START, ROW_MULTIPLIER, ROW_ROUND, ROW_SHIFT, ROW_LIFT, ROW_AWAY, INTEGER_ROWS
        ROW_FINE, ROW_COARSE, ROW_BASE, ROW_BELOW, FLOAT_ROWS
        ROW_OFFSET, ROW_FACTOR, ROW_HALF, ROW_NEGATIVE, ROW_PLACES, ROW_EVEN, GENERAL_ROWS
        MAX_WIDTH, OVERRUN
        WINOGRAD_TERMS, WINOGRAD_PIXELS

    int64_t winograd_cell_bytes(int64_t channels)

    ctypedef struct Finish:
        int kind, size
        bint multiplies, looks_at_ties
        int64_t zero, low, high

    ctypedef struct Spot:
        int32_t source, target

    ctypedef struct Panel:
        int64_t words
        const int32_t *offsets
        const char *weights
        const char *constants
        const Finish *finish
        int columns
        const char *ahead
        int64_t ahead_bytes

    ctypedef void (*TileKernel)(
        const Panel *panel, const char *source, char *target, const Spot *spots, int64_t count
    ) noexcept nogil

    ctypedef struct Tile:
        TileKernel run
        int rows

    ctypedef struct Staging:
        int form, dtype
        int64_t center

    ctypedef struct WovenRuns:
        int64_t runs, count, source_step, target_step

    ctypedef struct DenseKernels:
        const char *set
        int lanes, byte_low, by_parity, word_cost
        Tile gemm[FORM_COUNT][MAX_WIDTH]
        Tile depthwise[FORM_COUNT][MAX_WIDTH]
        Tile octets[MAX_WIDTH]
        Tile winograd
        int winograd_width
        void (*spread)(
            char *target, const char *source, int64_t pitch, int64_t channels, int64_t cells
        ) noexcept nogil
        bint (*has_floats)() noexcept nogil
        uint32_t (*round_down)() noexcept nogil
        void (*round_as_before)(uint32_t before) noexcept nogil
        void (*fill)(char *target, int64_t size, uint32_t word) noexcept nogil
        void (*convert)(
            const Staging *staging, char *target, const char *source, int64_t count
        ) noexcept nogil
        void (*weave)(
            const Staging *staging, char *target, const char **rows, const WovenRuns *stretch
        ) noexcept nogil


cdef inline const DenseKernels *dense_kernels(const KernelSet *kernels) noexcept nogil:
    return <const DenseKernels *>kernels.dense


cdef inline int staged_size(int form) noexcept nogil:
    if form == FORM_BYTES:
        return 1
    return 4 if form == FORM_WIDE else 2


cdef inline int per_word(int form) noexcept nogil:
    return 4 // staged_size(form)


cdef inline const Tile *tiles_of(const DenseKernels *kernels, int family, int form) noexcept nogil:
    return &kernels.depthwise[form][0] if family == DEPTHWISE else &kernels.gemm[form][0]
