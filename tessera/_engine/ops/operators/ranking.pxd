# What `top` and `suppress` share with their fast path: the order of candidates, and boxes.
from libc.stdint cimport int64_t, uint64_t

from derived.operators cimport OP_SUPPRESS
from tessera._engine.base.checked cimport Range, bit_length, hull, only
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.rows cimport Elements, element_at, elements_of


cdef enum:
    NO_PLACE = -1  # what fills a row of results once its candidates have run out
    OVERLAP_BITS = 31  # of the fraction in `overlap`, and of a side in SUPPRESS-3

cdef struct Box:
    Range axes[2]


cdef inline int64_t least_score(const Node *node) noexcept nogil:
    return node.attrs.suppress.least if node.op == OP_SUPPRESS else node.attrs.top.least


cdef inline bint comes_before(Elements scores, int64_t a, int64_t b) noexcept nogil:
    """TOP-2."""
    cdef int64_t first = element_at(scores, a), second = element_at(scores, b)
    return first > second or (first == second and a < b)


cdef inline Elements boxes_of_row(
    const Graph *g, const Node *node, void **data, int64_t row
) noexcept nogil:
    """The classes of an item share its boxes."""
    return elements_of(g, node, data, 1, row // node.shape[1] * operand(g, node, 1).shape[1] * 4)


cdef inline Box box_at(Elements corners, int64_t index) noexcept nogil:
    cdef Box box
    cdef int axis
    for axis in range(2):
        box.axes[axis] = hull(only(element_at(corners, 4 * index + axis)),
                              only(element_at(corners, 4 * index + axis + 2)))
    return box


cdef inline bint overlaps(const Box *a, const Box *b, uint64_t overlap) noexcept nogil:
    """SUPPRESS-3 and SUPPRESS-4."""
    cdef uint64_t area_a = 1, area_b = 1, shared = 1
    cdef int64_t side_a, side_b, common
    cdef int axis, shift
    for axis in range(2):
        common = (min(a.axes[axis].high, b.axes[axis].high)
                  - max(a.axes[axis].low, b.axes[axis].low))
        if common <= 0:
            return False
        side_a = a.axes[axis].high - a.axes[axis].low
        side_b = b.axes[axis].high - b.axes[axis].low
        shift = max(bit_length(max(side_a, side_b)) - OVERLAP_BITS, 0)
        area_a *= <uint64_t>(side_a >> shift)
        area_b *= <uint64_t>(side_b >> shift)
        shared *= <uint64_t>(common >> shift)
    # The union times `overlap` can pass 64 bits, so the union is multiplied in two parts.
    cdef uint64_t either = area_a + area_b - shared
    cdef uint64_t high = either >> OVERLAP_BITS, low = either - (high << OVERLAP_BITS)
    return shared > high * overlap + (low * overlap >> OVERLAP_BITS)
