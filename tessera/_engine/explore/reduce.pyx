from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from tessera._engine.explore.abi cimport (
    TSR_OP_ADD, TSR_OP_ARRIVE, TSR_OP_MARK, TSR_OP_SET, TSR_OP_STORE, TSR_OP_WAIT,
    TSR_OP_WAIT_PARITY, tsr_op,
)
from tessera._engine.explore.state cimport (
    NONE, Explorer, Sync, can_spoil, charge, conflict, explorer_take, is_enabled, is_update,
    is_wait, value_set,
)


cdef const int64_t ANY = 0x1000000000000000  # past every value that a counter can hold


cdef Habits habits_of(const Explorer *x, const Sync *sync) noexcept nogil:
    cdef Habits habits
    cdef const tsr_op *op
    cdef int32_t index = sync.first, waits = 0
    cdef int64_t weight = 0
    habits.waiter, habits.monotone, habits.even, habits.is_set = NONE, True, True, False
    while index != NONE:
        op = &x.ops[index]
        habits.monotone &= ((op.kind == TSR_OP_ADD and op.value >= 0)
                            or (op.kind == TSR_OP_WAIT and op.extra == INT64_MAX))
        habits.is_set |= op.kind == TSR_OP_SET or op.kind == TSR_OP_STORE
        if op.kind == TSR_OP_ARRIVE:
            weight = weight or op.value
            habits.even &= not op.extra and op.value == weight and sync.count % weight == 0
        elif is_wait(op):
            habits.waiter = op.thread if not waits or habits.waiter == op.thread else NONE
            waits += 1
        index = x.nodes[index].next_on_sync
    return habits


cdef int reducer_open(Reducer *r, Explorer *x) noexcept nogil:
    cdef int32_t sync
    r.x, r.round = x, 0
    r.visits = <Visit *>explorer_take(x, &x.scratch, x.op_count, sizeof(Visit))
    r.reaches = <Reach *>explorer_take(x, &x.scratch, x.sync_count, sizeof(Reach))
    r.habits = <Habits *>explorer_take(x, &x.scratch, x.sync_count, sizeof(Habits))
    r.frozen = <int32_t *>explorer_take(x, &x.scratch, x.op_count, sizeof(int32_t))
    r.chosen = <int32_t *>explorer_take(x, &x.scratch, x.op_count, sizeof(int32_t))
    if not x.status:
        for sync in range(x.sync_count):
            r.habits[sync] = habits_of(x, &x.syncs[sync])
    return x.status


cdef Reach *reach_of(Reducer *r, int32_t sync) noexcept nogil:
    cdef Reach *reach = &r.reaches[sync]
    if reach.round != r.round:
        memset(reach, 0, sizeof(Reach))
        reach.round, reach.own, reach.parked = r.round, r.x.syncs[sync].value, NONE
        reach.least_set, reach.most_set = ANY, -ANY
    return reach


cdef Visit *visit_of(Reducer *r, int32_t op) noexcept nogil:
    cdef Visit *visit = &r.visits[op]
    if visit.round != r.round:
        visit.round, visit.missing = r.round, r.x.nodes[op].missing
    return visit


cdef int64_t phases_in_reach(Reducer *r, int32_t sync) noexcept nogil:
    cdef const Sync *barrier = &r.x.syncs[sync]
    cdef const Reach *reach = reach_of(r, sync)
    if reach.up < barrier.pending or barrier.bytes + reach.down > 0:
        return 0
    return 1 + (reach.up - barrier.pending) // barrier.count


cdef bint may_pass(Reducer *r, int32_t wait) noexcept nogil:
    cdef const tsr_op *op = &r.x.ops[wait]
    cdef int32_t sync = r.x.nodes[wait].sync
    cdef const Reach *reach = reach_of(r, sync)
    if op.kind == TSR_OP_WAIT:
        return (max(reach.own, reach.most_set + reach.own_up) + reach.up >= op.value
                and min(reach.own, reach.least_set + reach.own_down) + reach.down <= op.extra)
    if op.kind == TSR_OP_WAIT_PARITY:
        return is_enabled(r.x, wait) or phases_in_reach(r, sync) > 0
    return r.x.syncs[sync].value + phases_in_reach(r, sync) > op.value


cdef void widen(Reducer *r, const tsr_op *op, int32_t sync) noexcept nogil:
    cdef Reach *reach = reach_of(r, sync)
    cdef bint own = op.thread == r.habits[sync].waiter
    if op.kind == TSR_OP_ARRIVE:
        reach.up += op.value
        reach.down += min(op.extra, 0)
    elif op.kind == TSR_OP_ADD and own:
        reach.own += op.value
        reach.own_up += max(op.value, 0)
        reach.own_down += min(op.value, 0)
    elif op.kind == TSR_OP_ADD:
        reach.up += max(op.value, 0)
        reach.down += min(op.value, 0)
    elif op.kind == TSR_OP_STORE and not r.x.nodes[op.value].done:
        reach.least_set, reach.most_set = -ANY, ANY
    elif own:
        reach.own = value_set(r.x, op)
    else:
        reach.least_set = min(reach.least_set, value_set(r.x, op))
        reach.most_set = max(reach.most_set, value_set(r.x, op))


cdef bint depends(Reducer *r, int32_t frozen, int32_t reached) noexcept nogil:
    cdef const tsr_op *a = &r.x.ops[frozen]
    cdef const tsr_op *b = &r.x.ops[reached]
    cdef int32_t sync = r.x.nodes[frozen].sync
    if sync == NONE:
        return conflict(a, b)
    if sync != r.x.nodes[reached].sync or not (is_update(a) or is_update(b)):
        return False
    if b.kind == TSR_OP_ARRIVE:
        if a.kind == TSR_OP_ARRIVE:
            return not r.habits[sync].even
        return phases_in_reach(r, sync) > 0
    if b.kind == TSR_OP_ADD:
        a, b = b, a
    if a.kind == TSR_OP_ADD and b.kind == TSR_OP_WAIT:
        return can_spoil(a.value, b)
    if a.kind == TSR_OP_SET and b.kind == TSR_OP_SET:
        return a.value != b.value
    return not (a.kind == TSR_OP_ADD and b.kind == TSR_OP_ADD)


cdef inline void push(Reducer *r, int32_t op, int32_t root) noexcept nogil:
    r.visits[op].root, r.visits[op].link = root, r.top
    r.top = op


cdef inline void release(Reducer *r, int32_t op, int32_t root) noexcept nogil:
    cdef Visit *visit = visit_of(r, op)
    visit.missing -= 1
    if not visit.missing:
        push(r, op, root)


cdef void pretend(Reducer *r, int32_t op) noexcept nogil:
    cdef int32_t root = r.visits[op].root, sync = r.x.nodes[op].sync, other
    cdef Reach *reach
    if is_update(&r.x.ops[op]):
        widen(r, &r.x.ops[op], sync)
        reach = reach_of(r, sync)
        while reach.parked != NONE:
            other = reach.parked
            reach.parked = r.visits[other].link
            push(r, other, root)
    other = r.x.nodes[op].first_user
    while other != NONE:
        release(r, other, root)
        other = r.x.nodes[other].next_user
    if r.x.nodes[op].next != NONE:
        release(r, r.x.nodes[op].next, root)


cdef int32_t find_threat(Reducer *r) noexcept nogil:
    """An enabled operation that leads to one that depends on a frozen one, or NONE."""
    cdef int32_t op, frozen
    cdef Reach *reach
    r.round += 1
    r.top = NONE
    for op in r.frozen[:r.frozen_count]:
        visit_of(r, op)
    for op in r.x.ready[:r.x.ready_count]:
        if r.visits[op].round != r.round:
            push(r, op, op)
    charge(r.x, r.x.ready_count // 2)
    while r.top != NONE and charge(r.x, 1 + r.frozen_count // 2):
        op = r.top
        r.top = r.visits[op].link
        if is_wait(&r.x.ops[op]) and not may_pass(r, op):
            reach = reach_of(r, r.x.nodes[op].sync)
            r.visits[op].link, reach.parked = reach.parked, op
            continue
        pretend(r, op)
        for frozen in r.frozen[:r.frozen_count]:
            if depends(r, frozen, op):
                return r.visits[op].root
    return NONE


cdef void try_from(Reducer *r, int32_t op) noexcept nogil:
    """Grows a persistent set around `op`, and keeps it if it is the smallest so far."""
    r.frozen_count = 0
    while op != NONE:
        if r.frozen_count + 1 >= r.chosen_count or not is_enabled(r.x, op):
            return
        r.frozen[r.frozen_count] = op
        r.frozen_count += 1
        op = find_threat(r)
    r.chosen_count = r.frozen_count
    memcpy(r.chosen, r.frozen, r.frozen_count * sizeof(int32_t))


cdef void reducer_choose(Reducer *r, bint reduced) noexcept nogil:
    cdef Explorer *x = r.x
    cdef int32_t op, sync
    r.chosen_count = 0
    charge(x, x.ready_count // 2)
    for op in x.ready[:x.ready_count]:
        if not is_enabled(x, op):
            continue
        sync = x.nodes[op].sync
        if reduced and (x.ops[op].kind == TSR_OP_MARK
                        or (sync != NONE and r.habits[sync].monotone)):
            r.chosen[0], r.chosen_count = op, 1
            return
        r.chosen[r.chosen_count] = op
        r.chosen_count += 1
    if reduced:
        for op in x.ready[:x.ready_count]:
            if not x.status:
                try_from(r, op)
