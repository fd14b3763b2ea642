# `linear` and `embed`: the operators on rotated 8-bit weights.
from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t, uint16_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport (
    TSR_ACCUMULATOR_OVERFLOW, TSR_GRAPH_MALFORMED, TSR_INT8, TSR_MAX_RANK,
    TSR_SHAPE_MISMATCH, TSR_UINT16, tsr_error,
)
from tessera._engine.base.checked cimport (
    Range, bit_length, ceil_div, clamp, magnitude, only, range_magnitude, span,
)
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport DTYPE_OPEN, Graph, Node, last_extent, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, check_open_rows, define_open, define_sums, expect_between,
    expect_fixed, expect_operand_shape, expect_rank, expect_same_axes, expect_shape,
)
from tessera._engine.ops.operators.rows cimport (
    Elements, either_sign, element_at, elements_of, expect_constant, shift_down, shift_near, two_to,
)


cdef extern from * nogil:
    bint has_odd_ones "__builtin_parity"(unsigned int value)

cdef enum:
    PANEL_ROWS = 16  # LINEAR-1
    WORD_WEIGHTS = 4
    MAX_BLOCK = 256
    SUMS_AT_ONCE = 1024

cdef struct RowScale:  # what LINEAR-2 and LINEAR-4 call s, t and m
    int coarse, fine
    int64_t multiplier


cdef inline int64_t weight_at(const Node *weights, int64_t n, int64_t k) noexcept nogil:
    cdef int64_t word = (n // PANEL_ROWS * weights.shape[1] + k // WORD_WEIGHTS) * PANEL_ROWS
    return (<const int8_t *>weights.data)[(word + n % PANEL_ROWS) * WORD_WEIGHTS + k % WORD_WEIGHTS]


cdef int check_weights(
    const Graph *g, const Node *node, int64_t width, int64_t block, tsr_error *error
) noexcept nogil:
    cdef const Node *weights = operand(g, node, 1)
    cdef const Node *scales = operand(g, node, 2)
    cdef int status = (
        expect_constant(weights, TSR_INT8, "weights", error)
        or expect_constant(scales, TSR_UINT16, "scales", error)
        or expect_rank(scales, 1, "scales", error)
        or expect_between(block, 1, MAX_BLOCK, "a block of", error)
    )
    if status:
        return status
    if width == 0 or scales.count == 0:
        return fail(error, TSR_SHAPE_MISMATCH, "needs at least one channel on each side")
    if block & (block - 1) or width % block:
        return fail(error, TSR_GRAPH_MALFORMED, "has a block of %d, which is not a power of two "
                    "that divides its %s channels", <int>block, with_commas(width).text)
    cdef int64_t[4] packed = [
        ceil_div(scales.count, PANEL_ROWS), ceil_div(width, WORD_WEIGHTS), PANEL_ROWS, WORD_WEIGHTS
    ]
    return expect_operand_shape(weights, packed, 4, "weights", error)


cdef int check_linear(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    if x.rank == 0:
        return expect_rank(x, 1, "rows", error)
    cdef int status = (
        check_weights(g, node, last_extent(x), node.attrs.linear.block, error)
        or expect_between(node.attrs.linear.limit, 1, 32767, "the limit", error)
        or expect_between(node.attrs.linear.shift, 0, 126, "the shift", error)
        or expect_between(node.attrs.linear.low, -two_to(61), two_to(61), "the low end", error)
        or expect_between(node.attrs.linear.high, node.attrs.linear.low, two_to(61),
                          "the high end", error)
    )
    memcpy(shape, x.shape, sizeof(shape))
    shape[x.rank - 1] = operand(g, node, 2).count
    if node.operand_count > 3:
        status = (
            status
            or expect_constant(operand(g, node, 3), DTYPE_OPEN, "biases", error)
            or expect_operand_shape(operand(g, node, 3), &shape[x.rank - 1], 1, "biases", error)
        )
    return status or expect_shape(node, shape, x.rank, error)


cdef int64_t heaviest_in_panel(
    const Node *weights, int64_t panel, int64_t rows, int64_t width
) noexcept nogil:
    """The greatest sum of magnitudes among a panel's first `rows`, in one pass over its bytes."""
    cdef int64_t lanes[PANEL_ROWS * WORD_WEIGHTS]
    cdef uint16_t recent[PANEL_ROWS * WORD_WEIGHTS]
    cdef const int8_t *word = <const int8_t *>weights.data + panel * (weights.count
                                                                      // weights.shape[0])
    cdef int64_t left = width // WORD_WEIGHTS, heaviest = 0, total, n, k
    cdef int lane
    memset(lanes, 0, sizeof(lanes))
    while left > 0:
        memset(recent, 0, sizeof(recent))
        for _ in range(min(left, 256)):  # as many as 16 bits can sum
            for lane in range(PANEL_ROWS * WORD_WEIGHTS):
                recent[lane] += -word[lane] if word[lane] < 0 else word[lane]
            word += PANEL_ROWS * WORD_WEIGHTS
        for lane in range(PANEL_ROWS * WORD_WEIGHTS):
            lanes[lane] += recent[lane]
        left -= 256
    for n in range(rows):
        total = 0
        for lane in range(WORD_WEIGHTS):
            total += lanes[n * WORD_WEIGHTS + lane]
        for k in range(width - width % WORD_WEIGHTS, width):
            total += magnitude(weight_at(weights, panel * PANEL_ROWS + n, k))
        heaviest = max(heaviest, total)
    return heaviest


cdef void prove_sums(Proof *proof, const Node *node) noexcept nogil:
    """LINEAR-5. The weights are read only if weights of -128 could break it."""
    cdef const Node *weights = operand(proof.graph, node, 1)
    cdef int64_t width = last_extent(operand(proof.graph, node, 0)), heaviest = 0, panel, rows
    cdef int64_t limit = node.attrs.linear.limit
    if limit * 128 * width <= INT32_MAX:
        return
    proof.work += weights.count
    for panel in range(weights.shape[0]):
        rows = min(<int64_t>PANEL_ROWS, last_extent(node) - panel * PANEL_ROWS)
        heaviest = max(heaviest, heaviest_in_panel(weights, panel, rows, width))
    if limit * heaviest > INT32_MAX:
        proof.status = fail(proof.error, TSR_ACCUMULATOR_OVERFLOW, "has a sum that can reach %s, "
                            "past 32 bits; lower its limit to %s",
                            with_commas(limit * heaviest).text,
                            with_commas(INT32_MAX // heaviest).text)


cdef Range bound_linear(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range allowed = either_sign(two_to(61))
    if channel <= 0 and admit(proof, node, 0, allowed, "input"):
        if node.operand_count == 3 or admit(proof, node, 3, allowed, "bias"):
            prove_sums(proof, node)
    return span(node.attrs.linear.low, node.attrs.linear.high)


cdef inline int64_t signed_for(int64_t value, int64_t place) noexcept nogil:
    """LINEAR-3's `sign`."""
    return -value if has_odd_ones(place & (place >> 1)) else value


cdef void hadamard(int64_t *values, int64_t count, int64_t block) noexcept nogil:
    """Multiplies each run of `block` values by LINEAR-3's `H`."""
    cdef int64_t gap = 1, i
    while gap < block:
        for i in range(count):
            if not i & gap:
                values[i], values[i + gap] = (values[i] + values[i + gap],
                                              values[i] - values[i + gap])
        gap *= 2


cdef int64_t rotate_part(
    Elements x, int64_t width, int64_t part, int64_t block, int coarse, int64_t *rotated
) noexcept nogil:
    """LINEAR-2 and LINEAR-3 for up to MAX_BLOCK channels. Returns how many."""
    cdef int64_t start = part * MAX_BLOCK, count = min(<int64_t>MAX_BLOCK, width - start), i
    for i in range(count):
        rotated[i] = signed_for(shift_down(element_at(x, start + i), coarse), i % block)
    hadamard(rotated, count, block)
    return count


cdef RowScale scale_of_row(const Node *node, Elements x, int64_t width) noexcept nogil:
    cdef int64_t rotated[MAX_BLOCK]
    cdef int64_t peak = 0, part, i
    cdef RowScale scale
    for i in range(width):
        peak = max(peak, <int64_t>magnitude(element_at(x, i)))
    scale.coarse, peak = max(0, bit_length(peak) - 22), 0
    for part in range(ceil_div(width, MAX_BLOCK)):
        for i in range(rotate_part(x, width, part, node.attrs.linear.block, scale.coarse, rotated)):
            peak = max(peak, <int64_t>magnitude(rotated[i]))
    scale.fine = max(0, bit_length(peak) - 15)
    scale.multiplier = (node.attrs.linear.limit << 16) // (shift_down(peak, scale.fine) + 1)
    return scale


cdef void sum_row(
    const Graph *g, const Node *node, Elements x, RowScale scale, int64_t first, int64_t count,
    int32_t *sums, Stop *stop,
) noexcept nogil:
    """LINEAR-4 and LINEAR-5 for `count` results from `first` on."""
    cdef const Node *weights = operand(g, node, 1)
    cdef int64_t width = last_extent(operand(g, node, 0)), part, length, n, k
    cdef int64_t row[MAX_BLOCK]
    memset(sums, 0, count * sizeof(int32_t))
    for part in range(ceil_div(width, MAX_BLOCK)):
        if must_stop(stop):
            return
        length = rotate_part(x, width, part, node.attrs.linear.block, scale.coarse, row)
        for k in range(length):
            row[k] = shift_near(shift_near(row[k], scale.fine) * scale.multiplier, 16)
        for n in range(count):
            for k in range(length):
                sums[n] += <int32_t>(row[k] * weight_at(weights, first + n, part * MAX_BLOCK + k))


cdef int64_t scale_sum(const Node *node, int64_t product, RowScale scale) noexcept nogil:
    """LINEAR-6 before the bias. Past 2^62, which no bias brings back, it saturates."""
    cdef int bits = bit_length(scale.multiplier)
    cdef int64_t inverse = (two_to(bits + 15) + scale.multiplier) // (2 * scale.multiplier)
    cdef int64_t shift = node.attrs.linear.shift + bits - 2 - scale.coarse - scale.fine
    product *= inverse
    if shift >= 0:
        return shift_near(product, shift)
    if bit_length(magnitude(product)) - shift > 62:
        return two_to(62) if product > 0 else -two_to(62)
    return product * two_to(-shift)


cdef void evaluate_linear(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t width = last_extent(operand(g, node, 0)), outputs = last_extent(node)
    cdef const uint16_t *scales = <const uint16_t *>data[node.operands[2]]
    cdef int32_t sums[SUMS_AT_ONCE]
    cdef int64_t row, n, value
    cdef Elements x
    cdef RowScale scale
    for row in range(node.count // outputs):
        x = elements_of(g, node, data, 0, row * width)
        scale = scale_of_row(node, x, width)
        for n in range(outputs):
            if n % SUMS_AT_ONCE == 0:
                sum_row(g, node, x, scale, n, min(<int64_t>SUMS_AT_ONCE, outputs - n), sums, stop)
                if must_stop(stop):
                    return
            value = scale_sum(node, <int64_t>sums[n % SUMS_AT_ONCE] * scales[n], scale)
            if node.operand_count > 3:
                value += element_at(elements_of(g, node, data, 3, 0), n)
            store(y, node.dtype, row * outputs + n,
                  clamp(value, node.attrs.linear.low, node.attrs.linear.high))


cdef int64_t terms_of_linear(const Graph *g, const Node *node) noexcept nogil:
    return node.count * last_extent(operand(g, node, 0))


cdef extern Definition define_linear() noexcept nogil:
    return define_sums(
        check_linear, check_open_rows, bound_linear, evaluate_linear, terms_of_linear
    )


cdef int check_embed(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *indices = operand(g, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    if indices.rank == TSR_MAX_RANK:
        return fail(error, TSR_SHAPE_MISMATCH, "has no axis left to add to its indices")
    memcpy(shape, indices.shape, sizeof(shape))
    shape[indices.rank] = last_extent(node)
    return (
        expect_shape(node, shape, indices.rank + 1, error)
        or check_weights(g, node, last_extent(node), node.attrs.embed.block, error)
        or expect_between(node.attrs.embed.shift, 0, MAX_SHIFT, "the shift", error)
    )


cdef int check_open_embed(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (expect_fixed(g, node, node.rank - 1, error)
            or expect_same_axes(g, operand(g, node, 0), 0, node, 0, node.rank - 1, error))


cdef Range bound_embed(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const Node *scales = operand(proof.graph, node, 2)
    if not admit(proof, node, 0, span(0, scales.count - 1), "indices"):
        return only(0)
    return either_sign(shift_near(128 * node.attrs.embed.block * range_magnitude(scales.range),
                                  node.attrs.embed.shift))


cdef void evaluate_embed(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """EMBED-2."""
    cdef const uint16_t *scales = <const uint16_t *>data[node.operands[2]]
    cdef int64_t width = last_extent(node), block = node.attrs.embed.block, run, n, j
    cdef int64_t values[MAX_BLOCK]
    for run in range(node.count // block):
        if must_stop(stop):
            return
        n = element_at(elements_of(g, node, data, 0, 0), run * block // width)
        for j in range(block):
            values[j] = weight_at(operand(g, node, 1), n, run * block % width + j)
        hadamard(values, block, block)
        for j in range(block):
            store(y, node.dtype, run * block + j,
                  shift_near(scales[n] * signed_for(values[j], j), node.attrs.embed.shift))


cdef extern Definition define_embed() noexcept nogil:
    return define_open(check_embed, check_open_embed, bound_embed, evaluate_embed)
