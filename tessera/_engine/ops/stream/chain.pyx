from libc.stdint cimport int64_t, uint8_t

from derived.operator_table cimport operator_of
from derived.operators cimport OP_CONSTANT, OP_TABLE
from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div, only, within
from tessera._engine.base.elements cimport load
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.operators.operator cimport Apply
from tessera._engine.ops.plan.steps cimport Frame, PlanStep, Planner, add_step, node_at, open_step
from tessera._engine.ops.stream.group cimport (
    MAX_MEMBERS, MAX_VALUES, ChainGroup, gather_group, is_chained, lane_operands, position_of,
)
from tessera._engine.ops.stream.kernels cimport (
    ByteKernels, byte_kernels, share_out,
)
from tessera._engine.ops.stream.plane cimport add_shortcut
from tessera._engine.ops.stream.program cimport (
    CHUNK, FEED_RING, FEED_WHOLE, STAGE_BYTES, Chain, Feed, chain_scratch, compile_chain,
    place_saves, shape_feed,
)
from tessera._engine.ops.stream.resize cimport add_resize, takes_resize


cdef struct Lookup:
    uint8_t table[256]
    void (*look_up)(uint8_t *, const uint8_t *, int64_t, const uint8_t *) noexcept nogil
    int source, result

# ---- A chain of one byte to one byte is a table ----


cdef void look_up_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Lookup *it = <const Lookup *>context
    first, end = first * CHUNK, min(end * CHUNK, frame.graph.nodes[it.result].count)
    it.look_up(<uint8_t *>frame.data[it.result] + first, <uint8_t *>frame.data[it.source] + first,
               end - first, it.table)


cdef void run_lookup(const void *context, const Frame *frame) noexcept nogil:
    cdef int64_t count = frame.graph.nodes[(<const Lookup *>context).result].count
    share_out(look_up_stretch, context, frame, ceil_div(count, CHUNK), count)


cdef int64_t interpret_group(
    const Planner *planner, const ChainGroup *group, const Apply *applies, int64_t x
) noexcept nogil:
    """The result for one value of the group's one input."""
    cdef int64_t values[MAX_MEMBERS]
    cdef int64_t[3] operands = [0, 0, 0]
    cdef const Node *node
    cdef const Node *source
    cdef int member, i, at
    for member in range(group.count):
        node = node_at(planner, group.members[member])
        for i in range(lane_operands(node)):
            at = position_of(group.members, member, node.operands[i])
            operands[i] = values[at] if at >= 0 else node_at(planner, node.operands[i]).range.low
            if node.operands[i] == group.inputs[0]:
                operands[i] = x
        if node.op == OP_TABLE:
            source = node_at(planner, node.operands[1])
            values[member] = load(source.data, source.dtype, operands[0] - node.attrs.table.first)
        else:
            values[member] = applies[member](node, operands[0], operands[1], operands[2])
    return values[group.count - 1]


cdef bint is_lookup(const Planner *planner, const ChainGroup *group, int index) noexcept nogil:
    if group.input_count != 1:
        return False
    cdef const Node *result = node_at(planner, index)
    cdef const Node *source = node_at(planner, group.inputs[0])
    return (source.op != OP_CONSTANT and source.count == result.count
            and tsr_dtype_size(source.dtype) == 1 and tsr_dtype_size(result.dtype) == 1)


cdef int add_lookup(Planner *planner, const ChainGroup *group, int result) noexcept nogil:
    """Only values that some channel can take are cleared by the certificate, so only those run."""
    cdef const Node *source = node_at(planner, group.inputs[0])
    cdef const ByteKernels *kernels = byte_kernels(planner.kernels)
    cdef Lookup *it = <Lookup *>arena_take(planner.arena, 1, sizeof(Lookup))
    cdef Apply applies[MAX_MEMBERS]
    cdef int64_t x, channel
    cdef int member
    if not it:
        return out_of_memory(planner.error)
    it.look_up, it.source, it.result = kernels.look_up, group.inputs[0], result
    for member in range(group.count):
        applies[member] = operator_of(node_at(planner, group.members[member]).op).definition.apply
    for x in range(source.range.low, source.range.high + 1):
        for channel in range(source.channels):
            if within(only(x), source.ranges[channel]):
                it.table[<uint8_t>x] = <uint8_t>interpret_group(planner, group, applies, x)
                break
    add_step(planner, open_step(run_lookup, it, kernels.name), group.members, group.count)
    return TSR_OK

# ---- Any other chain runs its program ----


cdef void stage(
    const Chain *chain, const Feed *feed, const char *data, int64_t first, int64_t end, char *lanes
) noexcept nogil:
    """Writes the feed's value for each element in [first, end), as many whole runs at a time as the
    axis before the last allows."""
    cdef int last = feed.rank - 1, axis
    cdef int64_t length = feed.shape[last], rest, offset, inside, runs, taken
    while first < end:
        rest, inside = first // length, first % length
        runs = min(feed.shape[last - 1] - rest % feed.shape[last - 1], (end - first) // length)
        offset = inside * feed.strides[last]
        for axis in range(last - 1, -1, -1):
            offset += rest % feed.shape[axis] * feed.strides[axis]
            rest //= feed.shape[axis]
        taken = min(length - inside, end - first)
        if taken < length:
            runs = 1
        chain.kernel.stage(lanes, data + offset * feed.size, feed.dtype, runs, taken,
                           feed.strides[last - 1], feed.strides[last])
        first += runs * taken
        lanes += runs * taken * chain.kernel.lane_bytes


cdef void chain_stretch(
    const void *context, const Frame *frame, int64_t first_chunk, int64_t end_chunk, void *scratch
) noexcept nogil:
    cdef const Chain *chain = <const Chain *>context
    cdef void *sources[2 * MAX_VALUES]
    cdef char *stages = place_saves(chain, sources, <char *>scratch)
    cdef char *lanes
    cdef const char *data
    cdef const Feed *feed
    cdef const Node *result = &frame.graph.nodes[chain.result]
    cdef Feed resized
    cdef int64_t chunk, first, end
    cdef int i
    for chunk in range(first_chunk, end_chunk):
        first, end, lanes = chunk * CHUNK, min((chunk + 1) * CHUNK, result.count), stages
        for i in range(chain.feed_count):
            feed = &chain.feeds[i]
            data = feed.data if feed.data else <const char *>frame.data[feed.node]
            if feed.kind == FEED_WHOLE:
                sources[i] = <void *>(data + first * feed.size)
            elif feed.kind == FEED_RING:
                sources[i] = <void *>(data + first % feed.period * chain.kernel.lane_bytes)
            else:
                if result.open:
                    resized = feed[0]
                    feed = &resized
                    shape_feed(&resized, &frame.graph.nodes[feed.node], result)
                stage(chain, feed, data, first, end, lanes)
                sources[i] = lanes
                lanes += STAGE_BYTES
        sources[chain.feed_count] = <char *>frame.data[chain.result] + first * chain.result_size
        chain.kernel.run(chain.program, sources, end - first)


cdef void run_chain(const void *context, const Frame *frame) noexcept nogil:
    cdef const Chain *chain = <const Chain *>context
    cdef int64_t count = frame.graph.nodes[chain.result].count
    share_out(chain_stretch, context, frame, ceil_div(count, CHUNK), count * chain.length)


cdef int plan_chain(Planner *planner, int result) noexcept nogil:
    cdef ChainGroup group
    if not is_chained(planner, result):
        return TSR_OK
    gather_group(planner, result, False, &group)
    # Bytes cost little to store, and the part that makes them may be a table or have a shortcut.
    if node_at(planner, result).count >= CHUNK and not is_lookup(planner, &group, result):
        gather_group(planner, result, True, &group)
    if is_lookup(planner, &group, result):
        return add_lookup(planner, &group, result)
    if takes_resize(planner, &group):
        return add_resize(planner, &group)
    cdef Chain *chain = compile_chain(planner, &group, result)
    if not chain or not add_shortcut(planner, &group, chain):
        return out_of_memory(planner.error)
    cdef PlanStep step = open_step(run_chain, chain, chain.name)
    step.scratch_bytes = chain_scratch(chain)
    add_step(planner, step, group.members, group.count)
    return TSR_OK
