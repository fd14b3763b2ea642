from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tessera._engine.base.abi cimport tsr_allocator
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take
from tessera._engine.base.host cimport sha256_unless
from tessera._engine.explore.abi cimport (
    TSR_EXPLORE_MAX_OPS, TSR_EXPLORE_MAX_VALUE, TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_LOAD, TSR_OP_MARK,
    TSR_OP_SET, TSR_OP_STORE, TSR_OP_WAIT, tsr_machine, tsr_op,
)
from tessera._engine.explore.batches cimport DECLINED, FULL, NO_MEMORY, Batch, Folding, RealBatch
from tessera._engine.explore.periods cimport BUCKETS, drop_period
from tessera._engine.explore.state cimport NONE, is_access, is_on_counter


cdef const int64_t FAR = 0x2000000000000000  # no counter and no end of a window gets here

cdef struct Outline:  # what a fingerprint digests
    uint8_t ops[32]
    int32_t changes[MAX_STRETCHES]


cdef void *take(Folding *f, Arena *arena, uint64_t count, uint64_t size) noexcept nogil:
    if not f.stopped and count * size > f.memory_left:
        f.stopped = FULL
    if f.stopped:
        return NULL
    f.memory_left -= count * size
    cdef void *room = arena_take(arena, count, size)
    if not room:
        f.stopped = NO_MEMORY
    return room


cdef void folding_open(
    Folding *f, const tsr_machine *shape, int32_t least_period, const tsr_allocator *allocator,
    uint64_t max_memory
) noexcept nogil:
    cdef int32_t counters = shape.counter_count, i
    memset(f, 0, sizeof(Folding))
    arena_open(&f.arena, allocator, NULL)
    f.op_arena = f.batch_arena = f.arena
    f.shape, f.real_threads = shape[0], shape.engine_count
    f.least_period, f.shortest_period, f.memory_left = least_period, INT32_MAX, max_memory
    f.buckets = <int32_t *>take(f, &f.arena, BUCKETS, sizeof(int32_t))
    f.values = <int64_t *>take(f, &f.arena, counters, sizeof(int64_t))
    f.reach = <int32_t *>take(f, &f.arena, 2 * counters, sizeof(int32_t))
    f.tally = <int32_t *>take(f, &f.arena, 2 * counters, sizeof(int32_t))
    if f.stopped:
        return
    memset(f.buckets, NONE, BUCKETS * sizeof(int32_t))
    for i in range(counters):
        f.values[i] = shape.counters[i]
        f.reach[2 * i] = f.reach[2 * i + 1] = INT32_MAX
        if not is_modest(f.values[i]):
            f.stopped = DECLINED


cdef void folding_close(Folding *f) noexcept nogil:
    arena_release(&f.arena)
    arena_release(&f.op_arena)
    arena_release(&f.batch_arena)


cdef void *moved(Folding *f, Arena *arena, const void *old, size_t count, size_t room,
                 size_t size) noexcept nogil:
    cdef void *fresh = take(f, arena, room, size)
    if fresh and count:
        memcpy(fresh, old, count * size)
    return fresh


cdef void grow_ops(Folding *f, int32_t needed) noexcept nogil:
    cdef Arena old = f.op_arena
    arena_open(&f.op_arena, &old.allocator, NULL)
    f.ops = <tsr_op *>moved(f, &f.op_arena, f.ops, f.op_count, 2 * needed + 256, sizeof(tsr_op))
    arena_release(&old)
    f.memory_left += f.op_room * sizeof(tsr_op)
    f.op_room = 2 * needed + 256


cdef void grow_batches(Folding *f) noexcept nogil:
    cdef Arena old = f.batch_arena
    cdef int32_t count = f.batch_count, room = 2 * count + 256
    arena_open(&f.batch_arena, &old.allocator, NULL)
    f.batches = <Batch *>moved(f, &f.batch_arena, f.batches, count, room, sizeof(Batch))
    f.reals = <RealBatch *>moved(f, &f.batch_arena, f.reals, count, room, sizeof(RealBatch))
    arena_release(&old)
    f.memory_left += f.batch_room * (sizeof(Batch) + sizeof(RealBatch))
    f.batch_room = room


cdef int32_t last_batch_from(const Folding *f, int32_t number, bint flow) noexcept nogil:
    """The last batch whose first real operation, or flow, is not past `number`; or NONE."""
    cdef int32_t high = f.batch_count, low = high - 1, middle
    while low >= 0 and (f.reals[low].flow if flow else f.reals[low].op) > number:
        low, high = max(2 * low - f.batch_count, NONE), low
    while high - low > 1:
        middle = (low + high) // 2
        if (f.reals[middle].flow if flow else f.reals[middle].op) > number:
            high = middle
        else:
            low = middle
    return low


cdef int32_t place_of_after(Folding *f, const tsr_op *op) noexcept nogil:
    """Where its `after` is kept; NONE if that is in a fold, and before the last period."""
    if op.after >= f.real_ops:
        return f.op_count + op.after - f.real_ops
    cdef int32_t batch = last_batch_from(f, op.after, False)
    if batch == NONE or f.reals[batch].early:
        return NONE
    cdef int32_t offset = op.after - f.reals[batch].op
    return f.batches[batch].first + offset if offset < f.batches[batch].count else NONE


cdef inline bint is_modest(int64_t value) noexcept nogil:
    return -TSR_EXPLORE_MAX_VALUE <= value <= TSR_EXPLORE_MAX_VALUE


cdef inline bint shift_window(tsr_op *op, int64_t by) noexcept nogil:
    """False if an end is neither open nor within reach of the arithmetic."""
    if (op.value != INT64_MIN and not -FAR < op.value < FAR
            or op.extra != INT64_MAX and not -FAR < op.extra < FAR):
        return False
    if op.value != INT64_MIN:
        op.value += by
    if op.extra != INT64_MAX:
        op.extra += by
    return True


cdef bint relate_to_counter(Folding *f, tsr_op *op, tsr_op *given, int32_t at) noexcept nogil:
    """Performs `op`, the relative copy of given[at]. False if the run cannot."""
    cdef int64_t *value = &f.values[op.object]
    cdef int64_t load
    if op.kind == TSR_OP_LOAD:
        given[at].extra = value[0]
        op.kind, op.value, op.extra = TSR_OP_EXPECT, 0, 0
        return True
    if op.kind == TSR_OP_WAIT or op.kind == TSR_OP_EXPECT:
        return op.value <= value[0] <= op.extra and shift_window(op, -value[0])
    if op.kind == TSR_OP_STORE:
        load = op.value - f.real_ops
        if not 0 <= load < at or given[load].kind != TSR_OP_LOAD:
            return False
        op.kind, op.value = TSR_OP_SET, given[load].extra
    if not is_modest(op.value):
        return False
    if op.kind == TSR_OP_SET:
        op.value -= value[0]
    value[0] += op.value
    return -FAR < value[0] < FAR


cdef inline bint relate(Folding *f, tsr_op *op, tsr_op *given, int32_t at) noexcept nogil:
    cdef int32_t place
    op[0] = given[at]
    if op.thread >= f.real_threads:
        op.thread = f.real_threads - 1 - op.thread
    if op.after == NONE:
        op.after = 0
    else:
        place = place_of_after(f, op)
        if place == NONE:
            return False
        op.after = f.op_count + at - place
    if is_on_counter(op):
        return relate_to_counter(f, op, given, at)
    return op.kind == TSR_OP_MARK or (is_access(op) and not op.extra)


cdef inline uint64_t hash_of(uint64_t hash, const tsr_op *op) noexcept nogil:
    hash += (<uint64_t>op.thread << 32 ^ <uint64_t>op.object) * 0xD6E8FEB86659FD93ULL
    hash += (<uint64_t>op.tag << 32 ^ <uint64_t>op.after << 4 ^ op.kind) * 0xBF58476D1CE4E5B9ULL
    hash += <uint64_t>op.value * 0x94D049BB133111EBULL + <uint64_t>op.extra
    return (hash ^ hash >> 29) * 0x9E3779B97F4A7C15ULL


cdef void folding_add(Folding *f, tsr_op *ops, int32_t count, int32_t threads) noexcept nogil:
    cdef uint64_t hash = 0
    cdef int32_t at
    if not f.stopped and count > TSR_EXPLORE_MAX_OPS - f.op_count:
        f.stopped = FULL
    if not f.stopped and f.op_count + count > f.op_room:
        grow_ops(f, f.op_count + count)
    if not f.stopped and f.batch_count == f.batch_room:
        grow_batches(f)
    if f.stopped or not count:
        return
    for at in range(count):
        if not relate(f, &f.ops[f.op_count + at], ops, at):
            f.stopped = DECLINED
            return
        hash = hash_of(hash, &f.ops[f.op_count + at])
    f.batches[f.batch_count] = Batch(hash ^ hash >> 32, 1, 0, 0, 0, 0, f.op_count, count, NONE, 0)
    f.reals[f.batch_count] = RealBatch(f.real_ops, f.real_threads, False, False)
    f.batch_count, f.op_count = f.batch_count + 1, f.op_count + count
    f.real_ops, f.real_threads = f.real_ops + count, threads
    drop_period(f)


cdef int32_t lasting_flow(const Folding *f, const int32_t *flows, int32_t real) noexcept nogil:
    """The folded thread of a flow that outlives its batch, which may not be in a fold; or NONE."""
    cdef int32_t batch = last_batch_from(f, real, True)
    if batch == NONE or f.reals[batch].periodic:
        return NONE
    cdef int32_t thread = flows[batch] + real - f.reals[batch].flow
    return thread if thread < flows[batch + 1] else NONE


cdef void number_flows(Folding *f, int32_t *flows) noexcept nogil:
    """Leaves the first folded thread of each batch's own flows, and then the count of threads."""
    cdef const Batch *batch
    cdef int32_t at, op, made
    flows[0] = f.shape.engine_count
    for at in range(f.batch_count):
        batch, made = &f.batches[at], 0
        for op in range(batch.first, batch.first + batch.count):
            made = max(made, -f.ops[op].thread)
        flows[at + 1] = flows[at] + made


cdef bint make_absolute(Folding *f, const int32_t *flows, int32_t batch,
                        int32_t index) noexcept nogil:
    cdef tsr_op *op = &f.ops[index]
    op.after = index - op.after if op.after else NONE
    if op.thread < 0:
        op.thread = flows[batch] - 1 - op.thread
    elif op.thread >= f.shape.engine_count:
        op.thread = lasting_flow(f, flows, op.thread)
    if op.kind == TSR_OP_ADD or op.kind == TSR_OP_SET:
        f.values[op.object] += op.value
        if op.kind == TSR_OP_SET:
            op.value = f.values[op.object]
    elif is_on_counter(op) and not shift_window(op, f.values[op.object]):
        return False
    return op.thread != NONE


cdef void folding_finish(Folding *f, tsr_machine *machine) noexcept nogil:
    cdef int32_t *flows = <int32_t *>take(f, &f.arena, f.batch_count + 1, sizeof(int32_t))
    cdef int32_t batch, index
    if not flows:
        return
    number_flows(f, flows)
    memcpy(f.values, f.shape.counters, f.shape.counter_count * sizeof(int64_t))
    for batch in range(f.batch_count):
        for index in range(f.batches[batch].first, f.batches[batch].first + f.batches[batch].count):
            if not make_absolute(f, flows, batch, index):
                f.stopped = DECLINED
                return
    machine[0] = f.shape
    machine.ops, machine.op_count, machine.thread_count = f.ops, f.op_count, flows[f.batch_count]


cdef void folding_fingerprint(
    Folding *f, const volatile int32_t *cancel, Fingerprint *out
) noexcept nogil:
    cdef Outline outline
    cdef int32_t at
    memset(&outline, 0, sizeof(outline))
    out.count = 0
    for at in range(f.batch_count):
        if at and f.batches[at].weight == f.batches[at - 1].weight:
            continue
        if out.count == MAX_STRETCHES:
            out.count = 0
            return
        outline.changes[out.count], out.weights[out.count] = at, f.batches[at].weight
        out.count += 1
    if not (sha256_unless(f.ops, f.op_count * sizeof(tsr_op), outline.ops, cancel)
            and sha256_unless(&outline, sizeof(outline), out.digest, cancel)):
        out.count = 0


cdef bint only_repeats_more(const Fingerprint *earlier, const Fingerprint *later) noexcept nogil:
    cdef int i
    if not earlier.count or not later.count or memcmp(earlier.digest, later.digest, 32):
        return False
    for i in range(earlier.count):
        if later.weights[i] < earlier.weights[i]:
            return False
    return True
