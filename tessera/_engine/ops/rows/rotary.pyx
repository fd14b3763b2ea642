from libc.stdint cimport int32_t, int64_t

from derived.operators cimport OP_ROTARY
from tessera._engine.base.abi cimport TSR_INT32, TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.elements cimport convert_elements, load
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node, operand
from tessera._engine.ops.plan.steps cimport Frame, Planner, PlanStep, add_step, node_at, open_step
from tessera._engine.ops.rows.kernels cimport RotaryJob, RowKernels
from tessera._engine.ops.rows.staging cimport (
    Staged, as_words, as_words_or_longs, place_of, read_staged, unstage,
)
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 12

cdef struct Rotary:
    const RowKernels *kernels
    Staged x, y

cdef struct RotaryRun:
    const Rotary *step
    RotaryJob job
    const int32_t *x
    char *y


cdef const int32_t *turn_at(const Node *table, int64_t position, void *scratch) noexcept nogil:
    """A position's cosines and sines. Many nodes share one long table, so none converts it all."""
    cdef int64_t count = 2 * table.shape[2]
    cdef const char *row = <const char *>table.data + position * count * tsr_dtype_size(table.dtype)
    if table.dtype == TSR_INT32:
        return <const int32_t *>row
    convert_elements(scratch, TSR_INT32, row, table.dtype, count)
    return <const int32_t *>scratch


cdef void rotary_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const RotaryRun *run = <const RotaryRun *>context
    cdef const Node *node = &frame.graph.nodes[run.step.y.node]
    cdef int64_t token, position, pitch = run.job.heads * run.job.width
    for token in range(first, end):
        position = load(frame.data[node.operands[2]], operand(frame.graph, node, 2).dtype, token)
        run.step.kernels.rotary(&run.job, run.x + token * pitch,
                                turn_at(operand(frame.graph, node, 1), position, scratch),
                                run.y + token * pitch * run.job.target_size)


cdef void run_rotary(const void *context, const Frame *frame) noexcept nogil:
    cdef const Rotary *it = <const Rotary *>context
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef RotaryRun run
    run.step = it
    run.job = RotaryJob(node.shape[1], node.shape[2], operand(frame.graph, node, 1).shape[2],
                        node.attrs.rotary.shift, it.y.size)
    run.x, run.y = <const int32_t *>read_staged(frame, &it.x), <char *>place_of(frame, &it.y)
    if not must_stop(frame.stop):
        share_out(rotary_stretch, &run, frame, node.shape[0], ELEMENT_WORK * node.count)
        unstage(frame, &it.y)


cdef int plan_rotary(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_ROTARY:
        return TSR_OK
    cdef Rotary *it = <Rotary *>arena_take(planner.arena, 1, sizeof(Rotary))
    if not it:
        return out_of_memory(planner.error)
    it.kernels = <const RowKernels *>planner.kernels.rows
    cdef PlanStep step = open_step(run_rotary, it, it.kernels.rotary_name)
    it.x = as_words(planner, &step, node.operands[0])
    it.y = as_words_or_longs(planner, &step, index)
    step.scratch_bytes = 2 * node_at(planner, node.operands[1]).shape[2] * sizeof(int32_t)
    add_step(planner, step, &index, 1)
    return TSR_OK
