# include/tessera.h, as Cython sees it. The header holds the contracts.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_allocator


cdef extern from "tessera.h" nogil:
    enum:
        TSR_MACHINE_MALFORMED, TSR_TRACE_MISMATCH
        TSR_EXPLORE_MAX_OPS, TSR_EXPLORE_MAX_ENGINES, TSR_EXPLORE_DEFAULT_FINDINGS

    const int64_t TSR_EXPLORE_MAX_VALUE
    const uint64_t TSR_EXPLORE_DEFAULT_BUDGET, TSR_EXPLORE_DEFAULT_MEMORY

    enum:
        TSR_OP_MARK, TSR_OP_READ, TSR_OP_WRITE, TSR_OP_ADD, TSR_OP_SET, TSR_OP_LOAD, TSR_OP_STORE
        TSR_OP_WAIT, TSR_OP_EXPECT, TSR_OP_ARRIVE, TSR_OP_WAIT_PHASE, TSR_OP_WAIT_PARITY

    enum:
        TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_REDUCED, TSR_EXPLORE_UNREDUCED
        TSR_EXPLORE_REPLAY

    enum:
        TSR_FOUND_RACE, TSR_FOUND_CYCLE, TSR_FOUND_STARVED, TSR_FOUND_PASSED, TSR_FOUND_UNEXPECTED
        TSR_FOUND_UNWRITTEN, TSR_FOUND_LAPPED, TSR_FOUND_OVERRUN

    enum:
        TSR_PROVED, TSR_FAULTY, TSR_BOUNDED

    ctypedef struct tsr_op:
        int32_t kind, thread, after, object
        int64_t value, extra, tag

    ctypedef struct tsr_machine:
        const tsr_op *ops
        const int64_t *counters
        const int64_t *barriers
        int32_t op_count, counter_count, barrier_count, cell_count, engine_count, thread_count

    ctypedef struct tsr_explore_options:
        size_t size
        const tsr_allocator *allocator
        uint64_t budget, max_memory
        const volatile int32_t *cancel
        const int32_t *trace
        int32_t trace_length, method, max_findings

    ctypedef struct tsr_finding:
        const int32_t *trace
        const int32_t *cycle
        const int32_t *blocked
        int64_t value
        int32_t kind, op, other, trace_length, cycle_length, blocked_count

    ctypedef struct tsr_exploration:
        const tsr_finding *findings
        uint64_t steps, runs, states
        int32_t finding_count, verdict, method
