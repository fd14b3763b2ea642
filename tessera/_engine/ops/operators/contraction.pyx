# Convolution, transposed convolution and matmul.
from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memset

from derived.operators cimport OP_CONSTANT, OP_CONV, OP_CONV_TRANSPOSE, ConvAttrs, MatmulAttrs
from tessera._engine.base.abi cimport TSR_MAX_RANK, TSR_OK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport (
    Range, bit_length, ceil_div, gcd, hull, only, range_add, range_magnitude, range_mul, range_sub,
    span,
)
from tessera._engine.base.elements cimport load, store
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.extents cimport has_open_channels, least_size
from tessera._engine.ops.graph cimport (
    Graph, Node, broadcast_strides, channel_range, last_extent, next_index, offset_of, operand,
)
from tessera._engine.ops.operators.operator cimport (
    Bound, Definition, Proof, broadcast_into, define_sums, expect_between, expect_fixed,
    expect_fixed_operands, expect_open_broadcast, expect_rank, expect_same_axes, expect_shape,
    operand_range,
)
from tessera._engine.ops.operators.products cimport (
    PRODUCT_BITS, TILE_COLUMNS, Factors, Sum, Terms, centred, sum_columns, sum_small,
)
from tessera._engine.ops.operators.window cimport (
    check_open_window, is_padded, slide_window, tap_position,
)

# ---- Validation ----


cdef int check_bias(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    if node.operand_count < 3:
        return TSR_OK
    cdef const Node *bias = operand(g, node, 2)
    if bias.rank != 1 or bias.count != last_extent(node):
        return fail(error, TSR_SHAPE_MISMATCH, "needs a bias of shape [%jd], not %s",
                    last_extent(node), shape_text(bias.shape, bias.rank).text)
    return TSR_OK


cdef int check_conv(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const ConvAttrs *attrs = &node.attrs.conv
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *w = operand(g, node, 1)
    cdef int64_t[4] shape = [x.shape[0], x.shape[1], x.shape[2], w.shape[0]]
    cdef int status = (
        expect_rank(x, 4, "an input", error)
        or expect_rank(w, 4, "weights", error)
        or expect_between(attrs.groups, 1, INT32_MAX, "groups", error)
    )
    if status:
        return status
    if w.shape[3] * attrs.groups != x.shape[3] or w.shape[0] % attrs.groups:
        return fail(error, TSR_SHAPE_MISMATCH, "cannot apply weights %s to %jd channels with "
                    "groups = %jd", shape_text(w.shape, 4).text, x.shape[3], attrs.groups)
    return (
        slide_window(&attrs.window, &w.shape[1], node.op == OP_CONV_TRANSPOSE, &shape[1], error)
        or expect_shape(node, shape, 4, error)
        or check_bias(g, node, error)
    )


cdef int check_matmul(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *a = operand(g, node, 0)
    cdef const Node *b = operand(g, node, 1)
    if a.rank < 2 or b.rank < 2 or last_extent(a) != b.shape[b.rank - 2]:
        return fail(error, TSR_SHAPE_MISMATCH, "cannot multiply %s by %s",
                    shape_text(a.shape, a.rank).text, shape_text(b.shape, b.rank).text)
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int rank = max(a.rank, b.rank), axis
    for axis in range(rank - 2):
        shape[axis] = 1
    shape[rank - 2], shape[rank - 1] = a.shape[a.rank - 2], last_extent(b)
    return (
        broadcast_into(shape, rank - 2, a, a.rank - 2, error)
        or broadcast_into(shape, rank - 2, b, b.rank - 2, error)
        or expect_shape(node, shape, rank, error)
        or check_bias(g, node, error)
    )


cdef int check_open_conv(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (
        expect_fixed(g, operand(g, node, 0), 3, error)
        or expect_fixed(g, node, 3, error)
        or expect_fixed_operands(g, node, 1, error)
        or check_open_window(g, node, &node.attrs.conv.window, &operand(g, node, 1).shape[1], error)
    )


cdef int check_open_matmul(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *a = operand(g, node, 0)
    cdef const Node *b = operand(g, node, 1)
    cdef int status = (
        expect_same_axes(g, a, a.rank - 1, b, b.rank - 2, 1, error)
        or expect_open_broadcast(g, node, a, a.rank - 2, error)
        or expect_open_broadcast(g, node, b, b.rank - 2, error)
        or expect_same_axes(g, a, a.rank - 2, node, node.rank - 2, 1, error)
        or expect_same_axes(g, b, b.rank - 1, node, node.rank - 1, 1, error)
    )
    if status or node.operand_count < 3:
        return status
    return expect_same_axes(g, operand(g, node, 2), 0, node, node.rank - 1, 1, error)

# ---- The certificate ----


cdef inline void add_term(Sum *sum, Range term, bint *overflow) noexcept nogil:
    sum.total = range_add(sum.total, term, overflow)
    sum.partial = range_add(sum.partial, span(min(term.low, 0), max(term.high, 0)), overflow)


cdef Sum start_sum(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Sum sum
    sum.total = sum.partial = only(0)
    if node.operand_count == 3:
        add_term(&sum, operand_range(proof, node, 2, channel), &proof.overflow)
    return sum


cdef Sum sum_checked(const Factors *f, const Terms *run, bint *overflow) noexcept nogil:
    cdef Range w = span(f.computed_w.low - f.w_zero, f.computed_w.high - f.w_zero)
    cdef Sum sum = Sum(only(0), only(0))
    cdef int64_t i
    for i in range(run.count):
        if f.w.op == OP_CONSTANT:
            w = only(load(f.w.data, f.w.dtype, run.first_weight + i * run.weight_step) - f.w_zero)
        add_term(&sum, range_mul(centred(f, run, i), w, overflow), overflow)
    return sum


cdef bint are_small(const Factors *f, int64_t count, bint *overflow) noexcept nogil:
    """Whether the weights are constant, and `count` products are far from overflowing."""
    cdef Range x = range_sub(f.x.range, only(f.x_zero), overflow)
    cdef Range w = range_sub(f.w.range, only(f.w_zero), overflow)
    cdef int bits = bit_length(range_magnitude(x)) + bit_length(range_magnitude(w))
    return f.w.op == OP_CONSTANT and not overflow[0] and bits + bit_length(count) <= PRODUCT_BITS


cdef Sum add_sums(Proof *proof, Sum sum, Sum more) noexcept nogil:
    return Sum(range_add(sum.total, more.total, &proof.overflow),
               range_add(sum.partial, more.partial, &proof.overflow))


cdef Sum add_products(
    Proof *proof, Sum sum, const Factors *f, int64_t first_channel, int64_t count,
    int64_t first_weight, int64_t weight_step,
) noexcept nogil:
    """Adds `count` channels of x, each times its weight."""
    cdef const Range *channels = f.x.ranges + first_channel if f.x.channels > 1 else &f.x.range
    cdef Terms run = Terms(channels, 1 if f.x.channels > 1 else 0, count, first_weight, weight_step)
    cdef bint small = are_small(f, count, &proof.overflow)
    cdef Sum more
    proof.work += count + 1
    if proof.overflow:  # otherwise each x and w less its zero fits
        return sum
    more = sum_small(f, &run) if small else sum_checked(f, &run, &proof.overflow)
    return add_sums(proof, sum, more)


cdef Range finish_sum(Proof *proof, Sum sum) noexcept nogil:
    proof.partial = hull(proof.partial, sum.partial)
    return sum.total


cdef Range bound_each(Proof *proof, const Node *node, Bound bound) noexcept nogil:
    cdef Range result = bound(proof, node, 0)
    cdef int64_t channel
    for channel in range(1, last_extent(node)):
        result = hull(result, bound(proof, node, channel))
    return result


cdef Range bound_conv(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    """Taps `period` apart meet in one output: all of them, unless the convolution is transposed."""
    if channel < 0:
        return bound_each(proof, node, bound_conv)
    cdef const ConvAttrs *attrs = &node.attrs.conv
    cdef Factors f
    f.x, f.w = operand(proof.graph, node, 0), operand(proof.graph, node, 1)
    f.x_zero, f.w_zero, f.computed_w = attrs.x_zero, attrs.w_zero, f.w.range
    f.optional = node.op == OP_CONV_TRANSPOSE or is_padded(&attrs.window)
    cdef int64_t rows = f.w.shape[1], columns = f.w.shape[2], depth = f.w.shape[3]
    cdef int64_t first = channel // (f.w.shape[0] // attrs.groups) * depth
    cdef int64_t[2] period = [1, 1]
    cdef int axis
    if node.op == OP_CONV_TRANSPOSE:
        for axis in range(2):
            period[axis] = attrs.window.stride[axis]
            period[axis] //= gcd(period[axis], attrs.window.dilation[axis])
    cdef Sum start = start_sum(proof, node, channel), sum
    cdef Range result = finish_sum(proof, start), total
    cdef int64_t u0, v0, u, v
    if depth == 0:
        return result
    for u0 in range(min(period[0], rows)):
        for v0 in range(min(period[1], columns)):
            sum, u = start, u0
            while u < rows:
                v = v0
                while v < columns:
                    sum = add_products(proof, sum, &f, first, depth,
                                       ((channel * rows + u) * columns + v) * depth, 1)
                    v += period[1]
                u += period[0]
            total = finish_sum(proof, sum)
            result = hull(result, total) if u0 or v0 else total
    return result


cdef Range bound_open_sum(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    """A matmul whose summed axis is open has no constant operand, so all its terms are alike."""
    cdef const Node *a = operand(proof.graph, node, 0)
    cdef bint *overflow = &proof.overflow
    cdef Range terms = span(least_size(proof.graph, a, a.rank - 1), last_extent(a))
    cdef Range term = range_mul(
        range_sub(a.range, only(node.attrs.matmul.a_zero), overflow),
        range_sub(operand_range(proof, node, 1, channel), only(node.attrs.matmul.b_zero), overflow),
        overflow,
    )
    cdef Sum sum = start_sum(proof, node, channel)
    add_term(&sum, range_mul(term, terms, overflow), overflow)
    return finish_sum(proof, sum)


cdef Range bound_tile(
    Proof *proof, const Node *node, const Factors *f, int64_t first, Range *ranges
) noexcept nogil:
    """Fills `ranges` for the tile of channels that starts at `first`, and returns their hull."""
    cdef Sum sums[TILE_COLUMNS]
    cdef int64_t depth = last_extent(f.x), width = last_extent(f.w), batch, i
    cdef int64_t columns = min(width - first, <int64_t>TILE_COLUMNS)
    cdef Range total, whole = only(0)
    for batch in range(f.w.count // (depth * width)):
        sum_columns(f, batch * depth * width + first, columns, sums)
        proof.work += columns * (depth + 1)
        for i in range(columns):
            total = finish_sum(proof, add_sums(proof, start_sum(proof, node, first + i), sums[i]))
            ranges[i] = hull(ranges[i], total) if batch else total
            whole = hull(whole, total) if batch or i else total
    return whole


cdef Range bound_by_tiles(
    Proof *proof, const Node *node, const Factors *f, int64_t channel
) noexcept nogil:
    """The first channel of a tile finds the ranges of the others too."""
    cdef Range unkept[TILE_COLUMNS]
    cdef int64_t tile
    if channel >= 0:
        if channel % TILE_COLUMNS == 0:
            bound_tile(proof, node, f, channel, node.ranges + channel)
        return node.ranges[channel]
    cdef Range whole = bound_tile(proof, node, f, 0, unkept)
    for tile in range(1, ceil_div(last_extent(node), TILE_COLUMNS)):
        whole = hull(whole, bound_tile(proof, node, f, tile * TILE_COLUMNS, unkept))
    return whole


cdef Range bound_matmul(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    if has_open_channels(node):  # then b and the bias have one range each
        channel = 0
    if channel >= 0 and has_open_channels(operand(proof.graph, node, 0)):
        return bound_open_sum(proof, node, channel)
    cdef const MatmulAttrs *attrs = &node.attrs.matmul
    cdef Factors f
    f.x, f.w = operand(proof.graph, node, 0), operand(proof.graph, node, 1)
    f.x_zero, f.w_zero, f.optional = attrs.a_zero, attrs.b_zero, False
    cdef bint overflow = False
    if f.w.count and are_small(&f, last_extent(f.x), &overflow):
        return bound_by_tiles(proof, node, &f, channel)
    if channel < 0:
        return bound_each(proof, node, bound_matmul)
    f.computed_w = channel_range(f.w, -1 if f.w.op == OP_CONSTANT else channel)
    cdef int64_t depth = last_extent(f.x), width = last_extent(f.w), batch
    cdef Sum start = start_sum(proof, node, channel)
    cdef Range result = finish_sum(proof, add_products(proof, start, &f, 0, depth, channel, width))
    if depth == 0 or f.w.op != OP_CONSTANT:
        return result
    for batch in range(1, f.w.count // (depth * width)):
        result = hull(result, finish_sum(proof, add_products(
            proof, start, &f, 0, depth, batch * depth * width + channel, width
        )))
    return result

# ---- The interpreter ----


cdef int64_t bias_of(const Graph *g, const Node *node, void **data, int64_t channel) noexcept nogil:
    if node.operand_count < 3:
        return 0
    return load(data[node.operands[2]], operand(g, node, 2).dtype, channel)


cdef inline int64_t source_of(
    const Node *node, int axis, int64_t place, int64_t tap, int64_t extent
) noexcept nogil:
    """The row or column of x that `tap` brings to output `place`, or -1 (CONV-2, CONVT-1)."""
    cdef const ConvAttrs *attrs = &node.attrs.conv
    cdef int64_t position
    if node.op == OP_CONV:
        position = tap_position(&attrs.window, axis, place, tap)
    else:
        position = place - tap_position(&attrs.window, axis, 0, tap)
        if position % attrs.window.stride[axis]:
            return -1
        position //= attrs.window.stride[axis]
    return position if 0 <= position < extent else -1


cdef inline int64_t sum_window(
    const Graph *g, const Node *node, void **data, const int64_t *at
) noexcept nogil:
    """CONV-1 and CONVT-1 without the bias, for the output at (n, i, j, o)."""
    cdef const ConvAttrs *attrs = &node.attrs.conv
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *w = operand(g, node, 1)
    cdef const void *xs = data[node.operands[0]]
    cdef const void *ws = data[node.operands[1]]
    cdef int64_t depth = w.shape[3], total = 0, u, v, c, row, column, pixel, tap
    cdef int64_t first = at[3] // (w.shape[0] // attrs.groups) * depth
    if depth == 0:  # empty weights may state billions of taps
        return 0
    for u in range(w.shape[1]):
        row = source_of(node, 0, at[1], u, x.shape[1])
        if row < 0:
            continue
        for v in range(w.shape[2]):
            column = source_of(node, 1, at[2], v, x.shape[2])
            if column < 0:
                continue
            pixel = ((at[0] * x.shape[1] + row) * x.shape[2] + column) * x.shape[3] + first
            tap = ((at[3] * w.shape[1] + u) * w.shape[2] + v) * depth
            for c in range(depth):
                total += ((load(xs, x.dtype, pixel + c) - attrs.x_zero)
                          * (load(ws, w.dtype, tap + c) - attrs.w_zero))
    return total


cdef void evaluate_conv(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t[4] at = [0, 0, 0, 0]
    cdef int64_t element
    for element in range(node.count):
        if must_stop(stop):
            return
        store(y, node.dtype, element, bias_of(g, node, data, at[3]) + sum_window(g, node, data, at))
        next_index(at, node.shape, 4)


cdef void evaluate_matmul(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """MATMUL-1 and MATMUL-2."""
    cdef const MatmulAttrs *attrs = &node.attrs.matmul
    cdef const Node *a = operand(g, node, 0)
    cdef const Node *b = operand(g, node, 1)
    cdef int64_t at[TSR_MAX_RANK]
    cdef int64_t a_strides[TSR_MAX_RANK]
    cdef int64_t b_strides[TSR_MAX_RANK]
    cdef int batches = node.rank - 2
    cdef int64_t depth = last_extent(a), width = last_extent(b), element, row, column, k, total
    memset(at, 0, sizeof(at))
    broadcast_strides(a, node.rank, a_strides)
    broadcast_strides(b, node.rank, b_strides)
    for element in range(node.count):
        if must_stop(stop):
            return
        row = offset_of(at, a_strides, batches) + at[batches] * depth
        column = offset_of(at, b_strides, batches) + at[batches + 1]
        total = bias_of(g, node, data, at[batches + 1])
        for k in range(depth):
            total += ((load(data[node.operands[0]], a.dtype, row + k) - attrs.a_zero)
                      * (load(data[node.operands[1]], b.dtype, column + k * width) - attrs.b_zero))
        store(y, node.dtype, element, total)
        next_index(at, node.shape, node.rank)

# ---- The definitions ----


cdef int64_t count_conv(const Graph *g, const Node *node) noexcept nogil:
    cdef const Node *w = operand(g, node, 1)
    return node.count // w.shape[0] * w.count if node.count else 0


cdef int64_t count_conv_transpose(const Graph *g, const Node *node) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    return x.shape[0] * x.shape[1] * x.shape[2] * operand(g, node, 1).count if node.count else 0


cdef int64_t count_matmul(const Graph *g, const Node *node) noexcept nogil:
    return node.count * last_extent(operand(g, node, 0))


cdef extern Definition define_conv() noexcept nogil:
    return define_sums(check_conv, check_open_conv, bound_conv, evaluate_conv, count_conv)


cdef extern Definition define_conv_transpose() noexcept nogil:
    return define_sums(check_conv, check_open_conv, bound_conv, evaluate_conv, count_conv_transpose)


cdef extern Definition define_matmul() noexcept nogil:
    return define_sums(check_matmul, check_open_matmul, bound_matmul, evaluate_matmul, count_matmul)
