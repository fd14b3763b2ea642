# The operations on semaphores. To the checker each site's copy is a counter.
from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.stdio cimport snprintf

from derived.choreo_codes cimport (
    CHOREO_SEM_WAIT, MAX_SITES, VAR_X, VAR_Y, is_atomic, sets_semaphore, signals,
)
from derived.choreo_faults cimport TSR_SEMAPHORE_PROTOCOL
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.status cimport Text, fail
from tessera._engine.choreo.machine cimport BLOCKED, DEPARTURES, Engine, Machine, wake
from tessera._engine.choreo.operands cimport Affine, value_of
from tessera._engine.choreo.program cimport reaches_self
from tessera._engine.choreo.transfers cimport choreo_signal
from tessera._engine.choreo.translate cimport (
    DEPARTURE, LANDING, Thread, Translation, choreo_count_done, choreo_count_landing, choreo_emit,
    choreo_issue, choreo_own, choreo_progress, choreo_receivers, choreo_stream, semaphore_counter,
)
from tessera._engine.explore.abi cimport (
    TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_LOAD, TSR_OP_SET, TSR_OP_STORE, TSR_OP_WAIT,
)


cdef inline int64_t *local_copy(
    const Machine *m, const Engine *engine, const Op *op
) noexcept nogil:
    return &m.sites[engine.site].semaphores[op.semaphore]


cdef inline bint has_passed(const Machine *m, const Engine *waiter) noexcept nogil:
    """Whether it waits for equality with a value that the semaphore is above."""
    cdef const Op *op = waiter.op
    return (op.code == CHOREO_SEM_WAIT
            and local_copy(m, waiter, op)[0] > value_of(&op.value, waiter.variables))


cdef inline bint may_reach(const Engine *sender, const Op *op, const Engine *waiter) noexcept nogil:
    cdef const Affine *corners = op.to.corners
    cdef int64_t a, b
    cdef int axis, i
    for axis in range(2):
        for i in range(corners[axis].count):
            if corners[axis].terms[i].variable not in (VAR_X, VAR_Y):
                return True
        a = value_of(&corners[axis], sender.variables)
        b = value_of(&corners[axis + 2], sender.variables)
        if not min(a, b) <= waiter.variables[<int>VAR_X if axis == 0 else <int>VAR_Y] <= max(a, b):
            return False
    return reaches_self(op) or sender != waiter


cdef inline bint changes_awaited(
    const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    if signals(op.code):
        return op.signalled == waiter.op.semaphore and may_reach(other, op, waiter)
    return (sets_semaphore(op.code) and other.site == waiter.site
            and op.semaphore == waiter.op.semaphore)


cdef inline void explain_value(
    Machine *m, const Engine *waiter, const char *verb, Text *out
) noexcept nogil:
    cdef const Op *op = waiter.op
    snprintf(out.text, sizeof(out.text), 'waits for "%.60s" to %s %jd, and it is %jd',
             m.program.semaphores[op.semaphore].name, verb, value_of(&op.value, waiter.variables),
             local_copy(m, waiter, op)[0])


cdef inline int perform_sem_set(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    local_copy(m, engine, op)[0] = value_of(&op.value, engine.variables)
    wake(m, engine.site)
    return TSR_OK


cdef inline void translate_sem_set(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_own(t, TSR_OP_SET, semaphore_counter(t, op.semaphore, engine.site),
               value_of(&op.value, engine.variables), 0)


cdef inline int perform_sem_wait(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if local_copy(m, engine, op)[0] != value_of(&op.value, engine.variables):
        return BLOCKED
    return TSR_OK


cdef inline void translate_sem_wait(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    cdef int64_t value = value_of(&op.value, engine.variables)
    choreo_own(t, TSR_OP_WAIT, semaphore_counter(t, op.semaphore, engine.site), value, value)


cdef inline void explain_sem_wait(Machine *m, const Engine *waiter, Text *out) noexcept nogil:
    explain_value(m, waiter, "equal", out)


cdef inline bint could_end_sem_wait(
    Machine *m, const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    if has_passed(m, waiter):
        if is_atomic(op.code) and op.value.base >= 0:
            return False
        if sets_semaphore(op.code) and other == waiter:
            return False
    return changes_awaited(waiter, other, op)


cdef inline int perform_sem_wait_min(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if local_copy(m, engine, op)[0] < value_of(&op.value, engine.variables):
        return BLOCKED
    return TSR_OK


cdef inline void translate_sem_wait_min(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_own(t, TSR_OP_WAIT, semaphore_counter(t, op.semaphore, engine.site),
               value_of(&op.value, engine.variables), INT64_MAX)


cdef inline void explain_sem_wait_min(Machine *m, const Engine *waiter, Text *out) noexcept nogil:
    explain_value(m, waiter, "reach", out)


cdef inline bint could_end_sem_wait_min(
    Machine *m, const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    return changes_awaited(waiter, other, op)


cdef inline int perform_sem_inc(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_signal(m, engine, op)


cdef inline void translate_sem_inc(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    cdef int sites[MAX_SITES]
    cdef int count = choreo_receivers(t, engine, op, sites), site
    cdef int32_t issued = choreo_progress(t)
    cdef Thread flow
    t.origin.kind = LANDING
    for site in sites[:count]:
        flow = choreo_stream(t, site, issued)
        choreo_emit(t, &flow, TSR_OP_ADD, semaphore_counter(t, op.signalled, site),
                    value_of(&op.value, engine.variables), 0)
        choreo_count_landing(t, &flow, site)


cdef inline int perform_sem_multicast(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_signal(m, engine, op)


cdef inline void translate_sem_multicast(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    cdef int sites[MAX_SITES]
    cdef int count = choreo_receivers(t, engine, op, sites), site
    cdef Thread flow = choreo_issue(t)
    t.origin.kind = DEPARTURE
    cdef int32_t loaded = choreo_emit(t, &flow, TSR_OP_LOAD,
                                      semaphore_counter(t, op.semaphore, engine.site), 0, 0)
    cdef int32_t departed = choreo_count_done(t, &flow, DEPARTURES)
    t.origin.kind = LANDING
    for site in sites[:count]:
        flow = choreo_stream(t, site, departed)
        choreo_emit(t, &flow, TSR_OP_STORE, semaphore_counter(t, op.signalled, site), loaded, 0)
        choreo_count_landing(t, &flow, site)


cdef inline int perform_sem_send(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_signal(m, engine, op)


cdef inline void translate_sem_send(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    translate_sem_multicast(t, engine, op)


cdef inline int perform_sem_inc_multicast(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_signal(m, engine, op)


cdef inline void translate_sem_inc_multicast(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    translate_sem_inc(t, engine, op)


cdef inline int perform_sem_assume(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if perform_sem_wait(m, engine, op) != BLOCKED:
        return TSR_OK
    return fail(m.error, TSR_SEMAPHORE_PROTOCOL, 'takes "%.80s" to be %jd with no wait, when it '
                "may be %jd", m.program.semaphores[op.semaphore].name,
                value_of(&op.value, engine.variables), local_copy(m, engine, op)[0])


cdef inline void translate_sem_assume(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    cdef int64_t value = value_of(&op.value, engine.variables)
    choreo_own(t, TSR_OP_EXPECT, semaphore_counter(t, op.semaphore, engine.site), value, value)


cdef inline int perform_sem_write(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_signal(m, engine, op)


cdef inline void translate_sem_write(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    cdef int sites[MAX_SITES]
    choreo_receivers(t, engine, op, sites)
    cdef Thread flow = choreo_issue(t)
    cdef int32_t departed = choreo_count_done(t, &flow, DEPARTURES)
    t.origin.kind = LANDING
    flow = choreo_stream(t, sites[0], departed)
    choreo_emit(t, &flow, TSR_OP_SET, semaphore_counter(t, op.signalled, sites[0]),
                value_of(&op.value, engine.variables), 0)
    choreo_count_landing(t, &flow, sites[0])
