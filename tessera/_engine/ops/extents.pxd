# Arithmetic on the sizes of open axes, EXTENT-3.
from libc.stdint cimport int64_t

from tessera._engine.base.status cimport Text
from tessera._engine.ops.graph cimport Graph, Node, Powers


cdef inline Powers powers_of(int extent) noexcept nogil:
    return <Powers>1 << 8 * extent


cdef inline int power_in(Powers powers, int extent) noexcept nogil:
    return powers >> 8 * extent & 0xFF


cdef inline bint has_open_channels(const Node *node) noexcept nogil:
    return node.rank > 0 and node.powers[node.rank - 1] != 0


# The product at these values of the extents. It is at most the size of an axis that has it.
cdef extern int64_t product_at(Powers powers, const int64_t *values) noexcept nogil

# The least size of an axis, in any run.
cdef extern int64_t least_size(const Graph *graph, const Node *node, int axis) noexcept nogil

# The least size that is not 0, for an axis whose greatest is not 0.
cdef extern int64_t least_filled_size(const Graph *graph, const Node *node, int axis) noexcept nogil

# The extent that an axis is, with no factor; otherwise -1.
cdef extern int extent_of_axis(const Graph *graph, const Node *node, int axis) noexcept nogil

# The shape as the manual writes it, such as [2*tokens, 64].
cdef extern Text open_shape_text(const Graph *graph, const Node *node) noexcept nogil

# Gives the open nodes of a session's own graph their shapes and counts at `graph.values`.
cdef extern void resize_nodes(Graph *graph) noexcept nogil
