# include/tessera.h, as Cython sees it.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_allocator, tsr_buffer, tsr_error


cdef extern from "tessera.h" nogil:
    enum:
        TSR_PROGRAM_MALFORMED, TSR_RELAUNCH_DIFFERS  # the faults are in derived.choreo_faults

    enum:
        TSR_CHOREO_MAX_TILE, TSR_CHOREO_MAX_DECLARATIONS, TSR_CHOREO_MAX_OPERATIONS
        TSR_CHOREO_MAX_BODY, TSR_CHOREO_MAX_NESTING, TSR_CHOREO_MAX_ENGINES

    enum:
        TSR_ROLE_INPUT, TSR_ROLE_PARAM, TSR_ROLE_STATE, TSR_ROLE_OUTPUT, TSR_ROLE_ACTIVATION

    enum:
        TSR_ROUND_ROBIN, TSR_REVERSE, TSR_SEEDED, TSR_MOVEMENT_FIRST, TSR_COMPUTE_FIRST
        TSR_ALL_SCHEDULERS

    const uint64_t TSR_CHOREO_DEFAULT_BUDGET

    ctypedef struct tsr_choreo_place:
        char source[256]
        char engine[64]
        int32_t x, y

    ctypedef struct tsr_choreo:
        pass

    ctypedef struct tsr_choreo_options:
        size_t size
        const tsr_allocator *allocator
        const char *digest
        tsr_choreo_place *place

    ctypedef struct tsr_choreo_tensor:
        const char *name
        const int64_t *shape
        size_t bytes
        int64_t tile_rows, tile_cols
        int32_t dtype, rank, role, required

    ctypedef struct tsr_choreo_engine:
        const char *name
        const char *kind
        int64_t low, high
        int32_t x, y

    ctypedef struct tsr_choreo_info:
        const char *digest
        const char *target
        const tsr_choreo_tensor *tensors
        const tsr_choreo_engine *engines
        size_t tensor_count, engine_count
        int32_t tile

    ctypedef struct tsr_choreo_remark:
        tsr_choreo_place place
        char message[256]

    ctypedef struct tsr_choreo_event:
        const char *operation
        const char *source
        const char *section
        uint64_t count
        int32_t engine, buffer, pages, waited, x, y

    ctypedef struct tsr_choreo_finding:
        tsr_error error
        tsr_choreo_place place
        tsr_choreo_remark *related
        size_t related_count
        tsr_choreo_event *trace
        size_t trace_count
        int64_t *trips
        size_t trip_count
        char repair[160]

    ctypedef struct tsr_choreo_buffer:
        const char *name
        int64_t low, high
        int32_t x, y, pages, high_water

    ctypedef struct tsr_choreo_node:
        const char *source
        const char *operation
        int64_t low, high
        int32_t index

    ctypedef struct tsr_choreo_reads:
        const char *tensor
        const char *section
        uint64_t tiles

    ctypedef struct tsr_choreo_result:
        tsr_buffer *tensors
        tsr_choreo_finding *findings
        tsr_choreo_finding *notes
        tsr_choreo_buffer *buffers
        tsr_choreo_engine *engines
        tsr_choreo_node *nodes
        tsr_choreo_reads *reads
        tsr_choreo_event *events
        size_t finding_count, note_count, buffer_count, engine_count, node_count, read_count
        size_t event_count
        uint64_t steps
        const char *kernel
        const char *scope
        int32_t complete

    ctypedef struct tsr_choreo_signal:
        const char *semaphore
        size_t event
        int64_t initial, value, operand

    ctypedef struct tsr_choreo_run_options:
        size_t size
        const tsr_allocator *allocator
        const char *kernels
        const volatile int32_t *cancel
        uint64_t budget, max_memory, seed, max_events
        const tsr_choreo_finding *replay
        int32_t scheduler, dry

    ctypedef struct tsr_choreo_check_options:
        size_t size
        const tsr_allocator *allocator
        const volatile int32_t *cancel
        uint64_t budget, max_memory
        int32_t method
