from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.elements cimport store
from tessera._engine.ops.graph cimport OP_CONCAT, OP_CONSTANT, OP_PAD, OP_RESHAPE, Node
from tessera._engine.ops.operators.movement cimport Move, in_bytes, move_of
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, Step, add_step, add_view, decline, new_step, node_at,
)
from tessera._engine.strided.copy cimport strided_prepare, strided_run
from tessera._engine.strided.tiling cimport Tiling


cdef struct Block:
    const Tiling *tiling
    int node  # its source, or -1 for a pad's value
    int64_t source, target  # in bytes

cdef struct Blocks:
    int result, count
    int64_t value  # a pad's, as an element
    Block *blocks
    size_t scratch_bytes


cdef void run_blocks(const void *context, const Frame *frame) noexcept nogil:
    cdef const Blocks *it = <const Blocks *>context
    cdef const char *source
    cdef Block block
    for block in it.blocks[:it.count]:
        source = <const char *>&it.value if block.node < 0 else <char *>frame.data[block.node]
        strided_run(block.tiling, <char *>frame.data[it.result] + block.target,
                    source + block.source, frame.scratch, frame.scratch_pitch, frame.threads)


cdef bint add_block(Planner *planner, Blocks *it, Move move, int source) noexcept nogil:
    cdef int64_t size = tsr_dtype_size(node_at(planner, it.result).dtype)
    move = in_bytes(move, size)
    cdef const Tiling *tiling = strided_prepare(
        planner.arena, move.rank, move.shape, move.target_strides, move.source_strides, size,
        planner.isa,
    )
    if tiling:
        it.blocks[it.count] = Block(tiling, source, move.source, move.target)
        it.count += 1
        it.scratch_bytes = max(it.scratch_bytes, <size_t>tiling.scratch_bytes)
    return tiling != NULL


cdef bint add_fill(Planner *planner, Blocks *it, const Node *node) noexcept nogil:
    """One long fill costs less than the borders' many short ones."""
    cdef Move fill
    fill.rank, fill.source, fill.target = 1, 0, 0
    fill.shape[0], fill.source_strides[0], fill.target_strides[0] = node.count, 0, 1
    store(&it.value, node.dtype, 0, node.attrs[0])
    return add_block(planner, it, fill, -1)


cdef int add_blocks(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef Blocks *it = <Blocks *>arena_take(planner.arena, 1, sizeof(Blocks))
    cdef Block *blocks = <Block *>arena_take(planner.arena, node.operand_count + 1, sizeof(Block))
    cdef int64_t placed = 0
    cdef Move move
    cdef int i
    if not it or not blocks:
        return out_of_memory(planner.error)
    it.result, it.blocks = index, blocks
    cdef bint made = node.op != OP_PAD or add_fill(planner, it, node)
    for i in range(node.operand_count):
        move = move_of(planner.graph, node, i, &placed)
        if node_at(planner, node.operands[i]).count:
            made = made and add_block(planner, it, move, node.operands[i])
    if not made:
        return out_of_memory(planner.error)
    cdef Step step = new_step(run_blocks, it, "strided_copy")
    step.scratch_bytes = it.scratch_bytes
    add_step(planner, step, &index, 1)
    return TSR_OK


cdef bint is_one_run(const Move *move, const Node *node) noexcept nogil:
    """Whether the result is a stretch of the source, as it lies."""
    cdef int axis
    for axis in range(move.rank):
        if move.shape[axis] != node.shape[axis] or (
            move.shape[axis] > 1 and move.source_strides[axis] != move.target_strides[axis]
        ):
            return False
    return True


cdef int plan_move(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef int64_t placed = 0
    cdef int source
    if not OP_RESHAPE <= node.op <= OP_CONCAT:
        return TSR_OK
    for source in node.operands[:node.operand_count]:
        if node_at(planner, source).dtype != node.dtype:
            return decline(planner, index, "it changes the type as it moves")
    cdef bint viewable = node_at(planner, node.operands[0]).op != OP_CONSTANT  # for its SLACK
    if node.op == OP_RESHAPE:
        if not viewable:
            return decline(planner, index, "it reshapes a constant")
        add_view(planner, index, 0)
        return TSR_OK
    cdef Move move = move_of(planner.graph, node, 0, &placed)
    if viewable and is_one_run(&move, node):
        add_view(planner, index, move.source * tsr_dtype_size(node.dtype))
        return TSR_OK
    return add_blocks(planner, index)
