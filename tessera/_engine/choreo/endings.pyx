from libc.stdint cimport int64_t

from derived.choreo_codes cimport (
    CHOREO_END, MAX_SITES, VAR_LOOP, fans_out, is_buffer_op, may_block,
)
from derived.choreo_explain cimport could_end_stop, explain_stop
from derived.choreo_faults cimport (
    TSR_ACCUMULATOR_PROTOCOL, TSR_DEADLOCK, TSR_IN_FLIGHT_AT_EXIT, TSR_NEVER_STORED,
    TSR_PAGES_UNCONSUMED, TSR_RESERVATION_OPEN, TSR_SEMAPHORE_PROTOCOL,
)
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK, TSR_UNSUPPORTED
from tessera._engine.base.status cimport Text, fail
from tessera._engine.choreo.abi cimport (
    TSR_RELAUNCH_DIFFERS, TSR_ROLE_OUTPUT, tsr_choreo_buffer, tsr_choreo_engine, tsr_choreo_finding,
)
from tessera._engine.choreo.decode cimport choreo_locate
from tessera._engine.choreo.machine cimport (
    ATOMICS, BARRIER_KINDS, POSTED, READS, READY_WORDS, Engine, Machine, Mark, Ring, RingSlot,
    charge, choreo_blame, choreo_relate, choreo_take, choreo_unhandled, go_past,
)
from tessera._engine.choreo.operations.semaphore cimport has_passed
from tessera._engine.choreo.program cimport BLOCK_END, NOCS, Part, Semaphore, Tensor, is_inside


cdef int leave(Machine *m, const Engine *engine, const Op *op) noexcept nogil:
    """Blames `op` for what it left behind at the end."""
    choreo_blame(m, engine, op)
    return go_past(m)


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
            elif kind == POSTED:
                barrier = "flush(posted=True)"
            fail(m.error, TSR_IN_FLIGHT_AT_EXIT, "the engine ends while this transfer may be in "
                 "flight; it needs a later %s on NoC %d", barrier, noc)
            if leave(m, engine, mark.op):
                return m.error.code
    if engine.accumulator.held:
        fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "the engine ends without releasing the accumulator")
        return leave(m, engine, engine.accumulator.held)
    return TSR_OK


cdef Text waiting_for(Machine *m, const Engine *engine) noexcept nogil:
    cdef Text out
    out.text[0] = 0
    explain_stop(m, engine, &out)
    return out


cdef const Op *first_to_come(const Engine *engine) noexcept nogil:
    """The start of the outermost loop that will go round again, or else the next operation."""
    cdef const Op *op = engine.op
    cdef const Op *first = op
    while op.code != BLOCK_END:
        if op.code == CHOREO_END and op.partner < engine.op and (
            engine.variables[VAR_LOOP + op.nesting] + 1 < engine.limits[op.nesting]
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
        if not other.op or (is_buffer_op(waiter.op.code) and other.site != waiter.site):
            continue
        op, part = first_to_come(other), other.part
        while part and not charge(m, 1):
            if op.code == BLOCK_END:
                part = part.next
                op = part.ops if part else NULL
            elif could_end_stop(m, waiter, other, op):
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
    cdef const RingSlot *slot
    cdef int at
    if ring.pushed > ring.popped and ring.buffer.tensor < 0:
        fail(m.error, TSR_PAGES_UNCONSUMED,
             '%jd of the %jd pages pushed to "%.80s" are never popped',
             ring.pushed - ring.popped, ring.pushed, ring.buffer.name)
        if leave(m, &m.engines[ring.pusher], ring.last_push):
            return m.error.code
    for at in range((ring.pushed - ring.popped) * ring.page_tiles * ring.parts, ring.slot_count):
        slot = &ring.slots[(ring.front * ring.parts + at) % ring.slot_count]
        if slot.filled and (slot.passed or not fans_out(slot.writer.op.code)):
            fail(m.error, TSR_RESERVATION_OPEN, 'fills a reserved page of "%.80s" that is never '
                 "pushed", ring.buffer.name)
            if leave(m, &m.engines[slot.writer.engine], slot.writer.op):
                return m.error.code
    return TSR_OK


cdef bint is_stored(const Machine *m, int index, int64_t tile) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[index]
    cdef int64_t part
    for part in range(tile * tensor.parts, (tile + 1) * tensor.parts):
        if not m.stored[index][part].written_in and is_inside(m.program, tensor, part):
            return False
    return True


cdef int check_output(Machine *m, int index) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[index]
    cdef int64_t tile, first = -1, count = 0
    if tensor.info.role != TSR_ROLE_OUTPUT:
        return m.error.code
    for tile in range(tensor.tiles):
        if not is_stored(m, index, tile):
            if count == 0:
                first = tile
            count += 1
    if count:
        fail(m.error, TSR_NEVER_STORED, '%jd of the %jd tiles of output "%.80s" are never stored; '
             "the first is tile %jd", count, tensor.tiles, tensor.info.name, first)
        choreo_locate(m.program, &m.finding.place, tensor.source, "", -1, m.error)
    return go_past(m)


cdef void note_semaphore(Machine *m, int index) noexcept nogil:
    cdef const Semaphore *semaphore = &m.program.semaphores[index]
    cdef tsr_choreo_finding *note = <tsr_choreo_finding *>&m.result.notes[m.result.note_count]
    cdef int site
    for site in range(MAX_SITES):
        if m.sites[site].semaphores[index] != semaphore.initial:
            fail(&note.error, TSR_RELAUNCH_DIFFERS, 'semaphore "%.80s" ends at %jd, not at its '
                 "initial %jd, so a relaunch differs unless it is set again", semaphore.name,
                 m.sites[site].semaphores[index], semaphore.initial)
            choreo_locate(m.program, &note.place, semaphore.source, "", site, &note.error)
            m.result.note_count += 1
            return


cdef void note_opaque(Machine *m) noexcept nogil:
    cdef tsr_choreo_finding *note = <tsr_choreo_finding *>&m.result.notes[m.result.note_count]
    fail(&note.error, TSR_UNSUPPORTED, "the arithmetic here is opaque, so the run writes zeros in "
         "place of the kernel's values")
    choreo_locate(m.program, &note.place, m.opaque.place, "", -1, &note.error)
    m.result.note_count += 1


cdef int choreo_check_end(Machine *m) noexcept nogil:
    cdef const Engine *stuck = NULL
    cdef int i
    for i in range(m.program.script_count):
        if not m.engines[i].op:
            continue
        if not may_block(m.engines[i].op.code):
            return choreo_unhandled(m, m.engines[i].op, "waited at")
        if not stuck or (has_passed(m, &m.engines[i]) and not has_passed(m, stuck)):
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
    if m.opaque and not m.dry:
        note_opaque(m)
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
