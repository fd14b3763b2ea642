from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport memset, strlen

from tessera._engine.base.checked cimport floor_div
from tessera._engine.base.status cimport Text, with_commas
from tessera._engine.ops.graph cimport MOST_EXTENTS, Formula, Graph, Node, OpenAxis, Product


cdef int power_in(Product product, int extent) noexcept nogil:
    cdef int power = 0
    while product:
        if last_factor(product) == extent:
            power += 1
        product >>= 8
    return power


cdef int64_t product_at(Product product, const int64_t *values) noexcept nogil:
    cdef int64_t value = 1
    while product:
        value *= values[last_factor(product)]
        product >>= 8
    return value


cdef int64_t least_product(const Graph *graph, Product product, int64_t floor) noexcept nogil:
    cdef int64_t value = 1
    while product:
        value *= max(graph.extents[last_factor(product)].least, floor)
        product >>= 8
    return value


cdef void derive_extents(const Graph *graph, int64_t *values) noexcept nogil:
    cdef Formula it
    cdef int extent
    for extent in range(graph.extent_count, graph.extent_count + graph.derived_count):
        it = graph.formulas[extent]
        values[extent] = floor_div(
            it.multiplier * product_at(it.product, values) + it.offset, it.divisor
        )


cdef int64_t factor_of(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return node.shape[axis] // product_at(node.products[axis], graph.values)


cdef int64_t least_size(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return factor_of(graph, node, axis) * least_product(graph, node.products[axis], 0)


cdef int64_t least_filled_size(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return factor_of(graph, node, axis) * least_product(graph, node.products[axis], 1)


cdef void count_extents(const Node *node, int each, int *counts) noexcept nogil:
    cdef Product product
    for product in node.products[:node.rank]:
        while product:
            counts[last_factor(product)] += each
            product >>= 8


cdef bint have_same_extents(const Node *a, const Node *b) noexcept nogil:
    cdef int counts[MOST_EXTENTS]
    cdef int extent
    memset(counts, 0, sizeof(counts))
    count_extents(a, 1, counts)
    count_extents(b, -1, counts)
    for extent in range(MOST_EXTENTS):
        if counts[extent]:
            return False
    return True


cdef int extent_of_axis(const Graph *graph, const Node *node, int axis) noexcept nogil:
    if node.products[axis] >> 8 or factor_of(graph, node, axis) != 1:
        return -1
    return last_factor(node.products[axis])


cdef void write_on(Text *text, const char *mark, const char *word) noexcept nogil:
    cdef size_t used = strlen(text.text)
    snprintf(text.text + used, sizeof(text.text) - used, "%s%.40s", mark, word)


cdef Text open_shape_text(const Graph *graph, const Node *node) noexcept nogil:
    cdef Text text
    cdef const char *mark = ""
    cdef int axis, extent, _
    text.text[0], text.text[1] = b"[", 0
    for axis in range(node.rank):
        if not node.products[axis] or factor_of(graph, node, axis) > 1:
            write_on(&text, mark, with_commas(factor_of(graph, node, axis)).text)
            mark = "*"
        for extent in range(graph.extent_count + graph.derived_count):
            for _ in range(power_in(node.products[axis], extent)):
                write_on(&text, mark, graph.extents[extent].name)
                mark = "*"
        mark = ", "
    write_on(&text, "]", "")
    return text


cdef void resize_nodes(Graph *graph) noexcept nogil:
    cdef OpenAxis it
    cdef Node *node
    cdef int64_t size
    cdef int index
    for index in range(graph.open_axis_count):
        it = graph.open_axes[index]
        node = &graph.nodes[it.node]
        node.shape[it.axis] = it.factor * product_at(node.products[it.axis], graph.values)
        node.count = 1
        for size in node.shape[:node.rank]:
            node.count *= size
