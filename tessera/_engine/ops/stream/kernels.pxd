# csrc/kernels/stream.h, which holds the contracts; and how these steps share out their work.
from libc.stdint cimport int32_t, int64_t, uint8_t

from tessera._engine.base.checked cimport ceil_div, clamp
from tessera._engine.base.host cimport pool_run
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.plan.steps cimport Frame, worker_scratch


cdef extern from "kernels/stream.h" nogil:
    enum:
        DO_LOAD, DO_STORE, DO_FETCH, DO_SAVE, DO_ADD, DO_SUB, DO_MUL, DO_MIN, DO_MAX, DO_AND, DO_OR
        DO_XOR, DO_SHIFT_LEFT, DO_EQUAL, DO_LESS, DO_SELECT, DO_ABS, DO_BIT_LENGTH, DO_SHIFT_RIGHT
        DO_ROUND, DO_DIVIDE, DO_MULTIPLY_SHIFT, DO_MULTIPLY_STICKY, DO_TABLE
        DO_ACCUMULATE, DO_GUARD
        ACCUMULATOR_BYTES, PICK_BYTES

    ctypedef struct Argument:
        int32_t source, moving
        int64_t value

    ctypedef struct Instruction:
        int32_t code, detail
        Argument a, b
        const void *table

    ctypedef struct ChainKernel:
        const char *name
        const char *shortcut_name
        const char *resize_name
        int lane_bytes
        void (*run)(const Instruction *program, void **sources, int64_t count) noexcept nogil
        void (*stage)(
            void *lanes, const void *source, int dtype, int64_t runs, int64_t length, int64_t pitch,
            int64_t step,
        ) noexcept nogil
        void (*blend)(
            char *y, const char *a, const char *b, const int64_t *weights, int64_t offset,
            int64_t count,
        ) noexcept nogil

    ctypedef struct FoldJob:
        int is_sum, flip, index_bits, dtype, target_size
        int64_t start, lines, line_pitch, channels, rows, row_pitch, columns, column_pitch

    ctypedef struct FoldKernel:
        const char *name
        void (*across)(const FoldJob *job, const char *x, char *y) noexcept nogil
        void (*along)(const FoldJob *job, const char *x, char *y) noexcept nogil

    ctypedef struct Quantizer:
        float scale, low, high
        int32_t zero_point
        int half_even, target_size

    ctypedef struct Pick:
        int64_t source
        uint8_t order[16]

    ctypedef struct LaneKernels:
        ChainKernel chain
        FoldKernel fold
        int (*quantize)(const Quantizer *edge, const char *x, char *y, int64_t count) noexcept nogil

    ctypedef struct ByteKernels:
        const char *name
        void (*look_up)(
            uint8_t *y, const uint8_t *x, int64_t count, const uint8_t *table
        ) noexcept nogil

    ctypedef struct PickKernel:
        const char *name
        void (*run)(
            char *y, const char *x, int64_t lines, int64_t length, int64_t pitch, const Pick *picks,
            int depth,
        ) noexcept nogil

cdef enum:
    # A part of this many element operations takes about two microseconds, several times what
    # handing it to another core costs.
    WORK_PER_PART = 131072
    PARTS_PER_THREAD = 4
    MOST_WORK_UNSTOPPED = 1 << 26  # between two looks at the cancel flag

# Does the units [first, end) of a step.
ctypedef void (*Stretch)(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil

cdef struct Sharing:
    Stretch stretch
    const void *context
    const Frame *frame
    int64_t units, per_part


cdef inline const LaneKernels *narrow_kernels(const KernelSet *kernels) noexcept nogil:
    return <const LaneKernels *>kernels.narrow


cdef inline const LaneKernels *wide_kernels(const KernelSet *kernels) noexcept nogil:
    return <const LaneKernels *>kernels.wide


cdef inline const ByteKernels *byte_kernels(const KernelSet *kernels) noexcept nogil:
    return <const ByteKernels *>kernels.bytes


cdef inline const PickKernel *pick_kernel(const KernelSet *kernels) noexcept nogil:
    return <const PickKernel *>kernels.pick


cdef inline void run_share(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Sharing *it = <const Sharing *>context
    if must_stop(it.frame.stop):
        return
    it.stretch(it.context, it.frame, part * it.per_part, min((part + 1) * it.per_part, it.units),
               worker_scratch(it.frame, worker))


cdef inline void share_out(
    Stretch stretch, const void *context, const Frame *frame, int64_t units, int64_t work
) noexcept nogil:
    """Runs all `units`, which cost `work` element operations together."""
    if (frame.threads == 1 and work <= MOST_WORK_UNSTOPPED) or work < 2 * WORK_PER_PART:
        stretch(context, frame, 0, units, frame.scratch)
        return
    cdef int64_t parts = clamp(work // WORK_PER_PART, 1, PARTS_PER_THREAD * frame.threads)
    parts = max(parts, ceil_div(work, MOST_WORK_UNSTOPPED))
    cdef Sharing sharing = Sharing(stretch, context, frame, units, ceil_div(units, parts))
    pool_run(frame.threads, ceil_div(units, sharing.per_part), run_share, &sharing)
