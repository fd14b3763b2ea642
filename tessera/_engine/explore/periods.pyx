# Hashes only propose a period. Its operations are compared whole before one is dropped.
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memmove

from tessera._engine.explore.abi cimport TSR_OP_ADD, TSR_OP_SET, tsr_op
from tessera._engine.explore.batches cimport COPIES, Batch, Folding, RealBatch
from tessera._engine.explore.state cimport NONE


cdef enum:
    CANDIDATES = 12  # earlier batches of a bucket that may be one period back
    CONTEXT = 16  # batches, enough to tell where several rings are

cdef const uint64_t BASE = 0x5851F42D4C957F2DULL


cdef inline bint are_equal(const Folding *f, int32_t one, int32_t other) noexcept nogil:
    cdef const Batch *a = &f.batches[one]
    cdef const Batch *b = &f.batches[other]
    return (a.hash == b.hash and a.count == b.count
            and memcmp(f.ops + a.first, f.ops + b.first, a.count * sizeof(tsr_op)) == 0)


cdef inline uint64_t rolled(const Folding *f, int32_t end, int32_t length,
                            bint weights) noexcept nogil:
    """The hash of the `length` batches before `end`, or of their weights."""
    cdef const Batch *last = &f.batches[end - 1]
    if end == length:
        return last.weights if weights else last.hashes
    cdef const Batch *before = last - length
    cdef uint64_t power = f.batches[length - 1].power
    if weights:
        return last.weights - before.weights * power
    return last.hashes - before.hashes * power


cdef void index_batches(Folding *f) noexcept nogil:
    cdef Batch *batch
    while f.indexed < f.batch_count:
        batch = &f.batches[f.indexed]
        batch.hashes, batch.weights, batch.power = batch.hash, batch.weight, BASE
        if f.indexed:
            batch.hashes += (batch - 1).hashes * BASE
            batch.weights += (batch - 1).weights * BASE
            batch.power *= (batch - 1).power
        batch.context = rolled(f, f.indexed + 1, min(f.indexed + 1, <int32_t>CONTEXT), False)
        batch.earlier = f.buckets[batch.context % BUCKETS]
        f.buckets[batch.context % BUCKETS] = f.indexed
        f.indexed += 1


cdef void forget_from(Folding *f, int32_t start) noexcept nogil:
    while f.indexed > start:
        f.indexed -= 1
        f.buckets[f.batches[f.indexed].context % BUCKETS] = f.batches[f.indexed].earlier


cdef bint has_short_steps(const Folding *f, int32_t period) noexcept nogil:
    """Whether each `after` of the last period is at most a period back, and none leads from one
    batch's own flow to another's. A path through the fold then meets a thread that lasts."""
    cdef int32_t length = f.op_count - f.batches[f.batch_count - period].first, batch, first, at
    for batch in range(f.batch_count - period, f.batch_count):
        first = f.batches[batch].first
        for at in range(first, first + f.batches[batch].count):
            if f.ops[at].after > length:
                return False
            if (f.ops[at].after > at - first and f.ops[at].thread < 0
                    and f.ops[at - f.ops[at].after].thread < 0):
                return False
    return True


cdef bint repeats(const Folding *f, int32_t period) noexcept nogil:
    """Whether the batches end with one period more than stays, each with the same inner folds."""
    cdef int32_t end = f.batch_count, length = COPIES * period, start = end - length - period, at
    if rolled(f, end, length, False) != rolled(f, end - period, length, False):
        return False
    if f.batches[start].period == period:  # its first period holds the weights of dropped ones
        length -= period
    if rolled(f, end, length, True) != rolled(f, end - period, length, True):
        return False
    for at in range(start + period, end):
        if not are_equal(f, at, at - period):
            return False
        if at >= end - length and f.batches[at].weight != f.batches[at - period].weight:
            return False
    return has_short_steps(f, period)


cdef int32_t find_period(Folding *f) noexcept nogil:
    cdef int32_t last = f.batch_count - 1, other = f.batches[last].earlier, period, ops, _
    for _ in range(CANDIDATES):
        if other == NONE or last - other > f.batch_count // (COPIES + 1):
            break
        if f.batches[other].context == f.batches[last].context:
            ops = f.op_count - f.batches[other + 1].first
            period = (last - other) * ((f.least_period + ops - 1) // ops)
            if period <= f.batch_count // (COPIES + 1) and repeats(f, period):
                return period
        other = f.batches[other].earlier
    return 0


cdef inline int32_t direction_of(const tsr_op *op) noexcept nogil:
    """The place in `reach` of an update, or NONE."""
    if op.kind not in (TSR_OP_ADD, TSR_OP_SET) or not op.value:
        return NONE
    return 2 * op.object + (1 if op.value < 0 else 0)


cdef void limit_reach(Folding *f, int32_t first) noexcept nogil:
    cdef int32_t at, place
    for at in range(first, f.op_count):
        place = direction_of(&f.ops[at])
        if place != NONE:
            f.tally[place] += 1
    for at in range(first, f.op_count):
        place = direction_of(&f.ops[at])
        if place != NONE and f.tally[place]:
            f.reach[place], f.tally[place] = min(f.reach[place], f.tally[place]), 0


cdef bint drop(Folding *f, int32_t start, int32_t period) noexcept nogil:
    """Gives whether the period has no fold inside."""
    cdef int32_t end = start + COPIES * period, at
    cdef bint flat = True
    forget_from(f, start)
    for at in range(period):
        flat &= f.batches[end + at].weight == 1
        f.batches[start + at].weight += f.batches[end + at].weight
    memmove(f.reals + start, f.reals + start + period, COPIES * period * sizeof(RealBatch))
    for at in range(start, end):
        f.reals[at].periodic = True
        f.reals[at].early |= at < end - period
    f.dropped += f.op_count - f.batches[end].first
    f.batch_count, f.op_count, f.batches[start].period = end, f.batches[end].first, period
    return flat


cdef void drop_period(Folding *f) noexcept nogil:
    cdef int32_t last = f.batch_count - 1
    if f.period and are_equal(f, last, last - f.period):
        if f.batch_count == f.start + (COPIES + 1) * f.period:
            drop(f, f.start, f.period)
        return
    index_batches(f)
    f.period = find_period(f)
    if not f.period:
        return
    f.start = f.batch_count - (COPIES + 1) * f.period
    cdef int32_t first = f.batches[f.batch_count - f.period].first
    f.shortest_period = min(f.shortest_period, f.op_count - first)
    limit_reach(f, first)
    if not drop(f, f.start, f.period):
        f.period = 0
