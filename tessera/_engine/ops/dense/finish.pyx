from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_dtype_size
from tessera._engine.base.arena cimport arena_take
from tessera._engine.base.checked cimport (
    Range, ceil_div, checked_mul, clamp, fits_int32, magnitude, only, range_add, range_magnitude,
    range_scale, range_sub, span, within,
)
from tessera._engine.base.elements cimport dtype_range, load
from tessera._engine.base.rounding cimport (
    ROUND_DOUBLE, ROUND_FLOOR, ROUND_HALF_AWAY, ROUND_HALF_EVEN, ROUND_TRUNC,
)
from tessera._engine.ops.dense.kernels cimport (
    BYTE_ROWS, FINISH_GENERAL, FINISH_PLAIN, FINISH_SIGNED, FORM_WIDE, Finish, GENERAL_ROWS,
    ROW_AWAY, ROW_EVEN, ROW_FACTOR, ROW_HALF, ROW_LIFT, ROW_MULTIPLIER, ROW_NEGATIVE, ROW_OFFSET,
    ROW_PLACES, ROW_ROUND, ROW_SHIFT, ROW_START,
)
from tessera._engine.ops.dense.layer cimport Layer, Problem, Scaling
from tessera._engine.ops.graph cimport (
    Graph, Node, OP_CONSTANT, OP_RESCALE, RescaleAttrs, channel_range, last_extent, operand,
)


cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t value)

cdef struct Channel:
    # n = sum * multiplier and y = (n + half + (n < 0) * negative + (n >> shift & even)) >> shift
    Range sums  # less `zero`
    int64_t zero, multiplier, shift, half, negative, even
    bint overflow


cdef bint ties_matter(const Channel *channel, Range kept) noexcept nogil:
    """Whether a quotient in `kept` can end in a half. The least is odd(multiplier) / 2."""
    if channel.multiplier == 0:
        return False
    cdef int zeros = trailing_zeros(channel.multiplier)
    if zeros >= channel.shift or range_magnitude(channel.sums) >> (channel.shift - 1 - zeros) == 0:
        return False
    return magnitude(channel.multiplier) >> zeros >> 1 <= range_magnitude(kept)


cdef void choose_offsets(Channel *channel, int rounding, Range products, Range kept) noexcept nogil:
    """ROUND-1 to ROUND-6 as offsets. Quotients outside `kept` are clamped, however they round."""
    if channel.shift == 0 or rounding == ROUND_FLOOR:
        return
    if rounding == ROUND_TRUNC:
        channel.negative = (<int64_t>1 << channel.shift) - 1
    else:
        channel.half = <int64_t>1 << (channel.shift - 1)
    if rounding == ROUND_DOUBLE and channel.shift > 31:
        channel.half += <int64_t>1 << 30
        channel.negative = -(<int64_t>1 << 31)
    elif rounding == ROUND_HALF_AWAY and ties_matter(channel, kept):
        channel.negative = -1
    elif rounding == ROUND_HALF_EVEN and ties_matter(channel, kept):
        channel.half -= 1
        channel.even = 1
    if products.low >= 0 or kept.low >= 0:  # a negative product never rounds to more than 0
        channel.negative = 0
    elif products.high < 0:
        channel.half += channel.negative
        channel.negative = 0


cdef int64_t per_channel(const Node *node, int64_t index) noexcept nogil:
    return load(node.data, node.dtype, index if node.count > 1 else 0)


cdef Range stored_range(const Node *rescale) noexcept nogil:
    """The certificate proves that clamping to the result's type as well changes nothing."""
    cdef const RescaleAttrs *attrs = <const RescaleAttrs *>rescale.attrs
    cdef Range held = dtype_range(rescale.dtype)
    return span(clamp(attrs.low, held.low, held.high), clamp(attrs.high, held.low, held.high))


cdef Channel read_channel(
    const Graph *graph, const Node *sums, const Node *rescale, int64_t index
) noexcept nogil:
    cdef Channel channel
    channel.sums, channel.multiplier, channel.overflow = channel_range(sums, index), 1, False
    channel.zero = channel.shift = channel.half = channel.negative = channel.even = 0
    if rescale == NULL:
        return channel
    cdef const RescaleAttrs *attrs = <const RescaleAttrs *>rescale.attrs
    channel.zero = attrs.x_zero
    channel.sums = range_sub(channel.sums, only(attrs.x_zero), &channel.overflow)
    channel.multiplier = per_channel(operand(graph, rescale, 1), index)
    channel.shift = per_channel(operand(graph, rescale, 2), index)
    cdef bint unbounded = False
    cdef Range kept = range_sub(stored_range(rescale), only(attrs.y_zero), &unbounded)
    cdef Range products = range_scale(channel.sums, channel.multiplier, &channel.overflow)
    choose_offsets(&channel, attrs.rounding, products, products if unbounded else kept)
    cdef Range rounded = range_add(
        products, span(0, channel.half + max(channel.negative, 0) + channel.even), &channel.overflow
    )
    range_add(span(rounded.low >> channel.shift, rounded.high >> channel.shift),
              only(attrs.y_zero), &channel.overflow)
    return channel


cdef bint is_per_channel(const Node *node, int64_t channels) noexcept nogil:
    return node.op == OP_CONSTANT and (
        node.count == 1 or node.count == channels and last_extent(node) == channels
    )


cdef bint dense_can_fuse(const Graph *graph, const Node *sums, const Node *rescale) noexcept nogil:
    cdef int64_t index, channels = last_extent(sums)
    if rescale.op != OP_RESCALE or operand(graph, rescale, 0) != sums:
        return False
    for index in range(1, 3):
        if not is_per_channel(operand(graph, rescale, index), channels):
            return False
    for index in range(channels):
        if read_channel(graph, sums, rescale, index).overflow:
            return False
    return True


cdef int scale_to_bytes(Channel *channel, Scaling *scaling) noexcept nogil:
    """Scales the quotient until its shift is 32 or more. Returns the simplest kind that serves."""
    if channel.even or not fits_int32(channel.sums) or magnitude(channel.multiplier) > INT32_MAX:
        return FINISH_GENERAL
    if channel.negative and (channel.negative != -(<int64_t>1 << 31) or channel.multiplier < 0):
        return FINISH_GENERAL
    cdef int raised = 1 if channel.negative else max(32 - channel.shift, 0)
    cdef int lift = raised
    cdef int64_t multiplier = channel.multiplier
    while lift and magnitude(2 * multiplier) <= INT32_MAX:
        multiplier, lift = 2 * multiplier, lift - 1
    cdef bint overflow = False
    cdef Range lifted = range_scale(channel.sums, <int64_t>1 << lift, &overflow)
    scaling.field[ROW_ROUND] = checked_mul(channel.half, <int64_t>1 << raised, &overflow)
    range_add(range_scale(lifted, multiplier, &overflow), only(scaling.field[ROW_ROUND]), &overflow)
    if overflow or lift > 31 or not fits_int32(lifted):
        return FINISH_GENERAL
    scaling.field[ROW_MULTIPLIER], scaling.field[ROW_LIFT] = multiplier, lift
    scaling.field[ROW_SHIFT] = channel.shift + raised - 32
    scaling.field[ROW_AWAY] = -1 if channel.negative else 0
    return FINISH_SIGNED if lift or channel.negative else FINISH_PLAIN


cdef int plan_bytes(const Graph *graph, Problem *problem) noexcept nogil:
    """Fills the scalings for equation (1) or (2), unless it returns FINISH_GENERAL."""
    cdef Finish *finish = &problem.layer.finish
    cdef int64_t index, zero = finish.zero - finish.low
    cdef int kind = FINISH_PLAIN
    cdef Channel channel
    cdef Scaling *scaling
    cdef Range results
    for index in range(problem.layer.outputs):
        scaling, results = &problem.scalings[index], channel_range(problem.rescale, index)
        if results.low == results.high:  # its sums may be anything
            scaling.field[ROW_ROUND] = (results.low - finish.zero) * (<int64_t>1 << 32)
            continue
        channel = read_channel(graph, problem.sums, problem.rescale, index)
        scaling.field[ROW_START] = -<uint64_t>channel.zero
        kind = max(kind, scale_to_bytes(&channel, scaling))
        if magnitude(zero) >> max(28 - scaling.field[ROW_SHIFT], 0):  # too large to join ROUND
            kind = max(kind, FINISH_SIGNED)
    if kind == FINISH_PLAIN and zero:
        for scaling in problem.scalings[:problem.layer.outputs]:
            scaling.field[ROW_ROUND] += zero * (<int64_t>1 << (32 + scaling.field[ROW_SHIFT]))
    if kind != FINISH_GENERAL:
        finish.zero = zero
    return kind


cdef void plan_general(const Graph *graph, Problem *problem) noexcept nogil:
    """A 32-bit sum is kept less a base, so that only the width of its range has to fit."""
    cdef Channel channel
    cdef int64_t *field
    cdef int64_t index
    cdef uint64_t base
    for index in range(problem.layer.outputs):
        channel = read_channel(graph, problem.sums, problem.rescale, index)
        field, base = problem.scalings[index].field, <uint64_t>channel.sums.low + INT32_MAX + 1
        field[ROW_START], field[ROW_OFFSET] = -(base + <uint64_t>channel.zero), base
        field[ROW_FACTOR], field[ROW_PLACES] = channel.multiplier, channel.shift
        field[ROW_HALF], field[ROW_NEGATIVE] = channel.half, channel.negative
        field[ROW_EVEN] = channel.even


cdef bint dense_plan_finish(const Graph *graph, Problem *problem) noexcept nogil:
    cdef Finish *finish = &problem.layer.finish
    cdef const Node *result = problem.rescale if problem.rescale else problem.sums
    cdef Range stored = stored_range(result) if problem.rescale else dtype_range(result.dtype)
    problem.scalings = <Scaling *>arena_take(
        &problem.temporary, problem.layer.outputs, sizeof(Scaling)
    )
    if problem.scalings == NULL:
        return False
    finish.kind, finish.size = FINISH_GENERAL, tsr_dtype_size(result.dtype)
    finish.low, finish.high = stored.low, stored.high
    finish.zero = (<const RescaleAttrs *>result.attrs).y_zero if problem.rescale else 0
    if (problem.rescale and finish.size == 1 and problem.layer.source.staging.form != FORM_WIDE
            and within(only(finish.zero), span(-65536, 65536))):
        finish.kind = plan_bytes(graph, problem)
    if finish.kind == FINISH_GENERAL:
        plan_general(graph, problem)
    return True


cdef void place_constants(
    const Layer *layer, int32_t *rows, int pitch, int column, const int64_t *field
) noexcept nogil:
    cdef int row, lanes = layer.kernels.lanes, lane = column % lanes
    if layer.finish.kind == FINISH_GENERAL:
        for row in range(ROW_OFFSET, GENERAL_ROWS, 2):
            (<int64_t *>&rows[row * pitch])[column] = field[row]
        return
    rows[ROW_MULTIPLIER * pitch + column] = <int32_t>field[ROW_MULTIPLIER]
    for row in range(ROW_SHIFT, BYTE_ROWS):
        rows[row * pitch + column] = <int32_t>field[row]
    if layer.kernels.by_parity:
        column += lane // 2 + lane % 2 * (lanes // 2) - lane
    (<int64_t *>&rows[ROW_ROUND * pitch])[column] = field[ROW_ROUND]


cdef const char *dense_pack_constants(
    const Problem *problem, int64_t first, int columns, const uint64_t *totals
) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int column, pitch = ceil_div(columns, layer.kernels.lanes) * layer.kernels.lanes
    cdef int count = GENERAL_ROWS if layer.finish.kind == FINISH_GENERAL else BYTE_ROWS
    cdef int32_t *rows = <int32_t *>arena_take(problem.arena, count * pitch, sizeof(int32_t))
    cdef Scaling scaling
    cdef int64_t index
    cdef uint64_t start
    for column in range(columns if rows else 0):
        index = (first + column) % layer.outputs
        scaling = problem.scalings[index]
        start = scaling.field[ROW_START]
        if problem.bias:
            start += per_channel(problem.bias, index)
        if totals:
            start += totals[column] * (<uint64_t>layer.source.staging.center - problem.x_zero)
        if layer.source.staging.form == FORM_WIDE:
            scaling.field[ROW_OFFSET] = start + scaling.field[ROW_OFFSET]
        rows[ROW_START * pitch + column] = <int32_t>start
        place_constants(layer, rows, pitch, column, scaling.field)
    return <const char *>rows
