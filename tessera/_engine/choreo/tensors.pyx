from libc.stdint cimport int64_t
from libc.string cimport memset

from derived.choreo_codes cimport is_incoming
from derived.choreo_faults cimport (
    TSR_GATHER_OUT_OF_RANGE, TSR_READ_BEFORE_WRITE, TSR_STALE_STATE, TSR_STORE_CONFLICT,
    TSR_TILE_OUT_OF_RANGE,
)
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport TSR_ROLE_STATE, tsr_choreo_tensor
from tessera._engine.choreo.addresses cimport (
    TileBlock, address_of, choreo_check_alignment, element_of, tile_of,
)
from tessera._engine.choreo.machine cimport (
    Engine, Machine, Mark, Ring, Stored, charge, choreo_relate,
)
from tessera._engine.choreo.numerics cimport (
    choreo_convert, choreo_convert_to_page, held_as, held_size,
)
from tessera._engine.choreo.operands cimport value_of
from tessera._engine.choreo.program cimport NOC_ALIGNMENT, Tensor, is_inside
from tessera._engine.choreo.rings cimport (
    choreo_arriving, choreo_leaving, choreo_observe, choreo_race,
)
from tessera._engine.choreo.streams cimport follows


cdef int check_read(Machine *m, const Op *op, int64_t part, const Mark *mark) noexcept nogil:
    cdef Stored *tile = &m.stored[op.tensor][part]
    cdef int64_t address = part // m.program.tensors[op.tensor].parts
    cdef const tsr_choreo_tensor *info = m.program.tensors[op.tensor].info
    cdef bint arriving = tile.writer.serial and choreo_arriving(m, &tile.writer, 0)
    if info.role != TSR_ROLE_STATE and (arriving or not (tile.written_in or tile.maybe)):
        choreo_relate(m, tile.writer.engine, tile.writer.op, "writes it, with no barrier yet")
        return fail(m.error, TSR_READ_BEFORE_WRITE,
                    'reads tile %jd of "%.80s" before a write of it '
                    "has landed", address, info.name)
    if info.role == TSR_ROLE_STATE and (
        tile.written_in > op.section + 1 or arriving and tile.written_in <= op.section
    ):
        choreo_relate(m, tile.writer.engine, tile.writer.op, "writes it")
        return fail(m.error, TSR_STALE_STATE, 'section "%.60s" reads tile %jd of "%.80s" out of '
                    'order with its write in section "%.60s"', m.program.sections[op.section],
                    address, info.name, m.program.sections[tile.written_in - 1])
    if arriving:
        return choreo_race(m, &tile.writer, True, info.name)
    if tile.read_in <= op.section + 1:
        tile.reader, tile.read_in = mark[0], op.section + 1
    return TSR_OK


cdef int check_write(
    Machine *m, const Op *op, int64_t part, const Mark *mark, bint certain
) noexcept nogil:
    cdef Stored *tile = &m.stored[op.tensor][part]
    cdef int64_t address = part // m.program.tensors[op.tensor].parts
    cdef const tsr_choreo_tensor *info = m.program.tensors[op.tensor].info
    cdef bint state = info.role == TSR_ROLE_STATE
    cdef bint again = tile.written_in > (op.section if state else 0)
    if again and tile.maybe and not certain:
        m.undecided |= tile.writer.serial != mark.serial or tile.writer.engine != mark.engine
        return TSR_OK
    if again:
        choreo_relate(m, tile.writer.engine, tile.writer.op, "stores it too")
        return fail(m.error, TSR_STORE_CONFLICT, 'tile %jd of "%.80s" is stored twice; only state '
                    "may be rewritten, and by a later section", address, info.name)
    if state and tile.read_in > op.section + 1:
        choreo_relate(m, tile.reader.engine, tile.reader.op, "has read the last step's tile")
        return fail(m.error, TSR_STALE_STATE, 'section "%.60s" has read tile %jd of "%.80s" before '
                    'this write of section "%.60s"', m.program.sections[tile.read_in - 1], address,
                    info.name, m.program.sections[op.section])
    if (tile.writer.serial and choreo_arriving(m, &tile.writer, 0)
            and not follows(m, mark, &tile.writer)):
        return choreo_race(m, &tile.writer, True, info.name)
    if tile.reader.serial and choreo_leaving(m, &tile.reader):
        return choreo_race(m, &tile.reader, False, info.name)
    tile.writer, tile.written_in, tile.maybe = mark[0], op.section + 1, not certain
    m.undecided |= not certain and not state
    return TSR_OK


cdef int check_block(
    Machine *m, const Engine *engine, const Op *op, const TileBlock *block, int64_t base,
    const Mark *mark, bint certain,
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[op.tensor]
    cdef Stretch stretch
    cdef int64_t last, first, part
    cdef int i
    for i in range(stretch_count(op, block)):
        stretch = stretch_of(m, engine, op, block, base, i)
        last = stretch.tile + (stretch.skip + stretch.count - 1) // tensor.parts
        if stretch.tile < 0 or last >= tensor.tiles:
            return fail(m.error, TSR_GATHER_OUT_OF_RANGE if op.indirect else TSR_TILE_OUT_OF_RANGE,
                        'names tile %jd of "%.80s", which has %jd',
                        stretch.tile if stretch.tile < 0 else last, tensor.info.name, tensor.tiles)
        if not m.stored[op.tensor]:
            continue
        first = stretch.tile * tensor.parts + stretch.skip
        m.fuel -= stretch.count >> 1
        for part in range(first, first + stretch.count):
            if is_inside(m.program, tensor, part) and (
                check_read(m, op, part, mark) if is_incoming(op.code)
                else check_write(m, op, part, mark, certain)
            ):
                return m.error.code
    return TSR_OK


cdef int check_every_index(
    Machine *m, const Engine *engine, const Op *op, const TileBlock *block, int64_t base,
    const Mark *mark,
) noexcept nogil:
    """Where nothing writes the tensor, the two ends of the bound stand for all between."""
    cdef int64_t last = last_step(op), step = 0
    while step <= last:
        if (check_block(m, engine, op, block, base + step * op.indirect.stride, mark, last == 0)
                or charge(m, block.rows * block.cols)):
            return m.error.code
        step = step + 1 if m.stored[op.tensor] or step == last else last
    return TSR_OK


cdef void copy_tile(
    Machine *m, int index, int64_t address, Ring *ring, char *page, bint incoming
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[index]
    cdef int64_t top = address // tensor.tile_cols * m.tile
    cdef int64_t left = address % tensor.tile_cols * m.tile
    cdef int64_t rows = min(tensor.rows - top, m.tile), cols = min(tensor.cols - left, m.tile), row
    cdef int dtype = tensor.info.dtype, paged = ring.buffer.dtype
    cdef size_t size = tsr_dtype_size(dtype), line = m.tile * held_size(paged)
    cdef char *dense = <char *>m.tensors[index].data + (top * tensor.cols + left) * size
    if not incoming:
        for row in range(rows):
            choreo_convert(dense + row * tensor.cols * size, dtype, page + row * line,
                           held_as(paged), cols)
        return
    if rows * cols < m.area:
        memset(page, 0, m.tile * line)
    for row in range(rows):
        choreo_convert_to_page(page + row * line, paged, dense + row * tensor.cols * size, dtype,
                               cols)
    choreo_observe(m, ring, page)


cdef void copy_range(
    Machine *m, const Op *op, const TileBlock *block, Stretch stretch
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[op.tensor]
    cdef int dtype = tensor.info.dtype, size = tsr_dtype_size(dtype), i
    cdef int64_t first = stretch.tile * m.area + stretch.skip * (m.area // tensor.parts), row, col
    cdef char *dense = <char *>m.tensors[op.tensor].data
    cdef char *held
    for i in range(range_size(op) // size):
        row = (first + i) // m.area // tensor.tile_cols * m.tile + (first + i) % m.area // m.tile
        col = (first + i) // m.area % tensor.tile_cols * m.tile + (first + i) % m.tile
        held = element_of(m, block, i)
        if row >= tensor.rows or col >= tensor.cols:
            if is_incoming(op.code):
                memset(held, 0, held_size(dtype))
        elif is_incoming(op.code):
            choreo_convert_to_page(held, dtype, dense + (row * tensor.cols + col) * size, dtype, 1)
        else:
            choreo_convert(dense + (row * tensor.cols + col) * size, dtype, held, held_as(dtype), 1)
    if is_incoming(op.code):
        for i in range(block.cols):
            choreo_observe(m, block.ring, tile_of(block, 0, i))
    m.fuel -= range_size(op) >> 2


cdef int check_alignment(
    Machine *m, const Engine *engine, const Op *op, const TileBlock *block
) noexcept nogil:
    """A tensor is taken to lie in DRAM, with each tile at an aligned address."""
    cdef int64_t offset = value_of(&op.offset, engine.variables)
    if is_incoming(op.code):
        return choreo_check_alignment(m, offset, address_of(block), m.program.target.alignment)
    return choreo_check_alignment(m, address_of(block), offset, NOC_ALIGNMENT)


cdef int choreo_reach_tensor(
    Machine *m, Engine *engine, const Op *op, const TileBlock *block, int64_t step, Mark mark
) noexcept nogil:
    cdef int64_t base = value_of(&op.tile, engine.variables)
    cdef int row, col
    if range_size(op) and check_alignment(m, engine, op, block):
        return m.error.code
    if op.indirect and m.dry:
        return check_every_index(m, engine, op, block, base, &mark)
    if op.indirect:
        base += step * op.indirect.stride
    if check_block(m, engine, op, block, base, &mark, True) or m.dry:
        return m.error.code
    if range_size(op):
        copy_range(m, op, block, stretch_of(m, engine, op, block, base, 0))
        return TSR_OK
    for row in range(block.rows):
        for col in range(block.cols):
            copy_tile(m, op.tensor, tile_address(op, base, row, col), block.ring,
                      tile_of(block, row, col), is_incoming(op.code))
    return charge(m, block.rows * block.cols * (m.area >> 6))


cdef int fill_ring(Machine *m, Ring *ring) noexcept nogil:
    """Tiles past the tensor's last are padding, and stay zero."""
    cdef int index = ring.buffer.tensor, tile, slot
    cdef int64_t first = m.program.rings[ring.index].first
    cdef Ring *sharer = ring
    if not m.dry:
        for tile in range(min(<int64_t>ring.tiles, m.program.tensors[index].tiles - first)):
            copy_tile(m, index, first + tile, ring, ring.data + tile * ring.tile_bytes, True)
    while True:
        if sharer.buffer.dtype == ring.buffer.dtype:
            for slot in range(min(sharer.tiles, ring.tiles) * sharer.parts):
                sharer.slots[slot].holds = True
        sharer = sharer.alias
        if sharer == ring:
            return charge(m, ring.tiles * (1 if m.dry else 1 + (m.area >> 6)))


cdef int choreo_host_fill(Machine *m) noexcept nogil:
    """The first lap of a ring that the host fills starts out reserved, for any engine."""
    cdef Ring *ring
    cdef int i, engine
    for i in range(m.program.ring_count):
        ring = &m.rings[i]
        if ring.buffer.tensor < 0:
            continue
        if fill_ring(m, ring) or charge(m, m.program.script_count >> 4):
            break
        for engine in range(m.program.script_count):
            if m.engines[engine].site == ring.site:
                m.engines[engine].claims[ring.local].reserved_to = ring.pages
    return m.error.code
