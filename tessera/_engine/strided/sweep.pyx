from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcpy

from tessera._engine.base.calls cimport check_cancel
from tessera._engine.base.checked cimport round_up
from tessera._engine.base.host cimport pool_run
from tessera._engine.strided.kernels cimport CACHE_LINE, STREAM_GRAIN, StridedPlane, StridedTile
from tessera._engine.strided.layout cimport MAX_AXES, PairedAxis
from tessera._engine.strided.tiling cimport ROUTE_TILED, ROUTE_WOVEN, AxisGroup, Tiling


cdef extern from * nogil:
    int64_t atomic_add "__atomic_fetch_add"(int64_t *value, int64_t more, int order)
    void prefetch "__builtin_prefetch"(const void *address, int for_writing, int locality)
    enum:
        RELAXED "__ATOMIC_RELAXED"

cdef enum:
    COLUMNS_AHEAD = 8
    LONGEST_PATTERN = 64

cdef struct Odometer:  # a position in a group of axes
    const PairedAxis *axes
    int rank
    int64_t dst, src
    int64_t digits[MAX_AXES]

cdef struct IndexRange:
    int64_t first, count

cdef struct TileCursor:  # a tile
    char *dst  # where its outer indices lead
    const char *src
    IndexRange rows, columns
    int64_t row, column  # the numbers of those blocks
    int64_t rows_back, columns_back
    Odometer outer

cdef struct Tables:  # a worker's scratch
    char *stage
    int64_t *rows
    int64_t *segments
    int64_t *dst_columns
    int64_t *stage_columns
    int64_t rows_of, segments_of, columns_of  # the block that each lists
    StridedTile source  # of the tile that `rows` and `segments` list

cdef struct Lookahead:  # how much of the next tile's source has been asked for
    const StridedTile *tile
    int64_t stretch, runs_per_stretch
    int64_t row, segment, at


cdef inline void seek(Odometer *at, const PairedAxis *axes, int rank, int64_t index) noexcept nogil:
    cdef int i
    at.axes, at.rank, at.dst, at.src = axes, rank, 0, 0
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
    int64_t *offsets, const PairedAxis *axes, int rank, IndexRange block, bint in_dst
) noexcept nogil:
    """The short leading axes make a pattern, which is repeated for each step of the others."""
    cdef int64_t pattern[LONGEST_PATTERN]
    cdef int64_t period = 1, done = 0, count, base, i
    cdef Odometer at
    if rank == 1:
        for i in range(block.count):
            offsets[i] = (block.first + i) * (axes.dst if in_dst else axes.src)
        return
    pattern[0] = 0
    while rank and axes.extent <= LONGEST_PATTERN // period:
        for i in range(period * (axes.extent - 1)):
            pattern[period + i] = pattern[i] + (axes.dst if in_dst else axes.src)
        period, axes, rank = period * axes.extent, axes + 1, rank - 1
    cdef int64_t skip = block.first % period
    seek(&at, axes, rank, block.first // period)
    while done < block.count:
        count, base = min(period - skip, block.count - done), at.dst if in_dst else at.src
        for i in range(count):
            offsets[done + i] = base + pattern[skip + i]
        done, skip = done + count, 0
        advance(&at)


cdef inline IndexRange block_of(const AxisGroup *group, int64_t index, int64_t back) noexcept nogil:
    """Every edge between blocks is moved `back`, which lengthens the last block."""
    cdef int64_t first = index * group.block - back if index else 0
    if index + 1 == group.blocks:
        return IndexRange(first, group.extent - first)
    return IndexRange(first, (index + 1) * group.block - back - first)


cdef inline void settle(TileCursor *at, const Sweep *sweep) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    at.dst, at.src = sweep.dst + t.dst_start + at.outer.dst, sweep.src + t.src_start + at.outer.src
    at.rows = block_of(&t.rows, at.row, at.rows_back)
    at.columns = block_of(&t.columns, at.column, at.columns_back)


cdef inline void start_at(TileCursor *at, const Sweep *sweep, int64_t tile) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef int64_t dst_in_line = <uintptr_t>(sweep.dst + t.dst_start) % CACHE_LINE
    cdef int64_t src_in_line = <uintptr_t>(sweep.src + t.src_start) % CACHE_LINE
    at.rows_back = dst_in_line // t.src_size if t.rows.slack else 0
    at.columns_back = src_in_line // t.src_size if t.columns.slack else 0
    at.row, at.column = tile % t.rows.blocks, tile // t.rows.blocks % t.columns.blocks
    seek(&at.outer, &t.axes[t.outer.first], t.outer.rank, tile // t.rows.blocks // t.columns.blocks)
    settle(at, sweep)


cdef inline void step_on(TileCursor *at, const Sweep *sweep) noexcept nogil:
    """The first tile follows the last."""
    at.row += 1
    if at.row == sweep.tiling.rows.blocks:
        at.row, at.column = 0, at.column + 1
    if at.column == sweep.tiling.columns.blocks:
        at.column = 0
        advance(&at.outer)
    settle(at, sweep)


cdef void open_tables(Tables *tables, const Sweep *sweep, int worker) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef int64_t width = t.columns.block + t.columns.slack
    tables.stage = sweep.scratch + worker * sweep.scratch_pitch
    tables.rows = <int64_t *>(tables.stage + round_up(t.pitch * (width // t.depth), CACHE_LINE))
    tables.segments = tables.rows + t.rows.block + t.rows.slack
    tables.dst_columns = tables.segments + width
    tables.stage_columns = tables.dst_columns + width
    tables.rows_of = tables.segments_of = tables.columns_of = -1
    if t.pitch:
        list_offsets(tables.stage_columns, t.staged, t.columns.rank, IndexRange(0, width), True)


cdef void list_source(Tables *tables, const Tiling *t, const TileCursor *at) noexcept nogil:
    cdef int64_t run = min(t.run, at.columns.count), segments = at.columns.count // run
    cdef int64_t step = t.src_size if t.pitch else t.axes[0].dst
    if tables.rows_of != at.row:
        list_offsets(tables.rows, t.axes, t.rows.rank, at.rows, False)
    if t.run == t.columns.extent:
        tables.segments[0] = at.columns.first * t.src_size
    elif tables.segments_of != at.column:
        list_offsets(tables.segments, &t.axes[t.columns.first + t.run_rank],
                     t.columns.rank - t.run_rank, IndexRange(at.columns.first // run, segments),
                     False)
    tables.rows_of, tables.segments_of = at.row, at.column
    tables.source = StridedTile(NULL, at.src, tables.rows, tables.segments, NULL, at.rows.count,
                                segments, run, t.src_size, step, t.prefetches)


cdef inline void look_ahead(Lookahead *ahead, int64_t wanted) noexcept nogil:
    cdef const StridedTile *tile = ahead.tile
    cdef int64_t length = ahead.stretch or tile.run * tile.size, end
    cdef const char *start
    while wanted > 0 and ahead.row < tile.row_count:
        start = tile.source + tile.rows[ahead.row] + tile.segments[ahead.segment]
        end = min(length, ahead.at + wanted)
        if ahead.stretch and not ahead.segment and tile.rows[ahead.row] % length:
            ahead.row += 1
            continue
        wanted -= end - ahead.at
        while ahead.at < end:
            prefetch(start + ahead.at, 0, 2)
            ahead.at += CACHE_LINE
        if end == length:
            ahead.at, ahead.segment = 0, ahead.segment + ahead.runs_per_stretch
        if ahead.segment >= tile.segment_count:
            ahead.segment, ahead.row = 0, ahead.row + 1


cdef inline void write_units(
    const Sweep *sweep, char *dst, const char *stage, int64_t count
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef int64_t step = t.axes[0].dst, i
    if t.streams:
        t.kernels.stream(dst, stage, count * t.dst_size)
    elif not sweep.function:
        memcpy(dst, stage, count * t.dst_size)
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
    """Fetches the lines that writing a column will have to read: if it streams, its ragged ends."""
    cdef int64_t line
    if t.streams:
        if <uintptr_t>dst % STREAM_GRAIN:
            prefetch(dst, 1, 3)
        if <uintptr_t>(dst + length) % STREAM_GRAIN:
            prefetch(dst + length - 1, 1, 3)
    elif t.axes[0].dst <= max(t.dst_size, CACHE_LINE):
        for line in range(length // CACHE_LINE + 1):
            prefetch(dst + line * CACHE_LINE, 1, 3)


cdef void unstage(
    const Sweep *sweep, const Tables *tables, char *dst, int64_t rows, int64_t columns
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef const int64_t *offsets = tables.dst_columns
    cdef int64_t length = rows * t.axes[0].dst, first = 0, end
    cdef bint joins = t.pitch == rows * t.src_size
    cdef Lookahead ahead = Lookahead(&tables.source, t.stretch, t.runs_per_stretch, 0, 0, 0)
    while first < columns:
        end = first + 1
        while joins and end < columns and offsets[end] - offsets[end - 1] == length:
            end += 1
        if t.prefetches and max(t.stretch, t.run * t.src_size) >= CACHE_LINE:
            look_ahead(&ahead, rows * (end - first) * t.src_size)
        if t.prefetches and first + COLUMNS_AHEAD < columns and end == first + 1:
            announce(t, dst + offsets[first + COLUMNS_AHEAD], length)
        write_units(sweep, dst + offsets[first], tables.stage + first * t.pitch,
                    rows * (end - first))
        first = end


cdef void move_tile(const Sweep *sweep, Tables *tables, TileCursor *at) noexcept nogil:
    """Ends with the cursor and the source's tables at the next tile."""
    cdef const Tiling *t = sweep.tiling
    cdef char *dst = at.dst + at.rows.first * t.axes[0].dst
    cdef int64_t rows = at.rows.count * t.depth
    cdef IndexRange drained = IndexRange(at.columns.first // t.depth, at.columns.count // t.depth)
    if tables.columns_of != at.column and t.pitch:
        list_offsets(tables.dst_columns, t.drained, t.drained_rank, drained, True)
    elif tables.columns_of != at.column:
        list_offsets(tables.dst_columns, &t.axes[t.columns.first], t.columns.rank, at.columns, True)
    tables.columns_of = at.column
    tables.source.to = tables.stage if t.pitch else dst
    tables.source.columns = tables.stage_columns if t.pitch else tables.dst_columns
    t.kernels.transpose(&tables.source)
    step_on(at, sweep)
    list_source(tables, t, at)
    if t.pitch:
        unstage(sweep, tables, dst, rows, drained.count)


cdef inline void move_plane(
    const Sweep *sweep, char *dst, const char *src, IndexRange rows, IndexRange columns
) noexcept nogil:
    cdef const Tiling *t = sweep.tiling
    cdef PairedAxis inner = t.axes[0], second = t.axes[1]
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
    cdef int64_t first = part * t.tiles_per_part, tiles = min(t.tiles_per_part, t.tiles - first)
    cdef int64_t units = 0, _
    cdef TileCursor at
    cdef Tables tables
    start_at(&at, sweep, first)
    if t.route == ROUTE_TILED:
        open_tables(&tables, sweep, worker)
        list_source(&tables, t, &at)
        for _ in range(tiles):
            units += at.rows.count * at.columns.count
            move_tile(sweep, &tables, &at)
    else:
        for _ in range(tiles):
            units += at.rows.count * at.columns.count
            move_plane(sweep, at.dst, at.src, at.rows, at.columns)
            step_on(&at, sweep)
    if t.streams:
        t.kernels.fence()
    atomic_add(&sweep.tiles, tiles, RELAXED)
    atomic_add(&sweep.elements, units * t.unit, RELAXED)


cdef bint sweep_tiles(Sweep *sweep, int threads) noexcept nogil:
    cdef int64_t before = sweep.tiles
    pool_run(min(threads, sweep.tiling.most_threads), sweep.tiling.parts, sweep_part, sweep)
    return sweep.tiles - before == sweep.tiling.tiles
