# Where things lie in a site's memory: buffers, blocks of tiles, and the landing of a multicast.
from libc.stdint cimport int64_t, uint64_t

from derived.choreo_codes cimport fans_out
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine, Rectangle, Ring
from tessera._engine.choreo.numerics cimport held_size
from tessera._engine.choreo.operands cimport Affine, Tiles, value_of
from tessera._engine.choreo.program cimport reaches_self


cdef struct TileBlock:  # tiles of a ring that an operation may touch
    Ring *ring
    int64_t identity  # of the first, among all that ever pass through any ring
    int first, rows, cols, pitch  # `first` may be past the ring's end, by less than a lap
    int skip, width  # in slots: of the first tile that are left out, and of a row
    bint drifts  # a multicast's sender has another pointer than this ring


# Locates the target of `op` on `site`, which has its buffer. It gives what `locate` gives.
cdef extern int64_t choreo_aim(
    const Machine *m, const Engine *engine, const Op *op, int site, TileBlock *block
) noexcept nogil
# Holds a range of bytes to the NoC's alignment. The addresses are from aligned ones.
cdef extern int choreo_check_alignment(
    Machine *m, int64_t source, int64_t target, int alignment
) noexcept nogil
# Lays the buffers out as tt-metal does, above the firmware, and holds them to the memory's end.
cdef extern int choreo_check_memory(Machine *m) noexcept nogil


cdef inline int slot_of(const TileBlock *block, int row, int index) noexcept nogil:
    """`index` is below the block's width."""
    cdef int slot = (block.first + row * block.pitch) * block.ring.parts + block.skip + index
    return slot - block.ring.slot_count if slot >= block.ring.slot_count else slot


cdef inline int64_t slot_bytes(const Ring *ring) noexcept nogil:
    return ring.tile_bytes // ring.parts


cdef inline char *tile_of(const TileBlock *block, int row, int col) noexcept nogil:
    cdef int tile = block.first + row * block.pitch + col
    if tile >= block.ring.tiles:
        tile -= block.ring.tiles
    return block.ring.data + tile * block.ring.tile_bytes


cdef inline char *element_of(const Machine *m, const TileBlock *block, int index) noexcept nogil:
    """Of a range of bytes."""
    cdef int at = block.skip * (m.area // block.ring.parts) + index
    return tile_of(block, 0, at // m.area) + at % m.area * held_size(block.ring.buffer.dtype)


cdef inline int64_t address_of(const TileBlock *block) noexcept nogil:
    """In bytes from its buffer's start."""
    return slot_of(block, 0, 0) * (block.ring.tile_size // block.ring.parts)


cdef inline int64_t tile_identity(const TileBlock *block, int row, int col) noexcept nogil:
    return block.identity + (<int64_t>(row * block.pitch + col) << 14)


cdef inline int64_t extent_of(const TileBlock *block) noexcept nogil:
    return <int64_t>(block.rows - 1) * block.pitch + block.cols


cdef inline int64_t locate(
    const Engine *engine, const Tiles *tiles, Ring *ring, TileBlock *block
) noexcept nogil:
    """Gives how many tiles from its end of the ring the block reaches, or -1 if before that end."""
    cdef int64_t first = value_of(&tiles.first, engine.variables), offset, whole, grain
    cdef uint64_t passed = (ring.pushed if tiles.reserved else ring.popped) * ring.page_tiles
    cdef int start = ring.back if tiles.reserved else ring.front
    block.ring, block.rows, block.cols, block.pitch = ring, tiles.rows, tiles.cols, tiles.pitch
    block.skip, block.width, block.drifts = 0, <int>(<int64_t>tiles.cols * ring.parts), False
    if tiles.size:
        offset, whole = value_of(&tiles.offset, engine.variables), ring.tile_size
        first, grain = first + offset // whole if offset >= 0 else -1, whole // ring.parts
        block.skip, block.width = offset % whole // grain, tiles.size // grain
        block.cols = (block.skip + block.width - 1) // ring.parts + 1
    block.first = <int>(first if tiles.absolute else start + first)
    block.identity = <int64_t>((passed + first) << 14 | ring.index)
    return first + extent_of(block) if first >= 0 else -1


cdef inline bint receives(const Engine *engine, const Op *op, int site) noexcept nogil:
    return reaches_self(op) or site != engine.site


cdef inline Rectangle corners_of(const Engine *engine, const Op *op) noexcept nogil:
    """For corners on the grid. They may come in either order, as they do on the two NoCs."""
    cdef int64_t at[4]
    cdef int i
    for i in range(4):
        at[i] = value_of(&op.to.corners[i], engine.variables)
    return Rectangle(min(at[0], at[2]), min(at[1], at[3]), max(at[0], at[2]), max(at[1], at[3]))


cdef inline bint is_same(const Engine *engine, const Affine *a, const Affine *b) noexcept nogil:
    return value_of(a, engine.variables) == value_of(b, engine.variables)


cdef inline bint takes_tiles(const Engine *engine, const Op *op, int site) noexcept nogil:
    """Tiles sent onto themselves are already there."""
    cdef const Tiles *source = &op.source
    cdef const Tiles *target = &op.target
    if site != engine.site:
        return True
    return reaches_self(op) and not (
        source.buffer == target.buffer and source.absolute == target.absolute
        and (source.reserved or source.absolute) and source.pitch == target.pitch
        and is_same(engine, &source.first, &target.first)
        and is_same(engine, &source.offset, &target.offset))


cdef inline bint aims_by_own_pointer(
    const Machine *m, const Engine *engine, const Op *op
) noexcept nogil:
    """Whether the target's address is the same whatever its sites have pushed."""
    return (m.strict and fans_out(op.code)
            and m.program.buffers[op.target.buffer].rings[engine.site] >= 0)
