# Arithmetic on the sizes of open axes, EXTENT-3.
from libc.stdint cimport int64_t

from tessera._engine.base.status cimport Text
from tessera._engine.ops.graph cimport Graph, Node, Product


cdef inline Product times_extent(Product product, int extent) noexcept nogil:
    """For an extent that comes before none of the product's, which has room for it."""
    return product << 8 | <Product>(extent + 1)


cdef inline int last_factor(Product product) noexcept nogil:
    """Its greatest extent, or -1. `product >> 8` has the others."""
    return <int>(product & 0xFF) - 1


cdef inline bint has_open_channels(const Node *node) noexcept nogil:
    return node.rank > 0 and node.products[node.rank - 1] != 0


# How often a product has an extent.
cdef extern int power_in(Product product, int extent) noexcept nogil

# The product at these values of the extents. It is at most the size of an axis that has it.
cdef extern int64_t product_at(Product product, const int64_t *values) noexcept nogil

# The product with each extent at its least, or at `floor` if that is more.
cdef extern int64_t least_product(const Graph *graph, Product product, int64_t floor) noexcept nogil

# Completes `values` with those of the derived extents (EXTENT-6).
cdef extern void derive_extents(const Graph *graph, int64_t *values) noexcept nogil

# The constant that an axis has beside its product.
cdef extern int64_t factor_of(const Graph *graph, const Node *node, int axis) noexcept nogil

# Whether the products over all their axes are the same.
cdef extern bint have_same_extents(const Node *a, const Node *b) noexcept nogil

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
