from libc.stdint cimport int16_t, int32_t, int64_t, uint16_t

from derived.operators cimport OP_ACTIVATE
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Frame, Planner, PlanStep, add_step, node_at, open_step
from tessera._engine.ops.rows.kernels cimport LEAST_SEGMENTS, ActivateJob, RowKernels
from tessera._engine.ops.rows.staging cimport (
    Staged, as_words, as_words_or_longs, place_of, read_staged, unstage,
)
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    ELEMENT_WORK = 32
    UNIT = 256  # elements that one thread takes together

cdef struct Activation:
    const RowKernels *kernels
    ActivateJob job
    Staged x, factor, y

cdef struct ActivationRun:
    const Activation *step
    const int32_t *x
    const int32_t *factor
    char *y
    int64_t count


cdef void activate_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const ActivationRun *run = <const ActivationRun *>context
    cdef int64_t at = first * UNIT
    run.step.kernels.activate(&run.step.job, run.x + at, run.factor + at if run.factor else NULL,
                              run.y + at * run.step.y.size, min(end * UNIT, run.count) - at)


cdef void run_activate(const void *context, const Frame *frame) noexcept nogil:
    cdef const Activation *it = <const Activation *>context
    cdef const Node *node = &frame.graph.nodes[it.y.node]
    cdef ActivationRun run = ActivationRun(it, <const int32_t *>read_staged(frame, &it.x), NULL,
                                           <char *>place_of(frame, &it.y), node.count)
    if node.operand_count > 2:
        run.factor = <const int32_t *>read_staged(frame, &it.factor)
    if not must_stop(frame.stop):
        share_out(activate_stretch, &run, frame, ceil_div(run.count, UNIT),
                  ELEMENT_WORK * run.count)
        unstage(frame, &it.y)


cdef const int32_t *make_segments(Planner *planner, const Node *table) noexcept nogil:
    cdef const int16_t *entries = <const int16_t *>table.data
    cdef int32_t *segments = <int32_t *>arena_take(
        planner.arena, max(table.count - 1, <int64_t>LEAST_SEGMENTS), sizeof(int32_t)
    )
    cdef int64_t i
    if segments:
        for i in range(table.count - 1):
            segments[i] = <int32_t>entries[i] << 16 | <uint16_t>(entries[i + 1] - entries[i])
    return segments


cdef int plan_activate(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_ACTIVATE:
        return TSR_OK
    cdef const Node *table = node_at(planner, node.operands[1])
    cdef const int32_t *segments = make_segments(planner, table)
    cdef Activation *it = <Activation *>arena_take(planner.arena, 1, sizeof(Activation))
    if not (it and segments):
        return out_of_memory(planner.error)
    it.kernels = <const RowKernels *>planner.kernels.rows
    cdef PlanStep step = open_step(run_activate, it, it.kernels.activate_name)
    it.x = as_words(planner, &step, node.operands[0])
    it.y = as_words_or_longs(planner, &step, index)
    if node.operand_count > 2:
        it.factor = as_words(planner, &step, node.operands[2])
    it.job = ActivateJob(segments, table.count - 1, node.attrs.activate.step,
                         node.attrs.activate.shift, it.y.size)
    add_step(planner, step, &index, 1)
    return TSR_OK
