# The protocol of a ring, and access to its tiles. Each function gives a status.
from libc.stdint cimport int64_t, uint64_t

from derived.choreo_codes cimport is_incoming
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine, Mark, Rectangle, Ring
from tessera._engine.choreo.operands cimport Tiles, value_of
from tessera._engine.choreo.program cimport CHANNELS, NOCS


cdef struct TileBlock:  # tiles of a ring that an operation may touch
    Ring *ring
    int64_t identity  # of the first, among all that ever pass through any ring
    int first, rows, cols, pitch  # `first` may be past the ring's end, by less than a lap


cdef extern int choreo_push(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_pop(Machine *m, Engine *engine, const Op *op) noexcept nogil

# Holds `tiles` to the engine's wait or reservation, and checks that they can be read.
cdef extern int choreo_open_source(
    Machine *m, Engine *engine, const Tiles *tiles, TileBlock *block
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


cdef inline int slot_of(const TileBlock *block, int row, int col) noexcept nogil:
    cdef int slot = block.first + row * block.pitch + col
    return slot - block.ring.tiles if slot >= block.ring.tiles else slot


cdef inline char *tile_of(const TileBlock *block, int row, int col) noexcept nogil:
    return block.ring.data + slot_of(block, row, col) * block.ring.tile_bytes


cdef inline int64_t tile_identity(const TileBlock *block, int row, int col) noexcept nogil:
    return block.identity + (<int64_t>(row * block.pitch + col) << 14)


cdef inline bint is_popped(const Machine *m, int64_t identity) noexcept nogil:
    cdef const Ring *ring = &m.rings[identity & 0x3FFF]
    return identity >> 14 < ring.popped * ring.page_tiles


cdef inline int stream_of(const Op *op, int site) noexcept nogil:
    return (site * NOCS + op.noc) * CHANNELS + op.channel


cdef inline bint follows(const Mark *later, const Mark *earlier) noexcept nogil:
    """Whether two writes to one place land in the order of their issue."""
    return (later.engine == earlier.engine and later.serial and not is_incoming(later.op.code)
            and not is_incoming(earlier.op.code)
            and stream_of(later.op, 0) == stream_of(earlier.op, 0))


cdef inline Mark plain(const Engine *engine, const Op *op) noexcept nogil:
    return Mark(0, op, engine.index, Rectangle(0, 0, 0, 0))


cdef inline int64_t locate(
    const Engine *engine, const Tiles *tiles, Ring *ring, TileBlock *block
) noexcept nogil:
    """Gives how many tiles from its end of the ring the block reaches, or -1 if before that end."""
    cdef int64_t first = value_of(&tiles.first, engine.variables)
    cdef uint64_t passed = (ring.pushed if tiles.reserved else ring.popped) * ring.page_tiles
    block.ring, block.rows, block.cols, block.pitch = ring, tiles.rows, tiles.cols, tiles.pitch
    block.first = <int>((ring.back if tiles.reserved else ring.front) + first)
    block.identity = <int64_t>((passed + first) << 14 | ring.index)
    return first + <int64_t>(tiles.rows - 1) * tiles.pitch + tiles.cols if first >= 0 else -1
