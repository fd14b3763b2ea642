from libc.stdint cimport int64_t, uint64_t

from derived.operator_table cimport operator_of
from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport (
    TSR_DEFAULT_LOAD_BUDGET, TSR_DEFAULT_WORKSPACE, TSR_INVALID_ARGUMENT, TSR_KERNELS_UNAVAILABLE,
    TSR_LOAD_BUDGET_PER_BYTE, TSR_OK, tsr_attachment, tsr_derived_info, tsr_draft, tsr_error,
    tsr_extent_info, tsr_model, tsr_model_info, tsr_model_options, tsr_node_info, tsr_port_info,
)
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport Budget, read_options
from tessera._engine.base.container cimport Container, open_container
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.host cimport host_drop_pages
from tessera._engine.base.kernel_sets cimport find_kernel_set
from tessera._engine.base.status cimport fail
from tessera._engine.ops.attachments cimport read_attachments
from tessera._engine.ops.certify cimport certify
from tessera._engine.ops.decode cimport decode_graph
from tessera._engine.ops.drafts cimport open_draft_container
from tessera._engine.ops.extents cimport power_in
from tessera._engine.ops.graph cimport Graph, Node, is_source, node_bytes
from tessera._engine.ops.operators.operator cimport Operator
from tessera._engine.ops.plan.planner cimport make_plan
from tessera._engine.ops.plan.steps cimport Plan, Slot


cdef struct ModelOrigin:  # a file's bytes, or else a draft
    const void *file
    size_t size
    const tsr_draft *draft


cdef void describe_node(Model *model, int index) noexcept nogil:
    cdef const Node *node = &model.graph.nodes[index]
    cdef const Slot *slot = &model.plan.slots[index]
    cdef tsr_node_info *info = &model.nodes[index]
    cdef Operator row = operator_of(node.op)
    info.name, info.op, info.named = node.name, row.name, node.named
    info.shape, info.rank, info.dtype = node.shape, node.rank, node.dtype
    info.operands, info.operand_count = node.operands, node.operand_count
    info.attributes, info.attribute_count = <const int64_t *>node.attrs, node.attr_count
    info.data, info.bytes = node.data, node_bytes(node)
    info.ranges, info.channels = <const int64_t *>node.ranges, node.channels
    info.low, info.high = node.range.low, node.range.high
    info.partial_low, info.partial_high = node.partial.low, node.partial.high
    if row.definition.multiply_adds:
        info.multiply_adds = row.definition.multiply_adds(&model.graph, node)
    info.computed_with = index if slot.owner < 0 else slot.owner
    info.kernel = info.declined = ""
    if slot.declined:
        info.declined = slot.declined
    if slot.owner >= 0:
        info.kernel = model.plan.slots[slot.owner].step.kernel
    elif not is_source(node):
        info.kernel = "unused"


cdef uint64_t session_bytes(const Graph *graph, const Plan *plan) noexcept nogil:
    cdef uint64_t each_node = 2 * sizeof(void *) + (sizeof(Node) if graph.extent_count else 0)
    return (plan.tensor_bytes + 2 * plan.bank_bytes + plan.lasting_bytes + plan.shared_bytes
            + plan.scratch_bytes + graph.node_count * each_node)


cdef int describe(Model *model, tsr_error *error) noexcept nogil:
    cdef const Graph *graph = &model.graph
    cdef tsr_model_info *info = &model.info
    cdef int index
    model.nodes = <tsr_node_info *>arena_take(&model.arena, graph.node_count, sizeof(tsr_node_info))
    if not model.nodes:
        return out_of_memory(error)
    info.digest, info.lowering, info.kernels = model.digest, model.lowering, model.kernels.name
    info.input_count, info.output_count = graph.input_count, graph.output_count
    info.node_count, info.state_count = graph.node_count, graph.state_count
    info.workspace, info.profile = graph.workspace, graph.profile
    info.session_bytes = session_bytes(graph, &model.plan)
    for index in range(graph.extent_count):
        if graph.extents[index].total_of >= 0:
            info.state_count += 1
    for index in range(graph.node_count):
        describe_node(model, index)
    return TSR_OK


cdef uint64_t default_budget(const Graph *graph) noexcept nogil:
    cdef uint64_t budget = TSR_DEFAULT_LOAD_BUDGET
    cdef const Node *node
    for node in graph.nodes[:graph.node_count]:
        if node.op == OP_CONSTANT:
            budget += TSR_LOAD_BUDGET_PER_BYTE * node_bytes(node)
    return budget


cdef int read_model(
    Model *model, ModelOrigin origin, const tsr_model_options *options, tsr_error *error
) noexcept nogil:
    cdef bint borrow = options.borrow or options.mapped
    cdef Container container
    cdef int status
    if origin.draft:
        status = open_draft_container(&container, origin.draft, options.digest, error)
    else:
        status = open_container(&container, origin.file, origin.size, options.digest,
                                options.threads, options.cancel, error)
    model.digest, model.lowering = container.digest, container.policy.lowering
    model.graph.mapped = options.mapped and not origin.draft
    return (
        status
        or decode_graph(&model.graph, &container, origin.draft, borrow, &model.arena, error)
        or read_attachments(&model.attachments, &container, model.graph.version, borrow,
                            &model.arena, error)
    )


cdef int build_model(
    Model *model, ModelOrigin origin, const tsr_model_options *options, tsr_error *error
) noexcept nogil:
    if not find_kernel_set(options.kernels, &model.kernels):
        find_kernel_set("auto", &model.kernels)
        return fail(error, TSR_KERNELS_UNAVAILABLE, 'this CPU has no kernel set "%.60s"; the '
                    'fastest is "%s", which "auto" picks', options.kernels, model.kernels.name)
    cdef int status = read_model(model, origin, options, error)
    if status:
        return status
    cdef Budget budget = Budget(options.budget or default_budget(&model.graph), 0, options.cancel)
    status = (
        certify(&model.graph, options.max_workspace or TSR_DEFAULT_WORKSPACE, &budget,
                &model.arena, error)
        or make_plan(&model.plan, &model.graph, &model.kernels, options.cancel, &model.arena,
                     error)
        or describe(model, error)
    )
    if options.mapped:  # hashing has read every page, and the runs bring back those that they read
        host_drop_pages(origin.file, origin.size)
    return status


cdef int load_model(
    ModelOrigin origin, const tsr_model_options *given, tsr_model **result, tsr_error *error
) noexcept nogil:
    cdef tsr_model_options options
    cdef Arena arena
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the model is NULL")
    result[0] = NULL
    cdef int status = (read_options(&options, sizeof(options), given, error)
                       or arena_open(&arena, options.allocator, error))
    if status:
        return status
    cdef Model *model = <Model *>arena_take(&arena, 1, sizeof(Model))
    if not model:
        return out_of_memory(error)
    model.arena = arena
    cdef FloatMode found = float_mode_enter()
    status = build_model(model, origin, &options, error)
    float_mode_leave(found)
    if status:
        arena_release(&model.arena)
    else:
        result[0] = <tsr_model *>model
    return status


cdef public int tsr_model_load(
    const void *file, size_t size, const tsr_model_options *options, tsr_model **result,
    tsr_error *error,
) noexcept nogil:
    return load_model(ModelOrigin(file, size, NULL), options, result, error)


cdef public int tsr_model_load_draft(
    const tsr_draft *given, const tsr_model_options *options, tsr_model **result, tsr_error *error
) noexcept nogil:
    cdef tsr_draft draft
    if result:
        result[0] = NULL
    return (read_options(&draft, sizeof(draft), given, error)
            or load_model(ModelOrigin(NULL, 0, &draft), options, result, error))


cdef public void tsr_model_free(tsr_model *model) noexcept nogil:
    if model:
        arena_release(&(<Model *>model).arena)


cdef public const tsr_model_info *tsr_model_describe(const tsr_model *model) noexcept nogil:
    return &(<Model *>model).info


cdef public const tsr_port_info *tsr_model_input(const tsr_model *handle, size_t i) noexcept nogil:
    cdef Model *model = <Model *>handle
    return &model.graph.inputs[i] if i < model.info.input_count else NULL


cdef public const tsr_port_info *tsr_model_output(const tsr_model *handle, size_t i) noexcept nogil:
    cdef Model *model = <Model *>handle
    return &model.graph.outputs[i] if i < model.info.output_count else NULL


cdef public const tsr_node_info *tsr_model_node(const tsr_model *handle, size_t i) noexcept nogil:
    cdef Model *model = <Model *>handle
    return &model.nodes[i] if i < model.info.node_count else NULL


cdef public const tsr_extent_info *tsr_model_extent(
    const tsr_model *model, size_t i
) noexcept nogil:
    cdef const Graph *graph = &(<Model *>model).graph
    return &graph.extents[i] if i < <size_t>graph.extent_count else NULL


cdef public const tsr_derived_info *tsr_model_derived(
    const tsr_model *model, size_t i
) noexcept nogil:
    cdef const Graph *graph = &(<Model *>model).graph
    return &graph.derived[i] if i < <size_t>graph.derived_count else NULL


cdef public int tsr_model_extent_power(
    const tsr_model *model, size_t node, int axis, size_t extent
) noexcept nogil:
    cdef const Graph *graph = &(<Model *>model).graph
    if (node >= <size_t>graph.node_count
            or extent >= <size_t>(graph.extent_count + graph.derived_count)
            or not 0 <= axis < graph.nodes[node].rank):
        return 0
    return power_in(graph.nodes[node].products[axis], extent)


cdef public const tsr_attachment *tsr_model_attachment(
    const tsr_model *handle, size_t i
) noexcept nogil:
    cdef Model *model = <Model *>handle
    return &model.attachments.items[i] if i < model.attachments.count else NULL
