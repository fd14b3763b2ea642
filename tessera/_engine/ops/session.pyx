from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from derived.operators cimport OP_STATE
from tessera._engine.base.abi cimport (
    TSR_DTYPE_MISMATCH, TSR_INPUT_COUNT, TSR_INVALID_ARGUMENT, TSR_MAX_THREADS, TSR_OK,
    TSR_SHAPE_MISMATCH, tsr_buffer, tsr_dtype_name, tsr_error, tsr_model, tsr_port_info,
    tsr_session, tsr_session_options,
)
from tessera._engine.base.arena cimport (
    ALIGNMENT, Arena, arena_open, arena_release, arena_take, arena_take_scratch, out_of_memory,
)
from tessera._engine.base.calls cimport Budget, cancelled, read_options, spend
from tessera._engine.base.checked cimport round_up
from tessera._engine.base.elements cimport convert_elements
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.host cimport monotonic_nanoseconds, pool_reserve, usable_cpus
from tessera._engine.base.kernel_sets cimport KERNELS_REFERENCE, KernelSet, is_reference
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.edges cimport give_output, take_input
from tessera._engine.ops.graph cimport Graph, Node, node_bytes, operand
from tessera._engine.ops.model cimport Model
from tessera._engine.ops.plan.planner cimport make_plan
from tessera._engine.ops.plan.steps cimport Frame, Plan, PlanStep, Slot


cdef extern from * nogil:
    void fence "__atomic_thread_fence"(int order)
    int RELEASE "__ATOMIC_RELEASE"

cdef struct SessionState:
    const Node *node
    void *current
    void *staged  # its next value, while other states may still read this one

cdef struct Session:
    Arena arena  # holds the session itself too
    const Model *model
    tsr_session_options options
    const KernelSet *kernels
    Plan plan
    Frame frame
    Stop stop
    SessionState *states
    bint committing  # the staged values are the state, and are being copied into place


cdef int lay_out(Session *session, tsr_error *error) noexcept nogil:
    cdef const Graph *graph = &session.model.graph
    cdef const Plan *plan = &session.plan
    cdef Arena *arena = &session.arena
    cdef Frame *frame = &session.frame
    cdef char *tensors = <char *>arena_take_scratch(
        arena, plan.tensor_bytes, session.options.cancel
    )
    frame.graph, frame.scratch_pitch = graph, round_up(plan.scratch_bytes, ALIGNMENT)
    frame.stop = &session.stop
    frame.data = <void **>arena_take(arena, graph.node_count, sizeof(void *))
    frame.shared = <char *>arena_take_scratch(arena, plan.shared_bytes, session.options.cancel)
    frame.scratch = <char *>arena_take(arena, frame.threads, frame.scratch_pitch)
    session.states = <SessionState *>arena_take(arena, graph.state_count, sizeof(SessionState))
    if not (tensors and frame.data and frame.shared and frame.scratch and session.states):
        return out_of_memory(error)
    cdef SessionState *state = session.states
    cdef const Slot *home
    cdef int index
    for index in range(graph.node_count):
        home = &plan.slots[plan.slots[index].home]
        frame.data[index] = <void *>graph.nodes[home.home].data
        if home.offset >= 0:
            frame.data[index] = tensors + home.offset + plan.slots[index].inside
        if graph.nodes[index].op == OP_STATE:
            state.node, state.current = &graph.nodes[index], frame.data[index]
            state.staged = arena_take(arena, node_bytes(state.node), 1)
            if not state.staged:
                return out_of_memory(error)
            state += 1
    return TSR_OK


cdef int build_session(Session *session, tsr_error *error) noexcept nogil:
    cdef int status = TSR_OK
    session.kernels = &session.model.kernels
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


cdef void commit_state(Session *session) noexcept nogil:
    """A fork can catch this half done, and the child's next run then does it again."""
    cdef SessionState state
    fence(RELEASE)
    session.committing = True
    fence(RELEASE)
    for state in session.states[:session.model.graph.state_count]:
        memcpy(state.current, state.staged, node_bytes(state.node))
    fence(RELEASE)
    session.committing = False
    fence(RELEASE)


cdef public void tsr_session_reset(tsr_session *handle) noexcept nogil:
    cdef Session *session = <Session *>handle
    cdef SessionState state
    for state in session.states[:session.model.graph.state_count]:
        memcpy(state.staged, operand(session.frame.graph, state.node, 0).data,
               node_bytes(state.node))
    commit_state(session)


cdef int check_buffers(
    const char *role, const tsr_port_info *ports, size_t wanted, const tsr_buffer *buffers,
    size_t given, tsr_error *error,
) noexcept nogil:
    cdef const tsr_port_info *port
    cdef size_t i
    if given != wanted:
        return fail(error, TSR_INPUT_COUNT, "the model has %lu %s%s, but the call gives %lu",
                    wanted, role, <const char *>"" if wanted == 1 else <const char *>"s", given)
    for i in range(given):
        port = &ports[i]
        if not buffers or (port.bytes and not buffers[i].data):
            return fail(error, TSR_INVALID_ARGUMENT, 'the buffer of %s "%s" is NULL', role,
                        port.name)
        if buffers[i].dtype != port.dtype:
            return fail(error, TSR_DTYPE_MISMATCH, '%s "%s" is %s, not %s', role, port.name,
                        tsr_dtype_name(port.dtype), tsr_dtype_name(buffers[i].dtype))
        if buffers[i].bytes != port.bytes:
            return fail(error, TSR_SHAPE_MISMATCH, '%s "%s" has shape %s, which is %lu bytes, not '
                        "%lu", role, port.name, shape_text(port.shape, port.rank).text, port.bytes,
                        buffers[i].bytes)
    return TSR_OK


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
    """STATE-1."""
    cdef const Graph *graph = session.frame.graph
    cdef SessionState state
    cdef int following
    for state in session.states[:graph.state_count]:
        following = state.node.attrs.state.next
        convert_elements(state.staged, state.node.dtype, session.frame.data[following],
                         graph.nodes[following].dtype, state.node.count)
        observe(session, state.node - graph.nodes)
    commit_state(session)


cdef int run_once(
    Session *session, const tsr_buffer *inputs, size_t input_count, const tsr_buffer *outputs,
    size_t output_count, uint64_t *nanoseconds, tsr_error *error,
) noexcept nogil:
    cdef const Graph *graph = session.frame.graph
    cdef void **data = session.frame.data
    cdef Budget budget = Budget(session.options.budget or session.model.work, 0,
                                session.options.cancel)
    cdef const tsr_port_info *port
    cdef int i, status = (
        check_buffers("input", graph.inputs, graph.input_count, inputs, input_count, error)
        or check_buffers("output", graph.outputs, graph.output_count, outputs, output_count, error)
        or spend(&budget, session.model.work, error)
    )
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
    if session.committing:
        commit_state(session)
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
