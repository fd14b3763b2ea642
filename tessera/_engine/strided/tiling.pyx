from libc.stdint cimport int64_t
from libc.stdlib cimport llabs
from libc.string cimport memmove, memset

from tessera._engine.base.abi cimport TSR_MAX_THREADS
from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.strided.kernels cimport CACHE_LINE, MAX_WOVEN, StridedKernels
from tessera._engine.strided.layout cimport MAX_AXES, PairedAxis, PairedLayout, continues, turn_axis


cdef enum:
    # Fractions and multiples of the cache.
    WHOLE_SHARE = 32  # both operands fit the first level
    TILE_SHARE = 8  # room for the buffer, and for the sources of this tile and the next
    PART_SHARE = 4  # the least work that is worth handing to a thread
    LONG_RUN_SHARE = 1024  # a run that hardware prefetching follows by itself
    ROW_SHARE = 1024  # what a tile writes in one piece
    STREAM_MULTIPLE = 8  # an output that would only push everything else out of cache

    LAST_LEVEL_MULTIPLE = 32  # below this, memcpy's own long runs are faster in cache
    STREAMED_PARTS = 4  # so much work can go in larger parts, which list their tables less often
    WIDEST_UNIT = 16  # a copy treats a dense run up to this long as one element
    LONGEST_RUN = 1024
    SHORT_LOOP = 16
    LONG_PLANE = 64  # elements that pay for a call
    STRAND_BLOCK = 512  # elements, whose source lines stay in the first cache level between strands
    MAX_COLUMNS = 2048
    NEAR = 4 * CACHE_LINE  # a source stride too short to leave to the rows
    CLASHING_STRIDE = 512  # a block's columns, this far apart, would evict each other
    LEAN_COLUMNS = 256
    LEAN_ROWS = 256
    LEAN_STAGE = 12 << 10
    BLOCKS_PER_GROUP = 32  # a group this long loses little to its clipped last block

cdef struct TilingDraft:  # the axes that no group has taken yet, in the destination's order
    Tiling *tiling
    int64_t cache
    bint copies, lean
    int rank, placed
    PairedAxis axes[MAX_AXES]


cdef PairedAxis take(TilingDraft *draft, int index) noexcept nogil:
    cdef PairedAxis axis = draft.axes[index]
    draft.rank -= 1
    memmove(&draft.axes[index], &draft.axes[index + 1], (draft.rank - index) * sizeof(PairedAxis))
    return axis


cdef void open_group(TilingDraft *draft, AxisGroup *group) noexcept nogil:
    group[0] = AxisGroup(draft.placed, 0, 1, 1, 1, 0)


cdef void place(TilingDraft *draft, AxisGroup *group, PairedAxis axis) noexcept nogil:
    """Appends to a group, moving the later groups' axes up."""
    cdef Tiling *t = draft.tiling
    cdef int at = group.first + group.rank
    memmove(&t.axes[at + 1], &t.axes[at], (draft.placed - at) * sizeof(PairedAxis))
    t.axes[at] = axis
    draft.placed += 1
    group.rank += 1
    group.extent *= axis.extent
    if group == &t.rows:
        t.columns.first += 1


cdef void cut(AxisGroup *group, int64_t wanted, int64_t multiple) noexcept nogil:
    """Even blocks near the wanted length, so that the last is no sliver."""
    cdef int64_t even = ceil_div(group.extent, ceil_div(group.extent, max(wanted, 1)))
    group.block = min(round_up(even, multiple), group.extent)
    group.blocks = ceil_div(group.extent, group.block)


cdef int source_fastest(const TilingDraft *draft) noexcept nogil:
    """The free axis with the shortest source stride. Strides of 0 come last."""
    cdef int best = 0, i
    cdef int64_t stride, shortest
    for i in range(1, draft.rank):
        stride, shortest = llabs(draft.axes[i].src), llabs(draft.axes[best].src)
        if stride != 0 and (shortest == 0 or stride < shortest):
            best = i
    return best


cdef bint starts_dense(const TilingDraft *draft) noexcept nogil:
    return (draft.rank > 0 and draft.axes[0].dst == draft.tiling.dst_size
            and draft.axes[0].src == draft.tiling.src_size)


cdef void fold_unit(TilingDraft *draft) noexcept nogil:
    cdef int64_t extent = take(draft, 0).extent
    draft.tiling.unit *= extent
    draft.tiling.dst_size *= extent
    draft.tiling.src_size *= extent


cdef bint already_streams(const TilingDraft *draft) noexcept nogil:
    """Walking the destination in order reads the source in order too, or in long runs."""
    cdef int64_t size = max(draft.tiling.src_size, draft.tiling.dst_size), slowest = 0
    cdef int64_t long_run = clamp(draft.cache // LONG_RUN_SHARE, 2 * CACHE_LINE, LONGEST_RUN)
    cdef PairedAxis axis
    if draft.rank < 2 or size >= long_run:
        return True
    if draft.axes[0].src == 0 and draft.axes[0].extent * size >= 2 * CACHE_LINE:
        return True
    if draft.axes[0].extent * size >= long_run and source_fastest(draft) == 0:
        return True
    for axis in draft.axes[:draft.rank]:
        if 0 < llabs(axis.src) < slowest:
            return False
        slowest = max(slowest, llabs(axis.src))
    return not has_short_loops(draft)


cdef bint has_short_loops(const TilingDraft *draft) noexcept nogil:
    """Plain loops would spend more on their calls, one a plane or one a row, than on elements."""
    cdef int64_t row = draft.axes[0].extent
    if row * draft.tiling.dst_size >= 2 * CACHE_LINE:
        return False
    if not draft.copies:
        return row < SHORT_LOOP
    if starts_dense(draft):
        row = 1
    return draft.rank > 2 and draft.axes[1].extent * row < 2 * SHORT_LOOP


cdef bint gains_nothing_from_tiles(const TilingDraft *draft, int64_t total) noexcept nogil:
    """A copy whose tiles would move single elements, where plain loops read each line once too."""
    cdef int fastest = source_fastest(draft)
    cdef int64_t size = draft.tiling.src_size, lines = 1
    cdef PairedAxis row = draft.axes[0], axis
    if row.extent < SHORT_LOOP // 2 or row.extent * draft.axes[1].extent < LONG_PLANE:
        return False
    if fastest == 0:
        return not starts_dense(draft) and row.extent * llabs(row.src) >= CACHE_LINE
    if llabs(draft.axes[fastest].src) == size or total >= STREAM_MULTIPLE * draft.cache:
        return False
    for axis in draft.axes[:fastest]:
        lines *= axis.extent
    return lines <= draft.cache // TILE_SHARE // CACHE_LINE and row.src % CLASHING_STRIDE != 0


cdef bint has_few_strands(const TilingDraft *draft) noexcept nogil:
    """The source is a few long rows woven together, and too few to fill a vector."""
    cdef int other = source_fastest(draft)
    cdef int64_t size = draft.tiling.src_size, strands = 1
    cdef PairedAxis axis
    if other == 0 or draft.axes[0].extent < 2 * SHORT_LOOP or not draft.axes[0].src:
        return False
    for axis in draft.axes[1:draft.rank]:
        if 0 < llabs(axis.src) < llabs(draft.axes[0].src):
            strands *= axis.extent
    return strands <= MAX_WOVEN or (strands == draft.axes[other].extent and strands * size < 16)


cdef bint is_woven(PairedAxis groups, PairedAxis planes, int64_t size) noexcept nogil:
    if planes.extent > MAX_WOVEN or groups.extent < SHORT_LOOP:
        return False
    return (groups.src == size and planes.dst == size and groups.dst == planes.extent * size
            or groups.dst == size and planes.src == size and groups.src == planes.extent * size)


cdef bint try_weaving(TilingDraft *draft) noexcept nogil:
    cdef int64_t size = draft.tiling.dst_size
    cdef int other = source_fastest(draft)
    if other == 0 or size not in (1, 2, 4, 8):
        return False
    if is_woven(draft.axes[other], draft.axes[0], size):
        leave_whole(draft, ROUTE_WOVEN, other, 0)
    elif is_woven(draft.axes[0], draft.axes[other], size):
        leave_whole(draft, ROUTE_WOVEN, 0, other - 1)
    return draft.tiling.route == ROUTE_WOVEN


cdef void leave_whole(TilingDraft *draft, TilingRoute route, int inner, int second) noexcept nogil:
    """Two plain loops, cut only so that threads can share them and a cancel is seen."""
    cdef Tiling *t = draft.tiling
    cdef PairedAxis single = PairedAxis(1, t.dst_size, t.src_size)
    cdef int64_t units = max(draft.cache // PART_SHARE // max(t.dst_size, t.src_size), 1)
    t.route = ROUTE_STREAMS if route == ROUTE_STRANDS else route
    place(draft, &t.rows, take(draft, inner) if draft.rank else single)
    place(draft, &t.columns, take(draft, second) if draft.rank else single)
    cut(&t.rows, STRAND_BLOCK if route == ROUTE_STRANDS else units, CACHE_LINE)
    if route == ROUTE_WOVEN or route == ROUTE_STRANDS:
        cut(&t.columns, t.columns.extent, 1)
    else:
        cut(&t.columns, units // t.rows.block if t.rows.blocks == 1 else 1, 1)


cdef bint extends_rows(const TilingDraft *draft) noexcept nogil:
    cdef const Tiling *t = draft.tiling
    return draft.rank > 0 and continues(draft.axes[0].dst, t.axes[0].dst, t.rows.extent)


cdef void gather_rows(TilingDraft *draft, int64_t wanted) noexcept nogil:
    """Rows may take any axis but the source's fastest, and that one too if it is short."""
    cdef Tiling *t = draft.tiling
    cdef bint fastest_is_free = source_fastest(draft) != 0
    place(draft, &t.rows, take(draft, 0))
    while t.rows.extent < wanted and extends_rows(draft):
        if source_fastest(draft) == 0:
            if t.rows.extent * draft.axes[0].extent >= (wanted if fastest_is_free else 8 * wanted):
                break
            fastest_is_free = False
        place(draft, &t.rows, take(draft, 0))


cdef inline bint lengthens_run(const Tiling *t, PairedAxis axis) noexcept nogil:
    return t.run == t.columns.extent and llabs(axis.src) == t.run * t.src_size


cdef void add_column_axis(TilingDraft *draft, PairedAxis axis, bint may_turn) noexcept nogil:
    cdef Tiling *t = draft.tiling
    if axis.src < 0 and may_turn:
        turn_axis(&axis, &t.dst_start, &t.src_start)
    if axis.src > 0 and lengthens_run(t, axis):
        t.run, t.run_rank = t.run * axis.extent, t.run_rank + 1
    place(draft, &t.columns, axis)


cdef void gather_columns(TilingDraft *draft, int64_t wanted) noexcept nogil:
    """Takes axes in the source's order. Past `wanted`, only those that lengthen its dense run."""
    cdef Tiling *t = draft.tiling
    while draft.rank and t.columns.extent < 4 * wanted:
        if t.columns.extent >= wanted and not lengthens_run(t, draft.axes[source_fastest(draft)]):
            break
        add_column_axis(draft, take(draft, source_fastest(draft)), True)
    if not t.columns.rank:
        place(draft, &t.columns, PairedAxis(1, 0, 0))


cdef bint lines_agree(
    const TilingDraft *draft, const AxisGroup *across, bint in_dst
) noexcept nogil:
    """Whether a step of that group, or of an outer axis, keeps the place within a cache line."""
    cdef PairedAxis axis
    cdef int64_t strides = 0
    for axis in draft.tiling.axes[across.first:across.first + across.rank]:
        strides |= axis.dst if in_dst else axis.src
    for axis in draft.axes[:draft.rank]:
        strides |= axis.dst if in_dst else axis.src
    return strides % CACHE_LINE == 0


cdef int64_t lengthen(const Tiling *t, const AxisGroup *group, int64_t stretch) noexcept nogil:
    """By the axis that continues it, if a block of this group holds the whole of that axis."""
    cdef PairedAxis axis
    cdef int64_t held = 1
    for axis in t.axes[group.first:group.first + group.rank]:
        held *= axis.extent
        if axis.src == stretch and held <= group.block:
            return stretch * axis.extent
    return stretch


cdef void find_stretch(Tiling *t) noexcept nogil:
    cdef int64_t stretch = t.src_size, before = 0, columns = 1
    cdef PairedAxis axis
    t.runs_per_stretch = 1
    while stretch != before:
        before, stretch = stretch, lengthen(t, &t.rows, lengthen(t, &t.columns, stretch))
    for axis in t.axes[:t.columns.first + t.columns.rank]:
        if llabs(axis.src) >= stretch and axis.src % stretch:
            return
    for axis in t.axes[t.columns.first:t.columns.first + t.columns.rank]:
        if 0 < axis.src < stretch:
            columns *= axis.extent
    if stretch > t.run * t.src_size:
        t.stretch, t.runs_per_stretch = stretch, ceil_div(columns, t.run)


cdef int64_t choose_pitch(const Tiling *t, int64_t height) noexcept nogil:
    """An odd number of lines spreads the columns over all of a cache's sets. Columns that are
    neighbours in the destination stay so, and leave in one piece."""
    if height * t.src_size < CACHE_LINE or (
        t.rows.blocks == 1 and continues(t.drained[0].dst, t.axes[0].dst, height)
    ):
        return height * t.src_size
    return (ceil_div(height * t.src_size, CACHE_LINE) | 1) * CACHE_LINE


cdef inline bint is_chained(const Tiling *t, PairedAxis axis) noexcept nogil:
    return t.depth > 1 and 0 < axis.dst < t.rows.extent * t.depth * t.dst_size


cdef void lay_out_scratch(Tiling *t, bint staged) noexcept nogil:
    cdef int64_t height = t.rows.block + t.rows.slack, width = t.columns.block + t.columns.slack
    cdef int64_t before = 1
    cdef PairedAxis axis
    cdef int i
    t.drained[0] = PairedAxis(1, 0, 0)
    for axis in t.axes[t.columns.first:t.columns.first + t.columns.rank]:
        if not is_chained(t, axis):
            t.drained[t.drained_rank] = axis
            t.drained_rank += 1
    t.pitch = choose_pitch(t, height * t.depth) if staged else 0
    for i in range(t.columns.rank):
        axis = t.axes[t.columns.first + i]
        if is_chained(t, axis):
            t.staged[i] = PairedAxis(axis.extent, axis.dst // t.dst_size * t.src_size, 0)
        else:
            t.staged[i] = PairedAxis(axis.extent, before * t.pitch if before < width else 0, 0)
            before *= axis.extent
    t.scratch_bytes = (round_up(t.pitch * (width // t.depth), CACHE_LINE)
                       + round_up((height + 3 * width) * sizeof(int64_t), CACHE_LINE))


cdef int find_chain(TilingDraft *draft, int64_t rows) noexcept nogil:
    """If the rows would take an axis that is near in the source, after their first cache line:
    sets the depth, and returns how many axes make that line. Otherwise 0."""
    cdef Tiling *t = draft.tiling
    cdef int64_t band = 1, depth = 1
    cdef int band_rank = 0
    cdef bint near = False
    cdef PairedAxis axis
    for axis in draft.axes[:draft.rank]:
        if axis.dst != band * depth * t.dst_size or band * depth * axis.extent > 2 * rows:
            break
        if not band_rank or band * t.src_size < CACHE_LINE:
            band, band_rank = band * axis.extent, band_rank + 1
        elif band * depth < rows:
            depth *= axis.extent
            near |= 0 < axis.src < NEAR
    if not near or 2 * band * depth < rows or band * t.src_size >= 4 * CACHE_LINE:
        return 0
    t.depth = depth
    return band_rank


cdef void cut_chained(TilingDraft *draft, int band_rank, int64_t room) noexcept nogil:
    """A tile holds every axis of its rows and columns whole, but for the last column axis."""
    cdef Tiling *t = draft.tiling
    cdef int64_t left, whole
    cdef int index, _
    for _ in range(band_rank):
        place(draft, &t.rows, take(draft, 0))
    cut(&t.rows, t.rows.extent, 1)
    left = clamp(room // (t.rows.extent * t.src_size), 1, MAX_COLUMNS) // t.depth
    while draft.rank:
        index = source_fastest(draft)
        if not is_chained(t, draft.axes[index]):
            if draft.axes[index].extent > left:
                break
            left //= draft.axes[index].extent
        add_column_axis(draft, take(draft, index), False)
    while draft.rank and is_chained(t, draft.axes[0]):
        add_column_axis(draft, take(draft, 0), False)
    whole = t.columns.extent
    if draft.rank and left > 1:
        add_column_axis(draft, take(draft, source_fastest(draft)), False)
    cut(&t.columns, whole * max(left, 1), whole)


cdef void cut_freely(TilingDraft *draft, int64_t rows, int64_t room) noexcept nogil:
    """Blocks start anywhere along the rows and the columns."""
    cdef bint lean = draft.lean
    cdef Tiling *t = draft.tiling
    cdef int64_t size = t.src_size, line = CACHE_LINE // size if CACHE_LINE % size == 0 else 1
    gather_rows(draft, rows)
    cdef int64_t height = min(t.rows.extent, rows) * size + (2 * CACHE_LINE if lean else 0)
    cdef int64_t columns = clamp(room // height, 1, LEAN_COLUMNS if lean else MAX_COLUMNS)
    gather_columns(draft, columns)
    if not lean:  # a narrow tile makes up for it in height
        rows *= clamp(columns // t.columns.extent, 1, 4)
    while t.rows.extent < BLOCKS_PER_GROUP * rows and extends_rows(draft):
        place(draft, &t.rows, take(draft, 0))
    cut(&t.rows, rows, line)
    if t.run == t.columns.extent:
        cut(&t.columns, columns, 1 if lean else line)
    else:
        cut(&t.columns, columns // t.run * t.run, t.run)
    if lean:
        return
    if t.rows.blocks > 1 and t.axes[0].dst == size and lines_agree(draft, &t.columns, True):
        t.rows.slack = line - 1
    if t.columns.blocks > 1 and t.run == t.columns.extent and lines_agree(draft, &t.rows, False):
        t.columns.slack = line - 1


cdef void cut_into_tiles(TilingDraft *draft) noexcept nogil:
    cdef Tiling *t = draft.tiling
    cdef int64_t size = t.src_size
    cdef bint dense = draft.axes[0].dst == t.dst_size, lean = draft.lean
    t.route, t.run, t.depth = ROUTE_TILED, 1, 1
    t.streams = t.streams and dense and not lean
    cdef bint staged = t.streams or not draft.copies
    cdef int64_t room = LEAN_STAGE if lean and staged else draft.cache // TILE_SHARE
    cdef int64_t rows = max(draft.cache // ROW_SHARE, 4 * CACHE_LINE) // size
    if size >= CACHE_LINE:
        rows *= 4
    elif size < 4:
        rows //= 2
    rows = max(rows, 2)
    if lean:
        rows = clamp(4 * CACHE_LINE // size, 1, rows) if staged else min(rows, LEAN_ROWS)
    cdef int band_rank = 0 if lean else find_chain(draft, min(rows, MAX_COLUMNS))
    if band_rank:
        cut_chained(draft, band_rank, room)
    else:
        cut_freely(draft, rows, room)
    find_stretch(t)
    if dense and not lean and 4 <= size <= WIDEST_UNIT and t.count * size > room:
        staged |= t.kernels.clashes and t.axes[t.columns.first].dst % CLASHING_STRIDE == 0
    lay_out_scratch(t, staged)


cdef void choose_route(TilingDraft *draft, const PairedLayout *layout) noexcept nogil:
    cdef Tiling *t = draft.tiling
    cdef bint copies = draft.copies
    cdef int64_t total = layout.count * max(layout.dst_size, layout.src_size)
    if not layout.injective:
        leave_whole(draft, ROUTE_ORDERED, 0, 0)
        return
    t.most_threads = <int>clamp(total // (draft.cache // PART_SHARE), 1, TSR_MAX_THREADS)
    t.prefetches = total > draft.cache
    t.streams = copies and t.kernels.stream != NULL and total >= STREAM_MULTIPLE * draft.cache
    if copies and starts_dense(draft) and draft.axes[0].extent * t.dst_size <= WIDEST_UNIT:
        fold_unit(draft)
    if copies and try_weaving(draft):
        t.streams = False
    elif total <= draft.cache // WHOLE_SHARE:
        leave_whole(draft, ROUTE_FITS, 0, 0)
    elif already_streams(draft):
        t.streams = (t.streams and total >= LAST_LEVEL_MULTIPLE * draft.cache
                     and starts_dense(draft)
                     and draft.axes[0].extent * t.dst_size >= draft.cache // LONG_RUN_SHARE)
        leave_whole(draft, ROUTE_STREAMS, 0, 0)
    elif has_few_strands(draft):
        t.streams = False
        leave_whole(draft, ROUTE_STRANDS, 0, source_fastest(draft) - 1)
    elif copies and gains_nothing_from_tiles(draft, total):
        t.streams = False
        leave_whole(draft, ROUTE_STREAMS, 0, 0)
    else:
        if starts_dense(draft):
            fold_unit(draft)
        cut_into_tiles(draft)


cdef void choose_tiling(
    Tiling *t, const PairedLayout *layout, const StridedKernels *kernels, bint copies,
    int64_t cache, bint lean,
) noexcept nogil:
    cdef TilingDraft draft
    memset(t, 0, <char *>t.axes - <char *>t)
    t.kernels, t.count, t.unit, t.most_threads = kernels, layout.count, 1, 1
    t.dst_size, t.src_size = layout.dst_size, layout.src_size
    t.dst_start, t.src_start = layout.dst_start, layout.src_start
    if layout.count == 0 or layout.dst_size == 0:
        return
    draft.tiling, draft.cache, draft.rank, draft.placed = t, cache, layout.rank, 0
    draft.copies, draft.lean = copies, lean
    memmove(draft.axes, layout.axes, layout.rank * sizeof(PairedAxis))
    open_group(&draft, &t.rows)
    open_group(&draft, &t.columns)
    choose_route(&draft, layout)
    open_group(&draft, &t.outer)
    while draft.rank:
        place(&draft, &t.outer, take(&draft, 0))
    t.tiles = t.rows.blocks * t.columns.blocks * t.outer.extent
    t.tiles_per_part = max(
        cache // PART_SHARE // (t.rows.block * t.columns.block * max(t.dst_size, t.src_size)), 1
    )
    if t.streams:
        t.tiles_per_part *= STREAMED_PARTS
    t.parts = ceil_div(t.tiles, t.tiles_per_part)
    t.most_threads = <int>min(t.most_threads, t.parts)
