from libc.stdint cimport int64_t
from libc.string cimport memset

from derived.choreo_codes cimport MAX_SITES, fans_out
from derived.choreo_faults cimport TSR_MISALIGNED, TSR_TARGET_LIMIT
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.checked cimport round_up
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.choreo.decode cimport choreo_locate
from tessera._engine.choreo.machine cimport Engine, Machine, Rectangle, Ring, go_past, ring_of
from tessera._engine.choreo.program cimport Buffer, Program


cdef inline bint is_within(const Machine *m, Rectangle to, int site) noexcept nogil:
    cdef int width = m.program.target.width
    return to.left <= site % width <= to.right and to.top <= site // width <= to.bottom


cdef int first_receivers_pointer(
    const Machine *m, const Engine *engine, const Op *op
) noexcept nogil:
    cdef Rectangle to = corners_of(engine, op)
    cdef int width = m.program.target.width, site = to.top * width + to.left
    if not receives(engine, op, site):
        site += 1 if to.left < to.right else width
    return ring_of(m, op.target.buffer, site).back


cdef int senders_pointer(const Machine *m, const Engine *engine, const Op *op) noexcept nogil:
    """The tile that a multicast's target is counted from, on every site.

    It is the sender's own write pointer. One that forwards a waited page to the same ring, and has
    no reservation there to take an address from, uses that page's.
    """
    if m.program.buffers[op.target.buffer].rings[engine.site] < 0:
        return first_receivers_pointer(m, engine, op)
    cdef const Ring *ring = ring_of(m, op.target.buffer, engine.site)
    cdef bint produces = ring.pusher == engine.index
    cdef bint reserves = engine.claims[ring.local].reserved_to > (ring.pushed if produces else 0)
    cdef bint forwards = (op.source.buffer == op.target.buffer
                          and not op.source.reserved and not op.source.absolute)
    cdef bint loops_back = op.include_self and is_within(m, corners_of(engine, op), engine.site)
    if forwards and not reserves and not loops_back:
        return ring.front
    return ring.back if produces else 0


cdef int64_t choreo_aim(
    const Machine *m, const Engine *engine, const Op *op, int site, TileBlock *block
) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.target.buffer, site)
    cdef int64_t reach = locate(engine, &op.target, ring, block)
    if not fans_out(op.code) or op.target.absolute or not 0 <= reach <= ring.tiles:
        return reach
    cdef int shift = senders_pointer(m, engine, op) - ring.back
    block.drifts = shift != 0
    if not m.strict:
        return reach
    block.first += shift
    if block.first < ring.back:  # in the ring's next lap
        shift += ring.tiles
    block.identity += <int64_t>shift * (1 << 14)
    return reach + shift


cdef int choreo_check_alignment(
    Machine *m, int64_t source, int64_t target, int alignment
) noexcept nogil:
    if (source - target) % alignment == 0:
        return TSR_OK
    return fail(m.error, TSR_MISALIGNED, "moves bytes from %jd past a multiple of %d to %jd past "
                "one; on %s these must be equal", source % alignment, alignment,
                target % alignment, m.program.target.name)


cdef int64_t family_bytes(const Ring *root) noexcept nogil:
    cdef const Ring *ring = root.alias
    cdef int64_t size = root.tiles * root.tile_size
    while ring != root:
        size, ring = max(size, ring.tiles * ring.tile_size), ring.alias
    return size


cdef int past_the_end(Machine *m, const Ring *ring, int64_t end) noexcept nogil:
    cdef const Program *program = m.program
    fail(m.error, TSR_TARGET_LIMIT, '"%.80s" ends %s bytes past local memory, of which %s leaves '
         "%s for buffers; a buffer has one address on all its sites", ring.buffer.name,
         with_commas(end - program.target.memory).text, program.target.name,
         with_commas(program.target.memory - program.target.firmware).text)
    choreo_locate(program, &m.finding.place, ring.buffer.source, "", ring.site, m.error)
    return go_past(m)


cdef int choreo_check_memory(Machine *m) noexcept nogil:
    cdef const Program *program = m.program
    cdef const Buffer *buffer
    cdef int64_t ends[MAX_SITES]
    cdef int64_t start
    cdef int first, last = 0, i
    memset(ends, 0, sizeof(ends))
    while last < program.ring_count:  # a buffer's rings lie together
        first, buffer, start = last, m.rings[last].buffer, program.target.firmware
        while last < program.ring_count and m.rings[last].buffer == buffer:
            start = max(start, round_up(ends[m.rings[last].site], program.target.alignment))
            last += 1
        if buffer.root != program.rings[first].buffer:
            continue
        for i in range(first, last):
            ends[m.rings[i].site] = start + family_bytes(&m.rings[i])
            if ends[m.rings[i].site] > program.target.memory:
                return past_the_end(m, &m.rings[i], ends[m.rings[i].site])
    return TSR_OK
