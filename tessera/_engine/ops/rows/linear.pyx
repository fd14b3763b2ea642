from libc.stdint cimport int32_t, int64_t, uint16_t

from derived.operators cimport OP_LINEAR
from tessera._engine.base.abi cimport TSR_INT64, TSR_OK
from tessera._engine.base.arena cimport ALIGNMENT, arena_take, out_of_memory
from tessera._engine.base.checked cimport clamp, round_up
from tessera._engine.base.elements cimport convert_elements
from tessera._engine.ops.graph cimport Node, is_source, last_extent
from tessera._engine.ops.plan.steps cimport Planner, PlanStep, add_step, node_at, open_step
from tessera._engine.ops.rows.linear_kernels cimport (
    PANEL_COLUMNS, ROTATED_MULTIPLE, STRIP_COLUMNS, Linear, LinearKernel, LinearKernels,
)
from tessera._engine.ops.rows.products cimport MOST_LAYERS, Products, run_products
from tessera._engine.ops.rows.staging cimport as_words_or_longs, take_shared


cdef enum:
    ROUND_BYTES = 1 << 24  # the most scratch for quantised rows; further rows wait their turn
    MOST_KEPT_BYTES = 1 << 21  # a strip that would take more is read in place by every tile


cdef int64_t kept_bytes(const LinearKernel *kernel, int64_t width, int64_t rows) noexcept nogil:
    """The scratch in which its tiles keep a strip, or 0 if they do not."""
    cdef int64_t size = round_up(width, 4) * STRIP_COLUMNS * kernel.kept_size
    return size if rows > kernel.tile_rows and size <= MOST_KEPT_BYTES else 0


cdef const LinearKernel *choose_kernel(
    const Planner *planner, int64_t limit, int64_t width, int64_t rows
) noexcept nogil:
    cdef const LinearKernel *const *choice = (<const LinearKernels *>planner.kernels.linear).choices
    while limit > choice[0].most_limit or (
        choice[0].must_keep and not kept_bytes(choice[0], width, rows)
    ):
        choice += 1
    return choice[0]


cdef PlanStep begin_products(const Planner *planner, const Node *node, Products *it) noexcept nogil:
    cdef int64_t width = last_extent(node_at(planner, node.operands[0]))
    cdef int64_t rows = node.count // last_extent(node)
    cdef int64_t channels = round_up(width, ROTATED_MULTIPLE)
    it.kernel = choose_kernel(planner, node.attrs.linear.limit, width, rows)
    it.few_rows = choose_kernel(planner, node.attrs.linear.limit, width, 1)
    cdef PlanStep step = open_step(run_products, it, it.kernel.name)
    cdef int64_t kept = kept_bytes(it.kernel, width, rows)
    cdef Linear *linear = &it.layers[0]
    linear.width = width
    linear.block, linear.limit = node.attrs.linear.block, node.attrs.linear.limit
    # An odd number of cache lines, so that rows do not compete for the same sets
    linear.pitch = ALIGNMENT + channels * max(it.kernel.row_size, it.few_rows.row_size)
    it.keeps, it.round_rows = kept > 0, clamp(ROUND_BYTES // linear.pitch, 1, rows)
    take_shared(&step, it.round_rows * linear.pitch)
    it.x = as_words_or_longs(planner, &step, node.operands[0])
    linear.x_size = it.x.size
    step.scratch_bytes = max(channels * <int64_t>sizeof(int32_t), kept)
    return step


cdef const PlanStep *step_to_join(const Planner *planner, int index) noexcept nogil:
    """The step just before this `linear`, if it quantises the same rows in the same way. Nothing
    reads its results in between, so they can as well be computed with this one."""
    cdef const Node *node = node_at(planner, index)
    cdef int before = index - 1
    while before > 0 and is_source(node_at(planner, before)):
        before -= 1
    cdef const PlanStep *step = &planner.slots[before].step
    cdef const Products *it = <const Products *>step.context
    if step.run != run_products or it.count == MOST_LAYERS or it.x.node != node.operands[0]:
        return NULL
    cdef const Linear *first = &it.layers[0]
    if first.block != node.attrs.linear.block or first.limit != node.attrs.linear.limit:
        return NULL
    return step


cdef int take_bias(Planner *planner, const Node *bias, Linear *linear) noexcept nogil:
    cdef int64_t count = round_up(bias.count, PANEL_COLUMNS)
    cdef int64_t *arranged = <int64_t *>arena_take(planner.arena, count, sizeof(int64_t))
    if not arranged:
        return out_of_memory(planner.error)
    convert_elements(arranged, TSR_INT64, bias.data, bias.dtype, bias.count)
    (<const LinearKernels *>planner.kernels.linear).arrange_bias(arranged, count)
    linear.bias = arranged
    return TSR_OK


cdef int add_layer(Planner *planner, int index, PlanStep *step, Products *it) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef Linear *linear = &it.layers[it.count]
    it.results[it.count] = as_words_or_longs(planner, step, index)
    linear[0] = it.layers[0]
    linear.weights = <const char *>node_at(planner, node.operands[1]).data
    linear.scales = <const uint16_t *>node_at(planner, node.operands[2]).data
    linear.bias, linear.outputs = NULL, last_extent(node)
    linear.low, linear.high = node.attrs.linear.low, node.attrs.linear.high
    linear.shift, linear.y_size = node.attrs.linear.shift, it.results[it.count].size
    it.count += 1
    if node.operand_count > 3:
        return take_bias(planner, node_at(planner, node.operands[3]), linear)
    return TSR_OK


cdef int plan_linear(Planner *planner, int index) noexcept nogil:
    if node_at(planner, index).op != OP_LINEAR:
        return TSR_OK
    cdef Products *it = <Products *>arena_take(planner.arena, 1, sizeof(Products))
    if not it:
        return out_of_memory(planner.error)
    cdef const PlanStep *earlier = step_to_join(planner, index)
    cdef PlanStep step
    if earlier:
        it[0], step = (<const Products *>earlier.context)[0], earlier[0]
        step.context, (<Products *>earlier.context).count = it, 0
    else:
        step = begin_products(planner, node_at(planner, index), it)
    cdef int status = add_layer(planner, index, &step, it)
    add_step(planner, step, &index, 1)
    return status
