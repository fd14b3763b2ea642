from libc.stdint cimport INT32_MAX, int32_t
from libc.string cimport memcpy

from tessera._engine.base.abi cimport TSR_BUDGET_EXHAUSTED
from tessera._engine.explore.state cimport NONE, Explorer, charge, explorer_take


cdef enum:
    CLOCKS_A_BLOCK = 256
    FLOWS_FOLLOWED = 4  # how far `clocks_before` looks from flow to flow


cdef int clocks_open(Clocks *c, Explorer *x) noexcept nogil:
    c.x, c.width = x, x.machine.engine_count
    c.link_count = c.link_capacity = c.spare_count = 0
    c.stamps = <Stamp *>explorer_take(x, &c.arena, x.op_count, sizeof(Stamp))
    c.stack = <int32_t *>explorer_take(x, &c.arena, x.op_count + 1, sizeof(int32_t))
    c.blank = <int32_t *>explorer_take(x, &c.arena, c.width, sizeof(int32_t))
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


cdef int32_t *own_clock(Clocks *c, int32_t op) noexcept nogil:
    if c.owned:
        return c.owned
    if not c.spare_count:
        c.spare = <int32_t *>explorer_take(c.x, &c.arena, CLOCKS_A_BLOCK * c.width, sizeof(int32_t))
        if not c.spare:
            return NULL
        c.spare_count = CLOCKS_A_BLOCK
    c.spare_count -= 1
    c.owned = c.spare + c.spare_count * c.width
    memcpy(c.owned, c.stamps[op].clock, c.width * sizeof(int32_t))
    c.stamps[op].clock = c.owned
    return c.owned


cdef void clocks_raise(Clocks *c, int32_t op, int32_t engine, int32_t time) noexcept nogil:
    if time > time_known(c, op, engine) and own_clock(c, op):
        c.owned[engine] = time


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
    cdef int32_t anchor = c.stamps[cause].anchor, engine
    cdef const int32_t *theirs = c.stamps[cause].clock
    cdef int32_t *ours
    if anchor != NONE and not engine_before(c, anchor, op):
        ours = own_clock(c, op)
        if not ours:
            return
        for engine in range(c.width):
            ours[engine] = max(ours[engine], theirs[engine])
        ours[c.x.ops[anchor].thread] = anchor + 1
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
