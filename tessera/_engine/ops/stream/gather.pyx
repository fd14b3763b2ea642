from libc.stdint cimport int64_t, intptr_t
from libc.string cimport memcpy

from derived.operators cimport OP_CONSTANT, OP_GATHER
from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.elements cimport load
from tessera._engine.ops.graph cimport Graph, Node, has_open_shapes, operand
from tessera._engine.ops.plan.steps cimport Frame, Planner, add_step, decline, node_at, open_step
from tessera._engine.ops.stream.kernels cimport share_out
from tessera._engine.ops.stream.picks cimport Lines, add_picks, may_pick


cdef struct Gather:
    Lines lines  # without offsets
    int result, indices, index_dtype


cdef inline void copy_items(
    const Gather *it, char *y, const char *x, const void *indices, int64_t size
) noexcept nogil:
    cdef int dtype = it.index_dtype
    cdef int64_t i
    for i in range(it.lines.items):
        memcpy(y + i * size, x + load(indices, dtype, i) * size, size)


cdef void gather_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Gather *it = <const Gather *>context
    cdef const void *indices = frame.data[it.indices]
    cdef int64_t size = it.lines.size, line
    cdef const char *x
    cdef char *y
    for line in range(first, end):
        x = <const char *>frame.data[it.lines.source] + line * it.lines.pitch
        y = <char *>frame.data[it.result] + line * it.lines.items * size
        if size == 1:
            copy_items(it, y, x, indices, 1)
        elif size == 2:
            copy_items(it, y, x, indices, 2)
        elif size == 4:
            copy_items(it, y, x, indices, 4)
        else:
            copy_items(it, y, x, indices, size)


cdef Lines lines_of(const Graph *graph, const Node *node) noexcept nogil:
    cdef const Node *x = operand(graph, node, 0)
    cdef Lines lines = Lines(
        node.operands[0], 1, 0, operand(graph, node, 1).count, tsr_dtype_size(x.dtype), NULL
    )
    cdef int axis = node.attrs.gather.axis, other
    for other in range(axis):
        lines.count *= x.shape[other]
    for other in range(axis + 1, x.rank):
        lines.size *= x.shape[other]
    lines.pitch = x.shape[axis] * lines.size
    return lines


cdef void run_gather(const void *context, const Frame *frame) noexcept nogil:
    """The context is the node's number."""
    cdef const Node *node = &frame.graph.nodes[<intptr_t>context]
    cdef Lines lines = lines_of(frame.graph, node)
    cdef Gather it = Gather(
        lines, <intptr_t>context, node.operands[1], operand(frame.graph, node, 1).dtype
    )
    share_out(gather_stretch, &it, frame, lines.count, lines.count * lines.items * (lines.size + 8))


cdef int try_picks(Planner *planner, int index, Lines lines, const Node *indices) noexcept nogil:
    cdef int64_t i
    if indices.op != OP_CONSTANT or not may_pick(planner, &lines):
        return TSR_OK
    lines.offsets = <int64_t *>arena_take(planner.temporary, lines.items, sizeof(int64_t))
    if not lines.offsets:
        return out_of_memory(planner.error)
    for i in range(lines.items):
        lines.offsets[i] = load(indices.data, indices.dtype, i) * lines.size
    return add_picks(planner, index, &lines)


cdef int plan_gather(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_GATHER:
        return TSR_OK
    cdef const Node *x = node_at(planner, node.operands[0])
    cdef const Node *indices = node_at(planner, node.operands[1])
    if x.dtype != node.dtype:
        return decline(planner, index, "it changes the type as it moves")
    cdef int status = TSR_OK
    if not has_open_shapes(planner.graph, node):
        status = try_picks(planner, index, lines_of(planner.graph, node), indices)
    if not status and planner.slots[index].owner < 0:
        add_step(planner, open_step(run_gather, <void *><intptr_t>index, "gather_items"), &index, 1)
    return status
