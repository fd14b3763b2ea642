# `activate`: x times a function of x, and times the other half of a gated layer.
from libc.stdint cimport INT16_MAX, INT32_MAX, INT32_MIN, int16_t, int64_t

from tessera._engine.base.abi cimport TSR_INT16, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport Range, clamp, hull, only, range_mul, span
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_open, expect_between, expect_operand_shape, expect_rank,
    expect_same_axes, expect_shape, operand_range,
)
from tessera._engine.ops.operators.rows cimport (
    element_at, elements_of, expect_constant, shift_down, shift_near,
)


cdef int check_activate(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *entries = operand(g, node, 1)
    cdef int status = (
        expect_constant(entries, TSR_INT16, "entries", error)
        or expect_rank(entries, 1, "entries", error)
        or expect_between(node.attrs.activate.step, 0, 31, "the step", error)
        or expect_between(node.attrs.activate.shift, 0, MAX_SHIFT, "the shift", error)
    )
    if not status and not 2 <= entries.count <= 65537:
        return fail(error, TSR_SHAPE_MISMATCH, "needs 2 to 65,537 entries, not %s",
                    with_commas(entries.count).text)
    if node.operand_count > 2:
        status = status or expect_operand_shape(operand(g, node, 2), x.shape, x.rank, "factors",
                                                error)
    return status or expect_shape(node, x.shape, x.rank, error)


cdef int check_open_activate(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int status = expect_same_axes(g, operand(g, node, 0), 0, node, 0, node.rank, error)
    if status or node.operand_count < 3:
        return status
    return expect_same_axes(g, operand(g, node, 2), 0, node, 0, node.rank, error)


cdef Range bound_activate(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range words = span(INT32_MIN, INT32_MAX)
    if not (admit(proof, node, 0, words, "input")
            and admit(proof, node, 1, span(0, INT16_MAX), "entries")
            and (node.operand_count == 2 or admit(proof, node, 2, words, "factor"))):
        return only(0)
    cdef Range result = hull(operand_range(proof, node, 0, channel), only(0))
    if node.operand_count > 2:
        result = range_mul(result, operand_range(proof, node, 2, channel), &proof.overflow)
    cdef int64_t shift = node.attrs.activate.shift
    return span(shift_near(result.low, shift), shift_near(result.high, shift))


cdef void evaluate_activate(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """ACTIVATE-2 and ACTIVATE-3."""
    cdef const int16_t *entries = <const int16_t *>data[node.operands[1]]
    cdef int64_t gaps = operand(g, node, 1).count - 1, index, x, place, share
    for index in range(node.count):
        if must_stop(stop):
            return
        x = element_at(elements_of(g, node, data, 0, 0), index)
        place = clamp(shift_down(x, node.attrs.activate.step) + 128 * gaps, 0, 256 * gaps - 1)
        share = (entries[place // 256] * (256 - place % 256)
                 + entries[place // 256 + 1] * (place % 256))
        x = shift_near(x * shift_near(share, 8), 15)
        if node.operand_count > 2:
            x *= element_at(elements_of(g, node, data, 2, 0), index)
        store(y, node.dtype, index, shift_near(x, node.attrs.activate.shift))


cdef extern Definition define_activate() noexcept nogil:
    return define_open(check_activate, check_open_activate, bound_activate, evaluate_activate)
