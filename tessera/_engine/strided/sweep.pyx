from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memset

from tessera._engine.base.calls cimport check_cancel
from tessera._engine.base.checked cimport round_up
from tessera._engine.base.host cimport pool_run
from tessera._engine.strided.kernels cimport CACHE_LINE, StridedPlane, StridedTile
from tessera._engine.strided.layout cimport MAX_AXES, Axis
from tessera._engine.strided.tiling cimport ROUTE_TILED, ROUTE_WOVEN, Group, Tiling


cdef extern from * nogil:
    int64_t atomic_add "__atomic_fetch_add"(int64_t *value, int64_t more, int order)
    void prefetch "__builtin_prefetch"(const void *address, int for_writing)
    enum:
        RELAXED "__ATOMIC_RELAXED"

cdef enum:
    COLUMNS_AHEAD = 8

cdef struct Odometer:  # a position in a group of axes
    const Axis *axes
    int rank
    int64_t dst, src
    int64_t digits[MAX_AXES]

cdef struct Block:
    int64_t first, count

cdef struct Tables:  # a worker's scratch, and the blocks that its offsets are of
    char *stage
    int64_t *rows
    int64_t *segments
    int64_t *dst_columns
    int64_t *stage_columns
    int64_t first_row, first_column


cdef inline void seek(
    Odometer *at, const Tiling *t, const Group *group, int64_t index
) noexcept nogil:
    cdef int i
    at.axes, at.rank, at.dst, at.src = &t.axes[group.first], group.rank, 0, 0
    for i in range(at.rank):
        at.digits[i] = 0
        if index:
            at.digits[i] = index % at.axes[i].extent
            index //= at.axes[i].extent
            at.dst += at.digits[i] * at.axes[i].dst
            at.src += at.digits[i] * at.axes[i].src


cdef inline void advance(Odometer *at) noexcept nogil:
    cdef int i
    for i in range(at.rank):
        if at.digits[i] + 1 < at.axes[i].extent:
            at.digits[i] += 1
            at.dst += at.axes[i].dst
            at.src += at.axes[i].src
            return
        at.dst -= at.digits[i] * at.axes[i].dst
        at.src -= at.digits[i] * at.axes[i].src
        at.digits[i] = 0


cdef void list_offsets(
    int64_t *offsets, const Tiling *t, const Group *group, Block block, bint in_dst
) noexcept nogil:
    cdef Odometer at
    cdef Axis inner = t.axes[group.first]
    cdef Group slower = Group(group.first + 1, group.rank - 1, 0, 0, 0)
    cdef int64_t step = inner.dst if in_dst else inner.src, digit = block.first % inner.extent
    cdef int64_t done = 0, count, base, i
    seek(&at, t, &slower, block.first // inner.extent)
    while done < block.count:
        count = min(inner.extent - digit, block.count - done)
        base = (at.dst if in_dst else at.src) + digit * step
        for i in range(count):
            offsets[done + i] = base + i * step
        done += count
        digit = 0
        advance(&at)


cdef inline Block block_of(const Group *group, int64_t index, int64_t back) noexcept nogil:
    """Every edge between blocks is moved `back`, which lengthens the last block."""
    cdef int64_t first = index * group.block - back if index else 0
    if index + 1 == group.blocks:
        return Block(first, group.extent - first)
    return Block(first, (index + 1) * group.block - back - first)


cdef void open_tables(Tables *tables, const Sweep *sweep, int worker) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef char *scratch = sweep.scratch + worker * sweep.scratch_pitch
    cdef int64_t i
    tables.stage = scratch
    tables.rows = <int64_t *>(scratch + round_up(t.pitch * t.columns.block, CACHE_LINE))
    tables.segments = tables.rows + t.rows.block + t.slack
    tables.dst_columns = tables.segments + t.columns.block
    tables.stage_columns = tables.dst_columns + t.columns.block
    tables.first_row = tables.first_column = -1
    for i in range(t.columns.block if t.pitch else 0):
        tables.stage_columns[i] = i * t.pitch


cdef void fill_tables(Tables *tables, const Tiling *t, Block rows, Block columns) noexcept nogil:
    cdef int64_t i
    if tables.first_row != rows.first:
        list_offsets(tables.rows, t, &t.rows, rows, False)
    if tables.first_column != columns.first:
        list_offsets(tables.dst_columns, t, &t.columns, columns, True)
        if t.run == t.columns.extent:
            tables.segments[0] = columns.first * t.src_size
        else:
            list_offsets(tables.segments, t, &t.columns, columns, False)
            for i in range(columns.count // t.run):
                tables.segments[i] = tables.segments[i * t.run]
    tables.first_row, tables.first_column = rows.first, columns.first


cdef inline void write_units(
    const Sweep *sweep, char *dst, const char *stage, int64_t count
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef int64_t step = t.axes[0].dst, i
    cdef StridedPlane line
    if t.streams:
        t.kernels.stream(dst, stage, count * t.dst_size)
    elif not sweep.function:
        line.to, line.source, line.size = dst, stage, t.dst_size
        line.count[0], line.to_step[0], line.from_step[0] = count, step, t.src_size
        line.count[1], line.to_step[1], line.from_step[1] = 1, 0, 0
        t.kernels.copy_plane(&line)
    elif t.unit == 1:
        sweep.function(sweep.context, dst, step, stage, t.src_size, count)
    elif step == t.dst_size:
        sweep.function(sweep.context, dst, step // t.unit, stage, t.src_size // t.unit,
                       count * t.unit)
    else:
        for i in range(count):
            sweep.function(sweep.context, dst + i * step, t.dst_size // t.unit,
                           stage + i * t.src_size, t.src_size // t.unit, t.unit)


cdef inline void announce(const Tiling *t, const char *dst, int64_t length) noexcept nogil:
    """Fetches the lines that writing a column will have to read: when streaming, only the ends."""
    cdef int64_t line
    if t.streams:
        if <uintptr_t>dst % CACHE_LINE:
            prefetch(dst, 1)
        if <uintptr_t>(dst + length) % CACHE_LINE:
            prefetch(dst + length - 1, 1)
    elif t.axes[0].dst <= max(t.dst_size, CACHE_LINE):
        for line in range(length // CACHE_LINE + 1):
            prefetch(dst + line * CACHE_LINE, 1)


cdef void unstage(
    const Sweep *sweep, const Tables *tables, char *dst, int64_t rows, int64_t columns
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef const int64_t *offsets = tables.dst_columns
    cdef int64_t length = rows * t.axes[0].dst, first = 0, end
    cdef bint joins = t.pitch == rows * t.src_size
    while first < columns:
        end = first + 1
        while joins and end < columns and offsets[end] - offsets[end - 1] == length:
            end += 1
        if t.prefetches and first + COLUMNS_AHEAD < columns and end == first + 1:
            announce(t, dst + offsets[first + COLUMNS_AHEAD], length)
        write_units(sweep, dst + offsets[first], tables.stage + first * t.pitch,
                    rows * (end - first))
        first = end


cdef void move_tile(
    const Sweep *sweep, Tables *tables, char *dst, const char *src, Block rows, Block columns
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef StridedTile tile
    fill_tables(tables, t, rows, columns)
    dst += rows.first * t.axes[0].dst
    tile.to = tables.stage if t.pitch else dst
    tile.columns = tables.stage_columns if t.pitch else tables.dst_columns
    tile.source, tile.rows, tile.segments = src, tables.rows, tables.segments
    tile.row_count, tile.run = rows.count, min(t.run, columns.count)
    tile.segment_count, tile.size = columns.count // tile.run, t.src_size
    tile.prefetch = t.prefetches
    t.kernels.transpose(&tile)
    if t.pitch:
        unstage(sweep, tables, dst, rows.count, columns.count)


cdef inline void move_plane(
    const Sweep *sweep, char *dst, const char *src, Block rows, Block columns
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef Axis inner = t.axes[0], second = t.axes[1]
    cdef StridedPlane plane
    cdef int64_t i
    dst += rows.first * inner.dst + columns.first * second.dst
    src += rows.first * inner.src + columns.first * second.src
    if sweep.function:
        for i in range(columns.count):
            sweep.function(sweep.context, dst + i * second.dst, inner.dst, src + i * second.src,
                           inner.src, rows.count)
        return
    if t.streams:
        for i in range(columns.count):
            t.kernels.stream(dst + i * second.dst, src + i * second.src, rows.count * t.dst_size)
        return
    plane.to, plane.source, plane.size = dst, src, t.dst_size
    plane.count[0], plane.to_step[0], plane.from_step[0] = rows.count, inner.dst, inner.src
    plane.count[1], plane.to_step[1], plane.from_step[1] = columns.count, second.dst, second.src
    if t.route != ROUTE_WOVEN:
        t.kernels.copy_plane(&plane)
    elif inner.dst == t.dst_size:
        t.kernels.deinterleave(&plane)
    else:
        t.kernels.interleave(&plane)


cdef void sweep_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef Sweep *sweep = <Sweep *>context
    cdef const Tiling *t = sweep.tiling
    if sweep.cancel and check_cancel(sweep.cancel, NULL):
        return
    cdef char *dst = sweep.dst + t.dst_start
    cdef const char *src = sweep.src + t.src_start
    cdef int64_t first = part * t.tiles_per_part, tiles = min(t.tiles_per_part, t.tiles - first)
    cdef int64_t row = first % t.rows.blocks, column = first // t.rows.blocks % t.columns.blocks
    cdef int64_t back = <int64_t>(<uintptr_t>dst % CACHE_LINE) // t.dst_size if t.slack else 0
    cdef int64_t units = 0, _
    cdef Odometer outer
    cdef Tables tables
    cdef Block rows, columns
    seek(&outer, t, &t.outer, first // t.rows.blocks // t.columns.blocks)
    memset(&tables, 0, sizeof(tables))
    if t.route == ROUTE_TILED:
        open_tables(&tables, sweep, worker)
    for _ in range(tiles):
        rows, columns = block_of(&t.rows, row, back), block_of(&t.columns, column, 0)
        if t.route == ROUTE_TILED:
            move_tile(sweep, &tables, dst + outer.dst, src + outer.src, rows, columns)
        else:
            move_plane(sweep, dst + outer.dst, src + outer.src, rows, columns)
        units += rows.count * columns.count
        row += 1
        if row == t.rows.blocks:
            row, column = 0, column + 1
        if column == t.columns.blocks:
            column = 0
            advance(&outer)
    if t.streams:
        t.kernels.fence()
    atomic_add(&sweep.tiles, tiles, RELAXED)
    atomic_add(&sweep.elements, units * t.unit, RELAXED)


cdef bint sweep_tiles(Sweep *sweep, int threads) noexcept nogil:
    cdef int64_t before = sweep.tiles
    pool_run(min(threads, sweep.tiling.most_threads), sweep.tiling.parts, sweep_part, sweep)
    return sweep.tiles - before == sweep.tiling.tiles
