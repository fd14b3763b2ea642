from libc.stdint cimport int32_t, int64_t, uint16_t

from derived.operators cimport OP_EMBED
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport round_up
from tessera._engine.ops.graph cimport Node, last_extent
from tessera._engine.ops.operators.rows cimport Elements, element_at, elements_of
from tessera._engine.ops.plan.steps cimport Frame, Planner, PlanStep, add_step, node_at, open_step
from tessera._engine.ops.rows.linear_kernels cimport ROTATED_MULTIPLE, Linear, LinearKernels
from tessera._engine.ops.rows.staging cimport Staged, as_words_or_longs, place_of, unstage
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 64  # every four come from another cache line

cdef struct Embed:
    Linear linear
    const LinearKernels *kernels
    Staged y


cdef void embed_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Embed *it = <const Embed *>context
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef Elements indices = elements_of(frame.graph, node, frame.data, 0, 0)
    cdef char *y = <char *>place_of(frame, &it.y)
    cdef int64_t row
    for row in range(first, end):
        it.kernels.embed(&it.linear, element_at(indices, row),
                         y + row * it.linear.width * it.y.size, <int32_t *>scratch)


cdef void run_embed(const void *context, const Frame *frame) noexcept nogil:
    cdef const Embed *it = <const Embed *>context
    cdef int64_t count = frame.graph.nodes[it.y.node].count
    share_out(embed_stretch, it, frame, count // it.linear.width, ELEMENT_WORK * count)
    unstage(frame, &it.y)


cdef int plan_embed(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_EMBED:
        return TSR_OK
    cdef Embed *it = <Embed *>arena_take(planner.arena, 1, sizeof(Embed))
    if not it:
        return out_of_memory(planner.error)
    it.kernels = <const LinearKernels *>planner.kernels.linear
    cdef PlanStep step = open_step(run_embed, it, it.kernels.embed_name)
    it.y = as_words_or_longs(planner, &step, index)
    it.linear.weights = <const char *>node_at(planner, node.operands[1]).data
    it.linear.scales = <const uint16_t *>node_at(planner, node.operands[2]).data
    it.linear.width, it.linear.y_size = last_extent(node), it.y.size
    it.linear.block, it.linear.shift = node.attrs.embed.block, node.attrs.embed.shift
    step.scratch_bytes = round_up(it.linear.width, ROTATED_MULTIPLE) * sizeof(int32_t)
    add_step(planner, step, &index, 1)
    return TSR_OK
