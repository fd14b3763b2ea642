from libc.stdint cimport INT64_MAX, uint64_t
from libc.string cimport memcpy, memset

from derived.operator_table cimport operator_of
from derived.operators cimport OP_STATE
from tessera._engine.base.abi cimport (
    TSR_DTYPE_MISMATCH, TSR_INPUT_COUNT, TSR_INVALID_ARGUMENT, TSR_MAX_THREADS, TSR_OK,
    TSR_SHAPE_MISMATCH, tsr_buffer, tsr_dtype_name, tsr_dtype_size, tsr_error, tsr_model,
    tsr_port_info, tsr_session, tsr_session_options,
)
from tessera._engine.base.arena cimport (
    ALIGNMENT, Arena, arena_open, arena_release, arena_take, arena_take_scratch,
    arena_take_untouched, out_of_memory,
)
from tessera._engine.base.calls cimport Budget, cancelled, read_options, spend
from tessera._engine.base.checked cimport round_up
from tessera._engine.base.elements cimport convert_elements
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.host cimport monotonic_nanoseconds, pool_reserve, usable_cpus
from tessera._engine.base.kernel_sets cimport KERNELS_REFERENCE, is_reference
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.edges cimport give_output, take_input
from tessera._engine.ops.graph cimport Graph, Node, is_source, node_bytes, operand
from tessera._engine.ops.model cimport Model
from tessera._engine.ops.operators.operator cimport CountTerms
from tessera._engine.ops.plan.planner cimport make_plan
from tessera._engine.ops.plan.steps cimport (
    IN_LASTING, IN_NEXT_STATE, IN_RUN, Frame, Plan, PlanStep, Slot,
)
from tessera._engine.ops.session_extents cimport size_run
from tessera._engine.ops.session_state cimport Bank, Session, current_bank, next_bank


cdef extern from * nogil:
    void fence "__atomic_thread_fence"(int order)
    int RELEASE "__ATOMIC_RELEASE"


cdef char *take_scratch(Session *session, uint64_t size) noexcept nogil:
    """With extents, the size is that of the largest run, which may never come."""
    if session.graph.extent_count:
        return <char *>arena_take_untouched(&session.arena, size)
    return <char *>arena_take_scratch(&session.arena, size, session.options.cancel)


cdef void point_at_tensors(Session *session, char *tensors, char *lasting) noexcept nogil:
    cdef Frame *frame = &session.frame
    cdef const Slot *slot
    cdef const Slot *home
    cdef int index
    for index in range(session.graph.node_count):
        slot = &session.plan.slots[index]
        home = &session.plan.slots[slot.home]
        if slot.step.state_bytes:
            frame.state[index] = lasting + slot.state_offset
        if home.offset < 0:
            frame.data[index] = <void *>session.graph.nodes[slot.home].data
        elif home.region == IN_RUN:
            frame.data[index] = tensors + home.offset + slot.inside
        elif home.region == IN_LASTING:
            frame.data[index] = lasting + home.offset + slot.inside
        else:
            session.banked[session.banked_count] = index
            session.banked_count += 1


cdef int lay_out(Session *session, tsr_error *error) noexcept nogil:
    cdef Graph *graph = &session.graph
    cdef const Plan *plan = &session.plan
    cdef Arena *arena = &session.arena
    cdef Frame *frame = &session.frame
    cdef char *tensors = take_scratch(session, plan.tensor_bytes)
    cdef char *lasting = <char *>arena_take_untouched(arena, plan.lasting_bytes)
    cdef char *banks = take_scratch(session, 2 * plan.bank_bytes)
    frame.graph, frame.scratch_pitch = graph, round_up(plan.scratch_bytes, ALIGNMENT)
    frame.stop = &session.stop
    frame.data = <void **>arena_take(arena, 2 * graph.node_count, sizeof(void *))
    frame.shared = take_scratch(session, plan.shared_bytes)
    frame.scratch = take_scratch(session, frame.threads * frame.scratch_pitch)
    session.banked = <int *>arena_take(arena, graph.node_count if graph.state_count else 0,
                                       sizeof(int))
    if graph.extent_count:
        graph.nodes = <Node *>arena_take(arena, graph.node_count, sizeof(Node))
    if not (tensors and lasting and banks and frame.data and frame.shared and frame.scratch
            and session.banked and graph.nodes):
        return out_of_memory(error)
    if graph.extent_count:
        memcpy(graph.nodes, session.model.graph.nodes, graph.node_count * sizeof(Node))
    frame.state = frame.data + graph.node_count
    session.banks[0].tensors, session.banks[1].tensors = banks, banks + plan.bank_bytes
    point_at_tensors(session, tensors, lasting)
    return TSR_OK


cdef int build_session(Session *session, tsr_error *error) noexcept nogil:
    cdef int status = TSR_OK
    session.kernels = &session.model.kernels
    session.graph = session.model.graph
    memcpy(session.chosen, session.graph.values, sizeof(session.chosen))
    if session.options.observer and not is_reference(session.kernels):  # it sees every tensor
        session.kernels = &KERNELS_REFERENCE
        status = make_plan(&session.plan, &session.model.graph, session.kernels, NULL,
                           &session.arena, error)
    else:
        session.plan = session.model.plan
    session.frame.threads = session.options.threads or usable_cpus()
    if is_reference(session.kernels):
        session.frame.threads = 1
    return status or lay_out(session, error)


cdef public int tsr_session_create(
    const tsr_model *handle, const tsr_session_options *given, tsr_session **result,
    tsr_error *error,
) noexcept nogil:
    cdef const Model *model = <const Model *>handle
    cdef tsr_session_options options
    cdef Arena arena
    if result:
        result[0] = NULL
    if not model or not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the model or the place for the session is NULL")
    cdef int status = read_options(&options, sizeof(options), given, error) or arena_open(
        &arena, options.allocator if options.allocator else &model.arena.allocator, error
    )
    if status:
        return status
    if not 0 <= options.threads <= TSR_MAX_THREADS:
        return fail(error, TSR_INVALID_ARGUMENT, "%d threads is outside [0, %d]", options.threads,
                    TSR_MAX_THREADS)
    cdef Session *session = <Session *>arena_take(&arena, 1, sizeof(Session))
    if not session:
        return out_of_memory(error)
    session.arena, session.model, session.options = arena, model, options
    status = build_session(session, error)
    if status:
        arena_release(&session.arena)
        return status
    pool_reserve(session.frame.threads)
    result[0] = <tsr_session *>session
    tsr_session_reset(result[0])
    return TSR_OK


cdef public void tsr_session_free(tsr_session *session) noexcept nogil:
    if session:
        arena_release(&(<Session *>session).arena)


# ---- State ----


cdef void point_at_banks(Session *session) noexcept nogil:
    cdef const Slot *home
    cdef const Bank *bank
    cdef int index
    for index in session.banked[:session.banked_count]:
        home = &session.plan.slots[session.plan.slots[index].home]
        bank = next_bank(session) if home.region == IN_NEXT_STATE else current_bank(session)
        session.frame.data[index] = bank.tensors + home.offset + session.plan.slots[index].inside


cdef void commit_state(Session *session) noexcept nogil:
    fence(RELEASE)
    session.current = 1 - session.current
    fence(RELEASE)


cdef public void tsr_session_reset(tsr_session *handle) noexcept nogil:
    cdef Session *session = <Session *>handle
    cdef Bank *bank = next_bank(session)
    cdef const Node *node
    cdef int index
    for index in session.banked[:session.banked_count]:
        node = &session.graph.nodes[index]
        if node.op == OP_STATE:
            memcpy(bank.tensors + session.plan.slots[index].offset,
                   operand(&session.graph, node, 0).data, node_bytes(node))
    memset(bank.totals, 0, sizeof(bank.totals))
    commit_state(session)

# ---- A run ----


cdef int check_buffers(
    const Graph *graph, const char *role, const tsr_port_info *ports, size_t wanted,
    const tsr_buffer *buffers, size_t given, tsr_error *error,
) noexcept nogil:
    cdef const tsr_port_info *port
    cdef const Node *node
    cdef size_t i, size
    if given != wanted:
        return fail(error, TSR_INPUT_COUNT, "the model has %zu %s%s, but the call gives %zu",
                    wanted, role, <const char *>"" if wanted == 1 else <const char *>"s", given)
    for i in range(given):
        port, node = &ports[i], &graph.nodes[ports[i].node]
        size = node.count * tsr_dtype_size(port.dtype)
        if not buffers or (size and not buffers[i].data):
            return fail(error, TSR_INVALID_ARGUMENT, 'the buffer of %s "%s" is NULL', role,
                        port.name)
        if buffers[i].dtype != port.dtype:
            return fail(error, TSR_DTYPE_MISMATCH, '%s "%s" is %s, not %s', role, port.name,
                        tsr_dtype_name(port.dtype), tsr_dtype_name(buffers[i].dtype))
        if buffers[i].bytes != size:
            return fail(error, TSR_SHAPE_MISMATCH, '%s "%s" has shape %s, which is %zu bytes, not '
                        "%zu", role, port.name, shape_text(node.shape, node.rank).text, size,
                        buffers[i].bytes)
    return TSR_OK


cdef uint64_t work_of(const Graph *graph) noexcept nogil:
    """The multiply-adds and elements of a run, saturating."""
    cdef uint64_t work = 0
    cdef const Node *node
    cdef CountTerms multiply_adds
    cdef int index
    for index in range(graph.node_count):
        node = &graph.nodes[index]
        multiply_adds = operator_of(node.op).definition.multiply_adds
        if not is_source(node):
            work += node.count + (multiply_adds(graph, node) if multiply_adds else 0)
            work = min(work, <uint64_t>INT64_MAX)
    return work


cdef void observe(const Session *session, int node) noexcept nogil:
    if session.options.observer:
        session.options.observer(session.options.observer_context, node, session.frame.data[node],
                                 node_bytes(&session.frame.graph.nodes[node]))


cdef int run_steps(Session *session, uint64_t *nanoseconds, tsr_error *error) noexcept nogil:
    cdef uint64_t before = monotonic_nanoseconds() if nanoseconds else 0, after
    cdef const PlanStep *step
    cdef int node
    session.stop = Stop(session.options.cancel, False)
    for node in session.plan.order[:session.plan.step_count]:
        step = &session.plan.slots[node].step
        if session.graph.nodes[node].count or step.state_bytes:
            step.run(step.context, &session.frame)
        if must_stop(&session.stop):
            return cancelled(error)
        observe(session, node)
        if nanoseconds:
            after = monotonic_nanoseconds()
            nanoseconds[node] += after - before
            before = after
    return TSR_OK


cdef void advance_state(Session *session) noexcept nogil:
    """STATE-1 and EXTENT-2."""
    cdef const Graph *graph = &session.graph
    cdef Bank *bank = next_bank(session)
    cdef const Node *state
    cdef void *target
    cdef int index, following
    for index in session.banked[:session.banked_count]:
        state = &graph.nodes[index]
        if state.op != OP_STATE:
            continue
        following, target = state.attrs.state.next, bank.tensors + session.plan.slots[index].offset
        if session.frame.data[following] != target:
            convert_elements(target, state.dtype, session.frame.data[following],
                             graph.nodes[following].dtype, state.count)
        observe(session, index)
    memcpy(bank.totals, graph.values, sizeof(bank.totals))
    commit_state(session)


cdef int run_once(
    Session *session, const tsr_buffer *inputs, size_t input_count, const tsr_buffer *outputs,
    size_t output_count, uint64_t *nanoseconds, tsr_error *error,
) noexcept nogil:
    cdef const Graph *graph = session.frame.graph
    cdef void **data = session.frame.data
    cdef Budget budget = Budget(session.options.budget, 0, session.options.cancel)
    cdef const tsr_port_info *port
    cdef int i, status = (
        size_run(session, error)
        or check_buffers(graph, "input", graph.inputs, graph.input_count, inputs, input_count,
                         error)
        or check_buffers(graph, "output", graph.outputs, graph.output_count, outputs, output_count,
                         error)
        or spend(&budget, work_of(graph) if budget.limit else 0, error)
    )
    point_at_banks(session)
    for i in range(graph.input_count):
        port = &graph.inputs[i]
        status = status or take_input(
            port, &graph.nodes[port.node], inputs[i].data, data[port.node], session.kernels, error
        )
    if status:
        return status
    for i in range(graph.input_count):
        observe(session, graph.inputs[i].node)
    status = run_steps(session, nanoseconds, error)
    if status:
        return status
    for i in range(graph.output_count):
        port = &graph.outputs[i]
        give_output(port, &graph.nodes[port.node], data[port.node], outputs[i].data)
    advance_state(session)
    return TSR_OK


cdef int run_session(
    Session *session, const tsr_buffer *inputs, size_t input_count, const tsr_buffer *outputs,
    size_t output_count, uint64_t *nanoseconds, tsr_error *error,
) noexcept nogil:
    if not session:
        return fail(error, TSR_INVALID_ARGUMENT, "the session is NULL")
    cdef FloatMode found = float_mode_enter()
    cdef int status = run_once(
        session, inputs, input_count, outputs, output_count, nanoseconds, error
    )
    float_mode_leave(found)
    return status


cdef public int tsr_session_run(
    tsr_session *session, const tsr_buffer *inputs, size_t input_count, const tsr_buffer *outputs,
    size_t output_count, tsr_error *error,
) noexcept nogil:
    return run_session(<Session *>session, inputs, input_count, outputs, output_count, NULL, error)


cdef public int tsr_session_profile(
    tsr_session *handle, const tsr_buffer *inputs, size_t input_count, const tsr_buffer *outputs,
    size_t output_count, uint64_t *nanoseconds, size_t node_count, tsr_error *error,
) noexcept nogil:
    cdef Session *session = <Session *>handle
    if session and (not nanoseconds or node_count != session.model.info.node_count):
        return fail(error, TSR_INVALID_ARGUMENT, "profiling needs one counter for each node")
    return run_session(session, inputs, input_count, outputs, output_count, nanoseconds, error)
