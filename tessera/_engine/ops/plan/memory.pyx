from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memmove

from derived.operators cimport OP_APPEND, OP_INPUT, OP_STATE
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport ALIGNMENT, arena_take, out_of_memory
from tessera._engine.base.checked cimport round_up
from tessera._engine.ops.graph cimport Graph, Node, node_bytes
from tessera._engine.ops.plan.steps cimport (
    IN_LASTING, IN_NEXT_STATE, IN_RUN, IN_STATE, SLACK, Plan, Planner, Slot, node_at,
)


cdef enum:
    MAX_GAPS = 256  # keeps placing linear; a gap past these is forgotten

cdef struct Gap:
    int64_t start, end

cdef struct FreeSpace:
    Gap gaps[MAX_GAPS]  # ascending, and never adjacent
    int gap_count
    int64_t top


cdef int64_t footprint(const Node *node) noexcept nogil:
    """A spare line follows each tensor, so that reading its SLACK races with no writer."""
    return round_up(node_bytes(node), ALIGNMENT) + SLACK


cdef void drop_gap(FreeSpace *heap, int index) noexcept nogil:
    heap.gap_count -= 1
    memmove(&heap.gaps[index], &heap.gaps[index + 1], (heap.gap_count - index) * sizeof(Gap))


cdef int64_t occupy(FreeSpace *heap, int64_t size) noexcept nogil:
    """The lowest gap that fits, which is likely still in cache; else the top, from the last gap."""
    cdef int64_t start = heap.top
    cdef Gap *gap
    cdef int index
    for index in range(heap.gap_count):
        gap = &heap.gaps[index]
        if gap.end - gap.start >= size or gap.end == heap.top:
            start = gap.start
            gap.start += size
            if gap.start >= gap.end:
                drop_gap(heap, index)
            break
    heap.top = max(heap.top, start + size)
    return start


cdef void vacate(FreeSpace *heap, int64_t start, int64_t size) noexcept nogil:
    cdef Gap freed = Gap(start, start + size)
    cdef int index = 0
    while index < heap.gap_count and heap.gaps[index].end < freed.start:
        index += 1
    while index < heap.gap_count and heap.gaps[index].start <= freed.end:
        freed = Gap(min(freed.start, heap.gaps[index].start), max(freed.end, heap.gaps[index].end))
        drop_gap(heap, index)
    if heap.gap_count < MAX_GAPS:
        memmove(&heap.gaps[index + 1], &heap.gaps[index], (heap.gap_count - index) * sizeof(Gap))
        heap.gaps[index] = freed
        heap.gap_count += 1


cdef void find_last_uses(const Planner *planner, int *last_use) noexcept nogil:
    """The step after which each home is free: node_count if it outlives the run."""
    cdef const Graph *graph = planner.graph
    cdef const Slot *slots = planner.slots
    cdef const Node *node
    cdef int index, source, home
    for index in range(graph.node_count):
        node, home = &graph.nodes[index], slots[index].home
        last_use[index] = index
        if node.last_reader == graph.node_count:
            last_use[home] = graph.node_count
        for source in node.operands[:node.operand_count]:
            home = slots[source].home
            last_use[home] = max(last_use[home], slots[index].owner)
        if slots[index].also_reads >= 0:
            home = slots[slots[index].also_reads].home
            last_use[home] = max(last_use[home], slots[index].owner)


cdef int64_t extend(uint64_t *region, int64_t size) noexcept nogil:
    cdef int64_t start = max(region[0], <uint64_t>SLACK)
    region[0] = start + size
    return start


cdef void place_lasting(Planner *planner, Plan *plan) noexcept nogil:
    cdef Slot *slot
    cdef int index
    for index in range(planner.graph.node_count):
        slot = &planner.slots[index]
        if slot.step.run and node_at(planner, index).op == OP_APPEND:
            slot.region = IN_LASTING
            slot.offset = extend(&plan.lasting_bytes, footprint(node_at(planner, index)))
        if slot.step.state_bytes:
            slot.state_offset = extend(
                &plan.lasting_bytes, round_up(slot.step.state_bytes, ALIGNMENT) + SLACK
            )


cdef void place_state(Planner *planner, Plan *plan, int index) noexcept nogil:
    """The step that computes the state's next value writes it into the other bank, if it can."""
    cdef const Node *state = node_at(planner, index)
    cdef int home = planner.slots[state.attrs.state.next].home
    cdef const Node *value = node_at(planner, home)
    cdef Slot *slot = &planner.slots[index]
    cdef Slot *following = &planner.slots[home]
    slot.region, slot.offset = IN_STATE, extend(&plan.bank_bytes, footprint(state))
    if (following.step.run and following.region == IN_RUN and not value.open
            and value.dtype == state.dtype and value.count == state.count):
        following.region, following.offset = IN_NEXT_STATE, slot.offset


cdef int place_tensors(Planner *planner, Plan *plan) noexcept nogil:
    cdef const Graph *graph = planner.graph
    cdef Slot *slots = planner.slots
    cdef int count = graph.node_count, index, ended
    cdef int *last_use = <int *>arena_take(planner.temporary, 3 * count + 1, sizeof(int))
    if not last_use:
        return out_of_memory(planner.error)
    # For each step, a list of the tensors that end there, as node + 1.
    cdef int *next_ending = last_use + count
    cdef int *first_ending = next_ending + count
    cdef FreeSpace heap
    heap.gap_count, heap.top = 0, SLACK
    find_last_uses(planner, last_use)
    place_lasting(planner, plan)
    for index in range(count):
        if graph.nodes[index].op == OP_INPUT:
            slots[index].offset = occupy(&heap, footprint(&graph.nodes[index]))
        elif graph.nodes[index].op == OP_STATE:
            place_state(planner, plan, index)
    for index in range(count):
        if slots[index].step.run and slots[index].region == IN_RUN:
            slots[index].offset = occupy(&heap, footprint(&graph.nodes[index]))
        if slots[index].offset >= 0 and slots[index].region == IN_RUN:
            next_ending[index] = first_ending[last_use[index]]
            first_ending[last_use[index]] = index + 1
        ended = first_ending[index] - 1
        while ended >= 0:
            vacate(&heap, slots[ended].offset, footprint(&graph.nodes[ended]))
            ended = next_ending[ended] - 1
    plan.tensor_bytes = heap.top
    return TSR_OK
