from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from tessera._engine.explore.abi cimport (
    TSR_FOUND_CYCLE, TSR_FOUND_PASSED, TSR_FOUND_RACE, TSR_FOUND_STARVED, TSR_OP_ADD,
    TSR_OP_ARRIVE, TSR_OP_SET, TSR_OP_STORE, TSR_OP_WAIT, TSR_OP_WAIT_PHASE, tsr_finding, tsr_op,
)
from tessera._engine.explore.state cimport (
    NONE, Explorer, Sync, charge, conflict, explorer_take, is_update,
)


cdef struct Prospect:  # what the operations that have not happened could do for a stuck wait
    int32_t helper  # the stuck wait that holds up the likeliest of them
    bint enough


cdef bint same_tags(const Explorer *x, int32_t a, int32_t b) noexcept nogil:
    return a == b or (a != NONE and b != NONE and x.ops[a].tag == x.ops[b].tag)


cdef tsr_finding *open_finding(Explorer *x, int kind, int32_t op, int32_t other) noexcept nogil:
    """The next finding, with the marks cleared for its trace; NULL if it is not wanted."""
    cdef tsr_finding *found
    cdef int32_t i
    for i in range(x.result.finding_count):
        found = &x.findings[i]
        if found.kind == kind and (
            (same_tags(x, found.op, op) and same_tags(x, found.other, other))
            or (same_tags(x, found.op, other) and same_tags(x, found.other, op))
        ):
            return NULL
    if x.status or x.result.finding_count == x.max_findings:
        return NULL
    memset(x.marks, 0, x.op_count + x.sync_count)
    found = <tsr_finding *>memset(&x.findings[x.result.finding_count], 0, sizeof(tsr_finding))
    found.kind, found.op, found.other = kind, op, other
    return found


cdef void mark_causes(Explorer *x, int32_t index) noexcept nogil:
    """Marks an operation's predecessors, and its sync if what it does depends on that."""
    cdef const tsr_op *op = &x.ops[index]
    x.marks[index] = True
    if x.nodes[index].previous != NONE:
        x.marks[x.nodes[index].previous] = True
    if op.after != NONE:
        x.marks[op.after] = True
    if x.nodes[index].sync != NONE and (op.kind == TSR_OP_ARRIVE or not is_update(op)):
        x.marks[x.op_count + x.nodes[index].sync] = True


cdef void close_finding(Explorer *x, tsr_finding *found) noexcept nogil:
    """The trace is the run less all that the marked operations do not depend on."""
    cdef int32_t at, op, length = 0
    for at in reversed(range(x.length)):
        op = x.order[at]
        if x.marks[op] or (is_update(&x.ops[op]) and x.marks[x.op_count + x.nodes[op].sync]):
            mark_causes(x, op)
            length += 1
    cdef int32_t *trace = <int32_t *>explorer_take(x, x.kept, length, sizeof(int32_t))
    if not trace:
        return
    found.trace = trace
    for op in x.order[:x.length]:
        if x.marks[op]:
            trace[found.trace_length] = op
            found.trace_length += 1
    x.result.finding_count += 1
    charge(x, x.length // 4)


cdef void report_fault(
    Explorer *x, int kind, int32_t op, int32_t other, int64_t value
) noexcept nogil:
    cdef tsr_finding *found = open_finding(x, kind, op, other)
    if not found:
        return
    found.value = value
    mark_causes(x, op)
    if other != NONE:
        mark_causes(x, other)
    close_finding(x, found)


cdef void report_races_with(Explorer *x, int32_t op) noexcept nogil:
    cdef int32_t other
    for other in x.ready[:x.ready_count]:
        if other != op and conflict(&x.ops[op], &x.ops[other]):
            report_fault(x, TSR_FOUND_RACE, op, other, max(x.ops[op].object, x.ops[other].object))
    charge(x, x.ready_count // 4)


cdef void find_roots(Explorer *x) noexcept nogil:
    """Gives each operation that has not happened a stuck wait that holds it up."""
    cdef int32_t op, previous
    for op in range(x.op_count):
        previous = x.nodes[op].previous
        if not x.nodes[op].missing:
            x.roots[op] = op
        elif previous != NONE and not x.nodes[previous].done:
            x.roots[op] = x.roots[previous]
        else:
            x.roots[op] = x.roots[x.ops[op].after]


cdef bint could_help(const tsr_op *op, const tsr_op *wait, int64_t value) noexcept nogil:
    if op.kind == TSR_OP_ADD:
        return op.value > 0 if value < wait.value else op.value < 0
    if op.kind == TSR_OP_SET:
        return op.value > value if value < wait.value else op.value < value
    return is_update(op)


cdef int64_t blame(const Explorer *x, int32_t root, int32_t wait) noexcept nogil:
    """The likeliest cause holds up the most updates, and is not at the same sync or `wait` itself.
    A stuck wait's `seen` is free to count them."""
    if root == NONE:
        return -1
    cdef int64_t distance = 0
    if x.nodes[root].sync != x.nodes[wait].sync:
        distance = 2
    elif root != wait:
        distance = 1
    return distance << 32 | x.nodes[root].seen


cdef Prospect prospect_of(Explorer *x, int32_t index) noexcept nogil:
    cdef const tsr_op *wait = &x.ops[index]
    cdef const Sync *sync = &x.syncs[x.nodes[index].sync]
    cdef int32_t op = sync.first, stuck
    cdef int64_t total = 0
    cdef bint sets = False
    cdef Prospect prospect
    prospect.helper = NONE
    for stuck in x.ready[:x.ready_count]:
        x.nodes[stuck].seen = 0
    while op != NONE and charge(x, 1):
        if not x.nodes[op].done and could_help(&x.ops[op], wait, sync.value):
            sets |= x.ops[op].kind == TSR_OP_SET or x.ops[op].kind == TSR_OP_STORE
            total += x.ops[op].value
            x.nodes[x.roots[op]].seen += 1
            if blame(x, x.roots[op], index) > blame(x, prospect.helper, index):
                prospect.helper = x.roots[op]
        op = x.nodes[op].next_on_sync
    if wait.kind == TSR_OP_WAIT:
        total += sync.value
        prospect.enough = sets or (
            total >= wait.value if sync.value < wait.value else total <= wait.extra
        )
    else:
        total -= sync.pending
        prospect.enough = total >= 0 and (
            wait.kind != TSR_OP_WAIT_PHASE or total // sync.count >= wait.value - sync.value
        )
    prospect.enough &= prospect.helper != NONE
    return prospect


cdef void mark_stuck(Explorer *x, int32_t wait) noexcept nogil:
    """Marks a wait and every wait that holds up an update of a marked wait's sync. Once a run has
    reached them all, none can pass, whatever else happens."""
    cdef int32_t top = wait, op, root
    x.marks[wait], x.nodes[wait].link = True, NONE
    while top != NONE:
        wait, top = top, x.nodes[top].link
        mark_causes(x, wait)
        op = x.syncs[x.nodes[wait].sync].first
        while op != NONE and charge(x, 1):
            root = x.roots[op]
            if not x.nodes[op].done and is_update(&x.ops[op]) and not x.marks[root]:
                x.marks[root], x.nodes[root].link = True, top
                top = root
            op = x.nodes[op].next_on_sync


cdef void report_stuck(
    Explorer *x, int kind, int32_t wait, const int32_t *cycle, int32_t length
) noexcept nogil:
    cdef tsr_finding *found = open_finding(x, kind, wait, NONE)
    if not found:
        return
    cdef int32_t *blocked = <int32_t *>explorer_take(x, x.kept, x.ready_count, sizeof(int32_t))
    if not blocked:
        return
    found.blocked = <int32_t *>memcpy(blocked, x.ready, x.ready_count * sizeof(int32_t))
    found.blocked_count, found.cycle, found.cycle_length = x.ready_count, cycle, length
    found.value = x.syncs[x.nodes[wait].sync].value
    mark_stuck(x, wait)
    close_finding(x, found)


cdef void report_cycle(Explorer *x) noexcept nogil:
    """Every stuck wait has its helper in `link`, so following them ends in a cycle."""
    cdef int32_t *cycle = <int32_t *>explorer_take(x, x.kept, x.ready_count, sizeof(int32_t))
    cdef int32_t first = x.op_count, wait, length = 0, _
    if not cycle:
        return
    for wait in x.ready[:x.ready_count]:
        first = min(first, wait)
    for _ in range(x.ready_count):
        first = x.nodes[first].link
    wait = first
    for _ in range(x.ready_count):
        wait = x.nodes[wait].link
        first = min(first, wait)
    wait = first
    while not length or wait != first:
        cycle[length], wait = wait, x.nodes[wait].link
        length += 1
    report_stuck(x, TSR_FOUND_CYCLE, first, cycle, length)


cdef void report_hang(Explorer *x) noexcept nogil:
    cdef bint explained = False, above
    cdef Prospect prospect
    cdef int32_t wait
    find_roots(x)
    for wait in x.ready[:x.ready_count]:
        prospect = prospect_of(x, wait)
        above = (x.ops[wait].kind == TSR_OP_WAIT
                 and x.syncs[x.nodes[wait].sync].value > x.ops[wait].extra)
        x.nodes[wait].link = prospect.helper
        if not prospect.enough or (above and prospect.helper == wait):
            report_stuck(x, TSR_FOUND_PASSED if above else TSR_FOUND_STARVED, wait, NULL, 0)
            explained = True
    if not explained:
        report_cycle(x)
