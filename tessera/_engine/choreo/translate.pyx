from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from derived.choreo_codes cimport MAX_SITES, is_incoming, is_remote, moves_pages, works_at_back
from derived.choreo_op cimport Op
from derived.choreo_translate cimport translate_step
from tessera._engine.base.abi cimport TSR_LIMIT_EXCEEDED, TSR_OK, TSR_OUT_OF_MEMORY
from tessera._engine.base.arena cimport out_of_memory
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport TSR_ROLE_STATE
from tessera._engine.choreo.machine cimport (
    BARRIER_KINDS, Engine, Machine, Rectangle, Ring, charge, choreo_take, ring_of,
)
from tessera._engine.choreo.operands cimport Tiles, value_of
from tessera._engine.choreo.program cimport BLOCK_END, CHANNELS, NOCS, Part, Program
from tessera._engine.choreo.rings cimport TileBlock, locate, slot_of, stream_of, tile_identity
from tessera._engine.choreo.transfers cimport (
    choreo_rectangle, last_step, receives, takes_tiles, tile_address,
)
from tessera._engine.explore.abi cimport (
    TSR_EXPLORE_MAX_OPS, TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_READ, TSR_OP_WAIT, TSR_OP_WRITE, tsr_op,
)
from tessera._engine.explore.explorer cimport draft_add, draft_flow, draft_open


cdef enum:
    NOBODY = -1
    SEVERAL = -2
    ENGINE_COUNTERS = BARRIER_KINDS * NOCS + 1  # one for each barrier and NoC, then its progress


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
    if t.m.error.code or t.draft.machine.op_count == t.room and not grow(t):
        return -1
    cdef int32_t index = draft_add(&t.draft, kind, thread.number, thread.after, target, value,
                                   extra, t.origin.op - t.m.program.ops)
    if index >= 0:
        t.origins[index], thread.after = t.origin, -1
        charge(t.m, 1)
    elif t.draft.status == TSR_OUT_OF_MEMORY:
        out_of_memory(t.m.error)
    else:
        fail(t.m.error, TSR_LIMIT_EXCEEDED, "the program unrolls past TSR_EXPLORE_MAX_OPS")
    return index


cdef int32_t choreo_own(
    Translation *t, int kind, int32_t target, int64_t value, int64_t extra
) noexcept nogil:
    cdef Thread thread = Thread(t.origin.engine, -1)
    return choreo_emit(t, &thread, kind, target, value, extra)


cdef inline int progress_counter(const Translation *t, int engine) noexcept nogil:
    return t.engine_counters + ENGINE_COUNTERS * (engine + 1) - 1


cdef inline int barrier_counter(const Translation *t, int kind) noexcept nogil:
    return t.engine_counters + ENGINE_COUNTERS * t.origin.engine + kind * NOCS + t.origin.op.noc


cdef int32_t choreo_progress(Translation *t) noexcept nogil:
    t.engines[t.origin.engine].progress += 1
    return choreo_own(t, TSR_OP_ADD, progress_counter(t, t.origin.engine), 1, 0)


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
        choreo_own(t, TSR_OP_EXPECT, progress_counter(t, lap.engine), lap.progress, INT64_MAX)


cdef void outlive_aliases(Translation *t, const Ring *ring, int slot) noexcept nogil:
    cdef const Ring *other = ring.alias
    cdef int64_t start = slot * ring.tile_bytes, end = start + ring.tile_bytes, at, pages
    while other != ring:
        pages = 0
        for at in range(start // other.tile_bytes,
                        min((end - 1) // other.tile_bytes + 1, <int64_t>other.tiles)):
            pages = max(pages, t.rings[other.index].laps[at].pages)
        if pages and t.rings[other.index].popper != t.origin.engine:
            choreo_own(t, TSR_OP_EXPECT, ring_counter(t, other, POPPED), pages, INT64_MAX)
        other = other.alias


cdef TileBlock choreo_block_of(const Translation *t, const Tiles *tiles, int site) noexcept nogil:
    cdef TileBlock block
    locate(&t.m.engines[t.origin.engine], tiles, ring_of(t.m, tiles.buffer, site), &block)
    return block


cdef TileBlock choreo_hold_source(Translation *t, const Tiles *tiles) noexcept nogil:
    cdef TileBlock block = choreo_block_of(t, tiles, t.m.engines[t.origin.engine].site)
    cdef int i
    choreo_hold_end(t, block.ring, tiles.reserved, 0)
    if tiles.reserved:
        for i in range(block.rows * block.cols):
            follow_writer(t, block.ring, slot_of(&block, i // block.cols, i % block.cols))
    return block


cdef TileBlock choreo_hold_target(Translation *t, const Op *op, int site) noexcept nogil:
    """To be followed by the step's progress."""
    cdef TileBlock block = choreo_block_of(t, &op.target, site)
    cdef Ring *ring = block.ring
    cdef int64_t pages = 0
    cdef int i, row, col, slot
    choreo_hold_end(t, ring, True, 0)
    for i in range(block.rows * block.cols):
        row, col = i // block.cols, i % block.cols
        slot = slot_of(&block, row, col)
        pages = (tile_identity(&block, row, col) >> 14) // ring.page_tiles + 1
        if op.accumulate:
            follow_writer(t, ring, slot)
        outlive_aliases(t, ring, slot)
        t.rings[ring.index].laps[slot] = Lap(t.engines[t.origin.engine].progress + 1, pages,
                                             t.origin.engine)
    if is_remote(op.code):
        choreo_own(t, TSR_OP_EXPECT, ring_counter(t, ring, RESERVED), pages, INT64_MAX)
    return block


cdef void touch(Translation *t, Thread *thread, int kind, int first, int count,
                bint written) noexcept nogil:
    """Cells that continue the step's last access join it."""
    cdef int32_t last = t.draft.machine.op_count - 1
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
    cdef int row, col
    for row in range(block.rows):
        for col in range(block.cols):
            touch(t, thread, kind, cells.cell + slot_of(&block, row, col) * cells.cells_per_tile,
                  cells.cells_per_tile, False)


cdef void choreo_touch_tensor(
    Translation *t, Thread *thread, const Op *op, TileBlock block
) noexcept nogil:
    cdef const TensorMap *tensor = &t.tensors[op.tensor]
    cdef int64_t base = value_of(&op.tile, t.m.engines[t.origin.engine].variables), step, tile
    cdef int64_t stride = op.indirect.stride if op.indirect else 0
    cdef bint reading = is_incoming(op.code)
    cdef int i
    if not t.m.stored[op.tensor] or not thread and not tensor.versions:
        return
    for step in range(last_step(op) + 1):
        for i in range(block.rows * block.cols):
            tile = tile_address(op, base + step * stride, i // block.cols, i % block.cols)
            if thread:
                touch(t, thread, TSR_OP_READ if reading else TSR_OP_WRITE, tensor.cell + tile, 1,
                      reading and not tensor.versions)
                continue
            choreo_own(t, TSR_OP_EXPECT, tensor.counter + tile, tensor.versions[tile],
                       tensor.versions[tile])
            if not reading:
                tensor.versions[tile] += 1
                choreo_own(t, TSR_OP_ADD, tensor.counter + tile, 1, 0)


cdef Thread choreo_issue(Translation *t) noexcept nogil:
    cdef int32_t after = choreo_progress(t)
    t.origin.kind = DATA_MOVE
    return Thread(draft_flow(&t.draft), after)


cdef Thread choreo_stream(Translation *t, int site, int32_t after) noexcept nogil:
    cdef EngineMap *engine = &t.engines[t.origin.engine]
    cdef int at = stream_of(t.origin.op, site)
    if not engine.streams:
        engine.streams = <int32_t *>choreo_take(t.m, (TENSOR_MEMORY + 1) * NOCS * CHANNELS,
                                                sizeof(int32_t))
        if not engine.streams:
            return Thread(0, -1)
    if not engine.streams[at]:
        engine.streams[at] = draft_flow(&t.draft)
    t.origin.site = site
    return Thread(engine.streams[at], after)


cdef void choreo_read_now(Translation *t, const Tiles *tiles) noexcept nogil:
    cdef Thread thread = Thread(t.origin.engine, -1)
    if tiles.buffer >= 0:
        choreo_touch_block(t, &thread, TSR_OP_READ, choreo_hold_source(t, tiles))


cdef int choreo_receivers(
    Translation *t, const Engine *engine, const Op *op, int *sites
) noexcept nogil:
    cdef Rectangle to
    cdef int x, y, site, count = 0
    choreo_rectangle(t.m, engine, op, &to)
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
    cdef Thread thread = Thread(engine.index, -1)
    cdef TileBlock block
    cdef int i
    choreo_read_now(t, &op.source)
    choreo_read_now(t, &op.other)
    if op.body:
        for i in range(op.body.count):
            choreo_read_now(t, &op.body.nodes[i].tiles)
    if op.target.buffer >= 0:
        block = choreo_hold_target(t, op, engine.site)
        choreo_touch_block(t, &thread, TSR_OP_WRITE, block)
        choreo_progress(t)


cdef void observe(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Translation *t = <Translation *>m.context
    t.origin = Origin(op, engine.steps, engine.index, ENGINE_STEP, engine.site)
    translate_step(t, engine, op)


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
            elif is_remote(op.code):
                received[op.target.buffer] = True
            op += 1
        t.m.fuel -= op - part.ops
        part = part.next


cdef int64_t map_family(Translation *t, Ring *root, int64_t first) noexcept nogil:
    """Buffers that share memory share cells, each as large as their smallest tile."""
    cdef Ring *ring = root.alias
    cdef int64_t unit = root.tile_bytes, end = first
    while ring != root:
        unit, ring = min(unit, ring.tile_bytes), ring.alias
    while True:
        t.rings[ring.index] = RingMap(<Lap *>choreo_take(t.m, ring.tiles, sizeof(Lap)), 0, first,
                                      ring.tile_bytes // unit, NOBODY, NOBODY, False)
        end, ring = max(end, first + ring.tiles * ring.tile_bytes // unit), ring.alias
        if ring == root:
            return end


cdef int number_objects(Translation *t) noexcept nogil:
    cdef Machine *m = t.m
    cdef const Program *p = m.program
    cdef int64_t cells = 0
    cdef int i
    t.ring_counters = MAX_SITES * p.semaphore_count
    t.engine_counters = t.ring_counters + RING_COUNTERS * p.ring_count
    t.group_counters = t.engine_counters + ENGINE_COUNTERS * p.script_count
    cdef int64_t count = t.group_counters + p.group_count
    for i in range(p.ring_count):
        if m.rings[i].buffer.root == p.rings[i].buffer:
            cells = map_family(t, &m.rings[i], cells)
    for i in range(p.tensor_count):
        t.tensors[i].cell, t.tensors[i].counter = cells, count
        cells += p.tensors[i].tiles if m.stored[i] else 0
        if p.tensors[i].info.role == TSR_ROLE_STATE:
            t.tensors[i].versions = <int64_t *>choreo_take(m, p.tensors[i].tiles, sizeof(int64_t))
            count += p.tensors[i].tiles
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


cdef int choreo_translate(Translation *t, Machine *m) noexcept nogil:
    cdef const Program *p = m.program
    cdef char *received = <char *>choreo_take(m, p.buffer_count, 1)
    cdef int i
    t.m, m.context, m.observer = m, t, observe
    draft_open(&t.draft, m.arena, p.script_count)
    t.rings = <RingMap *>choreo_take(m, p.ring_count, sizeof(RingMap))
    t.engines = <EngineMap *>choreo_take(m, p.script_count, sizeof(EngineMap))
    t.tensors = <TensorMap *>choreo_take(m, p.tensor_count, sizeof(TensorMap))
    if m.error.code or number_objects(t):
        return m.error.code
    for i in range(p.script_count):
        find_movers(t, &m.engines[i], received)
    for i in range(p.ring_count):
        t.rings[i].received = received[p.rings[i].buffer]
    return TSR_OK
