# `attention`. The interpreter has no memory of its own, so each pass works a key's weight out anew.
from libc.stdint cimport INT64_MIN, int64_t
from libc.string cimport memset

from tessera._engine.base.abi cimport TSR_OK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.checked cimport Range, bit_length, ceil_div, clamp
from tessera._engine.base.elements cimport store
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_sums, expect_between, expect_fixed, expect_fixed_operands,
    expect_operand_shape, expect_rank, expect_same_axes, expect_shape,
)
from tessera._engine.ops.operators.rows cimport (
    Elements, either_sign, element_at, elements_of, shift_down, shift_near, two_to,
)


cdef enum:
    MAX_HEAD_WIDTH = 512
    KEYS_IN_BLOCK = 128

cdef struct HeadRows:  # one group's keys, or its values
    Elements elements
    int64_t width, pitch
    int greatest  # exponent in the span

cdef struct Query:  # one head of one token
    int64_t digits[MAX_HEAD_WIDTH]
    int64_t shift  # of a gap
    int64_t first, end, own_key
    HeadRows keys, values
    Elements bias  # at distance 0; its data is NULL if there is none
    int64_t reach
    int64_t best_dot, best_score


cdef int check_heads(const Node *q, const Node *k, const Node *v, tsr_error *error) noexcept nogil:
    cdef int64_t[3] keys = [k.shape[0], k.shape[1], q.shape[2]]
    cdef int64_t[3] values = [k.shape[0], k.shape[1], v.shape[2]]
    if k.shape[1] == 0 or q.shape[1] % k.shape[1]:
        return fail(error, TSR_SHAPE_MISMATCH, "cannot share the heads of %s among the groups of "
                    "%s", shape_text(q.shape, 3).text, shape_text(k.shape, 3).text)
    if not (1 <= q.shape[2] <= MAX_HEAD_WIDTH and 1 <= v.shape[2] <= MAX_HEAD_WIDTH
            and v.shape[0] <= two_to(22)):
        return fail(error, TSR_SHAPE_MISMATCH, "takes heads of 1 to %d channels and 2^22 keys at "
                    "most, not queries %s and values %s", <int>MAX_HEAD_WIDTH,
                    shape_text(q.shape, 3).text, shape_text(v.shape, 3).text)
    return (expect_operand_shape(k, keys, 3, "keys", error)
            or expect_operand_shape(v, values, 3, "values", error))


cdef int check_span_end(const Node *end, const Node *q, tsr_error *error) noexcept nogil:
    return expect_operand_shape(end, q.shape, 1, "spans", error) if end.rank else TSR_OK


cdef int check_distances(const Node *bias, const Node *q, tsr_error *error) noexcept nogil:
    if bias.rank != 2 or bias.shape[0] != q.shape[1] or bias.shape[1] % 2 == 0:
        return fail(error, TSR_SHAPE_MISMATCH, "needs an odd number of biases for each head, but "
                    '"%s" has shape %s', bias.name, shape_text(bias.shape, bias.rank).text)
    return TSR_OK


cdef int check_attention(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *q = operand(g, node, 0)
    cdef const Node *v = operand(g, node, 2)
    cdef int64_t[3] shape = [q.shape[0], q.shape[1], v.shape[2]]
    return (
        expect_rank(q, 3, "queries", error)
        or expect_rank(operand(g, node, 1), 3, "keys", error)
        or expect_rank(v, 3, "values", error)
        or check_heads(q, operand(g, node, 1), v, error)
        or check_span_end(operand(g, node, 3), q, error)
        or check_span_end(operand(g, node, 4), q, error)
        or (check_distances(operand(g, node, 5), q, error) if node.operand_count > 5 else TSR_OK)
        or expect_between(node.attrs.attention.shift, 0, MAX_SHIFT, "the shift", error)
        or expect_shape(node, shape, 3, error)
    )


cdef int check_open_attention(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    """Only the counts of queries and of keys may be open."""
    cdef const Node *end
    cdef int i, status = (
        expect_fixed(g, node, 1, error)
        or expect_fixed_operands(g, node, 5, error)
        or expect_same_axes(g, operand(g, node, 1), 0, operand(g, node, 2), 0, 1, error)
    )
    for i in range(3):
        status = status or expect_fixed(g, operand(g, node, i), 1, error)
    for i in range(3, 5):
        end = operand(g, node, i)
        status = status or expect_same_axes(g, end, 0, node, 0, end.rank, error)
    return status or expect_same_axes(g, operand(g, node, 0), 0, node, 0, 1, error)


cdef Range bound_attention(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range allowed = either_sign(two_to(26))
    if (admit(proof, node, 0, allowed, "queries") and admit(proof, node, 1, allowed, "keys")
            and admit(proof, node, 2, allowed, "values") and node.operand_count > 5):
        admit(proof, node, 5, either_sign(two_to(20)), "bias")
    return allowed


cdef int digits_of(const HeadRows *rows, int64_t row, int64_t *digits) noexcept nogil:
    """ATTEND-2. Returns the exponent."""
    cdef int64_t squares = 0, c
    cdef int exponent = 0
    for c in range(rows.width):
        digits[c] = element_at(rows.elements, row * rows.pitch + c)
        squares += digits[c] * digits[c]
    while squares > two_to(30 + 2 * exponent):
        exponent += 1
    for c in range(rows.width):
        digits[c] = clamp(shift_near(digits[c], exponent), -32767, 32767)
    return exponent


cdef int64_t dot_with(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-3's `d`."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t total = 0, c
    cdef int exponent = digits_of(&query.keys, key, digits)
    for c in range(query.keys.width):
        total += query.digits[c] * digits[c]
    return shift_down(total, query.keys.greatest - exponent)


cdef int64_t score_of(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-4."""
    cdef int64_t gap = query.best_dot - dot_with(query, key), bias = 0
    if query.shift >= 0:
        gap = shift_down(gap, query.shift)
    else:
        gap = min(gap, two_to(24)) << min(-query.shift, 24)
    if query.bias.data:
        bias = element_at(query.bias, clamp(key - query.own_key, -query.reach, query.reach))
    return bias - min(gap, two_to(24))


cdef int64_t weight_of(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-5."""
    cdef int64_t below = query.best_score - score_of(query, key), f = below % 4096
    cdef int64_t power = 32768 - (f * (22664 - (f * (7576 - (f * 1298 >> 12)) >> 12)) >> 12)
    return shift_down(256 * power, below // 4096)


cdef int64_t share_of(const Query *query, int64_t key, int64_t weight) noexcept nogil:
    """ATTEND-6's `u`."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    return shift_down(weight, query.values.greatest - digits_of(&query.values, key, digits))


cdef void survey_span(Query *query) noexcept nogil:
    """Finds what ATTEND-3 to ATTEND-6 need of the span as a whole."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t key
    for key in range(query.first, query.end):
        query.keys.greatest = max(query.keys.greatest, digits_of(&query.keys, key, digits))
        query.values.greatest = max(query.values.greatest, digits_of(&query.values, key, digits))
    query.shift -= query.keys.greatest
    query.best_dot = query.best_score = INT64_MIN
    for key in range(query.first, query.end):
        query.best_dot = max(query.best_dot, dot_with(query, key))
    for key in range(query.first, query.end):
        query.best_score = max(query.best_score, score_of(query, key))


cdef void add_block(const Query *query, int64_t first, int common, int64_t *sums) noexcept nogil:
    """ATTEND-6, and the block's term of ATTEND-7's `A`. `common` is `B`."""
    cdef int64_t shares[KEYS_IN_BLOCK]
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t part[MAX_HEAD_WIDTH]
    cdef int64_t count = min(<int64_t>KEYS_IN_BLOCK, query.end - first), total = 0, j, c
    for j in range(count):
        shares[j] = share_of(query, first + j, weight_of(query, first + j))
        total += shares[j]
    cdef int own = max(0, bit_length(total) - 15)
    memset(part, 0, sizeof(part))
    for j in range(count):
        digits_of(&query.values, first + j, digits)
        for c in range(query.values.width):
            part[c] += min(shift_near(shares[j], own), 32767) * digits[c]
    for c in range(query.values.width):
        sums[c] += shift_down(part[c], common - own)


cdef void attend(Query *query, int64_t *result) noexcept nogil:
    """ATTEND-7, for a span that has a key and a `result` of zeros."""
    cdef int64_t weights = 0, shares = 0, weight, key, block, c
    survey_span(query)
    for key in range(query.first, query.end):
        weight = weight_of(query, key)
        weights += weight
        shares += share_of(query, key, weight)
    cdef int common = max(0, bit_length(shares) - 15), bits = bit_length(weights)
    for block in range(ceil_div(query.end - query.first, KEYS_IN_BLOCK)):
        add_block(query, query.first + block * KEYS_IN_BLOCK, common, result)
    cdef int64_t inverse = two_to(53) // shift_down(weights, bits - 24)
    for c in range(query.values.width):
        result[c] = shift_near(result[c] * inverse, 29 + bits - common - query.values.greatest)
        result[c] = clamp(result[c], -two_to(26), two_to(26))


cdef HeadRows head_rows(
    const Graph *g, const Node *node, void **data, int index, int64_t head
) noexcept nogil:
    cdef const Node *tensor = operand(g, node, index)
    cdef int64_t width = tensor.shape[2], group = head // (node.shape[1] // tensor.shape[1])
    return HeadRows(elements_of(g, node, data, index, group * width), width,
                    tensor.shape[1] * width, 0)


cdef int64_t span_end(
    const Graph *g, const Node *node, void **data, int index, int64_t token
) noexcept nogil:
    cdef int64_t given = element_at(elements_of(g, node, data, index, 0),
                                    token if operand(g, node, index).rank else 0)
    return clamp(given, 0, operand(g, node, 1).shape[0])


cdef void read_query(
    Query *query, const Graph *g, const Node *node, void **data, int64_t token, int64_t head
) noexcept nogil:
    cdef HeadRows queries = head_rows(g, node, data, 0, head)
    query.shift = node.attrs.attention.shift - digits_of(&queries, token, query.digits)
    query.first, query.end = span_end(g, node, data, 3, token), span_end(g, node, data, 4, token)
    query.own_key = token + operand(g, node, 1).shape[0] - node.shape[0]
    query.keys, query.values = head_rows(g, node, data, 1, head), head_rows(g, node, data, 2, head)
    query.bias.data = NULL
    if node.operand_count > 5:
        query.reach = operand(g, node, 5).shape[1] // 2
        query.bias = elements_of(g, node, data, 5, head * (2 * query.reach + 1) + query.reach)


cdef void evaluate_attention(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t result[MAX_HEAD_WIDTH]
    cdef int64_t width = node.shape[2], row, c
    cdef Query query
    for row in range(node.count // width):
        if must_stop(stop):
            return
        read_query(&query, g, node, data, row // node.shape[1], row % node.shape[1])
        memset(result, 0, sizeof(result))
        if query.first < query.end:
            attend(&query, result)
        for c in range(width):
            store(y, node.dtype, row * width + c, result[c])


cdef int64_t terms_of_attention(const Graph *g, const Node *node) noexcept nogil:
    """As if every query had every key."""
    return (operand(g, node, 0).count + node.count) * operand(g, node, 1).shape[0]


cdef extern Definition define_attention() noexcept nogil:
    return define_sums(
        check_attention, check_open_attention, bound_attention, evaluate_attention,
        terms_of_attention,
    )
