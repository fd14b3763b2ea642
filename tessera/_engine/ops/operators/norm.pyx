# `norm`: rows scaled to length 1.
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t

from tessera._engine.base.abi cimport TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport (
    Range, bit_length, floor_div, magnitude, only, range_add, range_magnitude, span,
)
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, last_extent, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, check_open_rows, define_open, expect_between, expect_operand_shape,
    expect_rank, expect_shape, operand_range,
)
from tessera._engine.ops.operators.rows cimport (
    Elements, either_sign, element_at, elements_of, shift_down, shift_near, two_to,
)


cdef enum:
    MAX_NORM_WIDTH = 16384

cdef struct Length:  # what NORM-2 to NORM-4 find of a row
    int64_t mean, inverse
    int coarse, shift


cdef int check_norm(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t width = last_extent(x)
    if x.rank == 0:
        return expect_rank(x, 1, "rows", error)
    if not 1 <= width <= MAX_NORM_WIDTH:
        return fail(error, TSR_SHAPE_MISMATCH, "needs rows of 1 to %s channels, not %s",
                    with_commas(MAX_NORM_WIDTH).text, with_commas(width).text)
    cdef int status = (
        expect_between(node.attrs.norm.center, 0, 1, "the center flag", error)
        or expect_between(node.attrs.norm.epsilon, 0, two_to(47), "the epsilon", error)
        or expect_between(node.attrs.norm.shift, 0, MAX_SHIFT, "the shift", error)
        or expect_operand_shape(operand(g, node, 1), &width, 1, "gains", error)
    )
    if node.operand_count > 2:
        status = status or expect_operand_shape(operand(g, node, 2), &width, 1, "biases", error)
    return status or expect_shape(node, x.shape, x.rank, error)


cdef Range bound_norm(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range words = span(INT32_MIN, INT32_MAX), bias = only(0)
    if not (admit(proof, node, 0, either_sign(two_to(47)), "input")
            and admit(proof, node, 1, words, "gain")
            and (node.operand_count == 2 or admit(proof, node, 2, words, "bias"))):
        return only(0)
    if node.operand_count > 2:
        bias = operand_range(proof, node, 2, channel)
    cdef int64_t gain = range_magnitude(operand_range(proof, node, 1, channel))
    return range_add(either_sign(shift_near(gain << 30, node.attrs.norm.shift)), bias,
                     &proof.overflow)


cdef int64_t whole_root(int64_t value) noexcept nogil:
    """floor(sqrt(value)) below 2^62, a bit at a time."""
    cdef int64_t root = 0, trial
    cdef int bit
    for bit in range(30, -1, -1):
        trial = root + two_to(bit)
        if trial * trial <= value:
            root = trial
    return root


cdef Length measure_row(const Node *node, Elements x) noexcept nogil:
    cdef int64_t width = last_extent(node), peak = node.attrs.norm.epsilon, total = 0, value, c
    cdef Length length = Length(0, 0, 0, 0)
    if node.attrs.norm.center:
        for c in range(width):
            total += element_at(x, c)
        length.mean = floor_div(2 * total + width, 2 * width)
    for c in range(width):
        peak = max(peak, <int64_t>magnitude(element_at(x, c) - length.mean))
    length.coarse = max(0, bit_length(peak) - 23)
    value = shift_down(node.attrs.norm.epsilon, length.coarse)
    total = width * value * value
    for c in range(width):
        value = shift_down(element_at(x, c) - length.mean, length.coarse)
        total += value * value
    cdef int spare = (62 - bit_length(total)) // 2
    if total:
        length.inverse, length.shift = two_to(60) // whole_root(total << 2 * spare), 30 - spare
    return length


cdef void evaluate_norm(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t width = last_extent(node), row, c, value
    cdef Elements x, gain = elements_of(g, node, data, 1, 0)
    cdef Length length
    for row in range(node.count // width):
        if must_stop(stop):
            return
        x = elements_of(g, node, data, 0, row * width)
        length = measure_row(node, x)
        for c in range(width):
            value = shift_down(element_at(x, c) - length.mean, length.coarse)
            value = shift_near(value * length.inverse, length.shift)
            value = shift_near(value * element_at(gain, c), node.attrs.norm.shift)
            if node.operand_count > 2:
                value += element_at(elements_of(g, node, data, 2, 0), c)
            store(y, node.dtype, row * width + c, value)


cdef extern Definition define_norm() noexcept nogil:
    return define_open(check_norm, check_open_rows, bound_norm, evaluate_norm)
