from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset

from derived.operators cimport (
    OP_CONSTANT, OP_CONV, OP_CONV_TRANSPOSE, OP_MATMUL, OP_PAD, OP_RESHAPE,
)
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.base.elements cimport store
from tessera._engine.base.host cimport host_drop_pages
from tessera._engine.ops.dense.chains cimport dense_last_layer, dense_try_chain
from tessera._engine.ops.dense.finish cimport dense_can_fuse, dense_plan_finish
from tessera._engine.ops.dense.forms cimport dense_choose_form
from tessera._engine.ops.dense.jobs cimport dense_run
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FORM_BYTES, FORM_PAIRS, FORM_THIN, Tile, dense_kernels, tiles_of,
)
from tessera._engine.ops.dense.layer cimport Layer, LayerOperand, Problem, inputs_for, packed_bytes
from tessera._engine.ops.dense.layout cimport dense_can_lay_out, dense_lay_out
from tessera._engine.ops.dense.packing cimport dense_pack
from tessera._engine.ops.dense.shapes cimport (
    dense_can_absorb, dense_describe_conv, dense_describe_matmul, dense_orient,
)
from tessera._engine.ops.dense.winograd cimport dense_pack_winograd, dense_suits_winograd
from tessera._engine.ops.extents cimport least_size
from tessera._engine.ops.graph cimport Graph, Node, has_open_shapes, node_bytes, operand
from tessera._engine.ops.plan.steps cimport (
    SLACK, PlanStep, Planner, add_step, decline, node_at, open_step, sole_reader,
)


cdef enum:
    NAME_BYTES = 48
    LINK_DISTANCE = 32  # nodes, over which a layer fetches the weights of the next


cdef const char *why_not_operands(const Graph *graph, const Problem *problem) noexcept nogil:
    if problem.weights.count == 0 or operand(graph, problem.sums, 0).count == 0:
        return "an operand is empty"
    if problem.bias and problem.bias.op != OP_CONSTANT:
        return "the bias is computed"
    if problem.sums.op != OP_MATMUL and problem.weights.op != OP_CONSTANT:
        return "the weights are computed"
    cdef const Node *source = operand(graph, problem.sums, 0)
    if least_size(graph, source, source.rank - 1) == 0:
        return "the summed axis may be empty"
    return NULL


cdef bint bind(Planner *planner, LayerOperand *side, const Node *node) noexcept nogil:
    """A constant, or a view of one, has no slack to read, so it is copied."""
    cdef const Node *origin = node
    side.node = node - planner.graph.nodes
    while origin.op == OP_RESHAPE and operand(planner.graph, origin, 0).dtype == node.dtype:
        origin = operand(planner.graph, origin, 0)
    if origin.op != OP_CONSTANT:
        return True
    side.copy = <char *>arena_take(planner.arena, node_bytes(node) + SLACK, 1)
    if side.copy:
        memcpy(<char *>side.copy, origin.data, node_bytes(node))
    return side.copy != NULL


cdef bint make_blank_row(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t index, count = inputs_for(&layer.x, layer.band_cells) * layer.channels
    cdef char *row = <char *>arena_take(problem.arena, count + SLACK, layer.source.size)
    if row and problem.padded:
        for index in range(count):
            store(row, problem.source.dtype, index, problem.blank)
    layer.blank_row = row
    return row != NULL


cdef const char *kernel_name(Planner *planner, const Layer *layer) noexcept nogil:
    """As the tile of its first panel is named in csrc/kernels/."""
    cdef int form = layer.source.staging.form, lanes = layer.kernels.lanes
    cdef const Tile *tiles = tiles_of(layer.kernels, layer.family, form)
    cdef char *name = <char *>arena_take(planner.arena, NAME_BYTES, 1)
    cdef const char *family = "gemm"
    cdef const char *elements = "i32"
    if layer.family == DEPTHWISE:
        family = "depthwise"
    if form == FORM_BYTES:
        elements = "i8"
    elif form == FORM_PAIRS:
        elements = "i16"
    elif form == FORM_THIN:
        elements = "i16w8"
    if layer.strips.paired:
        elements, tiles, lanes = "i8x2", &layer.kernels.octets[0], lanes // 2
    cdef int width = ceil_div(layer.strips.panel.columns, lanes)
    cdef int rows = tiles[width - 1].rows
    if layer.winograd:
        elements, rows, width = "winograd", layer.kernels.winograd.rows, layer.width
    if name:
        snprintf(name, NAME_BYTES, "%s_%s_%dx%d_%s", family, elements, rows, width * lanes,
                 layer.kernels.set)
    return name


cdef bint build(Planner *planner, Problem *problem, PlanStep *step) noexcept nogil:
    """False for want of memory."""
    cdef Layer *layer = problem.layer
    if not (bind(planner, &layer.source, problem.source)
            and dense_plan_finish(planner.graph, problem)
            and dense_lay_out(problem, step)
            and (dense_pack_winograd(problem) if layer.winograd else dense_pack(problem))):
        return False
    if planner.graph.mapped and not problem.computed:  # the panels hold the weights from here on
        host_drop_pages(problem.weights.data, node_bytes(problem.weights))
    if layer.family == DEPTHWISE and not make_blank_row(problem):
        return False
    if problem.computed:
        layer.right_offset = step.shared_bytes
        step.shared_bytes += layer.right_count * packed_bytes(layer)
        if not bind(planner, &layer.right, problem.weights):
            return False
    step.kernel = kernel_name(planner, layer)
    return step.kernel != NULL


cdef void link_to_previous(Planner *planner, const Layer *layer) noexcept nogil:
    cdef Layer *earlier
    cdef int node
    for node in range(layer.result - 1, max(layer.result - LINK_DISTANCE, -1), -1):
        earlier = dense_last_layer(&planner.slots[node].step)
        if earlier:
            earlier.following = layer.strips
            return


cdef void take_node(Layer *layer, int node) noexcept nogil:
    layer.nodes[layer.node_count] = node
    layer.node_count += 1


cdef int plan_problem(Planner *planner, Problem *problem, int pad, int node) noexcept nogil:
    cdef const Graph *graph = planner.graph
    cdef const char *reason = why_not_operands(graph, problem)
    if reason:
        return decline(planner, node, reason)
    if problem.sums.op != OP_MATMUL:
        dense_describe_conv(graph, problem, node_at(planner, pad) if pad >= 0 else NULL)
    else:
        dense_describe_matmul(graph, problem)
    reason = dense_choose_form(problem)
    if reason:
        return decline(planner, node, reason)
    dense_orient(problem)
    if not dense_can_lay_out(problem):
        return decline(planner, node, "its window or stride is too large to stage")
    problem.layer.winograd = dense_suits_winograd(problem)
    cdef int rescale = sole_reader(planner, node)
    if rescale >= 0 and dense_can_fuse(graph, problem.sums, node_at(planner, rescale)):
        problem.rescale = node_at(planner, rescale)
    problem.layer.result = rescale if problem.rescale else node
    cdef PlanStep step = open_step(dense_run, problem.layer, NULL)
    if not build(planner, problem, &step):
        return out_of_memory(planner.error)
    cdef Layer *layer = problem.layer
    if pad >= 0:
        take_node(layer, pad)
    take_node(layer, node)
    if problem.rescale:
        take_node(layer, rescale)
    add_step(planner, step, layer.nodes, layer.node_count)
    link_to_previous(planner, layer)
    return TSR_OK if dense_try_chain(planner, layer) else out_of_memory(planner.error)


cdef int plan_contraction(Planner *planner, int pad, int node) noexcept nogil:
    cdef Problem problem
    memset(&problem, 0, sizeof(problem))
    problem.arena, problem.sums = planner.arena, node_at(planner, node)
    problem.weights = operand(planner.graph, problem.sums, 1)
    if problem.sums.operand_count > 2:
        problem.bias = operand(planner.graph, problem.sums, 2)
    problem.layer = <Layer *>arena_take(planner.arena, 1, sizeof(Layer))
    if problem.layer == NULL:
        return out_of_memory(planner.error)
    problem.layer.kernels, problem.layer.sums = dense_kernels(planner.kernels), node
    problem.layer.open = has_open_shapes(planner.graph, problem.sums) or (
        pad >= 0 and has_open_shapes(planner.graph, node_at(planner, pad))
    )
    arena_open(&problem.temporary, &planner.arena.allocator, NULL)
    cdef int status = plan_problem(planner, &problem, pad, node)
    arena_release(&problem.temporary)
    return status


cdef int plan_dense(Planner *planner, int node) noexcept nogil:
    cdef const Node *first = node_at(planner, node)
    if first.op in (OP_CONV, OP_CONV_TRANSPOSE, OP_MATMUL):
        return plan_contraction(planner, -1, node)
    if first.op != OP_PAD:
        return TSR_OK
    cdef int reader = sole_reader(planner, node)
    if reader >= 0 and node_at(planner, reader).count and dense_can_absorb(
        planner.graph, first, node_at(planner, reader)
    ):
        return plan_contraction(planner, node, reader)
    return TSR_OK
