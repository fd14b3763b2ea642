# `rotary`: pairs of channels turned by an angle that goes by the token's position.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport Range, only, range_magnitude, span
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, shape_text, with_commas
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport DTYPE_OPEN, Graph, Node, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_open, expect_between, expect_fixed, expect_operand_shape,
    expect_rank, expect_same_axes, expect_shape,
)
from tessera._engine.ops.operators.rows cimport (
    Elements, either_sign, element_at, elements_of, expect_constant, shift_near, two_to,
)


cdef int check_rotary(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *table = operand(g, node, 1)
    cdef int status = (
        expect_rank(x, 3, "heads", error)
        or expect_constant(table, DTYPE_OPEN, "angles", error)
        or expect_rank(table, 3, "angles", error)
        or expect_operand_shape(operand(g, node, 2), x.shape, 1, "positions", error)
        or expect_between(node.attrs.rotary.shift, 0, MAX_SHIFT, "the shift", error)
    )
    if not status and (table.shape[1] != 2 or not 1 <= table.shape[2] <= x.shape[2] // 2):
        return fail(error, TSR_SHAPE_MISMATCH, "needs cosines and sines for 1 to %s pairs, but "
                    '"%s" has shape %s', with_commas(x.shape[2] // 2).text, table.name,
                    shape_text(table.shape, table.rank).text)
    return status or expect_shape(node, x.shape, x.rank, error)


cdef int check_open_rotary(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (
        expect_fixed(g, operand(g, node, 0), 1, error)
        or expect_same_axes(g, operand(g, node, 0), 0, node, 0, 3, error)
        or expect_same_axes(g, operand(g, node, 2), 0, node, 0, 1, error)
    )


cdef Range bound_rotary(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    """ROTARY-3."""
    cdef const Node *table = operand(proof.graph, node, 1)
    if not (admit(proof, node, 0, either_sign(two_to(30)), "input")
            and admit(proof, node, 1, either_sign(two_to(30)), "angles")
            and admit(proof, node, 2, span(0, table.shape[0] - 1), "positions")):
        return only(0)
    cdef int64_t size = range_magnitude(operand(proof.graph, node, 0).range)
    cdef int64_t turned = 2 * size * range_magnitude(table.range)
    return either_sign(max(size, shift_near(turned, node.attrs.rotary.shift)))


cdef void evaluate_rotary(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """ROTARY-2."""
    cdef int64_t width = node.shape[2], pairs = operand(g, node, 1).shape[2]
    cdef int64_t shift = node.attrs.rotary.shift, row, position, j, a, b, cosine, sine
    cdef Elements x, angles
    for row in range(node.count // width):
        if must_stop(stop):
            return
        position = element_at(elements_of(g, node, data, 2, 0), row // node.shape[1])
        x = elements_of(g, node, data, 0, row * width)
        angles = elements_of(g, node, data, 1, position * 2 * pairs)
        for j in range(pairs):
            a, b = element_at(x, j), element_at(x, pairs + j)
            cosine, sine = element_at(angles, j), element_at(angles, pairs + j)
            store(y, node.dtype, x.first + j, shift_near(a * cosine - b * sine, shift))
            store(y, node.dtype, x.first + pairs + j, shift_near(b * cosine + a * sine, shift))
        for j in range(2 * pairs, width):
            store(y, node.dtype, x.first + j, element_at(x, j))


cdef extern Definition define_rotary() noexcept nogil:
    return define_open(check_rotary, check_open_rotary, bound_rotary, evaluate_rotary)
