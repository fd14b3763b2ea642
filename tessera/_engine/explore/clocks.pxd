# The order that one run suggests for all runs: vector clocks over the engines.
#
# A flow has no place in a clock. Its operation knows what its anchor knows, which is the engine
# operation that it follows, and is known by its observers, the engine operations that first
# learnt of it. So a clock stays as wide as the engines are many, whatever is in flight.
#
# A clock is a row of *chunks*, which clocks share: a step on a large grid changes few of them.
from libc.stdint cimport int32_t, uint8_t, uint32_t

from tessera._engine.base.arena cimport Arena
from tessera._engine.explore.state cimport NONE, Explorer


cdef enum:
    CHUNK = 16  # engines

cdef struct Stamp:
    int32_t **clock  # for each other engine, 1 + its last operation known; shared until it changes
    int32_t anchor  # itself, in an engine
    int32_t source  # in a flow: the latest `after` of its thread that is in another flow
    int32_t observers

cdef struct Link:
    int32_t op, next

cdef struct Clocks:
    Explorer *x
    Arena arena
    Stamp *stamps
    Link *links  # moves as it grows
    int32_t *stack
    int32_t **blank
    char *spare
    size_t spare_bytes
    int32_t **owned  # the clock that the operation being stamped may change in place
    uint8_t *unshared  # for each of its chunks
    int32_t width, link_count, link_capacity
    int32_t chunk_count, chunk_width  # the one chunk of a narrow clock is narrow too


cdef extern int clocks_open(Clocks *c, Explorer *x) noexcept nogil

# Stamps the next operation of the run from its predecessors.
cdef extern void clocks_stamp(Clocks *c, int32_t op) noexcept nogil

# Whether `a` is `b` or is known to happen before it. "No" may be too modest; "yes" never is.
cdef extern bint clocks_before(const Clocks *c, int32_t a, int32_t b) noexcept nogil

# `op` is the engine operation stamped last. It comes to know `cause`, or an engine up to a time.
cdef extern void clocks_learn(Clocks *c, int32_t op, int32_t cause) noexcept nogil
cdef extern void clocks_raise(Clocks *c, int32_t op, int32_t engine, int32_t time) noexcept nogil

# Puts `op` at the head of a list of links, and gives the new head.
cdef extern int32_t clocks_link(Clocks *c, int32_t op, int32_t head) noexcept nogil


cdef inline int32_t time_known(const Clocks *c, int32_t op, int32_t engine) noexcept nogil:
    cdef int32_t anchor = c.stamps[op].anchor
    if anchor != NONE and c.x.ops[anchor].thread == engine:
        return anchor + 1
    return c.stamps[op].clock[<uint32_t>engine // CHUNK][<uint32_t>engine % CHUNK]
