from libc.stdint cimport int64_t

from derived.operators cimport OP_GATHER, OP_RESHAPE, OP_SLICE, OP_TRANSPOSE
from tessera._engine.ops.graph cimport Node, broadcast_strides, has_open_shapes
from tessera._engine.ops.operators.movement cimport Move, slice_step
from tessera._engine.ops.plan.steps cimport Planner, node_at


cdef enum:
    LONGEST_ROUTE = 8


cdef bint only_rearranges(const Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef const Node *indices
    if has_open_shapes(planner.graph, node):
        return False
    if node.op == OP_GATHER:
        indices = node_at(planner, node.operands[1])
        if indices.count != 1 or indices.range.low != indices.range.high:
            return False
    elif node.op not in (OP_RESHAPE, OP_TRANSPOSE, OP_SLICE):
        return False
    return node.dtype == node_at(planner, node.operands[0]).dtype


cdef Move fused(Move view) noexcept nogil:
    cdef int64_t extent, stride
    cdef int axis, rank = 0
    for axis in range(view.rank):
        extent, stride = view.shape[axis], view.source_strides[axis]
        if extent > 1 and rank and view.source_strides[rank - 1] == stride * extent:
            view.shape[rank - 1] *= extent
            view.source_strides[rank - 1] = stride
        elif extent > 1:
            view.shape[rank], view.source_strides[rank] = extent, stride
            rank += 1
    if rank == 0:
        view.shape[0], view.source_strides[0] = 1, 1
    view.rank = max(rank, 1)
    return view


cdef bint reshape_view(Move *view, const Node *node) noexcept nogil:
    """False if an axis of the new shape would straddle two that are not contiguous."""
    cdef Move old = fused(view[0])
    cdef int axis, within = old.rank - 1
    view.rank = node.rank
    for axis in range(node.rank - 1, -1, -1):
        if old.shape[within] == 1 and within:
            within -= 1
        if old.shape[within] % node.shape[axis]:
            return False
        view.shape[axis], view.source_strides[axis] = node.shape[axis], old.source_strides[within]
        old.shape[within] //= node.shape[axis]
        old.source_strides[within] *= node.shape[axis]
    return True


cdef bint follow(const Planner *planner, Move *view, const Node *node) noexcept nogil:
    """From a view of the node's operand to one of the node."""
    cdef Move old = view[0]
    cdef int axis
    if node.op == OP_GATHER:
        axis = node.attrs.gather.axis
        view.source += node_at(planner, node.operands[1]).range.low * old.source_strides[axis]
        view.shape[axis] = 1
    if node.op == OP_GATHER or node.op == OP_RESHAPE:
        return reshape_view(view, node)
    for axis in range(node.rank):
        view.shape[axis] = node.shape[axis]
        if node.op == OP_TRANSPOSE:
            view.source_strides[axis] = old.source_strides[node.attrs.transpose.axes[axis]]
        elif node.op == OP_SLICE:
            view.source += node.attrs.slice.axis[axis].start * old.source_strides[axis]
            view.source_strides[axis] *= slice_step(node, axis)
    return True


cdef bint compose(const Planner *planner, const int *route, int length, Move *view) noexcept nogil:
    cdef const Node *root = node_at(planner, route[length])
    cdef int i
    view.rank, view.source, view.target, view.shape = root.rank, 0, 0, root.shape
    broadcast_strides(root, root.rank, view.source_strides)
    for i in range(length - 1, -1, -1):
        if not follow(planner, view, node_at(planner, route[i])):
            return False
    return True


cdef int trace_route(const Planner *planner, int index, Move *move) noexcept nogil:
    cdef int route[LONGEST_ROUTE + 1]  # from the node back
    cdef int length = 0, axis
    route[0] = index
    while (length < LONGEST_ROUTE and planner.slots[route[length]].owner < 0
           and only_rearranges(planner, route[length])):
        route[length + 1] = node_at(planner, route[length]).operands[0]
        length += 1
    while not compose(planner, route, length, move):  # one node on a dense tensor always composes
        length -= 1
    move[0] = fused(move[0])
    move.target_strides[move.rank - 1] = 1
    for axis in range(move.rank - 1, 0, -1):
        move.target_strides[axis - 1] = move.target_strides[axis] * move.shape[axis]
    return route[length]
