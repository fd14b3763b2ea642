from libc.stdint cimport int64_t

from derived.choreo_codes cimport is_incoming, is_remote
from derived.choreo_faults cimport (
    TSR_ACCUMULATOR_PROTOCOL, TSR_ALIAS_CLOBBER, TSR_BUFFER_OVERFLOW, TSR_BUFFER_UNDERFLOW,
    TSR_DATA_RACE, TSR_MULTICAST_UNRESERVED, TSR_POP_BEFORE_WAIT, TSR_PUSH_WITHOUT_DATA,
    TSR_READ_BEFORE_WAIT, TSR_RING_STRADDLED, TSR_TILE_OUT_OF_RANGE,
)
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.checked cimport hull
from tessera._engine.base.elements cimport scan_range
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.machine cimport (
    DEPARTURES, LANDINGS, READS, Claim, Engine, Machine, Mark, Ring, RingSlot, charge,
    choreo_relate, ring_of, wake,
)
from tessera._engine.choreo.operands cimport Tiles, value_of
from tessera._engine.choreo.program cimport is_float, reaches_self


cdef bint choreo_arriving(const Machine *m, const Mark *mark, int site) noexcept nogil:
    cdef const Engine *issuer = &m.engines[mark.engine]
    if is_incoming(mark.op.code):
        return mark.serial > issuer.done[<int>READS][mark.op.noc]
    if mark.serial <= issuer.done[<int>LANDINGS][mark.op.noc]:
        return False
    return not (is_remote(mark.op.code) and issuer.ordered
                and issuer.ordered[stream_of(mark.op, site)] >= mark.serial)


cdef bint choreo_leaving(const Machine *m, const Mark *mark) noexcept nogil:
    cdef const Engine *issuer = &m.engines[mark.engine]
    cdef int x, y, site
    if is_incoming(mark.op.code):
        return mark.serial > issuer.done[<int>READS][mark.op.noc]
    if mark.serial <= issuer.done[<int>DEPARTURES][mark.op.noc]:
        return False
    if is_remote(mark.op.code) and issuer.ordered:
        for y in range(mark.to.top, mark.to.bottom + 1):
            for x in range(mark.to.left, mark.to.right + 1):
                site = y * m.program.target.width + x
                if site == issuer.site and not reaches_self(mark.op):
                    continue
                if issuer.ordered[stream_of(mark.op, site)] >= mark.serial:
                    return False
    return True


cdef int choreo_race(Machine *m, const Mark *mark, bint writing, const char *name) noexcept nogil:
    cdef const char *barrier = "write_barrier" if writing else "flush"
    if is_incoming(mark.op.code):
        barrier = "read_barrier"
    if writing:
        choreo_relate(m, mark.engine, mark.op, "issued the transfer that writes it")
        return fail(m.error, TSR_DATA_RACE,
                    'touches a tile of "%.80s" that a transfer may still be '
                    "writing; its issuer needs a %s on NoC %d first", name, barrier, mark.op.noc)
    choreo_relate(m, mark.engine, mark.op, "issued the transfer that reads it")
    return fail(m.error, TSR_DATA_RACE, 'overwrites a tile of "%.80s" that a transfer may still be '
                "reading; its issuer needs a %s on NoC %d first", name, barrier, mark.op.noc)


cdef int straddled(Machine *m, const Ring *ring, const Op *op, int at) noexcept nogil:
    return fail(m.error, TSR_RING_STRADDLED, '%ld pages from page %d run past the end of "%.80s", '
                "which has %d; make the depth a multiple of the batch", op.pages,
                at // ring.page_tiles, ring.buffer.name, ring.pages)


cdef int choreo_push(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef int64_t held = max(engine.claims[ring.local].reserved_to - ring.pushed, 0)
    cdef const RingSlot *slot = ring.slots + ring.back
    cdef int page, tile
    if op.pages > held:
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'pushes %ld pages of "%.80s" with %ld reserved; '
                    "reservations do not add up", op.pages, ring.buffer.name, held)
    if ring.back + op.pages * ring.page_tiles > ring.tiles:
        return straddled(m, ring, op, ring.back)
    for page in range(op.pages):
        tile = 0
        while tile < ring.page_tiles and not slot[tile].filled:
            tile += 1
        if tile == ring.page_tiles:
            return fail(m.error, TSR_PUSH_WITHOUT_DATA, 'pushes page %d of its reservation in '
                        '"%.80s", which nothing has written', page, ring.buffer.name)
        slot += ring.page_tiles
    ring.pushed += op.pages
    ring.back = slot - ring.slots if slot < ring.slots + ring.tiles else 0
    ring.high_water = max(ring.high_water, ring.pushed - ring.popped)
    ring.last_push, ring.pusher = op, engine.index
    wake(m, engine.site)
    return charge(m, op.pages * ring.page_tiles >> 4)


cdef int unwaited(
    Machine *m, const Ring *ring, const Claim *claim, int64_t pages, bint popping
) noexcept nogil:
    cdef int64_t held = max(claim.waited_to - ring.popped, 0)
    if claim.front + pages <= claim.waited_to:
        return fail(m.error, TSR_BUFFER_UNDERFLOW, 'another engine has popped the pages of "%.80s" '
                    "that this one waited for", ring.buffer.name)
    if popping and pages > ring.pages:
        return fail(m.error, TSR_BUFFER_UNDERFLOW, 'pops %ld pages of "%.80s", which holds at most '
                    "%d", pages, ring.buffer.name, ring.pages)
    if popping:
        return fail(m.error, TSR_POP_BEFORE_WAIT, 'pops %ld pages of "%.80s" with %ld waited for; '
                    "waits count from the front, and do not add up", pages, ring.buffer.name, held)
    return fail(m.error, TSR_READ_BEFORE_WAIT, 'reads page %ld from the front of "%.80s" with %ld '
                "waited for", pages - 1, ring.buffer.name, held)


cdef int choreo_pop(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef Claim *claim = &engine.claims[ring.local]
    cdef int64_t end = ring.front + op.pages * ring.page_tiles
    cdef int tile
    if ring.popped + op.pages > claim.waited_to:
        return unwaited(m, ring, claim, op.pages, True)
    if end > ring.tiles:
        return straddled(m, ring, op, ring.front)
    for tile in range(ring.front, end):
        ring.slots[tile].filled = False
    ring.popped += op.pages
    claim.front, ring.front = ring.popped, end if end < ring.tiles else 0
    wake(m, engine.site)
    return charge(m, op.pages * ring.page_tiles >> 4)


cdef int before_start(Machine *m, const Ring *ring) noexcept nogil:
    return fail(m.error, TSR_TILE_OUT_OF_RANGE, 'names a tile of "%.80s" by a negative number',
                ring.buffer.name)


cdef int choreo_open_source(
    Machine *m, Engine *engine, const Tiles *tiles, TileBlock *block
) noexcept nogil:
    cdef Ring *ring = ring_of(m, tiles.buffer, engine.site)
    cdef const Claim *claim = &engine.claims[ring.local]
    cdef int64_t reach = locate(engine, tiles, ring, block)
    cdef RingSlot *slot
    cdef int row, col
    if reach < 0:
        return before_start(m, ring)
    if tiles.reserved and reach > (claim.reserved_to - ring.pushed) * ring.page_tiles:
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'reads past its reservation in "%.80s"',
                    ring.buffer.name)
    if not tiles.reserved and reach > (claim.waited_to - ring.popped) * ring.page_tiles:
        return unwaited(m, ring, claim, (reach - 1) // ring.page_tiles + 1, False)
    for row in range(block.rows):
        for col in range(block.cols):
            slot = &ring.slots[slot_of(block, row, col)]
            if not slot.filled:
                return fail(m.error, TSR_PUSH_WITHOUT_DATA, 'reads tile %ld of "%.80s", which '
                            "nothing has written", value_of(&tiles.first, engine.variables)
                            + row * block.pitch + col, ring.buffer.name)
            if slot.writer.serial:
                if choreo_arriving(m, &slot.writer, ring.site):
                    return choreo_race(m, &slot.writer, True, ring.buffer.name)
                slot.writer.serial = 0
    return charge(m, block.rows * block.cols >> 1)


cdef inline int claim_slot(
    Machine *m, const Ring *ring, RingSlot *slot, const Mark *mark
) noexcept nogil:
    if (slot.writer.serial and choreo_arriving(m, &slot.writer, ring.site)
            and not follows(mark, &slot.writer)):
        return choreo_race(m, &slot.writer, True, ring.buffer.name)
    if slot.reader.serial and choreo_leaving(m, &slot.reader):
        return choreo_race(m, &slot.reader, False, ring.buffer.name)
    slot.reader.serial = 0
    return TSR_OK


cdef int overwrite_aliases(Machine *m, const Ring *ring, int tile, const Mark *mark) noexcept nogil:
    cdef Ring *other = ring.alias
    cdef int64_t start = tile * ring.tile_bytes, end = start + ring.tile_bytes, at
    while other != ring:
        for at in range(start // other.tile_bytes,
                        min((end - 1) // other.tile_bytes + 1, <int64_t>other.tiles)):
            if other.slots[at].filled:
                choreo_relate(m, other.slots[at].writer.engine, other.slots[at].writer.op,
                              "wrote the live page")
                return fail(m.error, TSR_ALIAS_CLOBBER, 'a write to "%.80s" lands on page %ld of '
                            '"%.80s", which shares its memory and is not yet popped',
                            ring.buffer.name, at // other.page_tiles, other.buffer.name)
            if claim_slot(m, other, &other.slots[at], mark):
                return m.error.code
            other.slots[at].holds = other.buffer.dtype == ring.buffer.dtype
        other = other.alias
    return TSR_OK


cdef int unreserved(Machine *m, const Op *op, int site, int64_t held) noexcept nogil:
    cdef const char *name = m.program.buffers[op.target.buffer].name
    cdef int x = site % m.program.target.width, y = site // m.program.target.width
    if not is_remote(op.code):
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'writes past the %ld pages that it has reserved '
                    'in "%.80s"', held, name)
    if held < 0:
        return fail(m.error, TSR_MULTICAST_UNRESERVED, 'site (%d, %d) has no buffer "%.80s"', x, y,
                    name)
    return fail(m.error, TSR_MULTICAST_UNRESERVED, 'writes past the %ld pages reserved in "%.80s" '
                "at (%d, %d); wait until that site says that it has reserved", held, name, x, y)


cdef int choreo_open_target(
    Machine *m, Engine *engine, const Op *op, int site, Mark mark, TileBlock *block
) noexcept nogil:
    if m.program.buffers[op.target.buffer].rings[site] < 0:
        return unreserved(m, op, site, -1)
    cdef Ring *ring = ring_of(m, op.target.buffer, site)
    cdef int64_t reach = locate(engine, &op.target, ring, block)
    cdef int64_t held = (ring.reserved_to if is_remote(op.code)
                         else engine.claims[ring.local].reserved_to)
    cdef RingSlot *slot
    cdef int row, col
    if reach < 0:
        return before_start(m, ring)
    if reach > (held - ring.pushed) * ring.page_tiles:
        return unreserved(m, op, site, max(held - ring.pushed, 0))
    for row in range(block.rows):
        for col in range(block.cols):
            slot = &ring.slots[slot_of(block, row, col)]
            if claim_slot(m, ring, slot, &mark) or (
                ring.alias != ring and overwrite_aliases(m, ring, slot - ring.slots, &mark)
            ):
                return m.error.code
            if op.accumulate and not slot.holds:
                return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, 'adds into a tile of "%.80s" that '
                            "holds no value; pack it plainly first", ring.buffer.name)
            slot.writer, slot.filled, slot.holds = mark, True, True
    return charge(m, block.rows * block.cols * (1 if m.dry else 2 + (m.area >> 5)) >> 1)


cdef void choreo_observe(Machine *m, Ring *ring, const void *tile) noexcept nogil:
    if not is_float(ring.buffer.dtype):
        ring.range = hull(ring.range, scan_range(tile, ring.buffer.dtype, 0, m.area, 1))
