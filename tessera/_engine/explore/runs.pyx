from libc.stdint cimport int32_t

from tessera._engine.base.status cimport fail
from tessera._engine.explore.abi cimport TSR_FOUND_RACE, TSR_TRACE_MISMATCH
from tessera._engine.explore.findings cimport report_fault, report_hang, report_races_with
from tessera._engine.explore.state cimport (
    NONE, Explorer, Sync, charge, conflict, is_enabled, is_ready, is_update,
)
from tessera._engine.explore.steps cimport run_restart, run_step


cdef struct Queue:
    int32_t head, tail


cdef inline void enqueue(Explorer *x, Queue *queue, int32_t op) noexcept nogil:
    x.nodes[op].link = NONE
    if queue.head == NONE:
        queue.head = op
    else:
        x.nodes[queue.tail].link = op
    queue.tail = op


cdef void wake(Explorer *x, Queue *queue, Sync *sync) noexcept nogil:
    cdef int32_t wait
    while sync.parked != NONE:
        wait = sync.parked
        sync.parked = x.nodes[wait].link
        enqueue(x, queue, wait)


cdef void run_on(Explorer *x, int32_t held, int32_t rival) noexcept nogil:
    """Runs all but `held` and `rival`, until both are ready or nothing else is enabled."""
    cdef Queue queue
    cdef int32_t op, fresh, sync
    queue.head = queue.tail = NONE
    for sync in range(x.sync_count):
        x.syncs[sync].parked = NONE
    for op in x.ready[:x.ready_count]:
        enqueue(x, &queue, op)
    while queue.head != NONE and charge(x, 1):
        op = queue.head
        queue.head, sync = x.nodes[op].link, x.nodes[op].sync
        if op == held or op == rival:
            if rival != NONE and is_ready(x, held) and is_ready(x, rival):
                return
        elif not is_enabled(x, op):
            x.nodes[op].link = x.syncs[sync].parked
            x.syncs[sync].parked = op
        else:
            fresh = run_step(x, op)
            if is_update(&x.ops[op]):
                wake(x, &queue, &x.syncs[sync])
            for op in x.ready[x.ready_count - fresh:x.ready_count]:
                enqueue(x, &queue, op)


cdef void finish(Explorer *x) noexcept nogil:
    run_on(x, NONE, NONE)
    if not x.status:
        x.result.runs += 1
        if x.ready_count:
            report_hang(x)


cdef void run_freely(Explorer *x) noexcept nogil:
    run_restart(x)
    finish(x)


cdef void run_in_order(Explorer *x) noexcept nogil:
    run_restart(x)
    while x.length < x.op_count and charge(x, 1) and is_enabled(x, x.length):
        run_step(x, x.length)


cdef void run_from_trace(Explorer *x, const int32_t *trace, int32_t length) noexcept nogil:
    cdef int32_t at, op
    run_restart(x)
    for at in range(length):
        op = trace[at]
        if not charge(x, 1):
            return
        if not (0 <= op < x.op_count and is_ready(x, op) and is_enabled(x, op)):
            x.status = fail(x.error, TSR_TRACE_MISMATCH,
                            "step %d of the trace, operation %d, cannot happen there", at, op)
            return
        run_step(x, op)
    for op in x.ready[:x.ready_count]:
        if not x.status:
            report_races_with(x, op)
    finish(x)


cdef void run_against(Explorer *x, int32_t first, int32_t second) noexcept nogil:
    run_restart(x)
    if not conflict(&x.ops[first], &x.ops[second]):
        run_on(x, first, NONE)
        finish(x)
        return
    run_on(x, first, second)
    if is_ready(x, first) and is_ready(x, second):
        report_fault(
            x, TSR_FOUND_RACE, first, second, max(x.ops[first].object, x.ops[second].object)
        )
