from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from derived.operators cimport OP_CONSTANT, OP_TABLE
from tessera._engine.base.abi cimport TSR_INT32, TSR_INT64, TSR_MAX_RANK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take
from tessera._engine.base.checked cimport fits_int32
from tessera._engine.base.elements cimport load, store
from tessera._engine.ops.graph cimport Node, broadcast_strides, node_bytes
from tessera._engine.ops.plan.steps cimport SLACK, Planner, node_at
from tessera._engine.ops.stream.emit cimport (
    MAX_INSTRUCTIONS_A_NODE, Emitter, commutes, emit, emit_node, immediate,
)
from tessera._engine.ops.stream.group cimport (
    MAX_MEMBERS, MAX_VALUES, ChainGroup, is_known, lane_operands, position_of,
)
from tessera._engine.ops.stream.kernels cimport (
    ACCUMULATOR_BYTES, DO_ADD, DO_FETCH, DO_LOAD, DO_SAVE, DO_STORE, DO_TABLE, Argument,
    Instruction, narrow_kernels, wide_kernels,
)


cdef enum:
    LONGEST_RING = 8192

cdef struct Compiler:
    Planner *planner
    const ChainGroup *group
    Chain *chain
    Emitter out
    int held  # the node whose value the accumulator has, or -1
    int saved[MAX_VALUES]  # the node in each slot for saved accumulators, or -1
    int done  # members computed so far


# ---- Feeds ----


cdef void shape_feed(Feed *feed, const Node *source, const Node *result) noexcept nogil:
    cdef int64_t strides[TSR_MAX_RANK]
    cdef int axis, rank = 0
    broadcast_strides(source, result.rank, strides)
    for axis in range(result.rank):
        if rank and feed.strides[rank - 1] == strides[axis] * result.shape[axis]:
            feed.shape[rank - 1] *= result.shape[axis]
            feed.strides[rank - 1] = strides[axis]
        elif result.shape[axis] > 1:
            feed.shape[rank], feed.strides[rank] = result.shape[axis], strides[axis]
            rank += 1
    if rank < 2:
        feed.shape[1], feed.strides[1] = result.count, 1 if source.count > 1 else 0
        feed.shape[0], feed.strides[0], rank = 1, 0, 2
    feed.rank = rank


cdef void describe_feed(Feed *feed, const Node *source, const Node *result) noexcept nogil:
    shape_feed(feed, source, result)
    feed.dtype, feed.size, feed.period = source.dtype, tsr_dtype_size(source.dtype), source.count
    feed.kind = FEED_WHOLE if source.count == result.count else FEED_STAGED
    if (source.op == OP_CONSTANT and source.count <= LONGEST_RING and feed.rank == 2
            and feed.strides[0] == 0):
        feed.kind = FEED_RING


cdef void *lanes_of(Compiler *it, const Node *constant, int64_t count) noexcept nogil:
    """`count` of the constant's elements, round and round, as lanes."""
    cdef int dtype = TSR_INT32 if it.out.lane_bits == 32 else TSR_INT64
    cdef void *lanes = arena_take(it.planner.arena, count * it.out.lane_bits // 8 + SLACK, 1)
    cdef int64_t i
    if not lanes:
        return NULL
    for i in range(count):
        store(lanes, dtype, i, load(constant.data, constant.dtype, i % constant.count))
    return lanes


cdef bint pack_constants(Compiler *it) noexcept nogil:
    """Fills in the feeds that are constants, and the tables. False for want of memory."""
    cdef const Node *node
    cdef Feed *feed
    cdef int i
    for i in range(it.chain.feed_count):
        feed = &it.chain.feeds[i]
        node = node_at(it.planner, feed.node)
        if feed.kind == FEED_RING:
            feed.data = <char *>lanes_of(it, node, min(feed.period + CHUNK, it.chain.count))
        elif node.op == OP_CONSTANT:
            feed.data = <char *>arena_take(it.planner.arena, node_bytes(node) + SLACK, 1)
            if feed.data:
                memcpy(<void *>feed.data, node.data, node_bytes(node))
        if node.op == OP_CONSTANT and not feed.data:
            return False
    for i in range(it.chain.length):
        if it.chain.program[i].code == DO_TABLE:
            node = node_at(it.planner, it.chain.program[i].detail)
            it.chain.program[i].table = entries_of(it, node.operands[1])
            if not it.chain.program[i].table:
                return False
    return True


cdef const void *entries_of(Compiler *it, int table) noexcept nogil:
    """An unrolled LSTM reads one table at every step, so each is widened once."""
    cdef const Node *entries = node_at(it.planner, table)
    cdef const void **widened = &it.planner.slots[table].widened[0 if it.out.lane_bits == 32 else 1]
    if tsr_dtype_size(entries.dtype) * 8 == <size_t>it.out.lane_bits:
        return entries.data
    if not widened[0]:
        widened[0] = lanes_of(it, entries, entries.count)
    return widened[0]

# ---- Values ----


cdef bint is_read_again(const Compiler *it, int value, int start) noexcept nogil:
    cdef const Node *node
    cdef int member
    for member in it.group.members[start:it.group.count]:
        node = node_at(it.planner, member)
        if position_of(<const int *>node.operands, lane_operands(node), value) >= 0:
            return True
    return False


cdef bint find_value(const Compiler *it, int value, Argument *place) noexcept nogil:
    """Whether an instruction can take `value` as its argument, and how."""
    cdef int feed = position_of(it.group.inputs, it.group.input_count, value)
    cdef int slot = position_of(it.saved, it.chain.save_count, value)
    if is_known(node_at(it.planner, value)):
        place[0] = immediate(node_at(it.planner, value).range.low)
    elif slot >= 0:
        place[0] = Argument(it.chain.feed_count + 1 + slot, 0, 0)
    else:
        place[0] = Argument(feed, -1, 0)
        return feed >= 0 and it.chain.feeds[feed].kind != FEED_WHOLE
    return True


cdef void save_held(Compiler *it) noexcept nogil:
    cdef Argument place
    cdef int slot = 0
    if it.held < 0 or find_value(it, it.held, &place):
        return
    while slot < it.chain.save_count and is_read_again(it, it.saved[slot], it.done):
        slot += 1
    it.saved[slot], it.chain.save_count = it.held, max(it.chain.save_count, slot + 1)
    emit(&it.out, DO_SAVE, 0, Argument(it.chain.feed_count + 1 + slot, 0, 0))


cdef void hold(Compiler *it, int value) noexcept nogil:
    cdef Argument place
    if it.held == value:
        return
    if is_read_again(it, it.held, it.done):
        save_held(it)
    if find_value(it, value, &place):
        emit(&it.out, DO_FETCH, 0, place)
    else:
        emit(&it.out, DO_LOAD, node_at(it.planner, value).dtype, place)
    it.held = value


cdef Argument argument_for(Compiler *it, int value) noexcept nogil:
    cdef Argument place
    if not find_value(it, value, &place):
        hold(it, value)
        save_held(it)
        find_value(it, value, &place)
    return place


cdef void compile_member(Compiler *it, int index) noexcept nogil:
    cdef const Node *node = node_at(it.planner, index)
    cdef int count = lane_operands(node), first = node.operands[0]
    cdef int second = node.operands[1] if count > 1 else -1
    cdef Argument b = immediate(0), c = immediate(0)
    if it.held == second and commutes(node.op):
        first, second = second, first
    if count > 1:
        b = argument_for(it, second)
    if count > 2:
        c = argument_for(it, node.operands[2])
    hold(it, first)
    if is_read_again(it, first, it.done + 1):
        save_held(it)
    if node.op == OP_TABLE:
        it.out.too_narrow |= it.out.lane_bits < 64 and not fits_int32(node.range)
        if node.attrs.table.first:
            emit(&it.out, DO_ADD, 0, immediate(<int64_t>-<uint64_t>node.attrs.table.first))
        emit(&it.out, DO_TABLE, index, immediate(0))
    else:
        emit_node(&it.out, it.planner.graph, node, b, c)
    it.held = index


cdef bint feeds_fit_32_bits(const Compiler *it) noexcept nogil:
    cdef const Node *source
    cdef Feed *feed
    for feed in it.chain.feeds[:it.chain.feed_count]:
        source = node_at(it.planner, feed.node)
        if not fits_int32(source.range) or (source.dtype == TSR_INT64 and feed.kind != FEED_RING):
            return False
    return True


cdef void compile_members(Compiler *it, int lane_bits) noexcept nogil:
    it.out.length, it.out.lane_bits = 0, lane_bits
    it.out.too_narrow = lane_bits == 32 and not feeds_fit_32_bits(it)
    it.held, it.done, it.chain.save_count = -1, 0, 0
    if it.group.count == 0:
        hold(it, it.group.inputs[0])
    while it.done < it.group.count:
        compile_member(it, it.group.members[it.done])
        it.done += 1
    emit(&it.out, DO_STORE, it.chain.result_size, Argument(it.chain.feed_count, -1, 0))


cdef Chain *compile_chain(Planner *planner, const ChainGroup *group, int result) noexcept nogil:
    cdef Instruction program[MAX_MEMBERS * MAX_INSTRUCTIONS_A_NODE + 2]
    cdef Chain *chain = <Chain *>arena_take(planner.arena, 1, sizeof(Chain))
    cdef Feed *feeds = <Feed *>arena_take(planner.arena, group.input_count, sizeof(Feed))
    cdef const Node *node = node_at(planner, result)
    cdef Compiler it
    cdef int i
    if not chain or not feeds:
        return NULL
    chain.feeds, chain.feed_count = feeds, group.input_count
    chain.result, chain.count, chain.result_size = result, node.count, tsr_dtype_size(node.dtype)
    for i in range(group.input_count):
        feeds[i].node = group.inputs[i]
        describe_feed(&feeds[i], node_at(planner, group.inputs[i]), node)
    it.planner, it.group, it.chain, it.out.program = planner, group, chain, program
    compile_members(&it, 32)
    chain.kernel = narrow_kernels(planner.kernels).chain
    if it.out.too_narrow:
        chain.kernel = wide_kernels(planner.kernels).chain
        compile_members(&it, 64)
    chain.length, chain.name = it.out.length, chain.kernel.name
    chain.program = <Instruction *>arena_take(planner.arena, chain.length, sizeof(Instruction))
    if not chain.program:
        return NULL
    memcpy(chain.program, program, chain.length * sizeof(Instruction))
    return chain if pack_constants(&it) else NULL

# ---- Scratch ----


cdef char *place_saves(const Chain *chain, void **sources, char *scratch) noexcept nogil:
    cdef int slot
    for slot in range(chain.save_count):
        sources[chain.feed_count + 1 + slot] = scratch + slot * ACCUMULATOR_BYTES
    return scratch + chain.save_count * ACCUMULATOR_BYTES


cdef size_t chain_scratch(const Chain *chain) noexcept nogil:
    cdef size_t size = chain.save_count * ACCUMULATOR_BYTES
    cdef int i
    for i in range(chain.feed_count):
        if chain.feeds[i].kind == FEED_STAGED:
            size += STAGE_BYTES
    return size
