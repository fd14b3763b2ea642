# If three counts, a *stride* apart, fold to one machine, and each only repeats some periods more
# than the last, then so does every further stride. What depends on the tiles that a loop names is
# left to the runs at the least and the greatest count. docs/steady-state.md gives the argument.
from libc.stdint cimport int64_t, uint64_t

from derived.choreo_codes cimport CHOREO_LOOP, CHOREO_READ, CHOREO_WRITE, VAR_LOOP
from derived.choreo_op cimport Op
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.choreo.abi cimport TSR_ROLE_STATE
from tessera._engine.choreo.operands cimport Affine
from tessera._engine.choreo.program cimport Program, Trip, trip_count
from tessera._engine.choreo.witness cimport BUDGET_LIMIT, Checker, choreo_meet_limit
from tessera._engine.explore.folding cimport only_repeats_more


cdef enum:
    FEWEST_TO_SKIP = 16  # counts of a lead
    KNOWN_VERSION = 2  # of the operations whose operands `is_steady` knows

cdef enum:  # bits of what the program does with a tensor
    READ = 1
    WRITTEN = 2


cdef bint shares_value(const Trip *a, const Trip *b) noexcept nogil:
    return a.tensor == b.tensor and a.element == b.element


cdef void set_value(Checker *c, int index, int64_t value) noexcept nogil:
    cdef int i
    for i in range(index, c.program.trip_count):
        if shares_value(&c.program.trips[i], &c.program.trips[index]):
            c.trips[i] = value


cdef bint move_value(Checker *c, int index, bint restart) noexcept nogil:
    """Gives the trips that share a value its least, or the next at which a count changes."""
    cdef const Trip *trips = c.program.trips
    cdef int64_t low = trips[index].low, high = trips[index].high, value = trips[index].high + 1
    cdef int i
    c.budget.spent += c.program.trip_count
    for i in range(c.program.trip_count):
        if shares_value(&trips[i], &trips[index]):
            if i < index:
                return restart
            low, high = max(low, trips[i].low), min(high, trips[i].high)
            value = min(value, trip_count(&trips[i], c.trips[index]) * trips[i].per
                        - trips[i].bias + 1)
    if restart:
        value = low
    if value > high:
        return False
    set_value(c, index, value)
    return True


cdef int64_t greatest_value(const Program *p, int index) noexcept nogil:
    cdef int64_t high = p.trips[index].high
    cdef int i
    for i in range(p.trip_count):
        if shares_value(&p.trips[i], &p.trips[index]):
            high = min(high, p.trips[i].high)
    return high


cdef bint uses(const Affine *affine, int variable) noexcept nogil:
    cdef int i
    for i in range(affine.count):
        if affine.terms[i].variable == variable:
            return True
    return False


cdef bint is_lead_loop(const Program *p, const Op *op, int lead) noexcept nogil:
    return (op.code == CHOREO_LOOP and op.count.trip >= 0
            and shares_value(&p.trips[op.count.trip], &p.trips[lead]))


cdef bint is_steady(const Op *op, int counter, const char *usage) noexcept nogil:
    """Whether all that the loop's counter does to the operation shows in the folded machine, or is
    at its worst in the last turn."""
    cdef int i
    if uses(&op.acc, counter):
        return False
    if op.body and op.accumulate:
        for i in range(op.body.count):
            if uses(&op.body.nodes[i].row.at, counter) or uses(&op.body.nodes[i].col.at, counter):
                return False
    return op.code not in (CHOREO_READ, CHOREO_WRITE) or usage[op.tensor] != READ | WRITTEN


cdef bint can_lead(const Program *p, int lead, const char *usage) noexcept nogil:
    cdef const Op *loop = NULL
    cdef const Op *op
    cdef int i
    for i in range(p.op_count):
        op = &p.ops[i]
        if loop and op == loop.partner:
            loop = NULL
        elif loop and (is_lead_loop(p, op, lead)
                       or not is_steady(op, VAR_LOOP + loop.nesting, usage)):
            return False
        elif is_lead_loop(p, op, lead):
            loop = op
    return p.version <= KNOWN_VERSION


cdef int widest_trip(const Program *p) noexcept nogil:
    """The first of those that share its value; -1 if none has counts enough to skip any."""
    cdef int64_t most = FEWEST_TO_SKIP - 1, width
    cdef int widest = -1, i
    for i in range(p.trip_count):
        width = trip_count(&p.trips[i], p.trips[i].high) - trip_count(&p.trips[i], p.trips[i].low)
        if width > most:
            most, widest = width, i
    for i in range(widest):
        if shares_value(&p.trips[i], &p.trips[widest]):
            return i
    return widest


cdef void counts_open(Counts *counts, Checker *c) noexcept nogil:
    cdef const Program *p = c.program
    cdef int lead = widest_trip(p), i
    counts.lead = -1
    if lead < 0:
        return
    cdef char *usage = <char *>arena_take(&c.result.arena, p.tensor_count, 1)
    counts.samples = <CountSample *>arena_take(&c.result.arena, HISTORY + 1, sizeof(CountSample))
    if not usage or not counts.samples:
        c.status = out_of_memory(&c.error)
        return
    for i in range(p.op_count):
        if p.ops[i].code in (CHOREO_READ, CHOREO_WRITE):
            usage[p.ops[i].tensor] |= READ if p.ops[i].code == CHOREO_READ else WRITTEN
    for i in range(p.tensor_count):
        if usage[i] & WRITTEN and p.tensors[i].info.role == TSR_ROLE_STATE:
            usage[i] |= READ  # it may be written twice
    counts.high = greatest_value(p, lead)
    if can_lead(p, lead, usage):
        counts.lead = lead


cdef bint counts_first(Counts *counts, Checker *c) noexcept nogil:
    cdef int i
    counts.sampled = counts.stride = counts.proved = counts.skipped = 0
    for i in range(c.program.trip_count):
        if not move_value(c, i, True):
            c.doubt = "no value is in the ranges of all the trips that read it"
            return False
        if c.budget.spent >= c.budget.limit:
            choreo_meet_limit(c, BUDGET_LIMIT)
            return False
    return True


cdef void counts_greatest(Checker *c) noexcept nogil:
    cdef int i
    for i in range(c.program.trip_count):
        c.trips[i] = greatest_value(c.program, i)
        c.budget.spent += c.program.trip_count


cdef inline CountSample *sample(const Counts *counts, int back) noexcept nogil:
    """0 is the last."""
    return &counts.samples[(counts.sampled - 1 - back) % HISTORY]


cdef bint is_stride(const Counts *counts, const Program *p, int stride) noexcept nogil:
    cdef int64_t width = sample(counts, 0).value - sample(counts, stride).value
    cdef int64_t least = sample(counts, 3 * stride - 1).value
    cdef const CountSample *earlier
    cdef int i
    for i in range(2 * stride):
        earlier = sample(counts, i + stride)
        if (sample(counts, i).value - earlier.value != width
                or not only_repeats_more(&earlier.fingerprint, &sample(counts, i).fingerprint)):
            return False
    for i in range(p.trip_count):  # each count then grows by as much in every stride
        if shares_value(&p.trips[i], &p.trips[counts.lead]) and (
            width % p.trips[i].per or not trip_count(&p.trips[i], least)
        ):
            return False
    return True


cdef inline int64_t stride_width(const Counts *counts) noexcept nogil:
    return sample(counts, 0).value - sample(counts, counts.stride).value


cdef int64_t counts_past(const Counts *counts, int64_t value, int *back) noexcept nogil:
    """How many counts `value` is past the last sample. `back` gets the sample that it repeats."""
    cdef int64_t first = sample(counts, counts.stride - 1).value, width = stride_width(counts)
    back[0] = 0
    while sample(counts, back[0]).value > first + (value - first) % width:
        back[0] += 1
    return (value - first) // width * counts.stride - back[0]


cdef bint skip_ahead(Counts *counts, Checker *c) noexcept nogil:
    """Goes to the greatest count, if the samples prove those before."""
    cdef int stride
    counts.sampled += 1
    sample(counts, 0)[0] = CountSample(c.trips[counts.lead], counts_fingerprint(counts)[0])
    for stride in range(1, min(counts.sampled, <int64_t>HISTORY) // 3 + 1):
        if not is_stride(counts, c.program, stride):
            continue
        counts.stride = stride
        if counts.high - stride_width(counts) <= sample(counts, 0).value + stride_width(counts):
            counts.stride = -1
            return False
        set_value(c, counts.lead, counts.high)
        return True
    return False


cdef bint move_past_skip(Counts *counts, Checker *c, bint proved) noexcept nogil:
    """If the greatest count is not as the samples say, goes back to take the rest one by one."""
    cdef int back
    cdef uint64_t past = counts_past(counts, c.trips[counts.lead], &back)
    if not proved or not only_repeats_more(&sample(counts, back).fingerprint,
                                           counts_fingerprint(counts)):
        counts.stride = -1
        set_value(c, counts.lead, sample(counts, 0).value)
        return move_value(c, counts.lead, False)
    counts.proved, counts.skipped = counts.proved + past, counts.skipped + past - 1
    return False


cdef bint move_lead(Counts *counts, Checker *c, bint proved) noexcept nogil:
    cdef bint moved
    if counts.stride > 0:
        moved = move_past_skip(counts, c, proved)
    elif counts.stride == 0 and proved and counts_fingerprint(counts).count:
        moved = skip_ahead(counts, c) or move_value(c, counts.lead, False)
    else:
        counts.sampled, moved = 0, move_value(c, counts.lead, False)
    counts_fingerprint(counts).count = 0
    if not moved:
        counts.sampled = counts.stride = 0
        move_value(c, counts.lead, True)
    return moved


cdef bint counts_next(Counts *counts, Checker *c, bint proved) noexcept nogil:
    cdef int i
    if proved and counts.stride <= 0:
        counts.proved += 1
    if counts.lead >= 0 and move_lead(counts, c, proved):
        return True
    for i in range(c.program.trip_count):
        if i != counts.lead and move_value(c, i, False):
            return True
        move_value(c, i, True)
    return False
