# `top` and `suppress`: the places of a row's best scores, and of the best boxes that lie apart.
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from derived.operators cimport OP_SUPPRESS
from tessera._engine.base.abi cimport TSR_MAX_RANK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport Range, only, span
from tessera._engine.base.elements cimport store
from tessera._engine.base.status cimport fail
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, last_extent, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_open, expect_between, expect_fixed, expect_operand_shape,
    expect_rank, expect_same_axes, expect_shape,
)
from tessera._engine.ops.operators.rows cimport (
    Elements, either_sign, element_at, elements_of, two_to,
)


cdef bint is_suppressed(
    const Node *node, Elements corners, Elements kept, int64_t count, int64_t candidate
) noexcept nogil:
    cdef Box box = box_at(corners, candidate), other
    cdef int64_t i
    for i in range(count):
        other = box_at(corners, element_at(kept, i))
        if overlaps(&box, &other, node.attrs.suppress.overlap):
            return True
    return False


cdef int64_t next_place(
    const Graph *g, const Node *node, void **data, int64_t row, Elements kept, int64_t count
) noexcept nogil:
    """The first candidate after the `count` that are kept, of those that none of them hides."""
    cdef int64_t width = last_extent(operand(g, node, 0)), best = NO_PLACE, i
    cdef Elements scores = elements_of(g, node, data, 0, row * width)
    for i in range(width):
        if element_at(scores, i) < least_score(node):
            continue
        if count and not comes_before(scores, element_at(kept, count - 1), i):
            continue
        if best != NO_PLACE and comes_before(scores, best, i):
            continue
        if node.op == OP_SUPPRESS and is_suppressed(
            node, boxes_of_row(g, node, data, row), kept, count, i
        ):
            continue
        best = i
    return best


cdef void evaluate_places(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """TOP-2 and SUPPRESS-2."""
    cdef int64_t slots = last_extent(node), row, slot, place
    for row in range(node.count // slots):
        place = 0
        for slot in range(slots):
            if must_stop(stop):
                return
            if place != NO_PLACE:
                place = next_place(g, node, data, row, Elements(y, node.dtype, row * slots), slot)
            store(y, node.dtype, row * slots + slot, place)

# ---- Top ----


cdef int check_top(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *scores = operand(g, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    if scores.rank == 0:
        return fail(error, TSR_SHAPE_MISMATCH, 'needs rows of scores, but "%s" has no axis',
                    scores.name)
    memcpy(shape, scores.shape, sizeof(shape))
    shape[scores.rank - 1] = last_extent(node)
    return expect_shape(node, shape, scores.rank, error)


cdef int check_open_top(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return expect_same_axes(g, operand(g, node, 0), 0, node, 0, node.rank - 1, error)


cdef Range bound_top(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return span(NO_PLACE, last_extent(operand(proof.graph, node, 0)) - 1)


cdef extern Definition define_top() noexcept nogil:
    return define_open(check_top, check_open_top, bound_top, evaluate_places)

# ---- Suppress ----


cdef int check_suppress(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *scores = operand(g, node, 0)
    cdef int64_t[3] boxes = [scores.shape[0], scores.shape[2], 4]
    cdef int64_t whole = two_to(OVERLAP_BITS)
    return (
        expect_rank(scores, 3, "scores", error)
        or expect_operand_shape(operand(g, node, 1), boxes, 3, "boxes", error)
        or expect_between(node.attrs.suppress.overlap, 0, whole, "the overlap", error)
        or check_top(g, node, error)
    )


cdef int check_open_suppress(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *scores = operand(g, node, 0)
    cdef const Node *boxes = operand(g, node, 1)
    return (
        check_open_top(g, node, error)
        or expect_same_axes(g, boxes, 0, scores, 0, 1, error)
        or expect_same_axes(g, boxes, 1, scores, 2, 1, error)
        or expect_fixed(g, boxes, 2, error)
    )


cdef Range bound_suppress(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    if not admit(proof, node, 1, either_sign(two_to(61)), "boxes"):
        return only(0)
    return bound_top(proof, node, channel)


cdef extern Definition define_suppress() noexcept nogil:
    return define_open(check_suppress, check_open_suppress, bound_suppress, evaluate_places)
