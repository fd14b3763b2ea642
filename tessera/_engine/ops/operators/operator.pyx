from libc.stdint cimport int64_t
from libc.string cimport memcmp

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_OK, TSR_OPERAND_RANGE, TSR_SHAPE_MISMATCH, tsr_error,
)
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport Range, within
from tessera._engine.base.elements cimport scan_columns
from tessera._engine.base.status cimport fail, shape_text, with_commas
from tessera._engine.ops.extents cimport open_shape_text
from tessera._engine.ops.graph cimport (
    Graph, Node, channel_range, has_open_shapes, last_extent, operand,
)


cdef int check_node(
    Definition definition, const Graph *g, const Node *node, tsr_error *error
) noexcept nogil:
    cdef int status = definition.check(g, node, error) if definition.check else TSR_OK
    if status or not has_open_shapes(g, node):
        return status
    if definition.check_open:
        return definition.check_open(g, node, error)
    return expect_fixed(g, node, 0, error) or expect_fixed_operands(g, node, 0, error)


cdef enum:
    TALL_ROWS = 64  # from here on, a constant's ranges take at most a quarter of its own memory


cdef void keep_columns(Proof *proof, Node *constant) noexcept nogil:
    """Walking down each column in turn would miss the cache at every element."""
    cdef int64_t columns = last_extent(constant), rows = constant.count // columns
    constant.columns = <Range *>arena_take(proof.arena, columns, sizeof(Range))
    if not constant.columns:
        proof.status = out_of_memory(proof.error)
        return
    scan_columns(constant.data, constant.dtype, rows, columns, constant.columns)
    proof.work += constant.count


cdef Range operand_range(Proof *proof, const Node *node, int index, int64_t channel) noexcept nogil:
    cdef Node *source = operand(proof.graph, node, index)
    cdef int64_t columns = last_extent(source)
    proof.work += 1
    if source.op == OP_CONSTANT and channel >= 0 and columns > 1 and not source.columns:
        if source.count // columns < TALL_ROWS:
            proof.work += source.count // columns
        elif not proof.status:
            keep_columns(proof, source)
    return channel_range(source, channel)


cdef bint admit(
    Proof *proof, const Node *node, int index, Range allowed, const char *role
) noexcept nogil:
    cdef const Node *source = operand(proof.graph, node, index)
    if not within(source.range, allowed):
        proof.status = fail(
            proof.error, TSR_OPERAND_RANGE,
            'needs its %s in [%s, %s], but "%s" spans [%s, %s]; clamp it or declare its range',
            role, with_commas(allowed.low).text, with_commas(allowed.high).text, source.name,
            with_commas(source.range.low).text, with_commas(source.range.high).text,
        )
    return not proof.status


cdef int expect_shape(
    const Node *node, const int64_t *shape, int rank, tsr_error *error
) noexcept nogil:
    if node.rank != rank or memcmp(node.shape, shape, rank * sizeof(int64_t)):
        return fail(error, TSR_SHAPE_MISMATCH, "has shape %s, but its operands give %s",
                    shape_text(node.shape, node.rank).text, shape_text(shape, rank).text)
    return TSR_OK


cdef int expect_operand_shape(
    const Node *tensor, const int64_t *shape, int rank, const char *role, tsr_error *error
) noexcept nogil:
    if tensor.rank != rank or memcmp(tensor.shape, shape, rank * sizeof(int64_t)):
        return fail(error, TSR_SHAPE_MISMATCH, 'needs %s of shape %s, but "%s" has shape %s', role,
                    shape_text(shape, rank).text, tensor.name,
                    shape_text(tensor.shape, tensor.rank).text)
    return TSR_OK


cdef int expect_rank(
    const Node *tensor, int rank, const char *role, tsr_error *error
) noexcept nogil:
    if tensor.rank != rank:
        return fail(error, TSR_SHAPE_MISMATCH, 'needs %s of rank %d, but "%s" has shape %s',
                    role, rank, tensor.name, shape_text(tensor.shape, tensor.rank).text)
    return TSR_OK


cdef int expect_between(
    int64_t value, int64_t low, int64_t high, const char *what, tsr_error *error
) noexcept nogil:
    if not low <= value <= high:
        return fail(error, TSR_GRAPH_MALFORMED, "has %s %s, outside [%s, %s]", what,
                    with_commas(value).text, with_commas(low).text, with_commas(high).text)
    return TSR_OK


cdef int expect_known(bint known, int64_t code, const char *what, tsr_error *error) noexcept nogil:
    if not known:
        return fail(error, TSR_GRAPH_MALFORMED, "cannot have %s %s", what, with_commas(code).text)
    return TSR_OK


cdef int broadcast_into(
    int64_t *shape, int merged, const Node *tensor, int rank, tsr_error *error
) noexcept nogil:
    cdef int64_t *aligned = shape + merged - rank
    cdef int axis
    for axis in range(rank):
        if aligned[axis] == 1:
            aligned[axis] = tensor.shape[axis]
        elif tensor.shape[axis] != 1 and tensor.shape[axis] != aligned[axis]:
            return fail(error, TSR_SHAPE_MISMATCH, 'cannot broadcast "%s" of shape %s with %s',
                        tensor.name, shape_text(tensor.shape, tensor.rank).text,
                        shape_text(shape, merged).text)
    return TSR_OK

# ---- Open shapes ----


cdef int expect_same_axes(
    const Graph *g, const Node *a, int a_first, const Node *b, int b_first, int count,
    tsr_error *error,
) noexcept nogil:
    cdef int i
    for i in range(count):
        if a.products[a_first + i] != b.products[b_first + i]:
            return fail(error, TSR_SHAPE_MISMATCH, 'needs axis %d of "%s" %s to match axis %d of '
                        '"%s" %s for every value of the extents', a_first + i, a.name,
                        open_shape_text(g, a).text, b_first + i, b.name, open_shape_text(g, b).text)
    return TSR_OK


cdef int expect_fixed(
    const Graph *g, const Node *tensor, int first, tsr_error *error
) noexcept nogil:
    cdef int axis
    for axis in range(first, tensor.rank):
        if tensor.products[axis]:
            return fail(error, TSR_SHAPE_MISMATCH, 'needs axis %d of "%s" %s to be fixed', axis,
                        tensor.name, open_shape_text(g, tensor).text)
    return TSR_OK


cdef int expect_fixed_operands(
    const Graph *g, const Node *node, int first, tsr_error *error
) noexcept nogil:
    cdef int i, status = TSR_OK
    for i in range(first, node.operand_count):
        status = status or expect_fixed(g, operand(g, node, i), 0, error)
    return status


cdef int expect_open_broadcast(
    const Graph *g, const Node *node, const Node *tensor, int count, tsr_error *error
) noexcept nogil:
    cdef int axis, status = TSR_OK
    for axis in range(count):
        if tensor.shape[axis] != 1:
            status = status or expect_same_axes(
                g, tensor, axis, node, axis + node.rank - tensor.rank, 1, error
            )
    return status


cdef int check_open_rows(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    return (
        expect_fixed(g, x, x.rank - 1, error)
        or expect_fixed(g, node, node.rank - 1, error)
        or expect_fixed_operands(g, node, 1, error)
        or expect_same_axes(g, x, 0, node, 0, node.rank - 1, error)
    )


cdef int check_open_any(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return TSR_OK
