from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove, memset

from derived.choreo_codes cimport MAX_SITES, is_incoming
from derived.choreo_faults cimport (
    TSR_GATHER_OUT_OF_RANGE, TSR_READ_BEFORE_WRITE, TSR_STALE_STATE, TSR_STORE_CONFLICT,
    TSR_TARGET_LIMIT, TSR_TILE_OUT_OF_RANGE,
)
from derived.choreo_op cimport Op
from derived.choreo_tables cimport ChoreoTarget
from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.elements cimport load
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport TSR_ROLE_STATE, tsr_choreo_reads, tsr_choreo_tensor
from tessera._engine.choreo.machine cimport (
    ATOMICS, DEPARTURES, LANDINGS, READS, Engine, Machine, Mark, Message, Rectangle, Ring, Stored,
    charge, choreo_event, choreo_log, choreo_relate, choreo_take, logging, wake,
)
from tessera._engine.choreo.numerics cimport (
    choreo_convert, choreo_convert_to_page, choreo_spread, held_as, held_size,
)
from tessera._engine.choreo.operands cimport Indirect, value_of
from tessera._engine.choreo.program cimport CHANNELS, NOCS, Tensor
from tessera._engine.choreo.rings cimport (
    TileBlock, choreo_arriving, choreo_leaving, choreo_observe, choreo_open_source,
    choreo_open_target, choreo_race, follows, plain, slot_of, stream_of, tile_of,
)


cdef enum:
    MAX_QUEUED = 2 * MAX_SITES  # messages of one engine; a run lands the oldest to make room


cdef inline Mark issue(Engine *engine, const Op *op, int barrier) noexcept nogil:
    cdef Mark *mark = &engine.issued[barrier][op.noc]
    engine.serial += 1
    mark.serial, mark.op, mark.engine = engine.serial, op, engine.index
    return mark[0]


cdef int check_read(Machine *m, const Op *op, int64_t address, const Mark *mark) noexcept nogil:
    cdef Stored *tile = &m.stored[op.tensor][address]
    cdef const tsr_choreo_tensor *info = m.program.tensors[op.tensor].info
    cdef bint arriving = tile.writer.serial and choreo_arriving(m, &tile.writer, 0)
    if info.role != TSR_ROLE_STATE and (arriving or not (tile.written_in or tile.maybe)):
        choreo_relate(m, tile.writer.engine, tile.writer.op, "writes it, with no barrier yet")
        return fail(m.error, TSR_READ_BEFORE_WRITE,
                    'reads tile %ld of "%.80s" before a write of it '
                    "has landed", address, info.name)
    if info.role == TSR_ROLE_STATE and (
        tile.written_in > op.section + 1 or arriving and tile.written_in <= op.section
    ):
        choreo_relate(m, tile.writer.engine, tile.writer.op, "writes it")
        return fail(m.error, TSR_STALE_STATE, 'section "%.60s" reads tile %ld of "%.80s" out of '
                    'order with its write in section "%.60s"', m.program.sections[op.section],
                    address, info.name, m.program.sections[tile.written_in - 1])
    if arriving:
        return choreo_race(m, &tile.writer, True, info.name)
    if tile.read_in <= op.section + 1:
        tile.reader, tile.read_in = mark[0], op.section + 1
    return TSR_OK


cdef int check_write(
    Machine *m, const Op *op, int64_t address, const Mark *mark, bint certain
) noexcept nogil:
    cdef Stored *tile = &m.stored[op.tensor][address]
    cdef const tsr_choreo_tensor *info = m.program.tensors[op.tensor].info
    cdef bint state = info.role == TSR_ROLE_STATE
    cdef bint again = tile.written_in > (op.section if state else 0)
    if again and tile.maybe and not certain:
        m.undecided |= tile.writer.serial != mark.serial or tile.writer.engine != mark.engine
        return TSR_OK
    if again:
        choreo_relate(m, tile.writer.engine, tile.writer.op, "stores it too")
        return fail(m.error, TSR_STORE_CONFLICT, 'tile %ld of "%.80s" is stored twice; only state '
                    "may be rewritten, and by a later section", address, info.name)
    if state and tile.read_in > op.section + 1:
        choreo_relate(m, tile.reader.engine, tile.reader.op, "has read the last step's tile")
        return fail(m.error, TSR_STALE_STATE, 'section "%.60s" has read tile %ld of "%.80s" before '
                    'this write of section "%.60s"', m.program.sections[tile.read_in - 1], address,
                    info.name, m.program.sections[op.section])
    if (tile.writer.serial and choreo_arriving(m, &tile.writer, 0)
            and not follows(mark, &tile.writer)):
        return choreo_race(m, &tile.writer, True, info.name)
    if tile.reader.serial and choreo_leaving(m, &tile.reader):
        return choreo_race(m, &tile.reader, False, info.name)
    tile.writer, tile.written_in, tile.maybe = mark[0], op.section + 1, not certain
    m.undecided |= not certain and not state
    return TSR_OK


cdef int check_block(
    Machine *m, const Op *op, const TileBlock *block, int64_t base, const Mark *mark, bint certain
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[op.tensor]
    cdef int64_t address
    cdef int row, col
    for row in range(block.rows):
        for col in range(block.cols):
            address = tile_address(op, base, row, col)
            if not 0 <= address < tensor.tiles:
                return fail(m.error, TSR_GATHER_OUT_OF_RANGE if op.indirect
                            else TSR_TILE_OUT_OF_RANGE, 'names tile %ld of "%.80s", which has %ld',
                            address, tensor.info.name, tensor.tiles)
            if m.stored[op.tensor] and (
                check_read(m, op, address, mark) if is_incoming(op.code)
                else check_write(m, op, address, mark, certain)
            ):
                return m.error.code
    return TSR_OK


cdef int read_index(Machine *m, Engine *engine, const Indirect *term, int64_t *step) noexcept nogil:
    cdef int64_t element = value_of(&term.element, engine.variables), value, row, col
    cdef int64_t width = <int64_t>term.index.cols * m.tile
    cdef TileBlock block
    if choreo_open_source(m, engine, &term.index, &block):
        return m.error.code
    if not 0 <= element < width * block.rows * m.tile:
        return fail(m.error, TSR_GATHER_OUT_OF_RANGE, 'element %ld is outside the index page of '
                    '"%.80s"', element, block.ring.buffer.name)
    if m.dry:
        return TSR_OK
    row, col = element // width, element % width
    value = load(tile_of(&block, row // m.tile, col // m.tile), block.ring.buffer.dtype,
                 row % m.tile * m.tile + col % m.tile)
    if not 0 <= value < term.bound:
        return fail(m.error, TSR_GATHER_OUT_OF_RANGE, 'the index %ld from "%.80s" is outside its '
                    "bound, 0 to %ld", value, block.ring.buffer.name, term.bound - 1)
    step[0] = value // term.per_tile
    return TSR_OK


cdef int check_every_index(
    Machine *m, const Op *op, const TileBlock *block, int64_t base, const Mark *mark
) noexcept nogil:
    """Where nothing writes the tensor, the two ends of the bound stand for all between."""
    cdef int64_t last = last_step(op), step = 0
    while step <= last:
        if (check_block(m, op, block, base + step * op.indirect.stride, mark, last == 0)
                or charge(m, block.rows * block.cols)):
            return m.error.code
        step = step + 1 if m.stored[op.tensor] or step == last else last
    return TSR_OK


cdef void copy_tile(
    Machine *m, const Op *op, int64_t address, Ring *ring, char *page
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[op.tensor]
    cdef int64_t top = address // tensor.tile_cols * m.tile
    cdef int64_t left = address % tensor.tile_cols * m.tile
    cdef int64_t rows = min(tensor.rows - top, m.tile), cols = min(tensor.cols - left, m.tile), row
    cdef int dtype = tensor.info.dtype, paged = ring.buffer.dtype
    cdef size_t size = tsr_dtype_size(dtype), line = m.tile * held_size(paged)
    cdef char *dense = <char *>m.tensors[op.tensor].data + (top * tensor.cols + left) * size
    if not is_incoming(op.code):
        for row in range(rows):
            choreo_convert(dense + row * tensor.cols * size, dtype, page + row * line,
                           held_as(paged), cols)
        return
    if rows * cols < m.area:
        memset(page, 0, m.tile * line)
    for row in range(rows):
        choreo_convert_to_page(page + row * line, paged, dense + row * tensor.cols * size, dtype,
                               cols)
    choreo_observe(m, ring, page)


cdef void mark_source(const TileBlock *block, Mark mark) noexcept nogil:
    cdef int row, col
    for row in range(block.rows):
        for col in range(block.cols):
            block.ring.slots[slot_of(block, row, col)].reader = mark


cdef int choreo_move_tiles(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Mark mark = issue(engine, op, READS if is_incoming(op.code) else LANDINGS)
    cdef int64_t base = value_of(&op.tile, engine.variables), step = 0
    cdef TileBlock block
    cdef int row, col
    if op.indirect and read_index(m, engine, op.indirect, &step):
        return m.error.code
    if is_incoming(op.code):
        if choreo_open_target(m, engine, op, engine.site, mark, &block):
            return m.error.code
        (<tsr_choreo_reads *>m.result.reads)[op.read_number].tiles += block.rows * block.cols
    elif choreo_open_source(m, engine, &op.source, &block):
        return m.error.code
    else:
        mark_source(&block, mark)
    if op.indirect and m.dry:
        return check_every_index(m, op, &block, base, &mark)
    if op.indirect:
        base += step * op.indirect.stride
    if check_block(m, op, &block, base, &mark, True) or m.dry:
        return m.error.code
    for row in range(block.rows):
        for col in range(block.cols):
            copy_tile(m, op, tile_address(op, base, row, col), block.ring,
                      tile_of(&block, row, col))
    return charge(m, block.rows * block.cols * (m.area >> 6))


cdef int choreo_fill(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef TileBlock block
    cdef int row, col
    if choreo_open_target(m, engine, op, engine.site, plain(engine, op), &block) or m.dry:
        return m.error.code
    for row in range(block.rows):
        for col in range(block.cols):
            choreo_spread(tile_of(&block, row, col), block.ring.buffer.dtype, True, op.constant,
                          m.area)
    choreo_observe(m, block.ring, tile_of(&block, 0, 0))
    return TSR_OK


cdef int choreo_rectangle(
    Machine *m, const Engine *engine, const Op *op, Rectangle *to
) noexcept nogil:
    """The corners may come in either order, as they do on the two NoCs."""
    cdef const ChoreoTarget *target = &m.program.target
    cdef int64_t at[4]
    cdef int i
    for i in range(0, 4, 2):
        at[i] = value_of(&op.to.corners[i], engine.variables)
        at[i + 1] = value_of(&op.to.corners[i + 1], engine.variables)
        if not (0 <= at[i] < target.width and 0 <= at[i + 1] < target.height):
            return fail(m.error, TSR_TARGET_LIMIT,
                        "site (%ld, %ld) is outside %s's grid of %d x %d",
                        at[i], at[i + 1], target.name, target.width, target.height)
    to.left, to.right = min(at[0], at[2]), max(at[0], at[2])
    to.top, to.bottom = min(at[1], at[3]), max(at[1], at[3])
    return TSR_OK


cdef int deliver(
    Machine *m, Engine *engine, const Op *op, const TileBlock *source, int site, Mark mark
) noexcept nogil:
    cdef size_t size = m.area * held_size(source.ring.buffer.dtype)
    cdef TileBlock target
    cdef int row, col
    if choreo_open_target(m, engine, op, site, mark, &target) or m.dry:
        return m.error.code
    for row in range(target.rows):
        for col in range(target.cols):
            memmove(m.scratch, tile_of(source, row, col), size)
            memmove(tile_of(&target, row, col), m.scratch, size)
            choreo_observe(m, target.ring, m.scratch)
    return TSR_OK


cdef int choreo_send(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Mark mark = issue(engine, op, LANDINGS)
    cdef TileBlock source
    cdef int x, y, site
    if (choreo_rectangle(m, engine, op, &mark.to)
            or choreo_open_source(m, engine, &op.source, &source)):
        return m.error.code
    mark_source(&source, mark)
    for y in range(mark.to.top, mark.to.bottom + 1):
        for x in range(mark.to.left, mark.to.right + 1):
            site = y * m.program.target.width + x
            if takes_tiles(engine, op, site) and deliver(m, engine, op, &source, site, mark):
                return m.error.code
    return TSR_OK


cdef int choreo_signal(Machine *m, Engine *engine, const Op *op, bint atomic) noexcept nogil:
    cdef Mark mark = issue(engine, op, ATOMICS if atomic else LANDINGS)
    cdef int64_t value = value_of(&op.value, engine.variables)
    cdef int x, y, site
    if not engine.queue:
        engine.ordered = <uint64_t *>choreo_take(m, MAX_SITES * NOCS * CHANNELS, sizeof(uint64_t))
        engine.queue = <Message *>choreo_take(m, MAX_QUEUED, sizeof(Message))
    if not engine.queue or choreo_rectangle(m, engine, op, &mark.to):
        return m.error.code
    while engine.queued > MAX_QUEUED - MAX_SITES:
        choreo_land(m, engine, 0)
    for y in range(mark.to.top, mark.to.bottom + 1):
        for x in range(mark.to.left, mark.to.right + 1):
            site = y * m.program.target.width + x
            if receives(engine, op, site):
                engine.queue[engine.queued] = Message(mark.serial, engine.steps, op, value, site,
                                                      atomic, atomic)
                engine.queued += 1
                m.queued += 1
    return charge(m, engine.queued >> 2)


cdef void choreo_depart(Machine *m, Engine *engine, int index) noexcept nogil:
    cdef Message message = engine.queue[index]
    cdef int i
    if message.departed:
        return
    if logging(m):
        choreo_log(m, choreo_event(m, engine, message.op, message.step, "depart", engine.site))
    for i in range(engine.queued):
        if engine.queue[i].serial == message.serial:
            engine.queue[i].value = m.sites[engine.site].semaphores[message.op.semaphore]
            engine.queue[i].departed = True


cdef void choreo_land(Machine *m, Engine *engine, int index) noexcept nogil:
    cdef int stream = stream_of(engine.queue[index].op, engine.queue[index].site), i, kept = 0
    cdef const Message *message
    cdef int64_t *semaphore
    for i in range(index + 1):
        message = &engine.queue[i]
        if stream_of(message.op, message.site) != stream:
            engine.queue[kept] = message[0]
            kept += 1
            continue
        choreo_depart(m, engine, i)
        semaphore = &m.sites[message.site].semaphores[message.op.signalled]
        if message.atomic:
            semaphore[0] = <int64_t>(<uint64_t>semaphore[0] + <uint64_t>message.value)
        else:
            semaphore[0] = message.value
        engine.ordered[stream] = message.serial
        wake(m, message.site)
        if logging(m):
            choreo_log(m, choreo_event(m, engine, message.op, message.step, "land", message.site))
    memmove(engine.queue + kept, engine.queue + index + 1,
            (engine.queued - index - 1) * sizeof(Message))
    engine.queued -= index + 1 - kept
    m.queued -= index + 1 - kept


cdef void settle_messages(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil:
    cdef bint atomic = barrier == ATOMICS
    cdef int i = 0
    while i < engine.queued:
        if engine.queue[i].atomic != atomic or engine.queue[i].op.noc != noc:
            i += 1
        elif barrier == DEPARTURES:
            choreo_depart(m, engine, i)
            i += 1
        else:
            choreo_land(m, engine, i)
            i = 0


cdef void choreo_settle(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil:
    if barrier != READS:
        settle_messages(m, engine, barrier, noc)
    engine.done[barrier][noc] = engine.serial
    if barrier == LANDINGS:
        engine.done[<int>DEPARTURES][noc] = engine.serial
