from libc.stdint cimport int64_t

from derived.choreo_codes cimport fans_out, is_compute_op, is_incoming, is_packers, is_remote
from derived.choreo_faults cimport (
    TSR_ACCUMULATOR_PROTOCOL, TSR_ALIAS_CLOBBER, TSR_BUFFER_OVERFLOW, TSR_BUFFER_UNDERFLOW,
    TSR_DATA_RACE, TSR_MULTICAST_UNRESERVED, TSR_POP_BEFORE_WAIT, TSR_PUSH_WITHOUT_DATA,
    TSR_READ_BEFORE_WAIT, TSR_RING_SHARED, TSR_RING_STRADDLED, TSR_TILE_OUT_OF_RANGE,
)
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.checked cimport hull
from tessera._engine.base.elements cimport scan_range
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.addresses cimport (
    TileBlock, choreo_aim, extent_of, locate, slot_bytes, slot_of,
)
from tessera._engine.choreo.machine cimport (
    DEPARTURES, LANDINGS, POSTED, READS, Claim, Engine, Machine, Mark, Ring, RingSlot, charge,
    choreo_relate, choreo_tolerate, ring_of, wake,
)
from tessera._engine.choreo.operands cimport Tiles, value_of
from tessera._engine.choreo.program cimport is_float, reaches_self
from tessera._engine.choreo.streams cimport follows, has_landed


cdef bint choreo_arriving(const Machine *m, const Mark *mark, int site) noexcept nogil:
    cdef const Engine *issuer = &m.engines[mark.engine]
    if is_incoming(mark.op.code):
        return mark.serial > issuer.done[<int>READS][mark.op.noc]
    if not mark.op.posted and mark.serial <= issuer.done[<int>LANDINGS][mark.op.noc]:
        return False
    return not (is_remote(mark.op.code) and has_landed(m, mark, site))


cdef bint choreo_leaving(const Machine *m, const Mark *mark) noexcept nogil:
    cdef const Engine *issuer = &m.engines[mark.engine]
    cdef int x, y, site
    if is_incoming(mark.op.code):
        return mark.serial > issuer.done[<int>READS][mark.op.noc]
    if mark.serial <= issuer.done[<int>POSTED if mark.op.posted else <int>DEPARTURES][mark.op.noc]:
        return False
    if is_remote(mark.op.code):
        for y in range(mark.to.top, mark.to.bottom + 1):
            for x in range(mark.to.left, mark.to.right + 1):
                site = y * m.program.target.width + x
                if (site != issuer.site or reaches_self(mark.op)) and has_landed(m, mark, site):
                    return False
    return True


cdef int choreo_race(Machine *m, const Mark *mark, bint writing, const char *name) noexcept nogil:
    cdef const char *barrier = "write_barrier" if writing else "flush"
    if is_incoming(mark.op.code):
        barrier = "read_barrier"
    elif mark.op.posted and writing:
        barrier = "flag that lands behind this posted write"
    elif mark.op.posted:
        barrier = "flush(posted=True)"
    elif (writing and is_remote(mark.op.code) and m.program.target.separate_queues
          and choreo_leaving(m, mark)):
        barrier = "flush before its flag, or a write_barrier"
    if writing:
        choreo_relate(m, mark.engine, mark.op, "issued the transfer that writes it")
        return fail(m.error, TSR_DATA_RACE,
                    'touches a tile of "%.80s" that a transfer may still be '
                    "writing; its issuer needs a %s on NoC %d first", name, barrier, mark.op.noc)
    choreo_relate(m, mark.engine, mark.op, "issued the transfer that reads it")
    return fail(m.error, TSR_DATA_RACE, 'overwrites a tile of "%.80s" that a transfer may still be '
                "reading; its issuer needs a %s on NoC %d first", name, barrier, mark.op.noc)


cdef int straddled(Machine *m, const Ring *ring, const Op *op, int at) noexcept nogil:
    return fail(m.error, TSR_RING_STRADDLED, '%jd pages from page %d run past the end of "%.80s", '
                "which has %d; make the depth a multiple of the batch", op.pages,
                at // ring.page_tiles, ring.buffer.name, ring.pages)


cdef int choreo_own_pointer(
    Machine *m, const Engine *engine, const Ring *ring, bint back
) noexcept nogil:
    cdef int mover = ring.pusher if back else ring.popper
    if not m.strict or mover < 0 or mover == engine.index:
        return TSR_OK
    choreo_relate(m, mover, ring.last_push if back else ring.last_pop, "has moved its own pointer")
    return fail(m.error, TSR_RING_SHARED, '"%.80s" already has another %s. Each processor keeps '
                "its own pointers into a ring, and this one's is still at the first page",
                ring.buffer.name, <const char *>"producer" if back else <const char *>"consumer")


cdef inline bint any_filled(const RingSlot *slots, int count) noexcept nogil:
    cdef int i
    for i in range(count):
        if slots[i].filled:
            return True
    return False


cdef void pass_over(Machine *m, Ring *ring) noexcept nogil:
    """Marks what multicasts have left in the rest of the reservation, at a push."""
    cdef int count = (ring.reserved_to - ring.pushed) * ring.page_tiles * ring.parts, i
    cdef RingSlot *slot
    for i in range(count):
        slot = &ring.slots[(ring.back * ring.parts + i) % ring.slot_count]
        slot.passed = slot.ahead
    m.fuel -= max(count, 0) >> 4


cdef int choreo_push(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef int64_t held = max(engine.claims[ring.local].reserved_to - ring.pushed, 0)
    cdef int64_t end = ring.back + op.pages * ring.page_tiles
    cdef int width = ring.page_tiles * ring.parts, page
    if op.pages > held:
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'pushes %jd pages of "%.80s" with %jd reserved; '
                    "reservations do not add up", op.pages, ring.buffer.name, held)
    if choreo_own_pointer(m, engine, ring, True):
        return m.error.code
    if end > ring.tiles:
        return straddled(m, ring, op, ring.back)
    for page in range(op.pages):
        if not (any_filled(ring.slots + ring.back * ring.parts + page * width, width)
                or is_direct(m, ring)):
            fail(m.error, TSR_PUSH_WITHOUT_DATA, 'pushes page %d of its reservation in "%.80s", '
                 "which nothing has written", page, ring.buffer.name)
            if choreo_tolerate(m, engine, op):
                return m.error.code
    ring.pushed += op.pages
    ring.back = end if end < ring.tiles else 0
    ring.high_water = max(ring.high_water, ring.pushed - ring.popped)
    ring.last_push, ring.pusher = op, engine.index
    if ring.drifted:
        pass_over(m, ring)
    wake(m, engine.site)
    return charge(m, op.pages * width >> 4)


cdef int unwaited(
    Machine *m, const Ring *ring, const Claim *claim, int64_t pages, bint popping
) noexcept nogil:
    cdef int64_t held = max(claim.waited_to - ring.popped, 0)
    if claim.front + pages <= claim.waited_to:
        return fail(m.error, TSR_BUFFER_UNDERFLOW, 'another engine has popped the pages of "%.80s" '
                    "that this one waited for", ring.buffer.name)
    if popping and pages > ring.pages:
        return fail(m.error, TSR_BUFFER_UNDERFLOW, 'pops %jd pages of "%.80s", which holds at most '
                    "%d", pages, ring.buffer.name, ring.pages)
    if popping:
        return fail(m.error, TSR_POP_BEFORE_WAIT, 'pops %jd pages of "%.80s" with %jd waited for; '
                    "waits count from the front, and do not add up", pages, ring.buffer.name, held)
    return fail(m.error, TSR_READ_BEFORE_WAIT, 'reads page %jd from the front of "%.80s" with %jd '
                "waited for", pages - 1, ring.buffer.name, held)


cdef int choreo_pop(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef Claim *claim = &engine.claims[ring.local]
    cdef int64_t end = ring.front + op.pages * ring.page_tiles
    cdef int slot
    if ring.popped + op.pages > claim.waited_to:
        return unwaited(m, ring, claim, op.pages, True)
    if choreo_own_pointer(m, engine, ring, False):
        return m.error.code
    if end > ring.tiles:
        return straddled(m, ring, op, ring.front)
    for slot in range(ring.front * ring.parts, end * ring.parts):
        ring.slots[slot].filled = ring.slots[slot].ahead = ring.slots[slot].passed = False
    ring.last_pop, ring.popper = op, engine.index
    ring.popped += op.pages
    claim.front, ring.front = ring.popped, end if end < ring.tiles else 0
    wake(m, engine.site)
    return charge(m, op.pages * ring.page_tiles * ring.parts >> 4)


cdef int before_start(Machine *m, const Ring *ring) noexcept nogil:
    return fail(m.error, TSR_TILE_OUT_OF_RANGE, 'names a tile of "%.80s" by a negative number',
                ring.buffer.name)


cdef int check_absolute(Machine *m, const Ring *ring, int64_t reach) noexcept nogil:
    if reach < 0:
        return before_start(m, ring)
    if reach > ring.tiles:
        return fail(m.error, TSR_TILE_OUT_OF_RANGE, 'names tile %jd of "%.80s", which has %d',
                    reach - 1, ring.buffer.name, ring.tiles)
    return TSR_OK


cdef inline int check_window(Machine *m, const TileBlock *block) noexcept nogil:
    """An address is a pointer plus an offset, and only the pointer wraps."""
    cdef const Ring *ring = block.ring
    if not m.strict or block.first + extent_of(block) <= ring.tiles:
        return TSR_OK
    return fail(m.error, TSR_RING_STRADDLED, 'reaches page %jd of "%.80s", which has %d; tiles do '
                "not wrap round a ring's end, so make the depth a multiple of the window",
                (block.first + extent_of(block) - 1) // ring.page_tiles, ring.buffer.name,
                ring.pages)


cdef inline bint is_being_packed(const Engine *engine, const RingSlot *slot) noexcept nogil:
    return (slot.writer.engine == engine.index and slot.step >= engine.heard
            and slot.writer.op != NULL and is_packers(slot.writer.op.code)
            and is_compute_op(engine.op.code))


cdef int races_packer(Machine *m, const Ring *ring, const RingSlot *slot) noexcept nogil:
    choreo_relate(m, slot.writer.engine, slot.writer.op, "packs it, in a thread of its own")
    return fail(m.error, TSR_DATA_RACE, 'unpacks a tile of "%.80s" that the packer may still be '
                "writing; push it and wait for it first", ring.buffer.name)


cdef inline int read_tile(
    Machine *m, const Engine *engine, const TileBlock *block, int row, int col, bint any_lap,
    bint *written,
) noexcept nogil:
    """A tile counts as written if some of what is read of it is."""
    cdef Ring *ring = block.ring
    cdef int start = col * ring.parts - block.skip, i
    cdef RingSlot *slot
    for i in range(max(start, 0), min(start + ring.parts, block.width)):
        slot = &ring.slots[slot_of(block, row, i)]
        if not (slot.filled or (any_lap and slot.holds)):
            continue
        if m.strict and is_being_packed(engine, slot):
            return races_packer(m, ring, slot)
        if slot.writer.serial:
            if choreo_arriving(m, &slot.writer, ring.site):
                return choreo_race(m, &slot.writer, True, ring.buffer.name)
            slot.writer.serial = 0
        written[0], slot.ahead, slot.passed = True, False, False
    return TSR_OK


cdef int read_range(
    Machine *m, const Engine *engine, const TileBlock *block, bint any_lap
) noexcept nogil:
    """Kernels move padding with their data, so a range counts as written if some of it is."""
    cdef bint written = False
    cdef int col
    for col in range(block.cols):
        if read_tile(m, engine, block, 0, col, any_lap, &written):
            return m.error.code
    if not written:
        fail(m.error, TSR_PUSH_WITHOUT_DATA, 'reads from page %d of "%.80s", where nothing has '
             "written", block.first % block.ring.tiles // block.ring.page_tiles,
             block.ring.buffer.name)
        if choreo_tolerate(m, engine, engine.op):
            return m.error.code
    return charge(m, block.width >> 1)


cdef int read_block(
    Machine *m, const Engine *engine, const Tiles *tiles, const TileBlock *block
) noexcept nogil:
    cdef bint any_lap = tiles.absolute or is_direct(m, block.ring), written
    cdef int row, col
    if tiles.size:
        return read_range(m, engine, block, any_lap)
    for row in range(block.rows):
        for col in range(block.cols):
            written = False
            if read_tile(m, engine, block, row, col, any_lap, &written):
                return m.error.code
            if not written:
                return fail(m.error, TSR_PUSH_WITHOUT_DATA, 'reads tile %jd of "%.80s", which '
                            "nothing has written", value_of(&tiles.first, engine.variables)
                            + row * block.pitch + col, block.ring.buffer.name)
    return charge(m, block.rows * block.width >> 1)


cdef int choreo_open_absolute(
    Machine *m, Engine *engine, const Tiles *tiles, Ring *ring, TileBlock *block
) noexcept nogil:
    return (check_absolute(m, ring, locate(engine, tiles, ring, block))
            or read_block(m, engine, tiles, block))


cdef inline int64_t readable_to(const Ring *ring, const Claim *claim) noexcept nogil:
    """What the host has put in a ring's first lap is there without a wait."""
    return max(claim.waited_to, <int64_t>ring.pages) if ring.buffer.tensor >= 0 else claim.waited_to


cdef int choreo_open_source(
    Machine *m, Engine *engine, const Tiles *tiles, TileBlock *block
) noexcept nogil:
    cdef Ring *ring = ring_of(m, tiles.buffer, engine.site)
    if tiles.absolute:
        return choreo_open_absolute(m, engine, tiles, ring, block)
    cdef const Claim *claim = &engine.claims[ring.local]
    cdef int64_t reach = locate(engine, tiles, ring, block)
    if reach < 0:
        return before_start(m, ring)
    if tiles.reserved and reach > (claim.reserved_to - ring.pushed) * ring.page_tiles:
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'reads past its reservation in "%.80s"',
                    ring.buffer.name)
    if not tiles.reserved and reach > (readable_to(ring, claim) - ring.popped) * ring.page_tiles:
        return unwaited(m, ring, claim, (reach - 1) // ring.page_tiles + 1, False)
    if (ring.back if tiles.reserved else ring.front) != 0:
        if choreo_own_pointer(m, engine, ring, tiles.reserved):
            return m.error.code
    return check_window(m, block) or read_block(m, engine, tiles, block)


cdef inline int claim_slot(
    Machine *m, const Ring *ring, RingSlot *slot, const Mark *mark
) noexcept nogil:
    if (slot.writer.serial and choreo_arriving(m, &slot.writer, ring.site)
            and not follows(m, mark, &slot.writer)):
        return choreo_race(m, &slot.writer, True, ring.buffer.name)
    if slot.reader.serial and choreo_leaving(m, &slot.reader):
        return choreo_race(m, &slot.reader, False, ring.buffer.name)
    slot.reader.serial = 0
    return TSR_OK


cdef int overwrite_aliases(Machine *m, const Ring *ring, int slot, const Mark *mark) noexcept nogil:
    cdef Ring *other = ring.alias
    cdef int64_t start = slot * slot_bytes(ring), end = start + slot_bytes(ring), at
    while other != ring:
        for at in range(start // slot_bytes(other),
                        min((end - 1) // slot_bytes(other) + 1, <int64_t>other.slot_count)):
            if other.slots[at].filled:
                choreo_relate(m, other.slots[at].writer.engine, other.slots[at].writer.op,
                              "wrote the live page")
                return fail(m.error, TSR_ALIAS_CLOBBER, 'a write to "%.80s" lands on page %jd of '
                            '"%.80s", which shares its memory and is not yet popped',
                            ring.buffer.name, at // other.parts // other.page_tiles,
                            other.buffer.name)
            if claim_slot(m, other, &other.slots[at], mark):
                return m.error.code
            other.slots[at].holds = other.buffer.dtype == ring.buffer.dtype
        other = other.alias
    return TSR_OK


cdef int unreserved(Machine *m, const Op *op, int site, int64_t held) noexcept nogil:
    cdef const char *name = m.program.buffers[op.target.buffer].name
    cdef int x = site % m.program.target.width, y = site // m.program.target.width
    if not is_remote(op.code):
        return fail(m.error, TSR_BUFFER_OVERFLOW, 'writes past the %jd pages that it has reserved '
                    'in "%.80s"', held, name)
    if held < 0:
        return fail(m.error, TSR_MULTICAST_UNRESERVED, 'site (%d, %d) has no buffer "%.80s"', x, y,
                    name)
    return fail(m.error, TSR_MULTICAST_UNRESERVED, 'writes past the %jd pages reserved in "%.80s" '
                "at (%d, %d); wait until that site says that it has reserved", held, name, x, y)


cdef int landed_outside(Machine *m, const TileBlock *block, int64_t held) noexcept nogil:
    cdef const Ring *ring = block.ring
    cdef int width = m.program.target.width
    return fail(m.error, TSR_MULTICAST_UNRESERVED, "lands at its sender's address, page %d of "
                '"%.80s"; site (%d, %d) has reserved %jd pages from page %d',
                block.first // ring.page_tiles, ring.buffer.name, ring.site % width,
                ring.site // width, held, ring.back // ring.page_tiles)


cdef int check_reservation(
    Machine *m, const Engine *engine, const Op *op, const TileBlock *block, int64_t reach
) noexcept nogil:
    cdef const Ring *ring = block.ring
    cdef int64_t held = (ring.reserved_to if is_remote(op.code)
                         else engine.claims[ring.local].reserved_to) - ring.pushed
    if reach < 0:
        return before_start(m, ring)
    if reach > held * ring.page_tiles:
        if m.strict and block.drifts:
            return landed_outside(m, block, max(held, 0))
        return unreserved(m, op, ring.site, max(held, 0))
    if ring.back != 0 and not is_remote(op.code) and choreo_own_pointer(m, engine, ring, True):
        return m.error.code
    return check_window(m, block)


cdef int overwrites_passed(Machine *m, const Ring *ring, const RingSlot *slot) noexcept nogil:
    choreo_relate(m, slot.writer.engine, slot.writer.op, "sent the page that is lost")
    return fail(m.error, TSR_PUSH_WITHOUT_DATA, 'overwrites a multicast page of "%.80s" that its '
                "receiver never pushed: it pushed an older one, as its pointer lags the sender's",
                ring.buffer.name)


cdef inline int write_slot(
    Machine *m, const Op *op, const TileBlock *block, int index, const Mark *mark
) noexcept nogil:
    cdef Ring *ring = block.ring
    cdef RingSlot *slot = &ring.slots[index]
    if claim_slot(m, ring, slot, mark) or (
        ring.alias != ring and overwrite_aliases(m, ring, index, mark)
    ):
        return m.error.code
    if op.accumulate and not slot.holds:
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, 'adds into a tile of "%.80s" that '
                    "holds no value; pack it plainly first", ring.buffer.name)
    if slot.passed and not op.target.absolute:
        return overwrites_passed(m, ring, slot)
    slot.writer, slot.step, slot.holds = mark[0], m.engines[mark.engine].steps, True
    if not op.target.absolute:
        slot.filled, slot.ahead = True, ring.drifted
    return TSR_OK


cdef int choreo_open_target(
    Machine *m, Engine *engine, const Op *op, int site, Mark mark, TileBlock *block
) noexcept nogil:
    if m.program.buffers[op.target.buffer].rings[site] < 0:
        return unreserved(m, op, site, -1)
    cdef Ring *ring = ring_of(m, op.target.buffer, site)
    cdef int64_t reach = (choreo_aim(m, engine, op, site, block) if fans_out(op.code)
                          else locate(engine, &op.target, ring, block))
    cdef int row, i
    m.drifted |= block.drifts
    ring.drifted = (m.strict and block.drifts
                    and block.first // ring.page_tiles != ring.back // ring.page_tiles)
    if (check_absolute(m, ring, reach) if op.target.absolute
            else check_reservation(m, engine, op, block, reach)):
        return m.error.code
    for row in range(block.rows):
        for i in range(block.width):
            if write_slot(m, op, block, slot_of(block, row, i), &mark):
                return m.error.code
    cdef int64_t copying = 0 if m.dry else block.cols * (1 + (m.area >> 5))
    return charge(m, block.rows * (block.width + copying) >> 1)


cdef void choreo_observe(Machine *m, Ring *ring, const void *tile) noexcept nogil:
    if not is_float(ring.buffer.dtype):
        ring.range = hull(ring.range, scan_range(tile, ring.buffer.dtype, 0, m.area, 1))
