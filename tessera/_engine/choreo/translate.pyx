from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t
from libc.string cimport memcpy, memset

from derived.choreo_codes cimport (
    MAX_SITES, computes, is_atomic, is_compute_op, is_incoming, is_packers, is_remote,
    moves_pages, works_at_back,
)
from derived.choreo_op cimport Op
from derived.choreo_translate cimport translate_step
from tessera._engine.base.abi cimport TSR_LIMIT_EXCEEDED, TSR_OK, TSR_OUT_OF_MEMORY
from tessera._engine.base.arena cimport out_of_memory
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport TSR_ROLE_STATE
from tessera._engine.choreo.addresses cimport (
    TileBlock, aims_by_own_pointer, choreo_aim, corners_of, locate, receives, slot_bytes, slot_of,
    takes_tiles, tile_identity,
)
from tessera._engine.choreo.machine cimport (
    ATOMICS, BARRIER_KINDS, DEPARTURES, LANDINGS, POSTED, Engine, Machine, Rectangle, Ring, charge,
    choreo_take, ring_of,
)
from tessera._engine.choreo.operands cimport Tiles, value_of
from tessera._engine.choreo.program cimport BLOCK_END, NOCS, Part, Program, Tensor, is_inside
from tessera._engine.choreo.streams cimport queue_of, route_of, same_paths
from tessera._engine.choreo.tensors cimport Stretch, last_step, stretch_count, stretch_of
from tessera._engine.choreo.threads cimport is_of_both
from tessera._engine.explore.abi cimport (
    TSR_EXPLORE_MAX_OPS, TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_MARK, TSR_OP_READ, TSR_OP_WAIT,
    TSR_OP_WRITE, tsr_op,
)
from tessera._engine.explore.explorer cimport draft_add, draft_flow, draft_open


cdef enum:
    NOBODY = -1
    SEVERAL = -2
    ENGINE_COUNTERS = BARRIER_KINDS * NOCS  # one for each barrier and NoC


cdef bint grow(Translation *t) noexcept nogil:
    """Also takes the explorer's copy of the operations from the run's memory."""
    cdef Machine *m = t.m
    cdef int32_t room = max(256, 2 * t.room)
    cdef Origin *origins = <Origin *>choreo_take(m, room, sizeof(Origin))
    if origins and t.room:
        memcpy(origins, t.origins, t.room * sizeof(Origin))
    if origins:
        t.origins, t.room = origins, room
        m.memory_left -= min(m.memory_left, room * sizeof(tsr_op))
    return origins != NULL


cdef int32_t choreo_emit(
    Translation *t, Thread *thread, int kind, int32_t target, int64_t value, int64_t extra
) noexcept nogil:
    if t.m.error.code or t.draft.machine.op_count - t.draft.first == t.room and not grow(t):
        return -1
    cdef int32_t index = draft_add(&t.draft, kind, thread.number, thread.after, target, value,
                                   extra, t.origin.op - t.m.program.ops)
    if index >= 0:
        t.origins[index - t.draft.first], thread.after = t.origin, -1
        if thread.number == t.origin.engine:
            t.engines[thread.number].last = index
        charge(t.m, 1)
    elif t.draft.status == TSR_OUT_OF_MEMORY:
        out_of_memory(t.m.error)
    else:
        fail(t.m.error, TSR_LIMIT_EXCEEDED, "the program unrolls past TSR_EXPLORE_MAX_OPS")
    return index


cdef int32_t choreo_own(
    Translation *t, int kind, int32_t target, int64_t value, int64_t extra
) noexcept nogil:
    return choreo_emit(t, &t.own, kind, target, value, extra)


cdef inline int barrier_counter(const Translation *t, int kind) noexcept nogil:
    return t.engine_counters + ENGINE_COUNTERS * t.origin.engine + kind * NOCS + t.origin.op.noc


cdef int32_t choreo_progress(Translation *t) noexcept nogil:
    t.progress[t.own.number] += 1
    return choreo_own(t, TSR_OP_ADD, t.progress_counters + t.own.number, 1, 0)


cdef int32_t choreo_count_done(Translation *t, Thread *thread, int kind) noexcept nogil:
    t.engines[t.origin.engine].issued[kind][t.origin.op.noc] += 1
    return choreo_emit(t, thread, TSR_OP_ADD, barrier_counter(t, kind), 1, 0)


cdef void choreo_hold_end(
    Translation *t, const Ring *ring, bint back, int64_t moved
) noexcept nogil:
    """`moved` is what the step itself has added to that end."""
    cdef int mover = t.rings[ring.index].pusher if back else t.rings[ring.index].popper
    cdef int64_t pages = (ring.pushed if back else ring.popped) - moved
    if mover != NOBODY and mover != t.origin.engine:
        choreo_own(t, TSR_OP_EXPECT, ring_counter(t, ring, PUSHED if back else POPPED), pages,
                   pages)


cdef void follow_writer(Translation *t, const Ring *ring, int slot) noexcept nogil:
    """Without a push between them, nothing else says that the slot's writer came first."""
    cdef const Lap *lap = &t.rings[ring.index].laps[slot]
    if lap.progress and lap.engine != t.origin.engine:
        choreo_own(t, TSR_OP_EXPECT, t.progress_counters + lap.thread, lap.progress, INT64_MAX)


cdef void outlive_aliases(Translation *t, const Ring *ring, int slot) noexcept nogil:
    cdef const Ring *other = ring.alias
    cdef int64_t start = slot * slot_bytes(ring), end = start + slot_bytes(ring), at, pages
    while other != ring:
        pages = 0
        for at in range(start // slot_bytes(other),
                        min((end - 1) // slot_bytes(other) + 1, <int64_t>other.slot_count)):
            pages = max(pages, t.rings[other.index].laps[at].pages)
        if pages and t.rings[other.index].popper != t.origin.engine:
            choreo_own(t, TSR_OP_EXPECT, ring_counter(t, other, POPPED), pages, INT64_MAX)
        other = other.alias


cdef TileBlock choreo_block_of(const Translation *t, const Tiles *tiles, int site) noexcept nogil:
    cdef TileBlock block
    locate(&t.m.engines[t.origin.engine], tiles, ring_of(t.m, tiles.buffer, site), &block)
    return block


cdef TileBlock choreo_target_of(const Translation *t, const Op *op, int site) noexcept nogil:
    cdef TileBlock block
    choreo_aim(t.m, &t.m.engines[t.origin.engine], op, site, &block)
    return block


cdef TileBlock choreo_hold_source(Translation *t, const Tiles *tiles) noexcept nogil:
    cdef TileBlock block = choreo_block_of(t, tiles, t.m.engines[t.origin.engine].site)
    cdef int i
    if tiles.absolute:
        return block
    choreo_hold_end(t, block.ring, tiles.reserved, 0)
    if tiles.reserved:
        for i in range(block.rows * block.width):
            follow_writer(t, block.ring, slot_of(&block, i // block.width, i % block.width))
    return block


cdef inline int64_t page_number(const TileBlock *block, int row, int index) noexcept nogil:
    """Among all the pages that ever pass through the ring."""
    cdef int col = (block.skip + index) // block.ring.parts
    return (tile_identity(block, row, col) >> 14) // block.ring.page_tiles


cdef void hold_place(Translation *t, const Op *op, const TileBlock *block) noexcept nogil:
    """A page at the sender's own address may be written until its receiver pushes it."""
    if aims_by_own_pointer(t.m, &t.m.engines[t.origin.engine], op):
        choreo_own(t, TSR_OP_EXPECT, ring_counter(t, block.ring, PUSHED), INT64_MIN,
                   page_number(block, 0, 0))
    else:
        choreo_hold_end(t, block.ring, True, 0)


cdef TileBlock choreo_hold_target(Translation *t, const Op *op, int site) noexcept nogil:
    """To be followed by the step's progress."""
    cdef TileBlock block = choreo_target_of(t, op, site)
    cdef Ring *ring = block.ring
    cdef Lap lap = Lap(t.progress[t.own.number] + 1, 0, t.origin.engine, t.own.number)
    cdef int i, slot
    if not op.target.absolute:
        hold_place(t, op, &block)
    for i in range(block.rows * block.width):
        slot = slot_of(&block, i // block.width, i % block.width)
        if op.accumulate:
            follow_writer(t, ring, slot)
        outlive_aliases(t, ring, slot)
        if not op.target.absolute:
            lap.pages = page_number(&block, i // block.width, i % block.width) + 1
            t.rings[ring.index].laps[slot] = lap
    if is_remote(op.code) and not op.target.absolute:
        choreo_own(t, TSR_OP_EXPECT, ring_counter(t, ring, RESERVED), lap.pages, INT64_MAX)
    return block


cdef void touch(Translation *t, Thread *thread, int kind, int first, int count,
                bint written) noexcept nogil:
    """Cells that continue the step's last access join it."""
    cdef int32_t last = t.draft.machine.op_count - 1 - t.draft.first
    cdef tsr_op *op = <tsr_op *>t.draft.machine.ops + last if last >= 0 else NULL
    if (op != NULL and thread.after < 0 and op.thread == thread.number and op.kind == kind
            and op.object + op.value == first and op.extra == written
            and t.origins[last].step == t.origin.step):
        op.value += count
    else:
        choreo_emit(t, thread, kind, first, count, written)


cdef void choreo_touch_block(
    Translation *t, Thread *thread, int kind, TileBlock block
) noexcept nogil:
    cdef const RingMap *cells = &t.rings[block.ring.index]
    cdef int row
    for row in range(block.rows):
        touch(t, thread, kind, cells.cell + slot_of(&block, row, 0) * cells.cells_per_slot,
              block.width * cells.cells_per_slot, False)


cdef void touch_part(Translation *t, Thread *thread, const Op *op, int64_t part) noexcept nogil:
    cdef const TensorMap *tensor = &t.tensors[op.tensor]
    cdef bint reading = is_incoming(op.code)
    if thread:
        touch(t, thread, TSR_OP_READ if reading else TSR_OP_WRITE, tensor.cell + part, 1,
              reading and not tensor.versions)
        return
    choreo_own(t, TSR_OP_EXPECT, tensor.counter + part, tensor.versions[part],
               tensor.versions[part])
    if not reading:
        tensor.versions[part] += 1
        choreo_own(t, TSR_OP_ADD, tensor.counter + part, 1, 0)


cdef void choreo_touch_tensor(
    Translation *t, Thread *thread, const Op *op, TileBlock block
) noexcept nogil:
    cdef const Tensor *tensor = &t.m.program.tensors[op.tensor]
    cdef const Engine *engine = &t.m.engines[t.origin.engine]
    cdef int64_t base = value_of(&op.tile, engine.variables), step, first, part
    cdef int64_t stride = op.indirect.stride if op.indirect else 0
    cdef Stretch stretch
    cdef int i
    if not t.m.stored[op.tensor] or not thread and not t.tensors[op.tensor].versions:
        return
    for step in range(last_step(op) + 1):
        for i in range(stretch_count(op, &block)):
            stretch = stretch_of(t.m, engine, op, &block, base + step * stride, i)
            first = stretch.tile * tensor.parts + stretch.skip
            for part in range(first, first + stretch.count):
                if is_inside(t.m.program, tensor, part):
                    touch_part(t, thread, op, part)


cdef Thread choreo_issue(Translation *t) noexcept nogil:
    cdef int32_t after = choreo_progress(t)
    t.origin.kind = DATA_MOVE
    return Thread(draft_flow(&t.draft), after)


cdef void find_flushed(const Translation *t, Stream *stream, int queue) noexcept nogil:
    cdef const Engine *engine = &t.m.engines[t.origin.engine]
    cdef const Sent *sent
    cdef int posted
    for posted in range(2):
        sent = &stream.sent[queue][posted]
        if sent.serial <= engine.done[<int>POSTED if posted else <int>DEPARTURES][t.origin.op.noc]:
            stream.flushed[queue] = max(stream.flushed[queue], sent.landing)


cdef void follow_flushed(Translation *t, Stream *stream, int queue) noexcept nogil:
    """A flag lands after the writes that had left their own queues before it was issued."""
    cdef Thread flow
    cdef int other
    for other in range(queue):
        find_flushed(t, stream, other)
        if stream.followed[other][queue] < stream.flushed[other]:
            stream.followed[other][queue] = stream.flushed[other]
            flow = Thread(stream.flows[queue], stream.flushed[other])
            choreo_emit(t, &flow, TSR_OP_MARK, 0, 0, 0)


cdef Thread choreo_stream(Translation *t, int site, int32_t after) noexcept nogil:
    cdef const Op *op = t.origin.op
    cdef Stream **streams = &t.engines[t.origin.engine].streams[route_of(t.m, op)]
    cdef Rectangle to = corners_of(&t.m.engines[t.origin.engine], op)
    cdef int queue = queue_of(t.m, op), kind = t.origin.kind
    if not streams[0]:
        streams[0] = <Stream *>choreo_take(t.m, TENSOR_MEMORY + 1, sizeof(Stream))
        if not streams[0]:
            return Thread(0, -1)
    cdef Stream *stream = streams[0] + site
    if not same_paths(t.m, op, stream.to, to):
        memset(stream, 0, sizeof(Stream))
        stream.to = to
    if not stream.flows[queue]:
        stream.flows[queue] = draft_flow(&t.draft)
    t.origin.site, t.origin.kind = site, DATA_MOVE
    follow_flushed(t, stream, queue)
    t.origin.kind = kind
    return Thread(stream.flows[queue], after)


cdef void choreo_count_landing(Translation *t, Thread *thread, int site) noexcept nogil:
    cdef const Op *op = t.origin.op
    cdef int32_t landing = t.draft.machine.op_count - 1
    if not op.posted:
        choreo_count_done(t, thread, ATOMICS if is_atomic(op.code) else LANDINGS)
    if t.m.error.code or is_atomic(op.code) or not t.m.program.target.separate_queues:
        return
    cdef Stream *stream = t.engines[t.origin.engine].streams[route_of(t.m, op)] + site
    cdef int queue = queue_of(t.m, op)
    find_flushed(t, stream, queue)
    stream.sent[queue][1 if op.posted else 0] = Sent(t.m.engines[t.origin.engine].serial, landing)


cdef void choreo_read_now(Translation *t, const Tiles *tiles) noexcept nogil:
    if tiles.buffer >= 0:
        choreo_touch_block(t, &t.own, TSR_OP_READ, choreo_hold_source(t, tiles))


cdef int choreo_receivers(
    Translation *t, const Engine *engine, const Op *op, int *sites
) noexcept nogil:
    cdef Rectangle to = corners_of(engine, op)
    cdef int x, y, site, count = 0
    for y in range(to.top, to.bottom + 1):
        for x in range(to.left, to.right + 1):
            site = y * t.m.program.target.width + x
            if takes_tiles(engine, op, site) if is_remote(op.code) else receives(engine, op, site):
                sites[count] = site
                count += 1
    return count


cdef void choreo_await_transfers(Translation *t, int kind) noexcept nogil:
    cdef EngineMap *engine = &t.engines[t.origin.engine]
    cdef int noc = t.origin.op.noc
    if engine.awaited[kind][noc] < engine.issued[kind][noc]:
        engine.awaited[kind][noc] = engine.issued[kind][noc]
        choreo_own(t, TSR_OP_WAIT, barrier_counter(t, kind), engine.issued[kind][noc], INT64_MAX)


cdef void choreo_work_locally(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef TileBlock block
    cdef int i
    choreo_read_now(t, &op.source)
    choreo_read_now(t, &op.other)
    if op.body:
        for i in range(op.body.count):
            choreo_read_now(t, &op.body.nodes[i].tiles)
    if op.target.buffer >= 0:
        block = choreo_hold_target(t, op, engine.site)
        choreo_touch_block(t, &t.own, TSR_OP_WRITE, block)
        choreo_progress(t)


cdef void step_packer(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef Packer *packer = &t.engines[engine.index].packer
    cdef int32_t needed = packer.read if is_compute_op(op.code) else packer.joined
    t.own = Thread(packer.thread, needed if needed > packer.followed else -1)
    translate_step(t, engine, op)
    packer.followed, packer.last = max(packer.followed, needed), t.draft.machine.op_count - 1


cdef inline void follow_pop(Packer *packer, int32_t pop) noexcept nogil:
    """A pop straight after a read tells the packer no more than the read does, so it may as well
    follow that too. A page whose reads are over is then popped when its alias is written."""
    if packer.followed >= packer.read:
        packer.joined = pop
    packer.read = pop


cdef void observe(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Translation *t = <Translation *>m.context
    cdef EngineMap *known = &t.engines[engine.index]
    cdef Packer *packer = &known.packer
    cdef bint joins = is_of_both(op)
    cdef int32_t before = known.last
    t.origin = Origin(op, engine.steps, engine.index, ENGINE_STEP, engine.site)
    if packer.thread and is_packers(op.code):
        step_packer(t, engine, op)
        return
    if joins and packer.last >= 0:
        packer.owed, packer.last = packer.last, -1
    t.own = Thread(engine.index, packer.owed)
    translate_step(t, engine, op)
    packer.owed = t.own.after
    if joins:
        packer.read = packer.joined = known.last
    elif is_compute_op(op.code) and known.last != before:
        packer.read = known.last
    elif moves_pages(op.code) and before == packer.read:
        follow_pop(packer, known.last)


cdef void find_movers(Translation *t, const Engine *engine, char *received) noexcept nogil:
    cdef const Part *part = engine.script.first
    cdef const Op *op
    cdef RingMap *ring
    cdef int *mover
    while part:
        op = part.ops
        while op.code != BLOCK_END:
            if moves_pages(op.code):
                ring = &t.rings[ring_of(t.m, op.buffer, engine.site).index]
                mover = &ring.pusher if works_at_back(op.code) else &ring.popper
                mover[0] = engine.index if mover[0] in (NOBODY, engine.index) else SEVERAL
            elif is_remote(op.code) and not op.target.absolute:
                received[op.target.buffer] = True
            op += 1
        t.m.fuel -= op - part.ops
        part = part.next


cdef int64_t map_family(Translation *t, Ring *root, int64_t first) noexcept nogil:
    """Buffers that share memory share cells, each as large as their smallest slot."""
    cdef Ring *ring = root.alias
    cdef int64_t unit = slot_bytes(root), end = first
    while ring != root:
        unit, ring = min(unit, slot_bytes(ring)), ring.alias
    while True:
        t.rings[ring.index] = RingMap(<Lap *>choreo_take(t.m, ring.slot_count, sizeof(Lap)), 0,
                                      first, slot_bytes(ring) // unit, NOBODY, NOBODY, False)
        end, ring = max(end, first + ring.tiles * ring.tile_bytes // unit), ring.alias
        if ring == root:
            return end


cdef int number_objects(Translation *t) noexcept nogil:
    cdef Machine *m = t.m
    cdef const Program *p = m.program
    cdef int64_t cells = 0, parts
    cdef int i
    t.ring_counters = MAX_SITES * p.semaphore_count
    t.engine_counters = t.ring_counters + RING_COUNTERS * p.ring_count
    t.progress_counters = t.engine_counters + ENGINE_COUNTERS * p.script_count
    t.group_counters = t.progress_counters + t.draft.machine.engine_count
    cdef int64_t count = t.group_counters + p.group_count
    for i in range(p.ring_count):
        if m.rings[i].buffer.root == p.rings[i].buffer:
            cells = map_family(t, &m.rings[i], cells)
    for i in range(p.tensor_count):
        t.tensors[i].cell, t.tensors[i].counter = cells, count
        parts = p.tensors[i].tiles * p.tensors[i].parts
        cells += parts if m.stored[i] else 0
        if p.tensors[i].info.role == TSR_ROLE_STATE:
            t.tensors[i].versions = <int64_t *>choreo_take(m, parts, sizeof(int64_t))
            count += parts
    if max(cells, count) > TSR_EXPLORE_MAX_OPS and not m.error.code:
        return fail(m.error, TSR_LIMIT_EXCEEDED, "the program has over TSR_EXPLORE_MAX_OPS tiles")
    cdef int64_t *counters = <int64_t *>choreo_take(m, count, sizeof(int64_t))
    if not counters:
        return m.error.code
    for i in range(t.ring_counters):
        counters[i] = p.semaphores[i % p.semaphore_count].initial
    t.draft.machine.counters, t.draft.machine.counter_count = counters, count
    t.draft.machine.cell_count = cells
    return m.error.code


cdef int number_threads(Translation *t) noexcept nogil:
    """Gives how many may wait: the engines, and then their packers."""
    cdef const Program *p = t.m.program
    cdef int count = p.script_count, i
    for i in range(p.script_count):
        t.engines[i].last, t.engines[i].packer = -1, Packer(0, -1, -1, -1, -1, -1)
        if computes(p.scripts[i].kind):
            t.engines[i].packer.thread = count
            count += 1
    return count


cdef int choreo_translate(Translation *t, Machine *m) noexcept nogil:
    cdef const Program *p = m.program
    cdef char *received = <char *>choreo_take(m, p.buffer_count, 1)
    cdef int i
    t.m, m.context, m.observer = m, t, observe
    t.rings = <RingMap *>choreo_take(m, p.ring_count, sizeof(RingMap))
    t.engines = <EngineMap *>choreo_take(m, p.script_count, sizeof(EngineMap))
    t.tensors = <TensorMap *>choreo_take(m, p.tensor_count, sizeof(TensorMap))
    t.progress = <int64_t *>choreo_take(m, 2 * p.script_count, sizeof(int64_t))
    if m.error.code:
        return m.error.code
    draft_open(&t.draft, m.arena, number_threads(t))
    if number_objects(t):
        return m.error.code
    for i in range(p.script_count):
        find_movers(t, &m.engines[i], received)
    for i in range(p.ring_count):
        t.rings[i].received = received[p.rings[i].buffer]
    return TSR_OK
