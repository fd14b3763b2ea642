# The protocol of a ring, and access to its tiles. Each function gives a status.
from libc.stdint cimport int64_t

from derived.choreo_op cimport Op
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.machine cimport Engine, Machine, Mark, Rectangle, Ring
from tessera._engine.choreo.operands cimport Tiles


cdef extern int choreo_push(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_pop(Machine *m, Engine *engine, const Op *op) noexcept nogil
# A fault if the engine is not the one that has moved this end of the ring.
cdef extern int choreo_own_pointer(
    Machine *m, const Engine *engine, const Ring *ring, bint back
) noexcept nogil

# Holds `tiles` to the engine's wait or reservation, and checks that they can be read.
cdef extern int choreo_open_source(
    Machine *m, Engine *engine, const Tiles *tiles, TileBlock *block
) noexcept nogil
# The same for absolute tiles of any ring.
cdef extern int choreo_open_absolute(
    Machine *m, Engine *engine, const Tiles *tiles, Ring *ring, TileBlock *block
) noexcept nogil

# Holds the target of `op` to the reservation on `site`, and records it as written by `mark`.
cdef extern int choreo_open_target(
    Machine *m, Engine *engine, const Op *op, int site, Mark mark, TileBlock *block
) noexcept nogil

# Whether the transfer that wrote, or that reads, is not yet known to be done at that end.
cdef extern bint choreo_arriving(const Machine *m, const Mark *mark, int site) noexcept nogil
cdef extern bint choreo_leaving(const Machine *m, const Mark *mark) noexcept nogil
cdef extern int choreo_race(
    Machine *m, const Mark *mark, bint writing, const char *name
) noexcept nogil

# Widens the ring's range by a tile just written.
cdef extern void choreo_observe(Machine *m, Ring *ring, const void *tile) noexcept nogil


cdef inline bint is_direct(const Machine *m, const Ring *ring) noexcept nogil:
    """Whether its pages may have their data without a write into the reservation."""
    return m.program.buffers[ring.buffer.root].direct


cdef inline bint is_popped(const Machine *m, int64_t identity) noexcept nogil:
    cdef const Ring *ring = &m.rings[identity & 0x3FFF]
    return identity >> 14 < ring.popped * ring.page_tiles


cdef inline Mark plain(const Engine *engine, const Op *op) noexcept nogil:
    return Mark(0, op, engine.index, Rectangle(0, 0, 0, 0))
