from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_INT32, TSR_INT64, tsr_dtype_size
from tessera._engine.base.arena cimport ALIGNMENT
from tessera._engine.base.checked cimport fits_int32, round_up
from tessera._engine.base.elements cimport convert_elements
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport node_at


cdef enum:
    MOST_UNSTOPPED = 1 << 20  # elements between two looks at the cancel flag


cdef int64_t take_shared(PlanStep *step, int64_t size) noexcept nogil:
    cdef int64_t start = step.shared_bytes
    step.shared_bytes += round_up(size, ALIGNMENT)
    return start


cdef Staged as_type(const Planner *planner, PlanStep *step, int index, int dtype) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    cdef Staged staged = Staged(index, dtype, tsr_dtype_size(dtype), -1)
    if node.dtype != dtype:
        staged.offset = take_shared(step, node.count * staged.size)
    return staged


cdef Staged as_words(const Planner *planner, PlanStep *step, int node) noexcept nogil:
    return as_type(planner, step, node, TSR_INT32)


cdef Staged as_words_or_longs(const Planner *planner, PlanStep *step, int node) noexcept nogil:
    if node_at(planner, node).dtype != TSR_INT64 and fits_int32(node_at(planner, node).range):
        return as_type(planner, step, node, TSR_INT32)
    return as_type(planner, step, node, TSR_INT64)


cdef void convert(
    const Frame *frame, void *target, int target_dtype, const void *source, int source_dtype,
    int64_t count,
) noexcept nogil:
    cdef int64_t done = 0
    while done < count and not must_stop(frame.stop):
        convert_elements(<char *>target + done * tsr_dtype_size(target_dtype), target_dtype,
                         <const char *>source + done * tsr_dtype_size(source_dtype), source_dtype,
                         min(count - done, <int64_t>MOST_UNSTOPPED))
        done += MOST_UNSTOPPED


cdef void *place_of(const Frame *frame, const Staged *result) noexcept nogil:
    if result.offset < 0:
        return frame.data[result.node]
    return frame.shared + result.offset


cdef const void *read_staged(const Frame *frame, const Staged *operand) noexcept nogil:
    cdef const Node *node = &frame.graph.nodes[operand.node]
    if operand.offset >= 0:
        convert(frame, place_of(frame, operand), operand.dtype, frame.data[operand.node],
                node.dtype, node.count)
    return place_of(frame, operand)


cdef void unstage(const Frame *frame, const Staged *result) noexcept nogil:
    cdef const Node *node = &frame.graph.nodes[result.node]
    if result.offset >= 0:
        convert(frame, frame.data[result.node], node.dtype, place_of(frame, result), result.dtype,
                node.count)
