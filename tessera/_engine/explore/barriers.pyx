# Barriers in the proof by clocks. Every run has the phases of this one if each arrival comes after
# all of the phase before, and no part of a phase's arrivals can end it.
from libc.stdint cimport int32_t

from tessera._engine.explore.abi cimport TSR_OP_ARRIVE, TSR_OP_WAIT_PARITY, tsr_op
from tessera._engine.explore.clocks cimport clocks_before, clocks_learn
from tessera._engine.explore.ledger cimport (
    ARRIVALS, READERS, ClockProof, Ledger, ledger_append, ledger_catch_up, ledger_of,
    ledger_require, proof_doubt,
)
from tessera._engine.explore.state cimport NONE, charge


cdef void require_in_time(
    ClockProof *p, const Ledger *ledger, int32_t op, bint counted
) noexcept nogil:
    """`op` must come before some arrival of the current phase; if `counted`, one with a count."""
    cdef int32_t at, arrival, last = NONE
    for at in reversed(range(ledger.phase_start, ledger.counts[ARRIVALS])):
        arrival = ledger.lists[ARRIVALS][at].op
        if not charge(p.x, 1) or (counted and not p.x.ops[arrival].value):
            continue
        if clocks_before(&p.clocks, op, arrival):
            return
        if last == NONE:
            last = arrival
    proof_doubt(p, op, op if last == NONE else last)


cdef void require_bytes_in_time(ClockProof *p, const Ledger *ledger) noexcept nogil:
    """Once all have arrived the pending bytes may only fall, so they reach zero just once."""
    cdef int32_t at, op
    for at in range(ledger.phase_start, ledger.counts[ARRIVALS]):
        op = ledger.lists[ARRIVALS][at].op
        if p.x.ops[op].extra > 0 and not p.x.ops[op].value and not p.x.status:
            require_in_time(p, ledger, op, True)


cdef void arrive(ClockProof *p, int32_t op) noexcept nogil:
    cdef Ledger *ledger = ledger_of(p, op)
    cdef int32_t at
    ledger_require(p, op, ARRIVALS, ledger.phase_start)
    ledger_append(p, op, ARRIVALS, 0)
    if not p.x.nodes[op].ended_phase:
        return
    require_bytes_in_time(p, ledger)
    for at in range(ledger.phase_readers, ledger.counts[READERS]):  # none of them is lapped
        if not p.x.status:
            require_in_time(p, ledger, ledger.lists[READERS][at].op, False)
    ledger.last_phase_start, ledger.phase_start = ledger.phase_start, ledger.counts[ARRIVALS]
    ledger.phase_readers = ledger.counts[READERS]


cdef void wait(ClockProof *p, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &p.x.ops[index]
    cdef Ledger *ledger = ledger_of(p, index)
    cdef int32_t at
    if op.kind == TSR_OP_WAIT_PARITY:  # or it could pass two phases early
        ledger_require(p, index, ARRIVALS, ledger.last_phase_start)
    elif p.x.nodes[index].seen != op.value + 1:  # lapped, and reported already
        return
    for at in range(ledger.last_phase_start, ledger.phase_start):
        clocks_learn(&p.clocks, index, ledger.lists[ARRIVALS][at].op)
    charge(p.x, ledger.phase_start - ledger.last_phase_start)
    ledger_catch_up(p, index)
    ledger_append(p, index, READERS, 0)


cdef void prove_barrier_step(ClockProof *p, int32_t op) noexcept nogil:
    ledger_catch_up(p, op)
    if p.x.ops[op].kind == TSR_OP_ARRIVE:
        arrive(p, op)
    else:
        wait(p, op)


cdef void prove_open_phases(ClockProof *p) noexcept nogil:
    cdef const Ledger *ledger
    cdef int32_t sync, last
    for sync in range(p.x.machine.counter_count, p.x.sync_count):
        ledger = &p.ledgers[sync]
        if p.x.syncs[sync].pending:
            continue
        require_bytes_in_time(p, ledger)
        if p.x.syncs[sync].bytes < 0:  # they could have passed through zero
            last = ledger.lists[ARRIVALS][ledger.counts[ARRIVALS] - 1].op
            proof_doubt(p, last, last)
