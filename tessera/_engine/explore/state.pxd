# One exploration: the machine, the state of its current run, and what the work may still spend.
from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t

from tessera._engine.base.abi cimport TSR_BUDGET_EXHAUSTED, tsr_error
from tessera._engine.base.arena cimport Arena, arena_take, out_of_memory
from tessera._engine.base.calls cimport Budget, spend
from tessera._engine.explore.abi cimport (
    TSR_OP_ADD, TSR_OP_ARRIVE, TSR_OP_EXPECT, TSR_OP_LOAD, TSR_OP_READ, TSR_OP_SET, TSR_OP_STORE,
    TSR_OP_WAIT, TSR_OP_WAIT_PARITY, TSR_OP_WAIT_PHASE, TSR_OP_WRITE, tsr_exploration, tsr_finding,
    tsr_machine, tsr_op,
)


cdef enum:
    NONE = -1
    STEPS_BETWEEN_CHECKS = 4096

cdef struct OpState:  # an operation's place in the machine, and in the current run
    int32_t previous, next  # in its thread
    int32_t first_user, next_user  # the operations that name one as `after`
    int32_t sync  # its counter or barrier, as an index of `syncs`; NONE if it has neither
    int32_t next_on_sync
    int32_t slot  # in `ready`, while it is there
    int32_t link  # the next in a queue, or among the waits parked on one sync
    uint8_t missing  # predecessors that have not happened
    uint8_t done
    uint8_t ended_phase
    int64_t seen  # the counter, or the arrivals pending, just before it happened

cdef struct Sync:  # a counter or a barrier
    int64_t value  # of a barrier: the phases that have ended
    int64_t pending, bytes
    int64_t count
    int32_t first  # its operations, in array order
    int32_t parked
    bint has_parity_waits

cdef struct Explorer:
    const tsr_machine *machine
    const tsr_op *ops
    OpState *nodes
    Sync *syncs  # the counters, then the barriers
    int32_t *writes  # how often each cell has been written
    int32_t *order  # the run so far
    int32_t *ready
    uint8_t *marks  # scratch for findings: one an operation, then one a sync
    int32_t *roots  # scratch for findings
    int32_t op_count, sync_count, length, ready_count
    const int32_t *reach  # of a folded machine, as batches.pxd has it; otherwise NULL

    tsr_exploration *result
    tsr_finding *findings
    int32_t max_findings
    Arena *kept  # for what the result points at
    Arena scratch

    Budget budget
    uint64_t unpaid, memory, max_memory
    tsr_error *error
    int status  # the first failure; every loop stops on it


cdef inline void *explorer_take(
    Explorer *x, Arena *arena, uint64_t count, uint64_t size
) noexcept nogil:
    """Zeroed memory, counted against `max_memory`. NULL with `status` set, or if that was set."""
    x.memory += count * size
    if not x.status and x.memory > x.max_memory:
        x.status = TSR_BUDGET_EXHAUSTED
    if x.status:
        return NULL
    cdef void *taken = arena_take(arena, count, size)
    if not taken:
        x.status = out_of_memory(x.error)
    return taken


cdef inline void explorer_pay(Explorer *x) noexcept nogil:
    if not x.status:
        x.status = spend(&x.budget, x.unpaid, x.error)
        if x.status == TSR_BUDGET_EXHAUSTED:
            x.budget.spent = x.budget.limit
    x.unpaid = 0


cdef inline bint charge(Explorer *x, uint64_t steps) noexcept nogil:
    """Whether the work may go on."""
    x.unpaid += steps
    if x.unpaid >= STEPS_BETWEEN_CHECKS or x.unpaid > x.budget.limit - x.budget.spent:
        explorer_pay(x)
    return x.status == 0


# A kind is a MARK or of one of the three families below. `validate_machine` refuses any other.
cdef inline bint is_access(const tsr_op *op) noexcept nogil:
    return op.kind == TSR_OP_READ or op.kind == TSR_OP_WRITE


cdef inline bint is_on_counter(const tsr_op *op) noexcept nogil:
    return op.kind in (
        TSR_OP_ADD, TSR_OP_SET, TSR_OP_LOAD, TSR_OP_STORE, TSR_OP_WAIT, TSR_OP_EXPECT)


cdef inline bint is_on_barrier(const tsr_op *op) noexcept nogil:
    return op.kind in (TSR_OP_ARRIVE, TSR_OP_WAIT_PHASE, TSR_OP_WAIT_PARITY)


cdef inline bint is_wait(const tsr_op *op) noexcept nogil:
    return op.kind in (TSR_OP_WAIT, TSR_OP_WAIT_PHASE, TSR_OP_WAIT_PARITY)


cdef inline bint is_update(const tsr_op *op) noexcept nogil:
    return (op.kind == TSR_OP_ADD or op.kind == TSR_OP_SET or op.kind == TSR_OP_STORE
            or op.kind == TSR_OP_ARRIVE)


cdef inline bint conflict(const tsr_op *a, const tsr_op *b) noexcept nogil:
    return (is_access(a) and is_access(b) and (a.kind == TSR_OP_WRITE or b.kind == TSR_OP_WRITE)
            and max(a.object, b.object) < min(a.object + a.value, b.object + b.value))


cdef inline bint can_spoil(int64_t change, const tsr_op *window) noexcept nogil:
    """Whether adding `change` can take a counter out of a WAIT's or an EXPECT's window."""
    return (change > 0 and window.extra < INT64_MAX) or (change < 0 and window.value > INT64_MIN)


cdef inline bint is_ready(const Explorer *x, int32_t op) noexcept nogil:
    return x.nodes[op].missing == 0 and not x.nodes[op].done


cdef inline bint is_enabled(const Explorer *x, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &x.ops[index]
    if not is_wait(op):
        return True
    cdef int64_t value = x.syncs[x.nodes[index].sync].value
    if op.kind == TSR_OP_WAIT_PARITY:
        return (value & 1) != op.value
    if op.kind == TSR_OP_WAIT_PHASE:
        return value > op.value
    return op.value <= value <= op.extra


cdef inline int64_t value_set(const Explorer *x, const tsr_op *op) noexcept nogil:
    """What a SET, or a STORE whose LOAD has happened, leaves in its counter."""
    return op.value if op.kind == TSR_OP_SET else x.nodes[op.value].seen
