from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from libc.string cimport memcpy, strcmp

from derived.choreo_codes cimport (
    CHOREO_BARRIER, CHOREO_END, CHOREO_LOOP, VAR_ITEM, VAR_LOOP, computes, is_buffer_op,
    is_compute_op,
)
from derived.choreo_op cimport Op
from derived.choreo_perform cimport perform
from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_OK
from tessera._engine.base.checked cimport leading_zeros
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport (
    TSR_COMPUTE_FIRST, TSR_MOVEMENT_FIRST, TSR_REVERSE, TSR_ROUND_ROBIN, TSR_SEEDED,
    tsr_choreo_event,
)
from tessera._engine.choreo.addresses cimport choreo_check_memory
from tessera._engine.choreo.endings cimport choreo_check_end, choreo_close_trace
from tessera._engine.choreo.machine cimport (
    BLOCKED, Cursor, Engine, FreeThread, Machine, charge, choreo_blame, choreo_event, choreo_log,
    choreo_take, logging, wake,
)
from tessera._engine.choreo.numerics cimport mix
from tessera._engine.choreo.operations.barrier cimport arrives_last
from tessera._engine.choreo.program cimport BLOCK_END
from tessera._engine.choreo.tensors cimport choreo_host_fill
from tessera._engine.choreo.threads cimport (
    is_of_both, is_on_packer, note_handover, reads_reservation, was_taken_ahead,
)
from tessera._engine.choreo.transfers cimport choreo_depart, choreo_land


cdef enum:
    FURTHEST = 4096  # steps that a thread goes ahead


cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t value)


cdef inline const Op *follow(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    """What comes after a loop's start or end, or a block's end."""
    cdef int64_t *counter = &engine.variables[VAR_LOOP + op.nesting]
    if op.code == CHOREO_END:
        counter[0] += 1
        return op.partner + 1 if counter[0] < engine.limits[op.nesting] else op + 1
    if op.code == CHOREO_LOOP:
        counter[0] = 0
        engine.limits[op.nesting] = op.count.turns if op.count.trip < 0 else m.trips[op.count.trip]
        return op + 1 if engine.limits[op.nesting] else op.partner + 1
    engine.part = engine.part.next
    if not engine.part:
        return NULL
    memcpy(engine.variables + VAR_ITEM, engine.part.item, sizeof(engine.part.item))
    return engine.part.ops


cdef inline void sleep(Machine *m, const Engine *engine) noexcept nogil:
    m.ready[engine.bit >> 6] &= ~(<uint64_t>1 << (engine.bit & 63))


cdef int watch(Machine *m, Engine *engine, const Op *op, int status) noexcept nogil:
    if logging(m):
        choreo_log(m, choreo_event(m, engine, op, engine.steps, NULL, engine.site))
    if m.observer != NULL and not status:
        m.observer(m, engine, op)
    engine.waited = False
    return m.error.code


cdef inline int take_step(Machine *m, Engine *engine, const Op *op, bint watched) noexcept nogil:
    cdef int status = perform(m, engine, op)
    if status == BLOCKED:
        return status
    if watched:
        status = watch(m, engine, op, status)
    if status:
        return choreo_blame(m, engine, op)
    if m.strict:
        note_handover(engine, op)
    return TSR_OK


cdef int advance(Machine *m, Engine *engine, int64_t quantum) noexcept nogil:
    """Takes up to `quantum` steps, and stops early where the engine blocks or ends."""
    cdef const Op *op = engine.op
    cdef bint watched = m.observer != NULL or logging(m)
    cdef int status
    while op:
        if charge(m, 1):
            return choreo_blame(m, engine, op)
        if op.code in (CHOREO_LOOP, CHOREO_END, BLOCK_END):
            op = engine.op = follow(m, engine, op)
            continue
        if quantum == 0:
            return m.error.code
        status = TSR_OK if was_taken_ahead(engine, op) else take_step(m, engine, op, watched)
        if status == BLOCKED:
            engine.waited = True
            sleep(m, engine)
            return m.error.code
        if status:
            return status
        engine.steps, quantum = engine.steps + 1, quantum - 1
        op = engine.op = op + 1
    sleep(m, engine)
    m.alive[engine.bit >> 6] &= ~(<uint64_t>1 << (engine.bit & 63))
    return m.error.code


cdef Cursor cursor_of(const Engine *engine) noexcept nogil:
    cdef Cursor at
    at.op, at.part, at.steps = engine.op, engine.part, engine.steps
    memcpy(at.variables, engine.variables, sizeof(at.variables))
    memcpy(at.limits, engine.limits, sizeof(at.limits))
    return at


cdef void move_to(Engine *engine, const Cursor *at) noexcept nogil:
    engine.op, engine.part, engine.steps = at.op, at.part, at.steps
    memcpy(engine.variables, at.variables, sizeof(at.variables))
    memcpy(engine.limits, at.limits, sizeof(at.limits))


cdef bint step_thread(Machine *m, Engine *engine, uint64_t behind, uint64_t last) noexcept nogil:
    """For an engine at its free thread's place. The accumulator's steps keep their order."""
    cdef FreeThread *ahead = engine.ahead
    cdef const Op *op
    cdef uint64_t steps
    cdef int _
    for _ in range(4 * FURTHEST):
        op = engine.op
        if not op or engine.steps > last or charge(m, 1):
            break
        if op.code in (CHOREO_LOOP, CHOREO_END, BLOCK_END):
            engine.op = follow(m, engine, op)
            continue
        if is_of_both(op) or reads_reservation(op):
            break
        if is_on_packer(op) == ahead.packs:
            steps = engine.steps
            if is_compute_op(op.code) and behind < ahead.held:
                break
            return not advance(m, engine, 1) and engine.steps > steps
        if is_compute_op(op.code):
            ahead.held = engine.steps + 1
        engine.op, engine.steps = op + 1, engine.steps + 1
    return False


cdef bint step_ahead(Machine *m, Engine *engine, uint64_t last) noexcept nogil:
    """Takes one step, no later than `last`, of the thread of a blocked engine that is free."""
    if not engine.op or not computes(engine.script.kind) or not is_buffer_op(engine.op.code):
        return False
    if not engine.ahead:
        engine.ahead = <FreeThread *>choreo_take(m, 1, sizeof(FreeThread))
        if not engine.ahead:
            return False
    cdef Cursor blocked = cursor_of(engine)
    if engine.ahead.at.steps <= engine.steps:
        engine.ahead[0] = FreeThread(blocked, 0, not is_on_packer(engine.op))
    move_to(engine, &engine.ahead.at)
    engine.waited = False
    cdef bint stepped = step_thread(m, engine, blocked.steps, min(last, blocked.steps + FURTHEST))
    engine.ahead.at, engine.waited = cursor_of(engine), True
    move_to(engine, &blocked)
    if stepped:  # its last step may have ended the engine
        m.alive[engine.bit >> 6] |= <uint64_t>1 << (engine.bit & 63)
        wake(m, engine.site)
    return stepped


cdef bint any_steps_ahead(Machine *m) noexcept nogil:
    cdef int i
    for i in range(m.program.script_count):
        if not m.error.code and step_ahead(m, &m.engines[i], ~<uint64_t>0):
            return True
    return False


cdef inline int next_bit(const Machine *m, int after, bint favoured) noexcept nogil:
    """The first ready engine past bit `after`, in a circle; or -1."""
    cdef int word = after >> 6, _
    cdef uint64_t mask = ~<uint64_t>1 << (after & 63), bits
    for _ in range(m.words + 1):
        bits = m.ready[word] & mask & (m.favoured[word] if favoured else ~<uint64_t>0)
        if bits:
            return word * 64 + trailing_zeros(bits)
        word, mask = word + 1 if word + 1 < m.words else 0, ~<uint64_t>0
    return -1


cdef int previous_bit(const Machine *m, int before) noexcept nogil:
    cdef int word = before >> 6, _
    cdef uint64_t mask = (<uint64_t>1 << (before & 63)) - 1
    for _ in range(m.words + 1):
        if m.ready[word] & mask:
            return word * 64 + 63 - leading_zeros(m.ready[word] & mask)
        word, mask = word - 1 if word > 0 else m.words - 1, ~<uint64_t>0
    return -1


cdef inline int draw(Machine *m, int count) noexcept nogil:
    m.random = mix(m.random)
    return (m.random >> 32) * count >> 32


cdef void land_all(Machine *m, Engine *engine) noexcept nogil:
    while engine.queued:
        choreo_land(m, engine, 0)


cdef void land_some(Machine *m) noexcept nogil:
    """For when no engine can step, or the seed says so."""
    cdef int count = m.program.script_count
    cdef int index = draw(m, count) if m.scheduler == TSR_SEEDED else count - 1
    while not m.engines[index].queued:
        index = index - 1 if index > 0 else count - 1
        m.fuel -= 1
    cdef Engine *engine = &m.engines[index]
    if m.scheduler == TSR_SEEDED:
        choreo_land(m, engine, draw(m, engine.queued))
    else:
        choreo_land(m, engine, engine.queued - 1 if m.scheduler == TSR_REVERSE else 0)


cdef int schedule(Machine *m) noexcept nogil:
    cdef int scheduler = m.scheduler, bit
    cdef int last = 0 if scheduler == TSR_REVERSE else m.words * 64 - 1
    cdef int64_t quantum
    cdef Engine *engine
    while True:
        bit, quantum = -1, INT64_MAX
        if scheduler == TSR_REVERSE:
            bit = previous_bit(m, last)
        elif scheduler == TSR_SEEDED:
            quantum = 1 + draw(m, 1 << draw(m, 4))
            if not m.queued or draw(m, 4):
                bit = next_bit(m, m.engines[draw(m, m.program.script_count)].bit, False)
        elif scheduler == TSR_ROUND_ROBIN:
            bit = next_bit(m, last, False)
        elif scheduler == TSR_MOVEMENT_FIRST or scheduler == TSR_COMPUTE_FIRST:
            bit, quantum = next_bit(m, last, True), 1
            if bit < 0:
                bit = next_bit(m, last, False)
        else:
            return fail(m.error, TSR_INVALID_ARGUMENT, "there is no scheduler %d", scheduler)
        if bit >= 0:
            engine, last = &m.engines[m.engine_at[bit]], bit
            if advance(m, engine, quantum):
                return m.error.code
            if scheduler == TSR_ROUND_ROBIN or scheduler == TSR_MOVEMENT_FIRST:
                land_all(m, engine)
        elif m.queued:
            land_some(m)
        elif not any_steps_ahead(m):
            return m.error.code or choreo_check_end(m)


cdef int replay(Machine *m, const tsr_choreo_event *event) noexcept nogil:
    if not 0 <= event.engine < m.program.script_count or not event.operation:
        return fail(m.error, TSR_INVALID_ARGUMENT, "the trace to replay is another program's")
    cdef Engine *engine = &m.engines[event.engine]
    cdef bint lands = strcmp(event.operation, "land") == 0
    cdef int64_t site = <int64_t>event.y * m.program.target.width + event.x
    cdef int i
    if lands or strcmp(event.operation, "depart") == 0:
        for i in range(engine.queued):
            if engine.queue[i].step == event.count and not lands:
                choreo_depart(m, engine, i)
            elif engine.queue[i].step == event.count and engine.queue[i].site == site:
                choreo_land(m, engine, i)
                break
    elif strcmp(event.operation, "arrive") == 0:
        if not advance(m, engine, 0) and engine.op and engine.op.code == CHOREO_BARRIER:
            arrives_last(m, engine, engine.op.group)
    elif engine.steps <= event.count:
        advance(m, engine, min(event.count - engine.steps, <uint64_t>INT64_MAX - 1) + 1)
        while not m.error.code and engine.steps < event.count:
            if not step_ahead(m, engine, event.count):
                break
    return m.error.code


cdef int choreo_execute(Machine *m, const tsr_choreo_event *trace, size_t count) noexcept nogil:
    cdef size_t i
    if not choreo_host_fill(m) and m.strict:
        choreo_check_memory(m)
    for i in range(count):
        if m.error.code or (trace[i].operation and strcmp(trace[i].operation, "skip") == 0):
            break
        replay(m, &trace[i])
    cdef int status = m.error.code or schedule(m)
    m.budget.spent -= max(m.fuel, 0)
    choreo_close_trace(m)
    return status
