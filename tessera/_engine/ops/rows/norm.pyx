from libc.stdint cimport int32_t, int64_t

from derived.operators cimport OP_NORM
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node, last_extent
from tessera._engine.ops.plan.steps cimport Frame, Planner, PlanStep, add_step, node_at, open_step
from tessera._engine.ops.rows.kernels cimport MOST_LANES, NORM_ROWS, NormJob, RowKernels
from tessera._engine.ops.rows.staging cimport (
    Staged, as_words, as_words_or_longs, place_of, read_staged, unstage,
)
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 24
    ROW_WORK = 2048

cdef struct Norm:
    const RowKernels *kernels
    Staged x, gain, bias, y
    const int32_t *zeros  # in place of a bias, or NULL

cdef struct NormRun:
    const RowKernels *kernels
    NormJob job
    const char *x
    char *y


cdef void norm_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const NormRun *run = <const NormRun *>context
    cdef int64_t at = first * run.job.channels
    run.kernels.norm(&run.job, run.x + at * run.job.source_size, run.y + at * run.job.target_size,
                     end - first, <int32_t *>scratch)


cdef void run_norm(const void *context, const Frame *frame) noexcept nogil:
    cdef const Norm *it = <const Norm *>context
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef NormRun run
    run.kernels = it.kernels
    run.x, run.y = <const char *>read_staged(frame, &it.x), <char *>place_of(frame, &it.y)
    run.job.gain = <const int32_t *>read_staged(frame, &it.gain)
    run.job.bias = it.zeros if it.zeros else <const int32_t *>read_staged(frame, &it.bias)
    run.job.channels, run.job.center = last_extent(node), node.attrs.norm.center
    run.job.epsilon, run.job.shift = node.attrs.norm.epsilon, node.attrs.norm.shift
    run.job.source_size, run.job.target_size = it.x.size, it.y.size
    cdef int64_t rows = node.count // run.job.channels
    if not must_stop(frame.stop):
        share_out(norm_stretch, &run, frame, rows, ELEMENT_WORK * node.count + ROW_WORK * rows)
        unstage(frame, &it.y)


cdef int plan_norm(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_NORM:
        return TSR_OK
    cdef Norm *it = <Norm *>arena_take(planner.arena, 1, sizeof(Norm))
    if not it:
        return out_of_memory(planner.error)
    it.kernels = <const RowKernels *>planner.kernels.rows
    cdef PlanStep step = open_step(run_norm, it, it.kernels.norm_name)
    it.x = as_words_or_longs(planner, &step, node.operands[0])
    it.gain = as_words(planner, &step, node.operands[1])
    it.y = as_words_or_longs(planner, &step, index)
    if node.operand_count > 2:
        it.bias = as_words(planner, &step, node.operands[2])
    else:
        it.zeros = <const int32_t *>arena_take(planner.arena, last_extent(node), sizeof(int32_t))
        if not it.zeros:
            return out_of_memory(planner.error)
    step.scratch_bytes = NORM_ROWS * (last_extent(node) + MOST_LANES) * sizeof(int32_t)
    add_step(planner, step, &index, 1)
    return TSR_OK
