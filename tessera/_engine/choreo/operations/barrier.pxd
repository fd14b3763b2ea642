# Waits for an engine's own transfers, and for the other engines of a group.
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy

from derived.choreo_codes cimport CHOREO_BARRIER
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.status cimport Text
from tessera._engine.choreo.machine cimport (
    ATOMICS, BLOCKED, DEPARTURES, LANDINGS, POSTED, READS, Engine, Machine, Meeting, choreo_event,
    choreo_log, logging,
)
from tessera._engine.choreo.program cimport BarrierGroup
from tessera._engine.choreo.transfers cimport choreo_settle
from tessera._engine.choreo.translate cimport (
    ARRIVAL, Translation, choreo_await_transfers, choreo_own,
)
from tessera._engine.explore.abi cimport TSR_OP_ADD, TSR_OP_WAIT


cdef inline int perform_read_barrier(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    choreo_settle(m, engine, READS, op.noc)
    return TSR_OK


cdef inline void translate_read_barrier(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_await_transfers(t, READS)


cdef inline int perform_write_barrier(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    choreo_settle(m, engine, LANDINGS, op.noc)
    return TSR_OK


cdef inline void translate_write_barrier(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_await_transfers(t, LANDINGS)
    choreo_await_transfers(t, DEPARTURES)


cdef inline int perform_flush(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    choreo_settle(m, engine, POSTED if op.posted else DEPARTURES, op.noc)
    return TSR_OK


cdef inline void translate_flush(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_await_transfers(t, POSTED if op.posted else DEPARTURES)


cdef inline int perform_atomic_barrier(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    choreo_settle(m, engine, ATOMICS, op.noc)
    return TSR_OK


cdef inline void translate_atomic_barrier(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_await_transfers(t, ATOMICS)


cdef inline bint arrives_last(Machine *m, Engine *engine, int group) noexcept nogil:
    """Whether the engine may leave the barrier, at which it arrives on the first call."""
    cdef Meeting *meeting = &m.meetings[group]
    if not engine.meeting:
        engine.meeting = meeting.rounds + 1
        meeting.arrived += 1
        if meeting.arrived == m.program.groups[group].members:
            meeting.rounds, meeting.arrived = meeting.rounds + 1, 0
            memcpy(m.ready, m.alive, sizeof(m.ready))
        if logging(m):
            choreo_log(m, choreo_event(m, engine, engine.op, engine.steps, "arrive", engine.site))
        if m.observer != NULL:
            m.observer(m, engine, engine.op)
    return meeting.rounds >= engine.meeting


cdef inline int perform_barrier(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if not arrives_last(m, engine, op.group):
        return BLOCKED
    engine.meeting = 0
    return TSR_OK


cdef inline void translate_barrier(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    """Follows the arrival too, so that the translation's order is a run."""
    cdef int64_t arrivals = t.m.meetings[op.group].rounds * t.m.program.groups[op.group].members
    if engine.meeting:
        t.origin.kind = ARRIVAL
        choreo_own(t, TSR_OP_ADD, t.group_counters + op.group, 1, 0)
    else:
        choreo_own(t, TSR_OP_WAIT, t.group_counters + op.group, arrivals, INT64_MAX)


cdef inline void explain_barrier(Machine *m, const Engine *waiter, Text *out) noexcept nogil:
    cdef const BarrierGroup *group = &m.program.groups[waiter.op.group]
    snprintf(out.text, sizeof(out.text), 'waits at the barrier of "%.60s" with %d of %d there',
             group.name, m.meetings[waiter.op.group].arrived, group.members)


cdef inline bint could_end_barrier(
    Machine *m, const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    cdef int group = waiter.op.group
    cdef bint is_there = other.op.code == CHOREO_BARRIER and other.op.group == group
    return op.code == CHOREO_BARRIER and op.group == group and not is_there
