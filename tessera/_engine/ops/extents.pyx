from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport strlen

from tessera._engine.base.abi cimport TSR_MAX_EXTENTS
from tessera._engine.base.status cimport Text, with_commas
from tessera._engine.ops.graph cimport Graph, Node, OpenAxis, Powers


cdef int64_t product_at(Powers powers, const int64_t *values) noexcept nogil:
    cdef int64_t product = 1
    while powers:
        if powers & 0xFF:
            product *= values[0]
            powers -= 1
        else:
            powers >>= 8
            values += 1
    return product


cdef int64_t factor_of(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return node.shape[axis] // product_at(node.powers[axis], graph.values)


cdef int64_t size_from(
    const Graph *graph, const Node *node, int axis, int64_t floor
) noexcept nogil:
    """With each extent at its least, or at `floor` if that is more."""
    cdef int64_t values[TSR_MAX_EXTENTS]
    cdef int extent
    for extent in range(graph.extent_count):
        values[extent] = max(graph.extents[extent].least, floor)
    return factor_of(graph, node, axis) * product_at(node.powers[axis], values)


cdef int64_t least_size(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return size_from(graph, node, axis, 0)


cdef int64_t least_filled_size(const Graph *graph, const Node *node, int axis) noexcept nogil:
    return size_from(graph, node, axis, 1)


cdef int extent_of_axis(const Graph *graph, const Node *node, int axis) noexcept nogil:
    cdef int extent
    for extent in range(graph.extent_count):
        if node.powers[axis] == powers_of(extent) and factor_of(graph, node, axis) == 1:
            return extent
    return -1


cdef void write_on(Text *text, const char *mark, const char *word) noexcept nogil:
    cdef size_t used = strlen(text.text)
    snprintf(text.text + used, sizeof(text.text) - used, "%s%.40s", mark, word)


cdef Text open_shape_text(const Graph *graph, const Node *node) noexcept nogil:
    cdef Text text
    cdef const char *mark = ""
    cdef int axis, extent, _
    text.text[0], text.text[1] = b"[", 0
    for axis in range(node.rank):
        if not node.powers[axis] or factor_of(graph, node, axis) > 1:
            write_on(&text, mark, with_commas(factor_of(graph, node, axis)).text)
            mark = "*"
        for extent in range(graph.extent_count):
            for _ in range(power_in(node.powers[axis], extent)):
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
        node.shape[it.axis] = it.factor * product_at(node.powers[it.axis], graph.values)
        node.count = 1
        for size in node.shape[:node.rank]:
            node.count *= size
