from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from tessera._engine.base.abi cimport TSR_UNSUPPORTED
from tessera._engine.base.status cimport fail
from tessera._engine.explore.abi cimport (
    TSR_FOUND_LAPPED, TSR_FOUND_OVERRUN, TSR_FOUND_UNEXPECTED, TSR_FOUND_UNWRITTEN, TSR_OP_ADD,
    TSR_OP_ARRIVE, TSR_OP_EXPECT, TSR_OP_LOAD, TSR_OP_MARK, TSR_OP_READ, TSR_OP_WAIT,
    TSR_OP_WAIT_PARITY, TSR_OP_WAIT_PHASE, TSR_OP_WRITE, tsr_op,
)
from tessera._engine.explore.findings cimport report_fault
from tessera._engine.explore.state cimport (
    NONE, Explorer, OpState, Sync, charge, explorer_take, is_access, is_enabled, is_on_barrier,
    is_update, value_set,
)


cdef void link_op(Explorer *x, int32_t index, int32_t *heads) noexcept nogil:
    """Goes from the last operation to the first, so that each list is in array order."""
    cdef const tsr_op *op = &x.ops[index]
    cdef OpState *node = &x.nodes[index]
    node.next, heads[op.thread] = heads[op.thread], index
    if node.next != NONE:
        x.nodes[node.next].previous = index
    if op.after != NONE:
        node.next_user = x.nodes[op.after].first_user
        x.nodes[op.after].first_user = index
    if op.kind == TSR_OP_MARK or is_access(op):
        return
    node.sync = op.object + (x.machine.counter_count if is_on_barrier(op) else 0)
    node.next_on_sync = x.syncs[node.sync].first
    x.syncs[node.sync].first = index
    x.syncs[node.sync].has_parity_waits |= op.kind == TSR_OP_WAIT_PARITY


cdef int explorer_prepare(Explorer *x) noexcept nogil:
    cdef int32_t count = x.machine.op_count, i
    x.ops, x.op_count = x.machine.ops, count
    x.sync_count = x.machine.counter_count + x.machine.barrier_count
    x.nodes = <OpState *>explorer_take(x, &x.scratch, count, sizeof(OpState))
    x.syncs = <Sync *>explorer_take(x, &x.scratch, x.sync_count, sizeof(Sync))
    x.writes = <int32_t *>explorer_take(x, &x.scratch, x.machine.cell_count, sizeof(int32_t))
    x.order = <int32_t *>explorer_take(x, &x.scratch, count, sizeof(int32_t))
    x.ready = <int32_t *>explorer_take(x, &x.scratch, count, sizeof(int32_t))
    x.roots = <int32_t *>explorer_take(x, &x.scratch, count, sizeof(int32_t))
    x.marks = <uint8_t *>explorer_take(x, &x.scratch, count + x.sync_count, 1)
    cdef int32_t *heads = <int32_t *>explorer_take(
        x, &x.scratch, x.machine.thread_count, sizeof(int32_t)
    )
    if x.status:
        return x.status
    memset(x.nodes, NONE, count * sizeof(OpState))
    memset(heads, NONE, x.machine.thread_count * sizeof(int32_t))
    for i in range(x.sync_count):
        x.syncs[i].first = NONE
    for i in reversed(range(count)):
        link_op(x, i, heads)
    return x.status


cdef inline void add_ready(Explorer *x, int32_t op) noexcept nogil:
    x.nodes[op].slot, x.ready[x.ready_count] = x.ready_count, op
    x.ready_count += 1


cdef inline void drop_ready(Explorer *x, int32_t op) noexcept nogil:
    x.ready_count -= 1
    cdef int32_t slot = x.nodes[op].slot, moved = x.ready[x.ready_count]
    x.ready[slot], x.nodes[moved].slot = moved, slot


cdef void run_restart(Explorer *x) noexcept nogil:
    cdef int32_t counters = x.machine.counter_count, i
    cdef Sync *sync
    x.length = x.ready_count = 0
    memset(x.writes, 0, x.machine.cell_count * sizeof(int32_t))
    for i in range(x.sync_count):
        sync = &x.syncs[i]
        sync.value = x.machine.counters[i] if i < counters else 0
        sync.pending = sync.count = 0 if i < counters else x.machine.barriers[i - counters]
        sync.bytes, sync.parked = 0, NONE
    for i in range(x.op_count):
        x.nodes[i].done = False
        x.nodes[i].missing = ((0 if x.nodes[i].previous == NONE else 1)
                              + (0 if x.ops[i].after == NONE else 1))
        if not x.nodes[i].missing:
            add_ready(x, i)
    charge(x, (x.op_count + x.sync_count + x.machine.cell_count) // 8)


cdef void access(Explorer *x, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &x.ops[index]
    cdef int64_t cell
    charge(x, op.value // 8)
    for cell in range(op.object, op.object + op.value):
        if op.kind == TSR_OP_WRITE:
            x.writes[cell] += 1
        elif op.extra and not x.writes[cell]:
            report_fault(x, TSR_FOUND_UNWRITTEN, index, NONE, cell)
            return


cdef void arrive(Explorer *x, int32_t index, Sync *barrier) noexcept nogil:
    cdef const tsr_op *op = &x.ops[index]
    cdef OpState *node = &x.nodes[index]
    cdef int32_t waiter
    node.seen = barrier.pending
    if op.value > barrier.pending:
        report_fault(x, TSR_FOUND_OVERRUN, index, NONE, barrier.pending)
    barrier.pending = max(0, barrier.pending - op.value)
    barrier.bytes += op.extra
    node.ended_phase = barrier.pending == 0 and barrier.bytes == 0
    if not node.ended_phase:
        return
    if barrier.has_parity_waits:
        charge(x, x.ready_count // 4)
        for waiter in x.ready[:x.ready_count]:
            if (x.nodes[waiter].sync == node.sync and x.ops[waiter].kind == TSR_OP_WAIT_PARITY
                    and is_enabled(x, waiter)):
                report_fault(x, TSR_FOUND_LAPPED, waiter, index, barrier.value + 1)
    barrier.value += 1
    barrier.pending = barrier.count


cdef int32_t last_phase_ender(Explorer *x, int32_t sync) noexcept nogil:
    cdef int32_t at = x.length - 1
    while not (x.nodes[x.order[at]].sync == sync and x.ops[x.order[at]].kind == TSR_OP_ARRIVE
               and x.nodes[x.order[at]].ended_phase):
        at -= 1
    charge(x, (x.length - at) // 4)
    return x.order[at]


cdef void synchronise(Explorer *x, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &x.ops[index]
    cdef OpState *node = &x.nodes[index]
    cdef Sync *sync = &x.syncs[node.sync]
    node.seen = sync.value
    if op.kind == TSR_OP_ARRIVE:
        arrive(x, index, sync)
    elif is_update(op):
        sync.value = sync.value + op.value if op.kind == TSR_OP_ADD else value_set(x, op)
    elif op.kind == TSR_OP_EXPECT:
        if not op.value <= sync.value <= op.extra:
            report_fault(x, TSR_FOUND_UNEXPECTED, index, NONE, sync.value)
    elif op.kind == TSR_OP_WAIT_PHASE:
        if sync.value > op.value + 1:
            report_fault(x, TSR_FOUND_LAPPED, index, last_phase_ender(x, node.sync), sync.value)
    elif op.kind not in (TSR_OP_LOAD, TSR_OP_WAIT, TSR_OP_WAIT_PARITY):  # these only see the value
        x.status = fail(x.error, TSR_UNSUPPORTED, "operation %d is of a kind with no step", index)


cdef inline void release(Explorer *x, int32_t op) noexcept nogil:
    x.nodes[op].missing -= 1
    if not x.nodes[op].missing:
        add_ready(x, op)


cdef inline void retain(Explorer *x, int32_t op) noexcept nogil:
    if not x.nodes[op].missing:
        drop_ready(x, op)
    x.nodes[op].missing += 1


cdef int32_t run_step(Explorer *x, int32_t op) noexcept nogil:
    cdef OpState *node = &x.nodes[op]
    drop_ready(x, op)
    node.done, x.order[x.length] = True, op
    x.length += 1
    if node.sync != NONE:
        synchronise(x, op)
    elif x.ops[op].kind == TSR_OP_WRITE or (x.ops[op].kind == TSR_OP_READ and x.ops[op].extra):
        access(x, op)
    cdef int32_t user = node.first_user, before = x.ready_count
    while user != NONE:
        release(x, user)
        user = x.nodes[user].next_user
    if node.next != NONE:
        release(x, node.next)
    return x.ready_count - before


cdef void run_undo(Explorer *x) noexcept nogil:
    x.length -= 1
    cdef int32_t index = x.order[x.length]
    cdef const tsr_op *op = &x.ops[index]
    cdef OpState *node = &x.nodes[index]
    cdef int32_t user = node.first_user
    cdef int64_t cell
    while user != NONE:
        retain(x, user)
        user = x.nodes[user].next_user
    if node.next != NONE:
        retain(x, node.next)
    node.done = False
    add_ready(x, index)
    if op.kind == TSR_OP_WRITE:
        for cell in range(op.object, op.object + op.value):
            x.writes[cell] -= 1
    elif op.kind == TSR_OP_ARRIVE:
        if node.ended_phase:
            x.syncs[node.sync].value -= 1
        x.syncs[node.sync].pending = node.seen
        x.syncs[node.sync].bytes -= op.extra
    elif is_update(op):
        x.syncs[node.sync].value = node.seen
