from libc.stdint cimport int32_t, int64_t, intptr_t

from derived.operators cimport OP_SUPPRESS, OP_TOP
from tessera._engine.base.abi cimport TSR_INT8, TSR_INT16, TSR_INT32, TSR_OK, TSR_UINT8
from tessera._engine.base.elements cimport load, store
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.graph cimport Graph, Node, last_extent, operand
from tessera._engine.ops.operators.ranking cimport (
    NO_PLACE, Box, box_at, boxes_of_row, comes_before, least_score, overlaps,
)
from tessera._engine.ops.operators.rows cimport Elements, elements_of
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, PlanStep, add_step, decline, node_at, open_step,
)
from tessera._engine.ops.stream.kernels cimport share_out


cdef enum:
    WIDEST_ROW = 1 << 24  # keeps a worker's scratch within a size_t of 32 bits
    SCORE_WORK = 16

cdef struct Candidates:  # a binary heap, with the one that comes first at its root
    Elements scores
    int32_t *places
    int64_t count


cdef inline void collect(Candidates *heap, int dtype, int64_t width, int64_t least) noexcept nogil:
    cdef const void *scores = heap.scores.data
    cdef int32_t *places = heap.places
    cdef int64_t first = heap.scores.first, count = 0, i
    for i in range(width):
        places[count] = <int32_t>i
        count += load(scores, dtype, first + i) >= least
    heap.count = count


cdef void sift_down(Candidates *heap, int64_t at) noexcept nogil:
    cdef int32_t *places = heap.places
    cdef int32_t sinking = places[at]
    cdef int64_t child = 2 * at + 1
    while child < heap.count:
        if child + 1 < heap.count and comes_before(heap.scores, places[child + 1], places[child]):
            child += 1
        if comes_before(heap.scores, sinking, places[child]):
            break
        places[at] = places[child]
        at, child = child, 2 * child + 1
    places[at] = sinking


cdef void fill(Candidates *heap, int64_t width, int64_t least) noexcept nogil:
    """Each usual type gets a loop of its own, since most scores are only ever read here."""
    cdef int64_t at
    if heap.scores.dtype == TSR_UINT8:
        collect(heap, TSR_UINT8, width, least)
    elif heap.scores.dtype == TSR_INT8:
        collect(heap, TSR_INT8, width, least)
    elif heap.scores.dtype == TSR_INT16:
        collect(heap, TSR_INT16, width, least)
    elif heap.scores.dtype == TSR_INT32:
        collect(heap, TSR_INT32, width, least)
    else:
        collect(heap, heap.scores.dtype, width, least)
    for at in range(heap.count // 2 - 1, -1, -1):
        sift_down(heap, at)


cdef int64_t take_first(Candidates *heap) noexcept nogil:
    cdef int64_t first = heap.places[0]
    heap.count -= 1
    heap.places[0] = heap.places[heap.count]
    sift_down(heap, 0)
    return first


cdef bint lies_apart(const Box *boxes, int64_t count, int64_t overlap) noexcept nogil:
    """Whether box `count` overlaps none of those before it."""
    cdef int64_t i
    for i in range(count):
        if overlaps(&boxes[count], &boxes[i], overlap):
            return False
    return True


cdef int64_t most_boxes(const Graph *g, const Node *node) noexcept nogil:
    return min(last_extent(node), last_extent(operand(g, node, 0))) if node.op == OP_SUPPRESS else 0


cdef void heap_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    """The context is the node's number. The scratch holds the kept boxes, and then the heap."""
    cdef const Graph *g = frame.graph
    cdef const Node *node = &g.nodes[<intptr_t>context]
    cdef void *y = frame.data[<intptr_t>context]
    cdef int64_t width = last_extent(operand(g, node, 0)), slots = last_extent(node)
    cdef int64_t row, kept, place, slot
    cdef Box *boxes = <Box *>scratch
    cdef Candidates heap
    heap.places = <int32_t *>(boxes + most_boxes(g, node))
    for row in range(first, end):
        heap.scores, kept = elements_of(g, node, frame.data, 0, row * width), 0
        fill(&heap, width, least_score(node))
        while heap.count and kept < slots and not must_stop(frame.stop):
            place = take_first(&heap)
            if node.op == OP_SUPPRESS:
                boxes[kept] = box_at(boxes_of_row(g, node, frame.data, row), place)
                if not lies_apart(boxes, kept, node.attrs.suppress.overlap):
                    continue
            store(y, node.dtype, row * slots + kept, place)
            kept += 1
        for slot in range(kept, slots):
            store(y, node.dtype, row * slots + slot, NO_PLACE)


cdef void run_heap(const void *context, const Frame *frame) noexcept nogil:
    cdef const Node *node = &frame.graph.nodes[<intptr_t>context]
    cdef int64_t work = SCORE_WORK * operand(frame.graph, node, 0).count + node.count
    share_out(heap_stretch, context, frame, node.count // last_extent(node), work)


cdef int plan_heap(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_TOP and node.op != OP_SUPPRESS:
        return TSR_OK
    cdef int64_t width = last_extent(operand(planner.graph, node, 0))
    if width > WIDEST_ROW:
        return decline(planner, index, "a row has more than 2^24 scores")
    cdef PlanStep step = open_step(run_heap, <void *><intptr_t>index, "best_first")
    step.scratch_bytes = (most_boxes(planner.graph, node) * sizeof(Box)
                          + width * sizeof(int32_t))
    add_step(planner, step, &index, 1)
    return TSR_OK
