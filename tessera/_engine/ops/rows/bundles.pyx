from libc.stdint cimport INT32_MIN, int32_t, int64_t

from tessera._engine.base.abi cimport TSR_INT32
from tessera._engine.base.arena cimport ALIGNMENT
from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.elements cimport load
from tessera._engine.base.host cimport pool_run
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport last_extent
from tessera._engine.ops.operators.heads cimport has_spans, heads_in, items_in, mask_row, rows_in
from tessera._engine.ops.plan.steps cimport worker_scratch
from tessera._engine.ops.rows.cache cimport fill_cache, fill_group, filling_work, group_of
from tessera._engine.ops.rows.kernels cimport (
    BLOCK_KEYS, BUNDLE_QUERIES, DIGITS_PITCH, MARGIN, TILE_QUERIES, AttentionKernels, BlockKernel,
    Bundle, Cell, Query,
)
from tessera._engine.ops.stream.kernels cimport WORK_PER_PART, share_out


cdef enum:
    QUERY_WORK = 2048
    KEY_WORK = 24  # beside its products
    MOST_BLOCKS_BUNDLED = 256  # past these, a bundle is one tile, to bound its scratch
    LEAST_BLOCKS_SHARED = 3  # of one token, for threads to share them out
    MOST_HEADS_SHARED = 128  # whose cells are then all kept at once

cdef struct Whole:  # for threads that each take whole groups
    const Queries *queries
    const Frame *frame

cdef struct Crew:  # bundles of equally many blocks, and the threads that share those
    const Frame *frame
    Bundle *bundles
    int64_t count
    int blocks, threads
    BlockKernel kernel  # of the pass in progress


cdef int64_t heads_in_group(const Queries *it) noexcept nogil:
    return heads_in(it.node) // it.cache.pitch


cdef int64_t bundles_bytes(int64_t count) noexcept nogil:
    return round_up(count * sizeof(Bundle), ALIGNMENT)


cdef Room room_for(const Node *node, const Node *k) noexcept nogil:
    cdef int64_t blocks = ceil_div(rows_in(k), BLOCK_KEYS), heads = heads_in(node) // heads_in(k)
    cdef int64_t words = max(round_up(last_extent(node), MARGIN), <int64_t>BLOCK_KEYS)
    cdef Room room
    room.queries = BUNDLE_QUERIES if blocks <= MOST_BLOCKS_BUNDLED else TILE_QUERIES
    room.cell_bytes = sizeof(Cell) + words * sizeof(int32_t)
    cdef int64_t query_bytes = DIGITS_PITCH + blocks * room.cell_bytes
    room.scratch_bytes = min(<int64_t>room.queries, rows_in(node) * heads) * query_bytes
    room.shared_bytes = 0
    if (has_spans(node) and blocks >= LEAST_BLOCKS_SHARED and heads <= BUNDLE_QUERIES
            and heads_in(node) <= MOST_HEADS_SHARED):
        room.shared_bytes = bundles_bytes(heads_in(k)) + heads_in(node) * query_bytes
    return room


cdef inline int64_t span_end(const Queries *it, const Ends *ends, int64_t token) noexcept nogil:
    """ATTEND-1."""
    if ends.dtype == TSR_INT32:
        return clamp((<const int32_t *>ends.data)[token * ends.step], 0, it.keys)
    return clamp(load(ends.data, ends.dtype, token * ends.step), 0, it.keys)


cdef inline Span span_of(
    const Queries *it, int64_t item, int64_t token, int64_t head
) noexcept nogil:
    if it.mask:
        return it.spans[mask_row(it.mask, item, head, token)]
    if has_spans(it.node):
        return Span(span_end(it, &it.first, token), span_end(it, &it.end, token), NULL)
    return Span(0, it.keys, NULL)


cdef inline void aim(Query *query, const Queries *it, int64_t token, int64_t head) noexcept nogil:
    """`token` counts through all items."""
    cdef int64_t row = token * heads_in(it.node) + head
    query.q, query.y = it.q + row * it.cache.depth, it.y + row * it.cache.width
    query.bias = it.bias + head * (2 * (it.reach + MARGIN) + 1) + MARGIN if it.bias else NULL


cdef int gather(
    Bundle *bundle, const Queries *it, int64_t group, int64_t start, int64_t stop, char *memory
) noexcept nogil:
    """Bundles a group's queries, counted by token and then by head, from `start` up to `stop` or
    for as long as their spans begin alike. Returns the most blocks that one has."""
    cdef int64_t heads = heads_in_group(it), token = start // heads, head = start % heads
    cdef int64_t item = group // it.cache.pitch, first_head = group % it.cache.pitch * heads
    cdef int64_t first = span_of(it, item, token, first_head + head).first, most = 0, count = 0
    cdef Query *query
    cdef Span span
    while start + count < stop:
        span = span_of(it, item, token, first_head + head)
        if span.first != first:
            break
        query = &bundle.queries[count]
        aim(query, it, item * rows_in(it.node) + token, first_head + head)
        query.count, query.mask = max(span.end - span.first, 0), span.mask
        query.distance = it.reach + first - (token + it.keys - rows_in(it.node))
        most, count, head = max(most, <int64_t>query.count), count + 1, head + 1
        if head == heads:
            token, head = token + 1, 0
    bundle.group, bundle.first, bundle.count = group_of(&it.cache, group), first, count
    bundle.shift, bundle.last_bias = it.node.attrs.attention.shift, 2 * it.reach
    bundle.digits, bundle.cells = memory, memory + count * DIGITS_PITCH
    bundle.cell_bytes = it.room.cell_bytes
    return ceil_div(most, BLOCK_KEYS)


cdef void run_block(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Crew *crew = <const Crew *>context
    if not must_stop(crew.frame.stop):
        crew.kernel(&crew.bundles[part // crew.blocks], part % crew.blocks)


cdef bint run_pass(Crew *crew, BlockKernel kernel) noexcept nogil:
    """False if it was cut short, and the cells are not to be read."""
    crew.kernel = kernel
    pool_run(crew.threads, crew.count * crew.blocks, run_block, crew)
    return not must_stop(crew.frame.stop)


cdef void find_peaks(const Crew *crew, bint of_scores) noexcept nogil:
    cdef Bundle *bundle
    cdef const Cell *cell
    cdef int64_t b, i, block
    cdef int32_t peak
    for b in range(crew.count):
        bundle = &crew.bundles[b]
        for i in range(bundle.count):
            peak = INT32_MIN
            for block in range(crew.blocks):
                cell = <const Cell *>(bundle.cells + (block * bundle.count + i) * bundle.cell_bytes)
                peak = max(peak, cell.peak)
            bundle.queries[i].peak = peak
            if of_scores:
                bundle.queries[i].shift = 0


cdef void run_crew(Crew *crew, const AttentionKernels *kernels) noexcept nogil:
    cdef bint adjusts = False
    cdef int64_t b
    for b in range(crew.count):
        adjusts |= kernels.begin(&crew.bundles[b])
    if not run_pass(crew, kernels.score):
        return
    find_peaks(crew, False)
    if adjusts:
        if not run_pass(crew, kernels.adjust):
            return
        find_peaks(crew, True)
    if run_pass(crew, kernels.mix):
        for b in range(crew.count):
            kernels.finish(&crew.bundles[b])


cdef int64_t units_in_group(const Queries *it) noexcept nogil:
    return ceil_div(rows_in(it.node) * heads_in_group(it), it.room.queries)


cdef void attend_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    """A unit is as many of a group's queries as a bundle may have."""
    cdef const Queries *it = <const Queries *>context
    cdef int64_t units = units_in_group(it), unit, start, stop
    cdef Bundle bundle
    cdef Crew crew = Crew(frame, &bundle, 1, 0, 1, NULL)
    for unit in range(first, end):
        start = unit % units * it.room.queries
        stop = min(start + it.room.queries, rows_in(it.node) * heads_in_group(it))
        while start < stop and not must_stop(frame.stop):
            crew.blocks = gather(&bundle, it, unit // units, start, stop, <char *>scratch)
            run_crew(&crew, it.cache.kernels)
            start += bundle.count


cdef void attend_by_blocks(const Queries *it, const Frame *frame) noexcept nogil:
    """One token, whose groups are too few to share out evenly."""
    cdef Crew crew = Crew(frame, <Bundle *>it.shared, it.cache.groups, 0, frame.threads, NULL)
    cdef char *memory = it.shared + bundles_bytes(crew.count)
    cdef int64_t group, heads = heads_in_group(it)
    for group in range(crew.count):
        crew.blocks = gather(&crew.bundles[group], it, group, 0, heads, memory)
        memory += heads * (DIGITS_PITCH + crew.blocks * it.room.cell_bytes)
    run_crew(&crew, it.cache.kernels)


cdef void attend_group(void *context, int64_t group, int worker) noexcept nogil:
    """Its digits stay in the cache of the core that made them."""
    cdef const Whole *whole = <const Whole *>context
    cdef int64_t units = units_in_group(whole.queries)
    fill_group(&whole.queries.cache, whole.frame, group)
    attend_stretch(whole.queries, whole.frame, group * units, (group + 1) * units,
                   worker_scratch(whole.frame, worker))


cdef void attend(const Queries *it, const Frame *frame) noexcept nogil:
    cdef int64_t tokens = items_in(it.node) * rows_in(it.node), groups = it.cache.groups
    cdef int64_t keys = 0, item, token
    cdef Span span
    for item in range(items_in(it.node)):
        for token in range(rows_in(it.node)):
            span = span_of(it, item, token, 0)
            keys += max(span.end - span.first, 0)
    cdef int64_t work = heads_in(it.node) * (
        keys * (it.cache.depth + it.cache.width + KEY_WORK) + tokens * QUERY_WORK
    )
    cdef int threads = frame.threads if work + filling_work(&it.cache) >= 2 * WORK_PER_PART else 1
    cdef Whole whole = Whole(it, frame)
    if groups % threads == 0:
        pool_run(threads, groups, attend_group, &whole)
        return
    fill_cache(&it.cache, frame)
    if must_stop(frame.stop):
        return
    if tokens == 1 and it.room.shared_bytes and ceil_div(keys, BLOCK_KEYS) >= LEAST_BLOCKS_SHARED:
        attend_by_blocks(it, frame)
    elif it.node.count:
        share_out(attend_stretch, it, frame, groups * units_in_group(it), work)
