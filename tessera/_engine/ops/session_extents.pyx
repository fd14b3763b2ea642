from libc.stdint cimport int64_t
from libc.string cimport memcpy

from tessera._engine.base.abi cimport (
    TSR_INVALID_ARGUMENT, TSR_LIMIT_EXCEEDED, TSR_MAX_EXTENTS, TSR_OK, TSR_SHAPE_MISMATCH,
    tsr_error, tsr_extent_info, tsr_session,
)
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.ops.extents cimport derive_extents, factor_of, product_at, resize_nodes
from tessera._engine.ops.graph cimport MOST_EXTENTS, Graph, Node
from tessera._engine.ops.session_state cimport Session, current_bank


cdef public int tsr_session_set_extents(
    tsr_session *handle, const int64_t *values, size_t count, tsr_error *error
) noexcept nogil:
    cdef Session *session = <Session *>handle
    cdef int64_t chosen[TSR_MAX_EXTENTS]
    cdef const tsr_extent_info *it
    cdef size_t wanted = 0
    cdef int index
    if not session or (count and not values):
        return fail(error, TSR_INVALID_ARGUMENT, "the session or the list of extents is NULL")
    memcpy(chosen, session.chosen, sizeof(chosen))
    for index in range(session.graph.extent_count):
        it = &session.graph.extents[index]
        if it.total_of >= 0:
            continue
        chosen[index] = values[wanted] if wanted < count else it.most
        wanted += 1
        if not it.least <= chosen[index] <= it.most:
            return fail(error, TSR_SHAPE_MISMATCH, 'extent "%s" is %s, outside [%s, %s]', it.name,
                        with_commas(chosen[index]).text, with_commas(it.least).text,
                        with_commas(it.most).text)
    if count != wanted:
        return fail(error, TSR_INVALID_ARGUMENT, "the count of open extents is %zu, but the call "
                    "gives %zu", wanted, count)
    memcpy(session.chosen, chosen, sizeof(chosen))
    return TSR_OK


cdef public int64_t tsr_session_extent(const tsr_session *handle, size_t index) noexcept nogil:
    cdef const Session *session = <const Session *>handle
    if index >= <size_t>session.graph.extent_count:
        return -1
    if session.graph.extents[index].total_of >= 0:
        return current_bank(session).totals[index]
    return session.chosen[index]


cdef public int tsr_session_rewind(
    tsr_session *handle, size_t index, int64_t value, tsr_error *error
) noexcept nogil:
    """EXTENT-5."""
    cdef Session *session = <Session *>handle
    if (not session or index >= <size_t>session.graph.extent_count
            or session.graph.extents[index].total_of < 0):
        return fail(error, TSR_INVALID_ARGUMENT, "only a total of a session can be rewound")
    cdef int64_t *total = &current_bank(session).totals[index]
    if not 0 <= value <= total[0]:
        return fail(error, TSR_INVALID_ARGUMENT, '"%s" stands at %s, so cannot go back to %s',
                    session.graph.extents[index].name, with_commas(total[0]).text,
                    with_commas(value).text)
    total[0] = value
    return TSR_OK


cdef int64_t next_value(const Session *session, int index) noexcept nogil:
    """EXTENT-2. A total's may be past its most."""
    cdef int summed = session.graph.extents[index].total_of
    if summed < 0:
        return session.chosen[index]
    return current_bank(session).totals[index] + session.chosen[summed]


cdef public int64_t tsr_session_shape(
    const tsr_session *handle, size_t index, int64_t *shape
) noexcept nogil:
    cdef const Session *session = <const Session *>handle
    cdef const Graph *graph = &session.model.graph
    cdef int64_t values[MOST_EXTENTS]
    cdef int64_t count = 1, size
    cdef int extent, axis
    if index >= <size_t>graph.node_count:
        return -1
    cdef const Node *node = &graph.nodes[index]
    for extent in range(graph.extent_count):
        values[extent] = next_value(session, extent)
        if values[extent] > graph.extents[extent].most:
            return -1
    derive_extents(graph, values)
    for axis in range(node.rank):
        size = factor_of(graph, node, axis) * product_at(node.products[axis], values)
        count *= size
        if shape:
            shape[axis] = size
    return count


cdef int size_run(Session *session, tsr_error *error) noexcept nogil:
    """EXTENT-4."""
    cdef Graph *graph = &session.graph
    cdef const tsr_extent_info *it
    cdef int index
    for index in range(graph.extent_count):
        it = &graph.extents[index]
        graph.values[index] = next_value(session, index)
        if graph.values[index] > it.most:
            return fail(error, TSR_LIMIT_EXCEEDED, '%s more of "%s" would take "%s" to %s, past '
                        "its most of %s", with_commas(session.chosen[it.total_of]).text,
                        graph.extents[it.total_of].name, it.name,
                        with_commas(graph.values[index]).text, with_commas(it.most).text)
    derive_extents(graph, graph.values)
    resize_nodes(graph)
    return TSR_OK
