from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from derived.operators cimport OP_CONSTANT, OP_RESCALE, RescaleAttrs
from derived.roundings cimport (
    ROUND_DOUBLE, ROUND_FLOOR, ROUND_HALF_AWAY, ROUND_HALF_EVEN, ROUND_TRUNC,
)
from tessera._engine.base.abi cimport tsr_dtype_size
from tessera._engine.base.arena cimport arena_take
from tessera._engine.base.checked cimport (
    Range, checked_mul, clamp, fits_int32, magnitude, only, range_add, range_magnitude, range_scale,
    range_sub, round_up, span,
)
from tessera._engine.base.elements cimport dtype_range, load
from tessera._engine.ops.dense.kernels cimport (
    FINISH_FLOAT, FINISH_FLOAT_SIGNED, FINISH_GENERAL, FINISH_PLAIN, FINISH_SIGNED, FLOAT_ROWS,
    FORM_WIDE, GENERAL_ROWS, INTEGER_ROWS, ROW_AWAY, ROW_BASE, ROW_BELOW, ROW_COARSE, ROW_EVEN,
    ROW_FACTOR, ROW_FINE, ROW_HALF, ROW_LIFT, ROW_MULTIPLIER, ROW_NEGATIVE, ROW_OFFSET, ROW_PLACES,
    ROW_ROUND, ROW_SHIFT, ROW_START, DenseKernels, Finish,
)
from tessera._engine.ops.dense.layer cimport Layer, Problem, Scaling
from tessera._engine.ops.graph cimport Graph, Node, channel_range, last_extent, operand


cdef extern from * nogil:
    int trailing_zeros "__builtin_ctzll"(uint64_t value)

cdef enum:
    MAX_ZERO = 65536  # of the result, where it is added in 32 bits

cdef struct ChannelRescale:
    # n = sum * multiplier, and y = (n + half + (n >> shift & even)) >> shift, where a negative n
    # also adds `negative`
    Range sums  # less `zero`
    int64_t zero, multiplier, shift, half, negative, even
    bint overflow


cdef bint ties_matter(const ChannelRescale *channel, Range kept) noexcept nogil:
    """Whether a quotient in `kept` can end in a half. The least is odd(multiplier) / 2."""
    if channel.multiplier == 0:
        return False
    cdef int zeros = trailing_zeros(channel.multiplier)
    if zeros >= channel.shift or range_magnitude(channel.sums) >> (channel.shift - 1 - zeros) == 0:
        return False
    return magnitude(channel.multiplier) >> zeros >> 1 <= range_magnitude(kept)


cdef void choose_offsets(
    ChannelRescale *channel, int rounding, Range products, Range kept
) noexcept nogil:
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
    cdef const RescaleAttrs *attrs = &rescale.attrs.rescale
    cdef Range held = dtype_range(rescale.dtype)
    return span(clamp(attrs.low, held.low, held.high), clamp(attrs.high, held.low, held.high))


cdef ChannelRescale read_channel(
    const Graph *graph, const Node *sums, const Node *rescale, int64_t index
) noexcept nogil:
    cdef ChannelRescale channel
    channel.sums, channel.multiplier, channel.overflow = channel_range(sums, index), 1, False
    channel.zero = channel.shift = channel.half = channel.negative = channel.even = 0
    if rescale == NULL:
        return channel
    cdef const RescaleAttrs *attrs = &rescale.attrs.rescale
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


cdef int scale_in_integers(ChannelRescale *channel, Scaling *scaling) noexcept nogil:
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


cdef int64_t float_bits(int64_t numerator, int shift, bint *inexact) noexcept nogil:
    """numerator / 2**shift as a float32."""
    cdef float value = <float>numerator / <float>(<int64_t>1 << shift)
    cdef int32_t bits = 0
    memcpy(&bits, &value, sizeof(bits))
    inexact[0] |= numerator != 0 and magnitude(numerator) >> trailing_zeros(numerator) >> 24 != 0
    return bits


cdef int scale_in_floats(
    const ChannelRescale *channel, int64_t zero, Scaling *scaling
) noexcept nogil:
    """Equations (3) and (4), where they are exact up to the sums at which results saturate."""
    if channel.even or channel.multiplier <= 0 or channel.shift > 48:
        return FINISH_GENERAL
    cdef int64_t fine = channel.multiplier & 0xffffff
    cdef double unit = <int64_t>1 << channel.shift, largest = range_magnitude(channel.sums)
    cdef double reach = min(largest, (258 + magnitude(zero)) * unit / channel.multiplier + 1)
    cdef bint inexact = not fits_int32(channel.sums) or largest * channel.multiplier > 2**30 * unit
    scaling.field[ROW_FINE] = float_bits(fine, channel.shift, &inexact)
    scaling.field[ROW_COARSE] = float_bits(channel.multiplier - fine, channel.shift, &inexact)
    scaling.field[ROW_BASE] = float_bits(channel.half, channel.shift, &inexact)
    scaling.field[ROW_BELOW] = float_bits(channel.half + channel.negative, channel.shift, &inexact)
    cdef double rest = reach * fine + channel.half + max(channel.negative, 0) + 1
    if inexact or reach >= 2**24 or rest >= min(unit, 2**24) * 2**24:
        return FINISH_GENERAL
    return FINISH_FLOAT_SIGNED if channel.negative or zero else FINISH_FLOAT


cdef int serving_both(int a, int b) noexcept nogil:
    """Of two kinds that both work in integers, or both in floats."""
    if a == FINISH_GENERAL or b == FINISH_GENERAL:
        return FINISH_GENERAL
    return b if a in (FINISH_PLAIN, FINISH_FLOAT) else a


cdef int plan_floats(const Graph *graph, Problem *problem) noexcept nogil:
    """Fills the scalings for equation (3) or (4), unless it returns FINISH_GENERAL."""
    cdef Finish *finish = &problem.layer.finish
    cdef int64_t index, zero = finish.zero - finish.low
    cdef int kind = FINISH_FLOAT_SIGNED if zero else FINISH_FLOAT
    cdef bint inexact = False
    cdef ChannelRescale channel
    cdef Scaling *scaling
    cdef Range results
    for index in range(problem.layer.outputs):
        scaling, results = &problem.scalings[index], channel_range(problem.rescale, index)
        if results.low == results.high:  # its sums may be anything
            scaling.field[ROW_BASE] = float_bits(results.low - finish.zero, 0, &inexact)
            scaling.field[ROW_BELOW] = scaling.field[ROW_BASE]
            continue
        channel = read_channel(graph, problem.sums, problem.rescale, index)
        scaling.field[ROW_START] = -<uint64_t>channel.zero
        kind = serving_both(kind, scale_in_floats(&channel, zero, scaling))
    return kind


cdef int plan_integers(const Graph *graph, Problem *problem) noexcept nogil:
    """Fills the scalings for equation (1) or (2), unless it returns FINISH_GENERAL."""
    cdef Finish *finish = &problem.layer.finish
    cdef int64_t index, zero = finish.zero - finish.low
    cdef int kind = FINISH_PLAIN if finish.size == 1 else FINISH_SIGNED
    cdef ChannelRescale channel
    cdef Scaling *scaling
    cdef Range results
    memset(problem.scalings, 0, problem.layer.outputs * sizeof(Scaling))
    for index in range(problem.layer.outputs):
        scaling, results = &problem.scalings[index], channel_range(problem.rescale, index)
        if results.low == results.high and finish.size < 4:
            scaling.field[ROW_ROUND] = (results.low - finish.zero) * (<int64_t>1 << 32)
            continue
        channel = read_channel(graph, problem.sums, problem.rescale, index)
        scaling.field[ROW_START] = -<uint64_t>channel.zero
        kind = serving_both(kind, scale_in_integers(&channel, scaling))
        if kind == FINISH_PLAIN and magnitude(zero) >> max(28 - scaling.field[ROW_SHIFT], 0):
            kind = FINISH_SIGNED  # too large to join ROUND
    if kind == FINISH_PLAIN:
        for scaling in problem.scalings[:problem.layer.outputs]:
            scaling.field[ROW_ROUND] += zero * (<int64_t>1 << (32 + scaling.field[ROW_SHIFT]))
    return kind


cdef void plan_general(const Graph *graph, Problem *problem) noexcept nogil:
    """A 32-bit sum is kept less a base, so that only the width of its range has to fit."""
    cdef ChannelRescale channel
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
        problem.layer.finish.multiplies |= channel.multiplier != 1
        problem.layer.finish.looks_at_ties |= channel.negative != 0 or channel.even != 0


cdef bint dense_plan_finish(const Graph *graph, Problem *problem) noexcept nogil:
    cdef Finish *finish = &problem.layer.finish
    cdef const DenseKernels *kernels = problem.layer.kernels
    cdef const Node *result = problem.rescale if problem.rescale else problem.sums
    cdef Range stored = stored_range(result) if problem.rescale else dtype_range(result.dtype)
    problem.scalings = <Scaling *>arena_take(
        &problem.temporary, problem.layer.outputs, sizeof(Scaling)
    )
    if problem.scalings == NULL:
        return False
    finish.kind, finish.size = FINISH_GENERAL, tsr_dtype_size(result.dtype)
    finish.low, finish.high = stored.low, stored.high
    finish.zero = result.attrs.rescale.y_zero if problem.rescale else 0
    if (problem.rescale and problem.layer.source.staging.form != FORM_WIDE and finish.size <= 4
            and fits_int32(stored) and magnitude(finish.zero) <= MAX_ZERO):
        if finish.size == 1 and kernels.has_floats and kernels.has_floats():
            finish.kind = plan_floats(graph, problem)
        if finish.kind == FINISH_GENERAL:
            finish.kind = plan_integers(graph, problem)
    if finish.kind == FINISH_GENERAL:
        plan_general(graph, problem)
    elif finish.size == 1:
        finish.zero -= finish.low
    return True


cdef int row_count(int kind) noexcept nogil:
    if kind == FINISH_GENERAL:
        return GENERAL_ROWS
    if kind in (FINISH_PLAIN, FINISH_SIGNED):
        return ROW_LIFT if kind == FINISH_PLAIN else INTEGER_ROWS
    return ROW_BELOW if kind == FINISH_FLOAT else FLOAT_ROWS


cdef void place_constants(
    const Layer *layer, int32_t *rows, int pitch, int column, const int64_t *field
) noexcept nogil:
    cdef int row, kind = layer.finish.kind, lanes = layer.kernels.lanes, lane = column % lanes
    if kind == FINISH_GENERAL:
        for row in range(ROW_OFFSET, GENERAL_ROWS, 2):
            (<int64_t *>&rows[row * pitch])[column] = field[row]
        return
    if kind in (FINISH_FLOAT, FINISH_FLOAT_SIGNED):
        for row in range(ROW_FINE, row_count(kind)):
            rows[row * pitch + column] = <int32_t>field[row]
        return
    rows[ROW_MULTIPLIER * pitch + column] = <int32_t>field[ROW_MULTIPLIER]
    for row in range(ROW_SHIFT, row_count(kind)):
        rows[row * pitch + column] = <int32_t>field[row]
    if layer.kernels.by_parity:
        column += lane // 2 + lane % 2 * (lanes // 2) - lane
    (<int64_t *>&rows[ROW_ROUND * pitch])[column] = field[ROW_ROUND]


cdef size_t dense_constant_bytes(const Layer *layer, int columns) noexcept nogil:
    return 4 * row_count(layer.finish.kind) * round_up(columns, layer.kernels.lanes)


cdef void dense_pack_constants(
    const Problem *problem, int64_t first, int columns, const uint64_t *totals, char *target
) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int column, pitch = round_up(columns, layer.kernels.lanes)
    cdef Scaling scaling
    cdef int64_t index
    cdef uint64_t start
    for column in range(columns):
        index = (first + column) % layer.outputs
        scaling = problem.scalings[index]
        start = scaling.field[ROW_START]
        if problem.bias:
            start += per_channel(problem.bias, index)
        if totals:
            start += totals[column] * (<uint64_t>layer.source.staging.center - problem.x_zero)
        if layer.source.staging.form == FORM_WIDE:
            scaling.field[ROW_OFFSET] = start + scaling.field[ROW_OFFSET]
        (<int32_t *>target)[ROW_START * pitch + column] = <int32_t>start
        place_constants(layer, <int32_t *>target, pitch, column, scaling.field)
