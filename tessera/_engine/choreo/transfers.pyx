from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

from derived.choreo_codes cimport CHOREO_SEM_WRITE, MAX_SITES, fans_out, is_atomic, is_incoming
from derived.choreo_faults cimport (
    TSR_GATHER_OUT_OF_RANGE, TSR_MULTICAST_COUNT, TSR_REMOTE_BUFFER, TSR_TARGET_LIMIT,
)
from derived.choreo_op cimport Op
from derived.choreo_tables cimport ChoreoTarget
from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.elements cimport load
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport tsr_choreo_reads
from tessera._engine.choreo.addresses cimport (
    TileBlock, address_of, choreo_check_alignment, corners_of, element_of, receives, slot_of,
    takes_tiles, tile_of,
)
from tessera._engine.choreo.machine cimport (
    ATOMICS, DEPARTURES, LANDINGS, POSTED, READS, Engine, Machine, Mark, Message, Order, Rectangle,
    charge, choreo_event, choreo_log, choreo_take, logging, ring_of, wake,
)
from tessera._engine.choreo.numerics cimport choreo_spread, held_size
from tessera._engine.choreo.operands cimport Indirect, value_of
from tessera._engine.choreo.program cimport NOC_ALIGNMENT, Buffer
from tessera._engine.choreo.rings cimport (
    choreo_observe, choreo_open_absolute, choreo_open_source, choreo_open_target, plain,
)
from tessera._engine.choreo.streams cimport lands_before, last_departed, learn_landing, route_of
from tessera._engine.choreo.tensors cimport choreo_reach_tensor


cdef enum:
    MAX_QUEUED = 2 * MAX_SITES  # messages of one engine; a run lands the oldest to make room


cdef inline Mark issue(Engine *engine, const Op *op) noexcept nogil:
    """Also notes the barrier that the engine now owes. A posted increment needs none."""
    engine.serial += 1
    cdef Mark mark = Mark(engine.serial, op, engine.index, Rectangle(0, 0, 0, 0))
    if is_incoming(op.code):
        engine.issued[<int>READS][op.noc] = mark
    elif not is_atomic(op.code):
        engine.issued[<int>POSTED if op.posted else <int>LANDINGS][op.noc] = mark
    elif not op.posted:
        engine.issued[<int>ATOMICS][op.noc] = mark
    return mark


cdef int read_index(Machine *m, Engine *engine, const Indirect *term, int64_t *step) noexcept nogil:
    cdef int64_t element = value_of(&term.element, engine.variables), value, row, col
    cdef int64_t width = <int64_t>term.index.cols * m.tile
    cdef TileBlock block
    if choreo_open_source(m, engine, &term.index, &block):
        return m.error.code
    if not 0 <= element < width * block.rows * m.tile:
        return fail(m.error, TSR_GATHER_OUT_OF_RANGE, 'element %jd is outside the index page of '
                    '"%.80s"', element, block.ring.buffer.name)
    if m.dry:
        return TSR_OK
    row, col = element // width, element % width
    value = load(tile_of(&block, row // m.tile, col // m.tile), block.ring.buffer.dtype,
                 row % m.tile * m.tile + col % m.tile)
    if not 0 <= value < term.bound:
        return fail(m.error, TSR_GATHER_OUT_OF_RANGE, 'the index %jd from "%.80s" is outside its '
                    "bound, 0 to %jd", value, block.ring.buffer.name, term.bound - 1)
    step[0] = value // term.per_tile
    return TSR_OK


cdef void mark_source(const TileBlock *block, Mark mark) noexcept nogil:
    cdef int row, i
    for row in range(block.rows):
        for i in range(block.width):
            block.ring.slots[slot_of(block, row, i)].reader = mark


cdef int choreo_move_tiles(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Mark mark = issue(engine, op)
    cdef int64_t step = 0
    cdef TileBlock block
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
    return choreo_reach_tensor(m, engine, op, &block, step, mark)


cdef int choreo_fill(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef TileBlock block
    cdef int i
    if choreo_open_target(m, engine, op, engine.site, plain(engine, op), &block) or m.dry:
        return m.error.code
    cdef int dtype = block.ring.buffer.dtype
    if op.target.size:
        for i in range(op.target.size // <int>tsr_dtype_size(dtype)):
            choreo_spread(element_of(m, &block, i), dtype, True, op.constant, 1)
    else:
        for i in range(block.rows * block.cols):
            choreo_spread(tile_of(&block, i // block.cols, i % block.cols), dtype, True,
                          op.constant, m.area)
    choreo_observe(m, block.ring, tile_of(&block, 0, 0))
    return charge(m, op.target.size >> 2)


cdef int count_receivers(
    Machine *m, const Engine *engine, const Op *op, Rectangle to
) noexcept nogil:
    """The sender's barrier waits for exactly as many acknowledgements as it has said will come."""
    cdef int x = engine.site % m.program.target.width, y = engine.site // m.program.target.width
    cdef int sites = (to.right - to.left + 1) * (to.bottom - to.top + 1), others = sites
    if to.left <= x <= to.right and to.top <= y <= to.bottom:
        others -= 1
    if others == 0:
        return fail(m.error, TSR_MULTICAST_COUNT, "multicasts to no site but its own, which can "
                    "hang the NoC; leave it out, or use a send")
    cdef int count = sites if op.include_self else others
    if op.destinations and value_of(op.destinations, engine.variables) != count:
        return fail(m.error, TSR_MULTICAST_COUNT, "counts %jd destinations and reaches %d, so its "
                    "barrier can hang or pass early", value_of(op.destinations, engine.variables),
                    count)
    return TSR_OK


cdef int find_sites(Machine *m, const Engine *engine, const Op *op, Rectangle *to) noexcept nogil:
    cdef const ChoreoTarget *target = &m.program.target
    cdef int64_t x, y
    cdef int i
    for i in range(0, 4, 2):
        x = value_of(&op.to.corners[i], engine.variables)
        y = value_of(&op.to.corners[i + 1], engine.variables)
        if not (0 <= x < target.width and 0 <= y < target.height):
            return fail(m.error, TSR_TARGET_LIMIT,
                        "site (%jd, %jd) is outside %s's grid of %d x %d",
                        x, y, target.name, target.width, target.height)
    to[0] = corners_of(engine, op)
    return count_receivers(m, engine, op, to[0]) if m.strict and fans_out(op.code) else TSR_OK


cdef int deliver(
    Machine *m, Engine *engine, const Op *op, const TileBlock *source, int site, Mark mark
) noexcept nogil:
    cdef int dtype = source.ring.buffer.dtype, row, col, i
    cdef TileBlock target
    if choreo_open_target(m, engine, op, site, mark, &target) or (
        op.source.size
        and choreo_check_alignment(m, address_of(source), address_of(&target), NOC_ALIGNMENT)
    ) or m.dry:
        return m.error.code
    for i in range(op.source.size // <int>tsr_dtype_size(dtype)):
        memmove(element_of(m, &target, i), element_of(m, source, i), held_size(dtype))
    for row in range(target.rows):
        for col in range(target.cols):
            if not op.source.size:
                memmove(tile_of(&target, row, col), tile_of(source, row, col),
                        m.area * held_size(dtype))
            choreo_observe(m, target.ring, tile_of(&target, row, col))
    return charge(m, op.source.size >> 2)


cdef Order *orders_of(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef int route = route_of(m, op)
    if not engine.orders[route]:
        engine.orders[route] = <Order *>choreo_take(m, MAX_SITES, sizeof(Order))
    return engine.orders[route]


cdef int note_send(Machine *m, Engine *engine, const Op *op, int site) noexcept nogil:
    cdef Order *order = orders_of(m, engine, op)
    if not order:
        return m.error.code
    order += site
    if order.sent <= engine.done[<int>LANDINGS][op.noc]:
        order.landed = max(order.landed, order.sent)
    order.departed = last_departed(engine, order, op.noc)
    if op.posted:
        order.posted = engine.serial
    else:
        order.sent = engine.serial
    return TSR_OK


cdef int choreo_send(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Mark mark = issue(engine, op)
    cdef TileBlock source
    cdef int x, y, site
    if find_sites(m, engine, op, &mark.to) or choreo_open_source(m, engine, &op.source, &source):
        return m.error.code
    mark_source(&source, mark)
    for y in range(mark.to.top, mark.to.bottom + 1):
        for x in range(mark.to.left, mark.to.right + 1):
            site = y * m.program.target.width + x
            if not takes_tiles(engine, op, site):
                continue
            if deliver(m, engine, op, &source, site, mark):
                return m.error.code
            if m.program.posts and op.to.one_site:
                return note_send(m, engine, op, site)
    return TSR_OK


cdef int choreo_fetch(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef const Buffer *buffer = &m.program.buffers[op.source.buffer]
    cdef Mark mark = issue(engine, op)
    cdef TileBlock source
    if find_sites(m, engine, op, &mark.to):
        return m.error.code
    cdef int site = mark.to.top * m.program.target.width + mark.to.left
    if buffer.rings[site] < 0:
        return fail(m.error, TSR_REMOTE_BUFFER, 'site (%d, %d) has no buffer "%.80s"',
                    <int>mark.to.left, <int>mark.to.top, buffer.name)
    if choreo_open_absolute(m, engine, &op.source, ring_of(m, op.source.buffer, site), &source):
        return m.error.code
    mark_source(&source, mark)
    return deliver(m, engine, op, &source, engine.site, mark)


cdef int choreo_signal(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef uint64_t flushed = engine.done[<int>DEPARTURES][op.noc]
    cdef bint has_value = is_atomic(op.code) or op.code == CHOREO_SEM_WRITE
    cdef Message message = Message(
        issue(engine, op).serial, engine.steps, flushed, flushed, op,
        value_of(&op.value, engine.variables), Rectangle(0, 0, 0, 0), 0, has_value)
    cdef int x, y
    if not engine.queue:
        engine.queue = <Message *>choreo_take(m, MAX_QUEUED, sizeof(Message))
    if not engine.queue or not orders_of(m, engine, op) or find_sites(m, engine, op, &message.to):
        return m.error.code
    while engine.queued > MAX_QUEUED - MAX_SITES:
        choreo_land(m, engine, 0)
    for y in range(message.to.top, message.to.bottom + 1):
        for x in range(message.to.left, message.to.right + 1):
            message.site = y * m.program.target.width + x
            if m.program.posts and op.to.one_site:
                message.data = last_departed(engine, orders_of(m, engine, op) + message.site,
                                             op.noc)
            if receives(engine, op, message.site):
                engine.queue[engine.queued] = message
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
    cdef Message last = engine.queue[index]
    cdef int i, kept = 0
    cdef const Message *message
    cdef int64_t *semaphore
    for i in range(index + 1):
        message = &engine.queue[i]
        if not lands_before(m, message, &last):
            engine.queue[kept] = message[0]
            kept += 1
            continue
        choreo_depart(m, engine, i)
        semaphore = &m.sites[message.site].semaphores[message.op.signalled]
        if is_atomic(message.op.code):
            semaphore[0] = <int64_t>(<uint64_t>semaphore[0] + <uint64_t>message.value)
        else:
            semaphore[0] = message.value
        learn_landing(m, &engine.orders[route_of(m, message.op)][message.site], message)
        wake(m, message.site)
        if logging(m):
            choreo_log(m, choreo_event(m, engine, message.op, message.step, "land", message.site))
    memmove(engine.queue + kept, engine.queue + index + 1,
            (engine.queued - index - 1) * sizeof(Message))
    engine.queued -= index + 1 - kept
    m.queued -= index + 1 - kept


cdef void settle_messages(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil:
    cdef bint atomic = barrier == ATOMICS
    cdef const Op *op
    cdef int i = 0
    while i < engine.queued:
        op = engine.queue[i].op
        if is_atomic(op.code) != atomic or op.noc != noc or op.posted:
            i += 1
        elif barrier == DEPARTURES:
            choreo_depart(m, engine, i)
            i += 1
        else:
            choreo_land(m, engine, i)
            i = 0


cdef void choreo_settle(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil:
    if barrier != READS and barrier != POSTED:
        settle_messages(m, engine, barrier, noc)
    engine.done[barrier][noc] = engine.serial
    if barrier == LANDINGS:
        engine.done[<int>DEPARTURES][noc] = engine.serial
