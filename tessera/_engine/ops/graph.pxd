# A loaded graph. Node i defines tensor i, and its operands are earlier nodes.
# After tsr_model_load has validated and certified it, nothing in it changes. Its shapes have every
# extent at its most. A session keeps a copy whose shapes and counts are those of the present run.
from libc.stdint cimport int32_t, int64_t, uint64_t

from derived.operators cimport FAMILY_SOURCE, FOLD_ARGMAX, FOLD_ARGMIN, Attributes
from tessera._engine.base.abi cimport (
    TSR_MAX_DERIVED, TSR_MAX_EXTENTS, TSR_MAX_RANK, tsr_derived_info, tsr_extent_info,
    tsr_port_info,
)
from tessera._engine.base.checked cimport Range


cdef enum:
    DTYPE_OPEN = 0  # VALUE-3; the certificate replaces it
    MOST_EXTENTS = TSR_MAX_EXTENTS + TSR_MAX_DERIVED  # of every kind

# A product of extents: a byte for each, which is its index plus 1, with the greatest in the lowest
# byte. So equal products are equal numbers, and 0 is the product of none.
ctypedef uint64_t Product

cdef struct Formula:  # floor((multiplier * product + offset) / divisor)
    int64_t multiplier, offset, divisor
    Product product

cdef struct Node:
    const char *name
    int op, family
    int dtype
    int rank
    bint named
    int64_t shape[TSR_MAX_RANK]
    int64_t count  # of elements; the extents that are not 0 multiply to TSR_MAX_ELEMENTS at most
    Product products[TSR_MAX_RANK]  # each axis is a constant times its own; 0 for a fixed axis
    bint open  # some axis is
    int operand_count
    const int32_t *operands
    int attr_count
    const Attributes *attrs  # only its own operator's member, and `rank` of a list by axis
    const void *data  # a constant's elements: aligned to their size, in the host's byte order
    int readers  # uses as an operand, an output or a state's next value
    int last_reader  # its own index if unread; Graph.node_count if it must outlive the step
    # The certificate
    Range range  # of every element
    Range partial  # the same with each partial sum, in any order
    int64_t channels  # 1, or the last extent; 0 for constants, which keep no per-channel ranges
    Range *ranges  # read them through channel_range
    Range *columns  # a tall constant's range by channel, once one has been asked for; or NULL
    bint uniform  # it is no constant, and every channel has the range of the whole

cdef struct OpenAxis:
    int node, axis
    int64_t factor  # the constant of EXTENT-3

cdef struct Graph:
    int version  # of the operator set
    bint mapped  # its constants lie in a file's mapping, whose pages may be dropped
    int node_count, input_count, output_count, state_count
    Node *nodes
    tsr_port_info *inputs
    tsr_port_info *outputs
    int extent_count, derived_count, open_axis_count
    tsr_extent_info *extents  # `extent_count` that are open or totals, and then the derived ones
    Formula *formulas  # by extent; the product is 0 unless it is derived
    tsr_derived_info *derived  # the same again, for callers
    int64_t values[MOST_EXTENTS]  # of the extents, as the shapes have them
    const OpenAxis *open_axes  # by node, and then by axis
    int profile  # 32 or 64: claimed by the file, until the certificate replaces it
    uint64_t workspace  # likewise


cdef inline Node *operand(const Graph *graph, const Node *node, int index) noexcept nogil:
    return &graph.nodes[node.operands[index]]


cdef inline int64_t last_extent(const Node *node) noexcept nogil:
    return node.shape[node.rank - 1] if node.rank else 1


cdef inline bint is_source(const Node *node) noexcept nogil:
    return node.family == FAMILY_SOURCE


cdef inline bint has_open_shapes(const Graph *graph, const Node *node) noexcept nogil:
    """Whether the node or one of its operands has an open axis."""
    cdef int i
    for i in range(node.operand_count):
        if operand(graph, node, i).open:
            return True
    return node.open


cdef inline bint finds_index(int64_t fold) noexcept nogil:
    return fold == FOLD_ARGMAX or fold == FOLD_ARGMIN


cdef extern uint64_t node_bytes(const Node *node) noexcept nogil

# The range of channel `channel` of the last axis, which broadcasts. A negative channel means all.
cdef extern Range channel_range(const Node *node, int64_t channel) noexcept nogil

# Element strides of `node` seen through `rank` axes: 0 where it broadcasts (VALUE-4).
cdef extern void broadcast_strides(const Node *node, int rank, int64_t *strides) noexcept nogil

# Steps `index` through `shape` in row-major order. False after the last position.
cdef extern bint next_index(int64_t *index, const int64_t *shape, int rank) noexcept nogil


cdef inline int64_t offset_of(
    const int64_t *index, const int64_t *strides, int rank
) noexcept nogil:
    cdef int64_t offset = 0
    cdef int axis
    for axis in range(rank):
        offset += index[axis] * strides[axis]
    return offset
