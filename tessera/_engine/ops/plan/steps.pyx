from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.ops.graph cimport has_open_shapes


cdef void add_step(Planner *planner, PlanStep step, const int *nodes, int count) noexcept nogil:
    cdef int node, result = nodes[count - 1]
    for node in nodes[:count]:
        if not step.takes_open and has_open_shapes(planner.graph, node_at(planner, node)):
            decline(planner, node, "its fast kernel needs fixed shapes")
            return
    for node in nodes[:count]:
        planner.slots[node].owner = result
    planner.slots[result].step = step


cdef void add_view(Planner *planner, int node, int source, int64_t inside) noexcept nogil:
    cdef Slot *slot = &planner.slots[node]
    slot.owner, slot.step = node, new_step(NULL, NULL, "view")
    slot.home, slot.inside = source, inside


cdef void bypass(Planner *planner, int node, int source) noexcept nogil:
    cdef int skipped = node_at(planner, node).operands[0]
    planner.slots[node].also_reads = source
    planner.slots[source].readers += 1
    while True:
        planner.slots[skipped].readers -= 1
        if planner.slots[skipped].readers:
            return
        planner.slots[skipped].needed, planner.slots[skipped].owner = False, node
        skipped = node_at(planner, skipped).operands[0]


cdef int decline(Planner *planner, int node, const char *reason) noexcept nogil:
    planner.slots[node].declined = reason
    return TSR_OK


cdef int sole_reader(const Planner *planner, int node) noexcept nogil:
    cdef const Slot *slot = &planner.slots[node]
    if slot.readers != 1 or slot.reader < 0 or planner.slots[slot.reader].owner >= 0:
        return -1
    return slot.reader
