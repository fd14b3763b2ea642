from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from derived.operators cimport OP_APPEND, OP_ATTENTION, OP_MASKED_ATTENTION
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node, operand
from tessera._engine.ops.operators.heads cimport (
    BIAS, END, FIRST, MASK, has_mask, has_spans, rows_in,
)
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, PlanStep, add_step, node_at, open_step, sole_reader,
)
from tessera._engine.ops.rows.bundles cimport Ends, Queries, Room, Span, attend, room_for
from tessera._engine.ops.rows.cache cimport Cache, cache_for
from tessera._engine.ops.rows.kernels cimport MARGIN, MOST_MASK, AttentionKernels
from tessera._engine.ops.rows.staging cimport (
    Staged, as_words, place_of, read_staged, take_shared, unstage,
)


cdef struct Attention:
    Staged q, k, v, bias, mask, y  # with `appends`, `k` and `v` are the rows that a run adds
    bint appends  # the step has taken them in, and its cache is the session's
    Cache cache  # at its largest
    Room room
    int64_t cache_offset, bias_offset, spans_offset, bundles_offset  # in shared scratch


cdef const int32_t *pad_bias(const Attention *it, const Frame *frame) noexcept nogil:
    """Repeats the ends of each head's row, so that a vector of distances is one load."""
    cdef const Node *node = &frame.graph.nodes[it.bias.node]
    cdef const int32_t *source = <const int32_t *>read_staged(frame, &it.bias)
    cdef int32_t *row = <int32_t *>(frame.shared + it.bias_offset)
    cdef int64_t count = node.shape[1], i
    for _ in range(node.shape[0]):
        memcpy(row + MARGIN, source, count * sizeof(int32_t))
        for i in range(MARGIN):
            row[i], row[MARGIN + count + i] = source[0], source[count - 1]
        source, row = source + count, row + count + 2 * MARGIN
    return <const int32_t *>(frame.shared + it.bias_offset)


cdef Span span_under(const int32_t *mask, int32_t keys) noexcept nogil:
    """From the first key that MASK-2 keeps to the last. Padding and causal masks are 0 there."""
    cdef int32_t first = 0, end = keys, inside = 0, key
    while end > 0 and mask[end - 1] <= -MOST_MASK:
        end -= 1
    while first < end and mask[first] <= -MOST_MASK:
        first += 1
    for key in range(first, end):
        inside |= mask[key]
    if inside:
        return Span(first, end, mask + first)
    return Span(first, end, NULL)


cdef int64_t mask_rows(const Node *mask) noexcept nogil:
    return mask.shape[0] * mask.shape[1] * mask.shape[2]


cdef const Span *find_spans(const Attention *it, const Frame *frame) noexcept nogil:
    cdef const Node *node = &frame.graph.nodes[it.mask.node]
    cdef const int32_t *mask = <const int32_t *>read_staged(frame, &it.mask)
    cdef Span *spans = <Span *>(frame.shared + it.spans_offset)
    cdef int64_t row
    for row in range(mask_rows(node)):
        spans[row] = span_under(mask + row * node.shape[3], node.shape[3])
    return spans


cdef Cache cache_of_run(const Attention *it, const Frame *frame) noexcept nogil:
    """A run's rows go after the committed ones, over whatever a failed run or a reset left."""
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef const Node *k = operand(frame.graph, node, 1)
    cdef Cache cache = it.cache
    if it.appends:
        cache.memory = <char *>frame.state[it.y.node]
    else:
        cache = cache_for(cache.kernels, k, operand(frame.graph, node, 2))
        cache.memory = frame.shared + it.cache_offset
    cache.k = <const int32_t *>read_staged(frame, &it.k)
    cache.v = <const int32_t *>read_staged(frame, &it.v)
    cache.first, cache.end = rows_in(k) - rows_in(&frame.graph.nodes[it.k.node]), rows_in(k)
    return cache


cdef Ends ends_of(const Frame *frame, int index) noexcept nogil:
    cdef const Node *node = &frame.graph.nodes[index]
    return Ends(frame.data[index], node.dtype, 1 if node.rank else 0)


cdef void run_attention(const void *context, const Frame *frame) noexcept nogil:
    cdef const Attention *it = <const Attention *>context
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef Queries queries = Queries(
        node, rows_in(operand(frame.graph, node, 1)), Ends(NULL, 0, 0), Ends(NULL, 0, 0),
        cache_of_run(it, frame), it.room, frame.shared + it.bundles_offset,
        <const int32_t *>read_staged(frame, &it.q), <int32_t *>place_of(frame, &it.y), NULL, 0,
        NULL, NULL,
    )
    if has_spans(node):
        queries.first = ends_of(frame, node.operands[FIRST])
        queries.end = ends_of(frame, node.operands[END])
    if has_mask(node):
        queries.mask, queries.spans = operand(frame.graph, node, MASK), find_spans(it, frame)
    if node.operand_count > BIAS:
        queries.bias = pad_bias(it, frame)
        queries.reach = operand(frame.graph, node, BIAS).shape[1] // 2
    if not must_stop(frame.stop):
        attend(&queries, frame)
        unstage(frame, &it.y)


cdef bint is_own_append(const Planner *planner, int node) noexcept nogil:
    return (node_at(planner, node).op == OP_APPEND and planner.slots[node].owner < 0
            and sole_reader(planner, node) >= 0)


cdef void plan_memory(
    Attention *it, const Planner *planner, PlanStep *step, int index
) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef const Node *bias
    cdef int k = node.operands[1], v = node.operands[2]
    it.room = room_for(node, node_at(planner, k))
    it.cache = cache_for(<const AttentionKernels *>planner.kernels.attention, node_at(planner, k),
                         node_at(planner, v))
    if it.appends:
        k, v = node_at(planner, k).operands[0], node_at(planner, v).operands[0]
        step.state_bytes = it.cache.groups * it.cache.group_bytes
    else:
        it.cache_offset = take_shared(step, it.cache.groups * it.cache.group_bytes)
    it.q, it.y = as_words(planner, step, node.operands[0]), as_words(planner, step, index)
    it.k, it.v = as_words(planner, step, k), as_words(planner, step, v)
    if node.operand_count > BIAS:
        bias = node_at(planner, node.operands[BIAS])
        it.bias = as_words(planner, step, node.operands[BIAS])
        it.bias_offset = take_shared(
            step, bias.shape[0] * (bias.shape[1] + 2 * MARGIN) * sizeof(int32_t)
        )
    if has_mask(node):
        it.mask = as_words(planner, step, node.operands[MASK])
        it.spans_offset = take_shared(
            step, mask_rows(node_at(planner, it.mask.node)) * sizeof(Span)
        )
    it.bundles_offset = take_shared(step, it.room.shared_bytes)
    step.scratch_bytes = it.room.scratch_bytes


cdef int plan_attention(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_ATTENTION and node.op != OP_MASKED_ATTENTION:
        return TSR_OK
    cdef Attention *it = <Attention *>arena_take(planner.arena, 1, sizeof(Attention))
    if not it:
        return out_of_memory(planner.error)
    cdef int k = node.operands[1], v = node.operands[2]
    cdef int[3] nodes = [min(k, v), max(k, v), index]
    cdef PlanStep step = open_step(run_attention, it,
                                   (<const AttentionKernels *>planner.kernels.attention).name)
    it.appends = has_spans(node) and is_own_append(planner, k) and is_own_append(planner, v)
    plan_memory(it, planner, &step, index)
    if it.appends:
        add_step(planner, step, nodes, 3)
    else:
        add_step(planner, step, &index, 1)
    return TSR_OK
