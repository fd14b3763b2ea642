from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.explore.abi cimport TSR_OP_ADD, TSR_OP_ARRIVE, tsr_op
from tessera._engine.explore.clocks cimport clocks_before
from tessera._engine.explore.state cimport NONE, Explorer, charge, explorer_take, is_update


cdef enum:
    READERS_CONSULTED = 4


cdef void count_sync(ClockProof *p, int32_t sync, int32_t *latest) noexcept nogil:
    """Leaves in `counts` the most that each list can hold, and finds each operation's mate."""
    cdef Explorer *x = p.x
    cdef Ledger *ledger = &p.ledgers[sync]
    cdef int32_t index = x.syncs[sync].first, mate
    cdef const tsr_op *op
    while index != NONE:
        op = &x.ops[index]
        if op.kind == TSR_OP_ADD or op.kind == TSR_OP_ARRIVE:
            ledger.counts[LOWERS if op.value < 0 else RAISES] += 1
        else:
            ledger.counts[READERS] += 1
            if is_update(op):
                ledger.counts[RAISES] += 1
                ledger.counts[LOWERS] += 1
        mate, latest[op.thread] = latest[op.thread] - 1, index + 1
        p.records[index].mate = mate if mate != NONE and x.nodes[mate].sync == sync else NONE
        p.records[index].claims = NONE
        index = x.nodes[index].next_on_sync


cdef int ledgers_open(ClockProof *p) noexcept nogil:
    cdef Explorer *x = p.x
    cdef int32_t threads = x.machine.thread_count, sync, which
    cdef uint64_t total = 0
    p.ledgers = <Ledger *>explorer_take(x, &p.clocks.arena, x.sync_count, sizeof(Ledger))
    p.records = <Record *>explorer_take(x, &p.clocks.arena, x.op_count, sizeof(Record))
    p.weights = <int64_t *>explorer_take(x, &p.clocks.arena, threads, sizeof(int64_t))
    cdef int32_t *latest = <int32_t *>explorer_take(x, &p.clocks.arena, threads, sizeof(int32_t))
    if x.status:
        return x.status
    for sync in range(x.sync_count):
        count_sync(p, sync, latest)
        for which in range(LIST_COUNT):
            total += p.ledgers[sync].counts[which]
    cdef Entry *entries = <Entry *>explorer_take(x, &p.clocks.arena, total, sizeof(Entry))
    if not entries:
        return x.status
    for sync in range(x.sync_count):
        p.ledgers[sync].last_set = NONE
        for which in range(LIST_COUNT):
            p.ledgers[sync].lists[which] = entries
            entries += p.ledgers[sync].counts[which]
            p.ledgers[sync].counts[which] = 0
    return x.status


cdef void inherit(ClockProof *p, int32_t op, int32_t earlier) noexcept nogil:
    cdef int which
    for which in range(LIST_COUNT):
        p.records[op].known[which] = max(p.records[op].known[which],
                                         p.records[earlier].known[which])


cdef void ledger_catch_up(ClockProof *p, int32_t op) noexcept nogil:
    cdef const Ledger *ledger = ledger_of(p, op)
    cdef int32_t *known = p.records[op].known
    cdef int32_t readers = ledger.counts[READERS], at, which
    if p.records[op].mate != NONE:
        inherit(p, op, p.records[op].mate)
    for at in reversed(range(max(known[READERS], readers - READERS_CONSULTED), readers)):
        if clocks_before(&p.clocks, ledger.lists[READERS][at].op, op):
            inherit(p, op, ledger.lists[READERS][at].op)
            break
    for which in range(LIST_COUNT):
        while (known[which] < ledger.counts[which] and charge(p.x, 1)
               and clocks_before(&p.clocks, ledger.lists[which][known[which]].op, op)):
            known[which] += 1


cdef void ledger_append(ClockProof *p, int32_t op, int which, int64_t size) noexcept nogil:
    cdef Ledger *ledger = ledger_of(p, op)
    cdef Entry *entry = &ledger.lists[which][ledger.counts[which]]
    entry.op, entry.total = op, total_of(ledger, which, ledger.counts[which]) + size
    ledger.counts[which] += 1


cdef void proof_doubt(ClockProof *p, int32_t first, int32_t second) noexcept nogil:
    cdef const tsr_op *ops = p.x.ops
    cdef int32_t i
    if p.doubt_count == MAX_DOUBTS:
        return
    charge(p.x, p.doubt_count // 8)
    for i in range(p.doubt_count):
        if (ops[p.doubts[i].first].tag == ops[first].tag
                and ops[p.doubts[i].second].tag == ops[second].tag):
            return
    p.doubts[p.doubt_count].first, p.doubts[p.doubt_count].second = first, second
    p.doubt_count += 1


cdef void ledger_require(ClockProof *p, int32_t op, int which, int32_t count) noexcept nogil:
    cdef int32_t known = p.records[op].known[which]
    if known < count:
        proof_doubt(p, ledger_of(p, op).lists[which][known].op, op)
