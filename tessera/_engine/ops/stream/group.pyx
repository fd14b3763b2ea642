from libc.string cimport memmove

from derived.operators cimport OP_CONSTANT, OP_TABLE
from tessera._engine.base.abi cimport TSR_INT8, TSR_UINT8
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Planner, node_at
from tessera._engine.ops.stream.emit cimport can_emit


cdef bint is_chained(const Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if planner.slots[index].owner >= 0:
        return False
    if node.op == OP_TABLE:
        return node_at(planner, node.operands[1]).op == OP_CONSTANT
    return can_emit(node.op)


cdef int reads_of(const Planner *planner, const ChainGroup *group, int index) noexcept nogil:
    cdef const Node *node
    cdef int member, source, reads = 0
    for member in group.members[:group.count]:
        node = node_at(planner, member)
        for source in node.operands[:node.operand_count]:
            if source == index:
                reads += 1
    return reads


cdef int latest_operand(const Planner *planner, const ChainGroup *group, int before) noexcept nogil:
    cdef const Node *node
    cdef int member, source, latest = -1
    for member in group.members[:group.count]:
        node = node_at(planner, member)
        for source in node.operands[:lane_operands(node)]:
            if latest < source < before:
                latest = source
    return latest


cdef void gather_group(
    const Planner *planner, int result, bint split, ChainGroup *group
) noexcept nogil:
    """Operands are met from the latest down, so all readers of one are settled before it is."""
    group.count, group.input_count, group.members[0] = 1, 0, result
    cdef int index = latest_operand(planner, group, result)
    while index >= 0:
        if (group.count < MAX_MEMBERS and is_chained(planner, index)
                and not (split and node_at(planner, index).dtype in (TSR_INT8, TSR_UINT8))
                and node_at(planner, index).count == node_at(planner, result).count
                and reads_of(planner, group, index) == planner.slots[index].readers):
            memmove(&group.members[1], &group.members[0], group.count * sizeof(int))
            group.members[0] = index
            group.count += 1
        elif not is_known(node_at(planner, index)):
            group.inputs[group.input_count] = index
            group.input_count += 1
        index = latest_operand(planner, group, index)
