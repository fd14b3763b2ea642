from libc.stdint cimport INT32_MAX, int32_t, int64_t, intptr_t

from derived.operator_table cimport operator_of
from derived.operators cimport OP_APPEND, OP_POSITIONS, OP_STATE
from tessera._engine.base.abi cimport TSR_OK, tsr_error
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport check_cancel
from tessera._engine.base.kernel_sets cimport KernelSet, is_reference
from tessera._engine.ops.dense.rules cimport plan_dense
from tessera._engine.ops.graph cimport Graph, Node, is_source
from tessera._engine.ops.plan.memory cimport place_tensors
from tessera._engine.ops.plan.steps cimport (
    Frame, Plan, Planner, Rule, Slot, add_step, node_at, open_step,
)
from tessera._engine.ops.rows.activate cimport plan_activate
from tessera._engine.ops.rows.attention cimport plan_attention
from tessera._engine.ops.rows.embed cimport plan_embed
from tessera._engine.ops.rows.linear cimport plan_linear
from tessera._engine.ops.rows.norm cimport plan_norm
from tessera._engine.ops.rows.rotary cimport plan_rotary
from tessera._engine.ops.stream.chain cimport plan_chain
from tessera._engine.ops.stream.folds cimport plan_fold
from tessera._engine.ops.stream.gather cimport plan_gather
from tessera._engine.ops.stream.heaps cimport plan_heap
from tessera._engine.ops.stream.moves cimport plan_move
from tessera._engine.ops.stream.resize cimport plan_resize


cdef void interpret(const void *context, const Frame *frame) noexcept nogil:
    """The context is the node's number."""
    cdef const Node *node = &frame.graph.nodes[<intptr_t>context]
    operator_of(node.op).definition.evaluate(
        frame.graph, node, frame.data, frame.data[<intptr_t>context], frame.stop
    )


cdef int plan_sequence(Planner *planner, int index) noexcept nogil:
    """These only copy or count a run's rows, and no kernel would do that faster."""
    cdef const Node *node = node_at(planner, index)
    if node.op == OP_APPEND or node.op == OP_POSITIONS:
        add_step(planner, open_step(interpret, <void *><intptr_t>index, "write_rows"), &index, 1)
    return TSR_OK


cdef int apply(Planner *planner, Rule rule, bint backward) noexcept nogil:
    cdef int count = planner.graph.node_count, turn, index, status = TSR_OK
    for turn in range(count):
        index = count - 1 - turn if backward else turn
        if is_unclaimed(planner, index) and node_at(planner, index).count:
            status = status or check_cancel(planner.cancel, planner.error) or rule(planner, index)
    return status


cdef int apply_rules(Planner *planner) noexcept nogil:
    """The table of rules. Each takes what the earlier ones leave."""
    return (
        apply(planner, plan_dense, False)
        or apply(planner, plan_linear, False)
        or apply(planner, plan_embed, False)
        or apply(planner, plan_attention, False)
        or apply(planner, plan_norm, False)
        or apply(planner, plan_activate, False)
        or apply(planner, plan_rotary, False)
        or apply(planner, plan_chain, True)
        or apply(planner, plan_resize, False)
        or apply(planner, plan_fold, False)
        or apply(planner, plan_move, True)
        or apply(planner, plan_gather, False)
        or apply(planner, plan_heap, False)
        or apply(planner, plan_sequence, False)
    )


cdef bint is_unclaimed(const Planner *planner, int index) noexcept nogil:
    cdef const Slot *slot = &planner.slots[index]
    return slot.needed and slot.owner < 0 and not is_source(node_at(planner, index))


cdef void need(Planner *planner, int64_t index, int reader) noexcept nogil:
    cdef Slot *slot = &planner.slots[index]
    slot.needed = True
    if slot.readers < INT32_MAX:
        slot.readers += 1
    slot.reader = max(slot.reader, reader)


cdef void find_needed(Planner *planner) noexcept nogil:
    cdef const Graph *graph = planner.graph
    cdef const Node *node
    cdef Slot *slot
    cdef int index, source
    for index in range(graph.node_count):
        slot = &planner.slots[index]
        slot.owner = slot.reader = slot.also_reads = -1
        slot.home, slot.offset = index, -1
        slot.needed = is_reference(planner.kernels)
    for index in range(graph.output_count):
        need(planner, graph.outputs[index].node, -1)
    for index in range(graph.node_count):
        if graph.nodes[index].op == OP_STATE:
            need(planner, graph.nodes[index].attrs.state.next, -1)
    for index in range(graph.node_count - 1, -1, -1):
        node = &graph.nodes[index]
        if planner.slots[index].needed:
            for source in node.operands[:node.operand_count]:
                need(planner, source, index)


cdef void list_steps(Planner *planner, Plan *plan) noexcept nogil:
    """Gives the interpreter what is left, and follows each view to the tensor that holds it."""
    cdef Slot *slot
    cdef int index
    for index in range(planner.graph.node_count):
        slot = &planner.slots[index]
        if slot.home != index:
            slot.inside += planner.slots[slot.home].inside
            slot.home = planner.slots[slot.home].home
        if is_unclaimed(planner, index):
            add_step(planner, open_step(interpret, <void *><intptr_t>index, "reference"), &index, 1)
        else:
            slot.declined = NULL
        if slot.step.run:
            plan.order[plan.step_count] = index
            plan.step_count += 1
            plan.shared_bytes = max(plan.shared_bytes, slot.step.shared_bytes)
            plan.scratch_bytes = max(plan.scratch_bytes, slot.step.scratch_bytes)


cdef int make_plan(
    Plan *plan, const Graph *graph, const KernelSet *kernels, const volatile int32_t *cancel,
    Arena *arena, tsr_error *error,
) noexcept nogil:
    cdef Arena temporary
    plan.slots = <Slot *>arena_take(arena, graph.node_count, sizeof(Slot))
    plan.order = <int32_t *>arena_take(arena, graph.node_count, sizeof(int32_t))
    if not (plan.slots and plan.order):
        return out_of_memory(error)
    arena_open(&temporary, &arena.allocator, NULL)
    cdef Planner planner = Planner(graph, plan.slots, kernels, cancel, arena, &temporary, error)
    find_needed(&planner)
    cdef int status = TSR_OK if is_reference(kernels) else apply_rules(&planner)
    if not status:
        list_steps(&planner, plan)
        status = place_tensors(&planner, plan)
    arena_release(&temporary)
    return status
