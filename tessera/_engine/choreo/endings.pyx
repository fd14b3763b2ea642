from libc.stdint cimport int64_t
from libc.stdio cimport snprintf

from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.status cimport Text, fail
from tessera._engine.choreo.abi cimport *
from tessera._engine.choreo.decode cimport choreo_locate


cdef int check_exit(Machine *m, const Engine *engine) noexcept nogil:
    cdef const Mark *mark
    cdef const char *barrier
    cdef int kind, noc
    for kind in range(BARRIER_KINDS):
        for noc in range(NOCS):
            mark, barrier = &engine.issued[kind][noc], "write_barrier"
            if mark.serial <= engine.done[kind][noc]:
                continue
            if kind == READS:
                barrier = "read_barrier"
            elif kind == ATOMICS:
                barrier = "atomic_barrier"
            fail(m.error, TSR_IN_FLIGHT_AT_EXIT, "the engine ends while this transfer may be in "
                 "flight; it needs a later %s on NoC %d", barrier, noc)
            return choreo_blame(m, engine, mark.op)
    if engine.accumulator.held:
        fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "the engine ends without releasing the accumulator")
        return choreo_blame(m, engine, engine.accumulator.held)
    return TSR_OK


cdef const char *pages_wanted(const Op *op) noexcept nogil:
    if op.code == OP_WAIT:
        return "page" if op.count == 1 else "pages"
    return "free page" if op.count == 1 else "free pages"


cdef Text waiting_for(Machine *m, const Engine *engine) noexcept nogil:
    cdef const Op *op = engine.op
    cdef const Ring *ring
    cdef Text out
    if op.code == OP_BARRIER:
        snprintf(out.text, sizeof(out.text), 'waits at the barrier of "%.60s" with %d of %d there',
                 m.program.groups[op.subject].name, m.meetings[op.subject].arrived,
                 m.program.groups[op.subject].members)
    elif op.code == OP_WAIT or op.code == OP_RESERVE:
        ring = ring_of(m, op.subject, engine.site)
        snprintf(out.text, sizeof(out.text), 'waits for %ld %s of "%.60s", which holds %ld of its '
                 "%d", op.count, pages_wanted(op), ring.buffer.name,
                 ring.pushed - ring.popped, ring.pages)
    else:
        snprintf(out.text, sizeof(out.text), 'waits for "%.60s" to %s %ld, and it is %ld',
                 m.program.semaphores[op.subject].name,
                 <const char *>"equal" if op.code == OP_SEM_WAIT else <const char *>"reach",
                 value_of(&op.value, engine.variables), m.sites[engine.site].semaphores[op.subject])
    return out


cdef bint has_passed(const Machine *m, const Engine *engine) noexcept nogil:
    return engine.op.code == OP_SEM_WAIT and (
        m.sites[engine.site].semaphores[engine.op.subject]
        > value_of(&engine.op.value, engine.variables))


cdef bint may_reach(const Engine *sender, const Op *op, const Engine *waiter) noexcept nogil:
    cdef int64_t a, b
    cdef int axis, i
    for axis in range(2):
        for i in range(op.corners[axis].count):
            if op.corners[axis].terms[i].variable >= VAR_ITEM:
                return True
        a = value_of(&op.corners[axis], sender.variables)
        b = value_of(&op.corners[axis + 2], sender.variables)
        if not min(a, b) <= waiter.variables[axis] <= max(a, b):
            return False
    return op.flag or sender != waiter


cdef bint supplies(const Machine *m, const Engine *other, const Op *op,
                   const Engine *waiter) noexcept nogil:
    """Whether `op` of `other` could end the wait."""
    cdef const Op *wait = waiter.op
    cdef bint local = other.site == waiter.site and op.subject == wait.subject
    if wait.code == OP_WAIT or wait.code == OP_RESERVE:
        return local and op.code == (OP_PUSH if wait.code == OP_WAIT else OP_POP)
    if wait.code == OP_BARRIER:
        return op.code == OP_BARRIER and op.subject == wait.subject and not (
            other.op.code == OP_BARRIER and other.op.subject == wait.subject)
    if op.code == OP_SEM_INC and has_passed(m, waiter) and op.value.base >= 0:
        return False
    if op.code == OP_SEM_INC or op.code == OP_SEM_MULTICAST:
        return op.second == wait.subject and may_reach(other, op, waiter)
    return local and op.code == OP_SEM_SET and (other != waiter or not has_passed(m, waiter))


cdef const Op *first_to_come(const Engine *engine) noexcept nogil:
    """The start of the outermost loop that will go round again, or else the next operation."""
    cdef const Op *op = engine.op
    cdef const Op *first = op
    while op.code != OP_LEAVE:
        if op.code == OP_END and op.partner < engine.op and (
            engine.variables[VAR_LOOP + op.depth] + 1 < engine.limits[op.depth]
        ):
            first = op.partner
        op += 1
    return first


cdef const Engine *supplier(Machine *m, const Engine *waiter) noexcept nogil:
    cdef const Engine *other
    cdef const Part *part
    cdef const Op *op
    cdef int i
    for i in range(m.program.script_count):
        other = &m.engines[(waiter.index + 1 + i) % m.program.script_count]
        if not other.op or (waiter.op.code <= OP_POP and other.site != waiter.site):
            continue
        op, part = first_to_come(other), other.part
        while part and not charge(m, 1):
            if op.code == OP_LEAVE:
                part = part.next
                op = part.ops if part else NULL
            elif supplies(m, other, op, waiter):
                return other
            else:
                op += 1
    return NULL


cdef int explain_hang(Machine *m, const Engine *start) noexcept nogil:
    """Follows who waits for whom, to a cycle or to a wait that nothing left can end."""
    cdef int count = m.program.script_count, i, length = 0
    cdef const Engine **after = <const Engine **>choreo_take(m, count, sizeof(Engine *))
    cdef const Engine *root = start
    if not after:
        return m.error.code
    while not after[root.index]:
        after[root.index] = supplier(m, root)
        if not after[root.index]:
            break
        root = after[root.index]
    if m.error.code:
        return m.error.code
    cdef const Engine *at = root
    cdef char listed[READY_WORDS * 64]
    for i in range(count):
        listed[i] = False
    while at and not listed[at.index]:
        choreo_relate(m, at.index, at.op, waiting_for(m, at).text)
        listed[at.index], length = True, length + 1
        at = after[at.index]
    for i in range(count):
        if m.engines[i].op and not listed[i]:
            choreo_relate(m, i, m.engines[i].op, waiting_for(m, &m.engines[i]).text)
    if at and length == 1:
        fail(m.error, TSR_DEADLOCK, "%s, and only its own later steps can change that",
             waiting_for(m, root).text)
    elif at:
        fail(m.error, TSR_DEADLOCK, "%s, in a cycle of %d engines that each wait for the next",
             waiting_for(m, root).text, length)
    elif has_passed(m, root):
        fail(m.error, TSR_SEMAPHORE_PROTOCOL, "%s: past that for good; use sem_wait_min",
             waiting_for(m, root).text)
    else:
        fail(m.error, TSR_DEADLOCK, "%s, and nothing that is left to run can change that",
             waiting_for(m, root).text)
    return choreo_blame(m, root, root.op)


cdef int check_ring(Machine *m, const Ring *ring) noexcept nogil:
    cdef const Mark *writer
    cdef int tile
    if ring.pushed > ring.popped:
        fail(m.error, TSR_PAGES_UNCONSUMED,
             '%ld of the %ld pages pushed to "%.80s" are never popped',
             ring.pushed - ring.popped, ring.pushed, ring.buffer.name)
        return choreo_blame(m, &m.engines[ring.pusher], ring.last_push)
    for tile in range(ring.tiles):
        if ring.slots[tile].filled:
            writer = &ring.slots[tile].writer
            fail(m.error, TSR_RESERVATION_OPEN, 'fills a reserved page of "%.80s" that is never '
                 "pushed", ring.buffer.name)
            return choreo_blame(m, &m.engines[writer.engine], writer.op)
    return TSR_OK


cdef int check_output(Machine *m, int index) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[index]
    cdef int64_t tile, first = -1, count = 0
    for tile in range(tensor.tiles if tensor.info.role == TSR_ROLE_OUTPUT else 0):
        if not m.stored[index][tile].written_in:
            first, count = first if count else tile, count + 1
    if count:
        fail(m.error, TSR_NEVER_STORED, '%ld of the %ld tiles of output "%.80s" are never stored; '
             "the first is tile %ld", count, tensor.tiles, tensor.info.name, first)
        choreo_locate(m.program, &m.finding.place, tensor.source, "", -1, m.error)
    return m.error.code


cdef void note_semaphore(Machine *m, int index) noexcept nogil:
    cdef const Semaphore *semaphore = &m.program.semaphores[index]
    cdef tsr_choreo_finding *note = <tsr_choreo_finding *>&m.result.notes[m.result.note_count]
    cdef int site
    for site in range(MAX_SITES):
        if m.sites[site].semaphores[index] != semaphore.initial:
            fail(&note.error, TSR_RELAUNCH_DIFFERS, 'semaphore "%.80s" ends at %ld, not at its '
                 "initial %ld, so a relaunch differs unless it is set again", semaphore.name,
                 m.sites[site].semaphores[index], semaphore.initial)
            choreo_locate(m.program, &note.place, semaphore.source, "", site, &note.error)
            m.result.note_count += 1
            return


cdef int choreo_check_end(Machine *m) noexcept nogil:
    cdef const Engine *stuck = NULL
    cdef int i
    for i in range(m.program.script_count):
        if m.engines[i].op and (not stuck or has_passed(m, &m.engines[i]) > has_passed(m, stuck)):
            stuck = &m.engines[i]
    if stuck:
        return explain_hang(m, stuck)
    for i in range(m.program.script_count):
        if check_exit(m, &m.engines[i]):
            return m.error.code
    for i in range(m.program.ring_count):
        if check_ring(m, &m.rings[i]):
            return m.error.code
    for i in range(m.program.tensor_count):
        if check_output(m, i):
            return m.error.code
    for i in range(m.program.semaphore_count):
        note_semaphore(m, i)
    return m.error.code


cdef void choreo_close_trace(Machine *m) noexcept nogil:
    cdef tsr_choreo_buffer *buffer
    cdef tsr_choreo_engine *engine
    cdef size_t i
    for i in range(m.result.buffer_count):
        buffer = <tsr_choreo_buffer *>&m.result.buffers[i]
        buffer.low, buffer.high = m.rings[i].range.low, m.rings[i].range.high
        buffer.high_water = m.rings[i].high_water
    for i in range(m.result.engine_count):
        engine = <tsr_choreo_engine *>&m.result.engines[i]
        engine.low = m.engines[i].accumulator.range.low
        engine.high = m.engines[i].accumulator.range.high
        m.result.steps += m.engines[i].steps
