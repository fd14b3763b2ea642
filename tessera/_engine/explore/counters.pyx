# Counters in the proof by clocks.
#
# A SET that is ordered with every other update changes its counter by the same amount in every
# run, so it counts as an ADD; one that changes nothing is only a reader of the exact value. A wait
# learns of the updates that it cannot pass without. Each later update is then held to that: it
# comes after the wait, or can neither spoil it nor stand in for what it has learnt.
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int32_t, int64_t

from tessera._engine.explore.abi cimport TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_WAIT, tsr_op
from tessera._engine.explore.clocks cimport (
    clocks_before, clocks_learn, clocks_link, clocks_raise, time_known,
)
from tessera._engine.explore.ledger cimport (
    LOWERS, RAISES, READERS, Ledger, ClockProof, ledger_append, ledger_catch_up, ledger_of,
    ledger_require, proof_doubt, total_of,
)
from tessera._engine.explore.state cimport (
    NONE, can_spoil, charge, explorer_take, is_update, value_set,
)


cdef inline bint has_window(const tsr_op *op) noexcept nogil:
    return op.kind == TSR_OP_WAIT or op.kind == TSR_OP_EXPECT


cdef inline int64_t size_at(const Ledger *ledger, int which, int32_t at) noexcept nogil:
    return total_of(ledger, which, at + 1) - total_of(ledger, which, at)


cdef int64_t unknown_total(ClockProof *p, int32_t op, int which) noexcept nogil:
    cdef const Ledger *ledger = ledger_of(p, op)
    return (total_of(ledger, which, ledger.counts[which])
            - total_of(ledger, which, p.records[op].known[which]))


cdef int64_t margin(ClockProof *p, int32_t index, int which) noexcept nogil:
    """How much of the raises, or the lowers, the reader could have done without in this run."""
    cdef const tsr_op *op = &p.x.ops[index]
    cdef int64_t seen = p.x.nodes[index].seen, far = INT64_MAX // 4
    if not has_window(op):
        return 0
    if not op.value <= seen <= op.extra:
        return far  # reported already
    return seen - max(op.value, -far) if which == RAISES else min(op.extra, far) - seen


cdef void claim(ClockProof *p, int32_t wait, int32_t update) noexcept nogil:
    cdef const int32_t *cap = p.caps[wait]
    cdef int32_t engine
    if not cap:
        p.records[wait].claims = clocks_link(&p.clocks, update, p.records[wait].claims)
        clocks_learn(&p.clocks, wait, update)
    elif charge(p.x, p.clocks.width // 4):
        for engine in range(p.clocks.width):
            clocks_raise(&p.clocks, wait, engine,
                         min(cap[engine], time_known(&p.clocks, update, engine)))


cdef int64_t weight_knowing(
    ClockProof *p, int32_t wait, int which, int32_t engine, int32_t time
) noexcept nogil:
    cdef const Ledger *ledger = ledger_of(p, wait)
    cdef int32_t first = p.records[wait].known[which], at
    cdef int64_t weight = 0
    if charge(p.x, (ledger.counts[which] - first) // 2):
        for at in range(first, ledger.counts[which]):
            if time_known(&p.clocks, ledger.lists[which][at].op, engine) >= time:
                weight += size_at(ledger, which, at)
    return weight


cdef void vote(ClockProof *p, int32_t wait, int which, int64_t slack) noexcept nogil:
    """Learns what more of the updates know than the wait can do without."""
    cdef int32_t engine, low, high, middle
    p.records[wait].by_vote = True
    for engine in range(p.clocks.width):
        low = time_known(&p.clocks, wait, engine) + 1
        high = p.caps[wait][engine] if p.caps[wait] else INT32_MAX
        high = min(high, p.x.op_count)
        if low > high or weight_knowing(p, wait, which, engine, low) <= slack:
            continue
        while low < high:
            middle = (low + high + 1) // 2
            if weight_knowing(p, wait, which, engine, middle) > slack:
                low = middle
            else:
                high = middle - 1
        clocks_raise(&p.clocks, wait, engine, low)


cdef void learn_from(ClockProof *p, int32_t wait, int which) noexcept nogil:
    cdef const Ledger *ledger = ledger_of(p, wait)
    cdef int32_t first = p.records[wait].known[which], count = ledger.counts[which], at, update
    cdef int opposite = LOWERS if which == RAISES else RAISES
    cdef int64_t slack = margin(p, wait, which) + unknown_total(p, wait, opposite)
    cdef bint all_needed = True
    if unknown_total(p, wait, which) <= slack:
        return
    if not ledger.tangled[which]:
        at = first
        while total_of(ledger, which, count) - total_of(ledger, which, at + 1) > slack:
            at += 1
        claim(p, wait, ledger.lists[which][at].op)
        return
    for at in reversed(range(first, count)):  # without an update, the rest of its thread is lost
        update = ledger.lists[which][at].op
        p.weights[p.x.ops[update].thread] += size_at(ledger, which, at)
        if p.weights[p.x.ops[update].thread] > slack:
            claim(p, wait, update)
        else:
            all_needed = False
    for at in range(first, count):
        p.weights[p.x.ops[ledger.lists[which][at].op].thread] = 0
    if charge(p.x, count - first) and not all_needed:
        vote(p, wait, which, slack)


cdef inline void account_for(ClockProof *p, int32_t reader, int which) noexcept nogil:
    """A wait learns of the raises, or the lowers, that it needs. Other readers must know them."""
    if p.x.ops[reader].kind == TSR_OP_WAIT:
        learn_from(p, reader, which)
    elif unknown_total(p, reader, which) > margin(p, reader, which):
        ledger_require(p, reader, which, ledger_of(p, reader).counts[which])


cdef void require_locality(ClockProof *p, int32_t reader) noexcept nogil:
    """In a folded machine, what a reader needs may not depend on how often a period repeats."""
    cdef const tsr_op *op = &p.x.ops[reader]
    cdef const Ledger *ledger = ledger_of(p, reader)
    cdef int which = ledger.latest
    cdef int opposite = LOWERS if which == RAISES else RAISES
    cdef int32_t count = ledger.counts[which], reach = p.x.reach[2 * op.object + which]
    cdef int64_t slack = margin(p, reader, which)
    ledger_require(p, reader, opposite, ledger.counts[opposite])
    if has_window(op) and (op.value == INT64_MIN if which == RAISES else op.extra == INT64_MAX):
        return
    if count > reach and (total_of(ledger, which, count)
                          - total_of(ledger, which, count - reach - 1) <= slack):
        proof_doubt(p, reader, reader)
    if slack and ledger.tangled[which] and unknown_total(p, reader, which) > slack:
        proof_doubt(p, reader, reader)


cdef void read(ClockProof *p, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &p.x.ops[index]
    cdef Ledger *ledger = ledger_of(p, index)
    if p.x.reach:
        require_locality(p, index)
    account_for(p, index, RAISES)
    account_for(p, index, LOWERS)
    ledger.spoilable[RAISES] |= not has_window(op) or op.extra < INT64_MAX
    ledger.spoilable[LOWERS] |= not has_window(op) or op.value > INT64_MIN
    ledger_catch_up(p, index)
    ledger_append(p, index, READERS, 0)


cdef void open_cap(ClockProof *p, int32_t wait) noexcept nogil:
    cdef int32_t engine
    p.weakened = True
    if p.caps[wait]:
        return
    p.caps[wait] = <int32_t *>explorer_take(p.x, &p.x.scratch, p.clocks.width, sizeof(int32_t))
    if p.caps[wait]:
        for engine in range(p.clocks.width):
            p.caps[wait][engine] = INT32_MAX


cdef void hold_claims_to(ClockProof *p, int32_t wait, int32_t rival) noexcept nogil:
    """`rival` could let the wait pass early, so the wait may learn only what `rival` knows."""
    cdef int32_t link = p.records[wait].claims, engine, time
    while link != NONE and not p.caps[wait] and charge(p.x, 1):
        if not clocks_before(&p.clocks, p.clocks.links[link].op, rival):
            open_cap(p, wait)
        link = p.clocks.links[link].next
    if not (p.caps[wait] or p.records[wait].by_vote) or not charge(p.x, p.clocks.width // 4):
        return
    for engine in range(p.clocks.width):
        time = time_known(&p.clocks, rival, engine)
        if (engine != p.x.ops[wait].thread and time_known(&p.clocks, wait, engine) > time
                and (not p.caps[wait] or p.caps[wait][engine] > time)):
            open_cap(p, wait)
            if p.caps[wait]:
                p.caps[wait][engine] = time


cdef void update(ClockProof *p, int32_t index, int64_t change) noexcept nogil:
    cdef Ledger *ledger = ledger_of(p, index)
    cdef const int32_t *known = p.records[index].known
    cdef int which = RAISES if change > 0 else LOWERS
    cdef int32_t at, reader
    if ledger.last_set != NONE and not clocks_before(&p.clocks, ledger.last_set, index):
        proof_doubt(p, ledger.last_set, index)
    if p.x.ops[index].kind != TSR_OP_ADD:
        ledger_require(p, index, RAISES, ledger.counts[RAISES])
        ledger_require(p, index, LOWERS, ledger.counts[LOWERS])
        ledger.last_set = index
    ledger.latest = which
    ledger.tangled[which] |= known[which] < ledger.counts[which]
    if ledger.tangled[which] or ledger.spoilable[which]:
        for at in range(known[READERS], ledger.counts[READERS]):
            reader = ledger.lists[READERS][at].op
            if not charge(p.x, 1) or clocks_before(&p.clocks, reader, index):
                continue
            if not has_window(&p.x.ops[reader]) or can_spoil(change, &p.x.ops[reader]):
                proof_doubt(p, reader, index)
            elif ledger.tangled[which]:
                hold_claims_to(p, reader, index)
    ledger_append(p, index, which, change if change > 0 else -change)


cdef void prove_counter_step(ClockProof *p, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &p.x.ops[index]
    cdef int64_t change = 0
    if op.kind == TSR_OP_ADD:
        change = op.value
    elif is_update(op):
        change = value_set(p.x, op) - p.x.nodes[index].seen
    ledger_catch_up(p, index)
    if change:
        update(p, index, change)
    elif op.kind != TSR_OP_ADD:
        read(p, index)
