from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from derived.operators cimport (
    FOLD_ARGMAX, FOLD_ARGMIN, FOLD_MAX, FOLD_MIN, FOLD_SUM, OP_CONSTANT, OP_POOL, OP_REDUCE,
    OP_REDUCE_SPANS, PoolAttrs,
)
from tessera._engine.base.abi cimport TSR_INT64, TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport Range, bit_length, ceil_div, fits_int32, floor_div
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node, finds_index, node_bytes, operand
from tessera._engine.ops.operators.folds cimport rows_of_span
from tessera._engine.ops.operators.window cimport tap_position, taps_inside
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, RunStep, add_step, decline, node_at, open_step,
)
from tessera._engine.ops.stream.kernels cimport (
    MOST_WORK_UNSTOPPED, FoldJob, FoldKernel, narrow_kernels, share_out, wide_kernels,
)


cdef struct Folder:  # each run shapes a copy of its own
    FoldKernel kernel
    void (*fold)(const FoldJob *, const char *, char *) noexcept nogil
    FoldJob job
    const Node *x
    const Node *node
    int index
    int64_t blocks  # a reduction's: how often its job repeats
    int64_t inner_first, inner_end  # a pool's columns whose windows lie wholly inside x


cdef Folder folder_for(const void *context, const Frame *frame) noexcept nogil:
    cdef Folder it = (<const Folder *>context)[0]
    it.node = &frame.graph.nodes[it.index]
    it.x = operand(frame.graph, it.node, 0)
    return it


cdef void choose_fold(Folder *it) noexcept nogil:
    it.fold = it.kernel.along if it.job.channels == 1 else it.kernel.across


cdef void reduce_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Folder *it = <const Folder *>context
    cdef FoldJob job = it.job
    cdef const char *x = <const char *>frame.data[it.node.operands[0]]
    cdef int64_t block, line
    while first < end:
        block, line = first // it.job.lines, first % it.job.lines
        job.lines = min(it.job.lines - line, end - first)
        it.fold(&job, x + block * job.rows * job.row_pitch + line * job.line_pitch,
                <char *>frame.data[it.index] + first * job.channels * job.target_size)
        first += job.lines


cdef void run_reduce(const void *context, const Frame *frame) noexcept nogil:
    cdef Folder it = folder_for(context, frame)
    if it.x.count == 0:  # only a sum can be of nothing
        memset(frame.data[it.index], 0, node_bytes(it.node))
        return
    shape_reduce(&it)
    choose_fold(&it)
    cdef int64_t lines = it.blocks * it.job.lines
    share_out(reduce_stretch, &it, frame, lines, 2 * it.x.count + 32 * lines)


cdef void pool_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Folder *it = <const Folder *>context
    cdef const PoolAttrs *attrs = &it.node.attrs.pool
    cdef const int64_t *shape = it.x.shape
    cdef FoldJob job = it.job
    cdef int64_t pixel = shape[3] * tsr_dtype_size(job.dtype), width = it.node.shape[2]
    cdef int64_t row, place, column, top, left
    cdef char *y = <char *>frame.data[it.index]
    cdef Range rows, columns
    cdef int64_t taps = min(attrs.size[0], shape[1]) * min(attrs.size[1], shape[2])
    cdef int64_t most_lines = max(MOST_WORK_UNSTOPPED // max(taps * shape[3], 1), 1)
    for row in range(first, end):
        place, column = row % it.node.shape[1], 0
        rows = taps_inside(&attrs.window, 0, place, attrs.size[0], shape[1])
        top = row // it.node.shape[1] * shape[1] + tap_position(&attrs.window, 0, place, rows.low)
        while column < width and not must_stop(frame.stop):
            columns = taps_inside(&attrs.window, 1, column, attrs.size[1], shape[2])
            left = tap_position(&attrs.window, 1, column, columns.low)
            job.rows = max(rows.high - rows.low + 1, 0)
            job.columns = max(columns.high - columns.low + 1, 0)
            job.start = <int64_t>-(<uint64_t>attrs.x_zero * job.rows * job.columns)
            job.lines = 1
            if it.inner_first <= column < it.inner_end:
                job.lines = min(it.inner_end - column, most_lines)
            left = top * shape[2] + left if job.rows and job.columns else 0
            it.fold(&job, <const char *>frame.data[it.node.operands[0]] + left * pixel,
                    y + (row * width + column) * shape[3] * job.target_size)
            column += job.lines


cdef void run_pool(const void *context, const Frame *frame) noexcept nogil:
    cdef Folder it = folder_for(context, frame)
    cdef const PoolAttrs *attrs = &it.node.attrs.pool
    cdef int64_t taps = min(attrs.size[0] * attrs.size[1], <int64_t>1 << 20)
    shape_pool(&it)
    it.fold = it.kernel.across
    share_out(pool_stretch, &it, frame, it.node.shape[0] * it.node.shape[1], it.node.count * taps)


cdef void spans_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Folder *it = <const Folder *>context
    cdef const char *x = <const char *>frame.data[it.node.operands[0]]
    cdef FoldJob job = it.job
    cdef int64_t size = job.channels * job.target_size, index
    cdef char *y = <char *>frame.data[it.index]
    cdef Range rows
    for index in range(first, end):
        rows = rows_of_span(frame.graph, it.node, frame.data, index)
        job.columns = rows.high - rows.low + 1
        if job.columns > 0:
            it.fold(&job, x + rows.low * job.column_pitch, y + index * size)
        else:
            memset(y + index * size, 0, size)


cdef void run_spans(const void *context, const Frame *frame) noexcept nogil:
    cdef Folder it = folder_for(context, frame)
    cdef int64_t spans = it.node.shape[0], rows = 0, index
    cdef Range taken
    for index in range(spans):
        taken = rows_of_span(frame.graph, it.node, frame.data, index)
        rows += max(taken.high - taken.low + 1, 1)
    it.job.lines, it.job.rows, it.job.channels = 1, 1, it.node.count // spans
    it.job.column_pitch = it.job.channels * tsr_dtype_size(it.x.dtype)
    choose_fold(&it)
    share_out(spans_stretch, &it, frame, spans, rows * it.job.channels + 32 * spans)


cdef void shape_pool(Folder *it) noexcept nogil:
    cdef const PoolAttrs *attrs = &it.node.attrs.pool
    cdef const int64_t *shape = it.x.shape
    cdef int64_t pixel = shape[3] * tsr_dtype_size(it.x.dtype), stride = attrs.window.stride[1]
    it.job.channels, it.job.line_pitch = shape[3], min(stride, shape[2]) * pixel
    it.job.row_pitch = min(attrs.window.dilation[0], shape[1]) * shape[2] * pixel
    it.job.column_pitch = min(attrs.window.dilation[1], shape[2]) * pixel
    it.inner_first = ceil_div(attrs.window.pad[1].before, stride)
    it.inner_end = 1 + floor_div(
        shape[2] - 1 - tap_position(&attrs.window, 1, 0, attrs.size[1] - 1), stride
    )


cdef bint shape_reduce(Folder *it) noexcept nogil:
    """Sees x as [blocks, rows, lines, columns, channels], and folds the rows and the columns.
    False if the folded axes form more runs than those two."""
    cdef int64_t axes = it.node.attrs.reduce.axes
    cdef int64_t[5] runs = [1, 1, 1, 1, 1]
    cdef FoldJob *job = &it.job
    cdef int axis, run = 4 if it.node.count < it.x.count else 2
    for axis in range(it.x.rank - 1, -1, -1):
        if it.x.shape[axis] > 1:
            if run % 2 != axes >> axis & 1:  # the odd runs are the folded ones
                run -= 1
            if run < 0:
                return False
            runs[run] *= it.x.shape[axis]
    it.blocks, job.rows, job.lines, job.columns = runs[0], runs[1], runs[2], runs[3]
    job.channels = runs[4]
    job.column_pitch = job.channels * tsr_dtype_size(it.x.dtype)
    job.line_pitch = job.columns * job.column_pitch
    job.row_pitch = job.lines * job.line_pitch
    return True


cdef int plan_fold(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op == OP_POOL:
        return add_fold(planner, index, node.attrs.pool.kind, run_pool)
    if node.op == OP_REDUCE:
        return add_fold(planner, index, node.attrs.reduce.kind, run_reduce)
    if node.op == OP_REDUCE_SPANS:
        return add_fold(planner, index, node.attrs.reduce_spans.kind, run_spans)
    return TSR_OK


cdef int add_fold(Planner *planner, int index, int64_t kind, RunStep run) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef const Node *x = node_at(planner, node.operands[0])
    if kind not in (FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_ARGMAX, FOLD_ARGMIN):
        return decline(planner, index, "no kernel has its kind")
    if x.op == OP_CONSTANT or x.count == 0:
        return decline(planner, index, "it folds a constant or an empty tensor")
    cdef Folder *it = <Folder *>arena_take(planner.arena, 1, sizeof(Folder))
    if not it:
        return out_of_memory(planner.error)
    it.x, it.node, it.index = x, node, index
    it.job.dtype, it.job.target_size = x.dtype, tsr_dtype_size(node.dtype)
    it.job.is_sum, it.job.flip = kind == FOLD_SUM, -1 if kind in (FOLD_MIN, FOLD_ARGMIN) else 0
    if node.op == OP_REDUCE and not shape_reduce(it):  # smaller axes never make more runs
        return decline(planner, index, "the axes that it folds lie in three or more runs")
    it.job.index_bits = bit_length(it.job.columns) if finds_index(kind) else 0
    cdef int key_bits = bit_length(max(x.range.high, ~x.range.low)) + it.job.index_bits
    if key_bits > 63:
        return decline(planner, index, "a value and its index are wider than 64 bits together")
    cdef bint narrow = x.dtype != TSR_INT64 and key_bits <= 31 and fits_int32(node.range)
    it.kernel = narrow_kernels(planner.kernels).fold
    if not narrow:
        it.kernel = wide_kernels(planner.kernels).fold
    add_step(planner, open_step(run, it, it.kernel.name), &index, 1)
    return TSR_OK
