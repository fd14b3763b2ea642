# include/tessera.h, as Cython sees it. The C compiler holds each use to the header itself.
from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "tessera.h" nogil:
    enum:
        TSR_OK, TSR_INVALID_ARGUMENT, TSR_OUT_OF_MEMORY, TSR_LIMIT_EXCEEDED, TSR_BUDGET_EXHAUSTED
        TSR_CANCELLED, TSR_UNSUPPORTED
        TSR_NOT_A_CONTAINER, TSR_NEWER_VERSION, TSR_TRUNCATED, TSR_CONTAINER_MALFORMED
        TSR_HASH_MISMATCH, TSR_DIGEST_MISMATCH, TSR_POLICY_MISMATCH, TSR_WRONG_KIND
        TSR_GRAPH_MALFORMED, TSR_SHAPE_MISMATCH, TSR_DTYPE_MISMATCH, TSR_INPUT_COUNT
        TSR_FIELD_RANGE, TSR_ACCUMULATOR_OVERFLOW, TSR_DTYPE_OVERFLOW, TSR_OPERAND_RANGE
        TSR_STATE_RANGE, TSR_KERNELS_UNAVAILABLE

    enum:
        TSR_BOOL, TSR_INT8, TSR_UINT8, TSR_INT16, TSR_UINT16, TSR_INT32, TSR_UINT32, TSR_INT64
        TSR_UINT64, TSR_FLOAT16, TSR_BFLOAT16, TSR_FLOAT32, TSR_FLOAT64, TSR_COMPLEX64
        TSR_COMPLEX128

    enum:
        TSR_EDGE_NONE, TSR_EDGE_QUANTIZE_HALF_AWAY, TSR_EDGE_QUANTIZE_HALF_EVEN
        TSR_EDGE_DEQUANTIZE, TSR_EDGE_NORMALIZE

    enum:
        TSR_MAX_RANK, TSR_MAX_NODES, TSR_MAX_OPERANDS, TSR_MAX_ELEMENTS, TSR_MAX_NAME_BYTES
        TSR_MAX_SECTIONS, TSR_MAX_CHANNELS, TSR_MAX_RANGES, TSR_MAX_THREADS, TSR_MAX_EXTENTS
        TSR_MAX_DERIVED, TSR_MAX_FACTORS
        TSR_LOAD_BUDGET_PER_BYTE

    const uint64_t TSR_MAX_FILE_BYTES, TSR_MAX_LARGE_FILE_BYTES
    const uint64_t TSR_DEFAULT_WORKSPACE, TSR_DEFAULT_LOAD_BUDGET

    ctypedef struct tsr_error:
        int32_t code
        char message[508]

    ctypedef struct tsr_allocator:
        void *(*allocate)(void *context, size_t size, size_t alignment) noexcept nogil
        void (*release)(void *context, void *block) noexcept nogil
        void *context

    size_t tsr_dtype_size(int dtype)
    const char *tsr_dtype_name(int dtype)

    ctypedef struct tsr_container:
        pass

    ctypedef struct tsr_container_options:
        size_t size
        const tsr_allocator *allocator
        const char *digest
        int32_t threads

    ctypedef struct tsr_model:
        pass

    ctypedef struct tsr_model_options:
        size_t size
        const tsr_allocator *allocator
        const char *kernels
        const char *digest
        uint64_t max_workspace, budget
        const volatile int32_t *cancel
        int32_t borrow, threads, mapped

    ctypedef struct tsr_attachment:
        const char *name
        const void *data
        size_t bytes

    ctypedef struct tsr_draft:
        size_t size
        const void *graph
        size_t graph_bytes
        const char *names
        size_t names_bytes
        const void *const *constants
        const size_t *constant_bytes
        size_t constant_count

    ctypedef struct tsr_port_info:
        const char *name
        const int64_t *shape
        size_t bytes, node
        int64_t low, high, zero_point
        float scale
        int32_t dtype, rank, edge, axis

    ctypedef struct tsr_node_info:
        const char *name
        const char *op
        const char *kernel
        const char *declined
        const int64_t *shape
        const int64_t *attributes
        const int32_t *operands
        const void *data
        const int64_t *ranges
        size_t bytes, channels, computed_with
        uint64_t multiply_adds
        int64_t low, high, partial_low, partial_high
        int32_t dtype, rank, operand_count, attribute_count, named

    ctypedef struct tsr_derived_info:
        const char *name
        int64_t least, most
        int64_t multiplier, offset, divisor
        int32_t factors[TSR_MAX_FACTORS]

    ctypedef struct tsr_extent_info:
        const char *name
        int64_t least, most
        int32_t total_of

    ctypedef struct tsr_model_info:
        const char *digest
        const char *lowering
        const char *kernels
        size_t input_count, output_count, node_count, state_count
        uint64_t workspace, session_bytes
        int32_t profile

    ctypedef struct tsr_session:
        pass

    ctypedef void (*tsr_observer)(
        void *context, size_t node, const void *data, size_t bytes
    ) noexcept nogil

    ctypedef struct tsr_session_options:
        size_t size
        const tsr_allocator *allocator
        int32_t threads
        uint64_t budget
        const volatile int32_t *cancel
        tsr_observer observer
        void *observer_context

    ctypedef struct tsr_buffer:
        void *data
        size_t bytes
        int32_t dtype
