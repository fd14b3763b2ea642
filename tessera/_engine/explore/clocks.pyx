from libc.stdint cimport INT32_MAX, int32_t, uint8_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_BUDGET_EXHAUSTED
from tessera._engine.explore.state cimport NONE, Explorer, charge, explorer_take


cdef enum:
    CLOCKS_A_BLOCK = 128
    FLOWS_FOLLOWED = 4  # how far `clocks_before` looks from flow to flow


cdef int clocks_open(Clocks *c, Explorer *x) noexcept nogil:
    cdef int32_t at
    c.x, c.width = x, x.machine.engine_count
    c.chunk_count = (c.width + CHUNK - 1) // CHUNK
    c.chunk_width = min(c.width + c.width % 2, <int32_t>CHUNK)  # even, which aligns what follows
    c.link_count = c.link_capacity = c.spare_bytes = 0
    c.stamps = <Stamp *>explorer_take(x, &c.arena, x.op_count, sizeof(Stamp))
    c.stack = <int32_t *>explorer_take(x, &c.arena, x.op_count + 1, sizeof(int32_t))
    c.unshared = <uint8_t *>explorer_take(x, &c.arena, c.chunk_count, 1)
    c.blank = <int32_t **>explorer_take(x, &c.arena, c.chunk_count, sizeof(int32_t *))
    cdef int32_t *zeros = <int32_t *>explorer_take(x, &c.arena, c.chunk_width, sizeof(int32_t))
    if zeros:
        for at in range(c.chunk_count):
            c.blank[at] = zeros
    return x.status


cdef int32_t clocks_link(Clocks *c, int32_t op, int32_t head) noexcept nogil:
    cdef Link *links
    if c.link_count == c.link_capacity:
        if c.link_count > INT32_MAX // 4 and not c.x.status:
            c.x.status = TSR_BUDGET_EXHAUSTED
        links = <Link *>explorer_take(c.x, &c.arena, 2 * c.link_count + 1024, sizeof(Link))
        if not links:
            return head
        if c.link_count:
            memcpy(links, c.links, c.link_count * sizeof(Link))
        c.links, c.link_capacity = links, 2 * c.link_count + 1024
    c.links[c.link_count].op, c.links[c.link_count].next = op, head
    c.link_count += 1
    return c.link_count - 1


cdef inline bint in_engine(const Clocks *c, int32_t op) noexcept nogil:
    return c.x.ops[op].thread < c.width


cdef inline bint engine_before(const Clocks *c, int32_t a, int32_t b) noexcept nogil:
    return time_known(c, b, c.x.ops[a].thread) > a


cdef bint clocks_before(const Clocks *c, int32_t a, int32_t b) noexcept nogil:
    if in_engine(c, a):
        return engine_before(c, a, b)
    cdef int32_t link = c.stamps[a].observers, _
    while link != NONE:
        if engine_before(c, c.links[link].op, b):
            return True
        link = c.links[link].next
    for _ in range(FLOWS_FOLLOWED):
        if c.x.ops[a].thread == c.x.ops[b].thread:
            return a <= b
        b = c.stamps[b].source
        if b == NONE:
            break
    return False


cdef void *copy_of(Clocks *c, const void *source, size_t size) noexcept nogil:
    if c.spare_bytes < size:
        c.spare_bytes = CLOCKS_A_BLOCK * c.chunk_count * (c.chunk_width + 2) * sizeof(int32_t)
        c.spare = <char *>explorer_take(c.x, &c.arena, c.spare_bytes, 1)
    if not c.spare:
        c.spare_bytes = 0
        return NULL
    c.spare_bytes -= size
    return memcpy(c.spare + c.spare_bytes, source, size)


cdef bint own_clock(Clocks *c, int32_t op) noexcept nogil:
    if c.owned:
        return True
    c.owned = <int32_t **>copy_of(c, c.stamps[op].clock, c.chunk_count * sizeof(int32_t *))
    if c.owned:
        c.stamps[op].clock = c.owned
        memset(c.unshared, False, c.chunk_count)
    return c.owned != NULL


cdef bint own_chunk(Clocks *c, int32_t at) noexcept nogil:
    """Of the owned clock."""
    if c.unshared[at]:
        return True
    cdef int32_t *chunk = <int32_t *>copy_of(c, c.owned[at], c.chunk_width * sizeof(int32_t))
    if chunk:
        c.owned[at], c.unshared[at] = chunk, True
    return chunk != NULL


cdef void clocks_raise(Clocks *c, int32_t op, int32_t engine, int32_t time) noexcept nogil:
    if time > time_known(c, op, engine) and own_clock(c, op) and own_chunk(c, engine // CHUNK):
        c.owned[engine // CHUNK][engine % CHUNK] = time


cdef void merge_chunk(Clocks *c, int32_t at, int32_t *theirs) noexcept nogil:
    cdef bint we_know_more = False, they_know_more = False
    cdef int32_t i
    for i in range(c.chunk_width):
        we_know_more |= c.owned[at][i] > theirs[i]
        they_know_more |= c.owned[at][i] < theirs[i]
    if they_know_more and not we_know_more:
        c.owned[at], c.unshared[at] = theirs, False
    elif they_know_more and own_chunk(c, at):
        for i in range(c.chunk_width):
            c.owned[at][i] = max(c.owned[at][i], theirs[i])


cdef void observe(Clocks *c, int32_t op, int32_t cause) noexcept nogil:
    """Makes `op` an observer of `cause`, and of all in flows that comes before it."""
    cdef int32_t depth = 1
    c.stack[0] = cause
    while depth:
        depth -= 1
        cause = c.stack[depth]
        while (cause != NONE and not in_engine(c, cause) and not clocks_before(c, cause, op)
               and charge(c.x, 1)):
            c.stamps[cause].observers = clocks_link(c, op, c.stamps[cause].observers)
            c.stack[depth] = c.x.ops[cause].after
            depth += 1
            cause = c.x.nodes[cause].previous


cdef void clocks_learn(Clocks *c, int32_t op, int32_t cause) noexcept nogil:
    cdef int32_t anchor = c.stamps[cause].anchor, at
    cdef int32_t **theirs = c.stamps[cause].clock
    if anchor != NONE and not engine_before(c, anchor, op):
        if not own_clock(c, op):
            return
        for at in range(c.chunk_count):
            if c.owned[at] != theirs[at]:
                merge_chunk(c, at, theirs[at])
        clocks_raise(c, op, c.x.ops[anchor].thread, anchor + 1)
        charge(c.x, c.width // 16)
    observe(c, op, cause)


cdef void clocks_stamp(Clocks *c, int32_t op) noexcept nogil:
    cdef int32_t previous = c.x.nodes[op].previous, after = c.x.ops[op].after
    cdef Stamp *stamp = &c.stamps[op]
    if previous == NONE:
        stamp.clock, stamp.anchor, stamp.source = c.blank, NONE, NONE
    else:
        stamp[0] = c.stamps[previous]
    stamp.observers, c.owned = NONE, NULL
    if in_engine(c, op):
        stamp.anchor = op
        if after != NONE:
            clocks_learn(c, op, after)
    elif after != NONE:
        if not in_engine(c, after):
            stamp.source = after
        if c.stamps[after].anchor != NONE and not engine_before(c, c.stamps[after].anchor, op):
            stamp.clock, stamp.anchor = c.stamps[after].clock, c.stamps[after].anchor
