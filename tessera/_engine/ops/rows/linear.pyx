# A `linear` in two phases: the threads quantise its rows into shared scratch, and then multiply
# them with the weights, a band of rows by a strip of panels at a time.
from libc.stdint cimport INT8_MAX, int32_t, int64_t, uint16_t

from derived.operators cimport OP_LINEAR
from tessera._engine.base.abi cimport TSR_INT64, TSR_OK
from tessera._engine.base.arena cimport ALIGNMENT, arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.elements cimport convert_elements
from tessera._engine.base.host cimport pool_run
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node, is_source, last_extent
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, PlanStep, add_step, node_at, open_step, worker_scratch,
)
from tessera._engine.ops.rows.linear_kernels cimport (
    PANEL_COLUMNS, ROTATED_MULTIPLE, STRIP_COLUMNS, STRIP_PANELS, Linear, LinearKernel,
    LinearKernels, LinearPiece,
)
from tessera._engine.ops.rows.staging cimport (
    Staged, as_words_or_longs, place_of, read_staged, take_shared, unstage,
)


cdef enum:
    ROUND_BYTES = 1 << 24  # the most scratch for quantised rows; further rows wait their turn
    MOST_KEPT_BYTES = 1 << 21  # a strip that would take more is read in place by every tile
    BAND_BYTES = 3 << 16  # a band's quantised rows stay in the second-level cache
    MOST_BAND_ROWS = 384
    LEAST_BAND_ROWS = 24  # with fewer for each thread, the threads share out panels instead
    CHANNELS_PER_PART = 2048  # of quantising
    THREAD_PRODUCTS = 200000  # the least that repay another thread
    STREAMED_ROWS = 4  # fetching a weight takes as long as its products with this many rows

cdef struct LinearStep:
    Linear linear
    const LinearKernel *kernel
    Staged x, y
    int64_t round_rows
    bint keeps
    bint is_quantized  # the step before it leaves the same rows in shared scratch

cdef struct LinearRound:
    const LinearStep *step
    const Frame *frame
    const char *x
    char *y
    int64_t rows
    int64_t part_rows  # of quantising
    int64_t band_rows
    # Panels come in groups, one for each thread that shares a band. A group's strip i has its
    # panels i, i + strips, and so on.
    int64_t groups, group_panels, strips


cdef void quantize_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const LinearRound *it = <const LinearRound *>context
    cdef const Linear *linear = &it.step.linear
    cdef int64_t row
    if must_stop(it.frame.stop):
        return
    for row in range(part * it.part_rows, min((part + 1) * it.part_rows, it.rows)):
        it.step.kernel.quantize(linear, it.x + row * linear.width * linear.x_size,
                                it.frame.shared + row * linear.pitch,
                                <int32_t *>worker_scratch(it.frame, worker))


cdef void multiply_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const LinearRound *it = <const LinearRound *>context
    cdef const Linear *linear = &it.step.linear
    cdef int64_t first = part // it.strips % it.groups * it.group_panels
    cdef int64_t end = min(first + it.group_panels, ceil_div(linear.outputs, PANEL_COLUMNS))
    cdef int64_t row = part // it.strips // it.groups * it.band_rows
    cdef LinearPiece piece
    piece.strip.panel, piece.strip.spread = first + part % it.strips, it.strips
    if piece.strip.panel >= end or must_stop(it.frame.stop):
        return
    piece.strip.panels = ceil_div(end - piece.strip.panel, it.strips)
    piece.quantized = it.frame.shared + row * linear.pitch
    piece.y = it.y + row * linear.outputs * linear.y_size
    piece.rows = min(it.band_rows, it.rows - row)
    piece.kept = <char *>worker_scratch(it.frame, worker) if it.step.keeps else NULL
    it.step.kernel.multiply(linear, &piece)


cdef void cut_round(LinearRound *it, int threads) noexcept nogil:
    """Gives each thread the same number of parts, as far as that can be done."""
    cdef const Linear *linear = &it.step.linear
    cdef const LinearKernel *kernel = it.step.kernel
    cdef int64_t panels = ceil_div(linear.outputs, PANEL_COLUMNS)
    cdef int64_t most = BAND_BYTES // (linear.width * max(kernel.kept_size, 1))
    cdef int64_t bands = ceil_div(it.rows, clamp(most, LEAST_BAND_ROWS, MOST_BAND_ROWS))
    it.groups = 1
    if it.rows >= threads * LEAST_BAND_ROWS:
        bands = round_up(bands, threads)
    else:
        it.groups = min(threads, ceil_div(panels, STRIP_PANELS))
    it.band_rows = ceil_div(it.rows, bands)
    it.group_panels = ceil_div(panels, it.groups)
    it.strips = ceil_div(it.group_panels, STRIP_PANELS)
    it.part_rows = ceil_div(CHANNELS_PER_PART, linear.width)


cdef void run_round(LinearRound *it) noexcept nogil:
    cdef const Linear *linear = &it.step.linear
    cdef int64_t products = max(it.rows, STREAMED_ROWS) * linear.width * linear.outputs
    cdef int threads = clamp(products // THREAD_PRODUCTS, 1, it.frame.threads)
    cut_round(it, threads)
    if not it.step.is_quantized:
        pool_run(it.frame.threads, ceil_div(it.rows, it.part_rows), quantize_part, it)
    pool_run(threads, ceil_div(it.rows, it.band_rows) * it.groups * it.strips, multiply_part, it)


cdef void run_linear(const void *context, const Frame *frame) noexcept nogil:
    cdef const LinearStep *step = <const LinearStep *>context
    cdef const Linear *linear = &step.linear
    cdef int64_t left = frame.graph.nodes[step.y.node].count // linear.outputs
    cdef LinearRound it
    it.step, it.frame = step, frame
    it.x, it.y = <const char *>read_staged(frame, &step.x), <char *>place_of(frame, &step.y)
    while left and not must_stop(frame.stop):
        it.rows = min(left, step.round_rows)
        run_round(&it)
        it.x += it.rows * linear.width * linear.x_size
        it.y += it.rows * linear.outputs * linear.y_size
        left -= it.rows
    unstage(frame, &step.y)


cdef bint follows_its_like(const Planner *planner, int index) noexcept nogil:
    """Whether the step just before this `linear` quantises the same rows in the same way."""
    cdef const Node *node = node_at(planner, index)
    cdef int before = index - 1
    while before > 0 and is_source(node_at(planner, before)):
        before -= 1
    cdef const Node *other = node_at(planner, before)
    return (
        planner.slots[before].step.run == run_linear
        and other.operands[0] == node.operands[0]
        and other.attrs.linear.block == node.attrs.linear.block
        and other.attrs.linear.limit == node.attrs.linear.limit
    )


cdef int take_bias(Planner *planner, const Node *bias, Linear *linear) noexcept nogil:
    cdef int64_t count = round_up(bias.count, PANEL_COLUMNS)
    cdef int64_t *arranged = <int64_t *>arena_take(planner.arena, count, sizeof(int64_t))
    if not arranged:
        return out_of_memory(planner.error)
    convert_elements(arranged, TSR_INT64, bias.data, bias.dtype, bias.count)
    (<const LinearKernels *>planner.kernels.linear).arrange_bias(arranged, count)
    linear.bias = arranged
    return TSR_OK


cdef void describe(const Planner *planner, const Node *node, Linear *linear) noexcept nogil:
    linear.weights = <const char *>node_at(planner, node.operands[1]).data
    linear.scales = <const uint16_t *>node_at(planner, node.operands[2]).data
    linear.width = last_extent(node_at(planner, node.operands[0]))
    linear.outputs = last_extent(node)
    linear.block, linear.limit = node.attrs.linear.block, node.attrs.linear.limit
    linear.low, linear.high = node.attrs.linear.low, node.attrs.linear.high
    linear.shift = node.attrs.linear.shift


cdef int plan_linear(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_LINEAR:
        return TSR_OK
    cdef LinearStep *it = <LinearStep *>arena_take(planner.arena, 1, sizeof(LinearStep))
    if not it:
        return out_of_memory(planner.error)
    cdef const LinearKernels *kernels = <const LinearKernels *>planner.kernels.linear
    cdef Linear *linear = &it.linear
    describe(planner, node, linear)
    it.kernel = kernels.bytes if kernels.bytes and linear.limit <= INT8_MAX else kernels.pairs
    cdef PlanStep step = open_step(run_linear, it, it.kernel.name)
    cdef int64_t channels = round_up(linear.width, ROTATED_MULTIPLE)
    cdef int64_t rows = node.count // linear.outputs
    cdef int64_t kept = round_up(linear.width, 4) * STRIP_COLUMNS * it.kernel.kept_size
    linear.pitch = ALIGNMENT + channels * it.kernel.row_size  # odd in lines, so rows share no set
    it.round_rows = clamp(ROUND_BYTES // linear.pitch, 1, rows)
    it.keeps = rows > it.kernel.tile_rows and 0 < kept <= MOST_KEPT_BYTES
    it.is_quantized = it.round_rows == rows and follows_its_like(planner, index)
    take_shared(&step, it.round_rows * linear.pitch)
    it.x = as_words_or_longs(planner, &step, node.operands[0])
    it.y = as_words_or_longs(planner, &step, index)
    linear.x_size, linear.y_size = it.x.size, it.y.size
    step.scratch_bytes = max(channels * <int64_t>sizeof(int32_t), kept if it.keeps else 0)
    add_step(planner, step, &index, 1)
    if node.operand_count > 3:
        return take_bias(planner, node_at(planner, node.operands[3]), linear)
    return TSR_OK
