# `attention` and `masked_attention`.
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_OK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport Range, clamp, span
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, last_extent, operand
from tessera._engine.ops.operators.heads cimport (
    BIAS, END, FIRST, MASK, has_mask, has_spans, heads_in, mask_row, rows_in,
)
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_sums, expect_between, expect_fixed, expect_fixed_operands,
    expect_operand_shape, expect_rank, expect_same_axes, expect_shape,
)
from tessera._engine.ops.operators.query cimport (
    MAX_HEAD_WIDTH, MOST_BIAS, HeadRows, Query, answer_query, digits_of, keeps,
)
from tessera._engine.ops.operators.rows cimport either_sign, element_at, elements_of, two_to


cdef int check_heads(const Node *q, const Node *k, const Node *v, tsr_error *error) noexcept nogil:
    cdef int64_t[4] keys = [q.shape[0], rows_in(k), heads_in(k), last_extent(q)]
    cdef int64_t[4] values = [q.shape[0], rows_in(k), heads_in(k), last_extent(v)]
    cdef int rank = q.rank
    if heads_in(k) == 0 or heads_in(q) % heads_in(k):
        return fail(error, TSR_SHAPE_MISMATCH, "cannot share the heads of %s among the groups of "
                    "%s", shape_text(q.shape, rank).text, shape_text(k.shape, rank).text)
    if not (1 <= last_extent(q) <= MAX_HEAD_WIDTH and 1 <= last_extent(v) <= MAX_HEAD_WIDTH
            and rows_in(v) <= two_to(22)):
        return fail(error, TSR_SHAPE_MISMATCH, "takes heads of 1 to %d channels and 2^22 keys at "
                    "most, not queries %s and values %s", <int>MAX_HEAD_WIDTH,
                    shape_text(q.shape, rank).text, shape_text(v.shape, rank).text)
    return (expect_operand_shape(k, &keys[4 - rank], rank, "keys", error)
            or expect_operand_shape(v, &values[4 - rank], rank, "values", error))


cdef int check_rows(const Graph *g, const Node *node, int rank, tsr_error *error) noexcept nogil:
    """The queries, the keys and the values."""
    return (
        expect_rank(operand(g, node, 0), rank, "queries", error)
        or expect_rank(operand(g, node, 1), rank, "keys", error)
        or expect_rank(operand(g, node, 2), rank, "values", error)
        or check_heads(operand(g, node, 0), operand(g, node, 1), operand(g, node, 2), error)
    )


cdef int check_result(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *q = operand(g, node, 0)
    cdef int64_t shape[4]
    memcpy(shape, q.shape, sizeof(shape))
    shape[q.rank - 1] = last_extent(operand(g, node, 2))
    return (expect_between(node.attrs.attention.shift, 0, MAX_SHIFT, "the shift", error)
            or expect_shape(node, shape, q.rank, error))


cdef int check_span_end(const Node *end, const Node *q, tsr_error *error) noexcept nogil:
    return expect_operand_shape(end, q.shape, 1, "spans", error) if end.rank else TSR_OK


cdef int check_distances(const Node *bias, const Node *q, tsr_error *error) noexcept nogil:
    if bias.rank != 2 or bias.shape[0] != q.shape[1] or bias.shape[1] % 2 == 0:
        return fail(error, TSR_SHAPE_MISMATCH, "needs an odd number of biases for each head, but "
                    '"%s" has shape %s', bias.name, shape_text(bias.shape, bias.rank).text)
    return TSR_OK


cdef int check_attention(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *q = operand(g, node, 0)
    return (
        check_rows(g, node, 3, error)
        or check_span_end(operand(g, node, FIRST), q, error)
        or check_span_end(operand(g, node, END), q, error)
        or (check_distances(operand(g, node, BIAS), q, error) if node.operand_count > BIAS else 0)
        or check_result(g, node, error)
    )


cdef int check_mask(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *q = operand(g, node, 0)
    cdef const Node *mask = operand(g, node, MASK)
    cdef int64_t[4] shape = [q.shape[0], heads_in(q), rows_in(q), rows_in(operand(g, node, 1))]
    cdef int axis
    for axis in range(min(mask.rank, 3)):
        if mask.shape[axis] == 1:
            shape[axis] = 1
    return expect_operand_shape(mask, shape, 4, "a mask", error)


cdef int check_masked(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (
        check_rows(g, node, 4, error)
        or (check_mask(g, node, error) if has_mask(node) else TSR_OK)
        or check_result(g, node, error)
    )


cdef int check_open_heads(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    """Only the counts of items, of queries and of keys may be open."""
    cdef int i, rows = node.rank - 3, status = (
        expect_fixed(g, node, rows + 1, error)
        or expect_same_axes(g, operand(g, node, 1), 0, operand(g, node, 2), 0, rows + 1, error)
        or expect_same_axes(g, operand(g, node, 1), 0, node, 0, rows, error)
    )
    for i in range(3):
        status = status or expect_fixed(g, operand(g, node, i), rows + 1, error)
    return status or expect_same_axes(g, operand(g, node, 0), 0, node, 0, rows + 1, error)


cdef int check_open_attention(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *end
    cdef int i, status = (
        check_open_heads(g, node, error) or expect_fixed_operands(g, node, BIAS, error)
    )
    for i in range(FIRST, END + 1):
        end = operand(g, node, i)
        status = status or expect_same_axes(g, end, 0, node, 0, end.rank, error)
    return status


cdef int check_open_masked(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int[3] result_axes = [0, 2, 1]
    cdef int axis, status = check_open_heads(g, node, error)
    if not has_mask(node):
        return status
    cdef const Node *mask = operand(g, node, MASK)
    for axis in range(3):
        if mask.shape[axis] != 1:
            status = status or expect_same_axes(g, mask, axis, node, result_axes[axis], 1, error)
    return status or expect_same_axes(g, mask, 3, operand(g, node, 1), 1, 1, error)


cdef Range bound_attention(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range allowed = either_sign(two_to(26))
    if (admit(proof, node, 0, allowed, "queries") and admit(proof, node, 1, allowed, "keys")
            and admit(proof, node, 2, allowed, "values")):
        if has_mask(node):
            admit(proof, node, MASK, span(INT32_MIN, INT32_MAX), "mask")
        elif node.operand_count > BIAS:
            admit(proof, node, BIAS, either_sign(MOST_BIAS), "bias")
    return allowed


cdef HeadRows head_rows(
    const Graph *g, const Node *node, void **data, int index, int64_t item, int64_t head
) noexcept nogil:
    cdef const Node *tensor = operand(g, node, index)
    cdef int64_t width = last_extent(tensor), pitch = heads_in(tensor) * width
    cdef int64_t group = head // (heads_in(node) // heads_in(tensor))
    cdef int64_t first = item * rows_in(tensor) * pitch + group * width
    return HeadRows(elements_of(g, node, data, index, first), width, pitch, 0)


cdef int64_t span_end(
    const Graph *g, const Node *node, void **data, int index, int64_t token
) noexcept nogil:
    cdef int64_t given = element_at(elements_of(g, node, data, index, 0),
                                    token if operand(g, node, index).rank else 0)
    return clamp(given, 0, operand(g, node, 1).shape[0])


cdef void read_span(
    Query *query, const Graph *g, const Node *node, void **data, int64_t token, int64_t head
) noexcept nogil:
    query.first = span_end(g, node, data, FIRST, token)
    query.end = span_end(g, node, data, END, token)
    query.own_key = token + rows_in(operand(g, node, 1)) - rows_in(node)
    if node.operand_count > BIAS:
        query.reach = operand(g, node, BIAS).shape[1] // 2
        query.bias = elements_of(g, node, data, BIAS, head * (2 * query.reach + 1) + query.reach)


cdef void read_query(
    Query *query, const Graph *g, const Node *node, void **data, int64_t row
) noexcept nogil:
    cdef int64_t head = row % heads_in(node), token = row // heads_in(node) % rows_in(node)
    cdef int64_t item = row // heads_in(node) // rows_in(node)
    cdef HeadRows queries = head_rows(g, node, data, 0, item, head)
    query.shift = node.attrs.attention.shift - digits_of(&queries, token, query.digits)
    query.keys = head_rows(g, node, data, 1, item, head)
    query.values = head_rows(g, node, data, 2, item, head)
    query.bias.data = query.mask.data = NULL
    query.first, query.end = 0, rows_in(operand(g, node, 1))
    if has_spans(node):
        read_span(query, g, node, data, token, head)
    if has_mask(node):
        query.mask = elements_of(
            g, node, data, MASK, mask_row(operand(g, node, MASK), item, head, token) * query.end
        )
        while query.first < query.end and not keeps(query, query.first):
            query.first += 1


cdef void evaluate_attention(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t result[MAX_HEAD_WIDTH]
    cdef int64_t width = last_extent(node), row, c
    cdef Query query
    for row in range(node.count // width):
        if must_stop(stop):
            return
        read_query(&query, g, node, data, row)
        memset(result, 0, sizeof(result))
        if query.first < query.end:
            answer_query(&query, result)
        for c in range(width):
            store(y, node.dtype, row * width + c, result[c])


cdef int64_t terms_of_attention(const Graph *g, const Node *node) noexcept nogil:
    """As if every query had every key."""
    return (operand(g, node, 0).count + node.count) * rows_in(operand(g, node, 1))


cdef extern Definition define_attention() noexcept nogil:
    return define_sums(
        check_attention, check_open_attention, bound_attention, evaluate_attention,
        terms_of_attention,
    )


cdef extern Definition define_masked_attention() noexcept nogil:
    return define_sums(
        check_masked, check_open_masked, bound_attention, evaluate_attention, terms_of_attention
    )
