from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_OK, tsr_dtype_size
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.base.elements cimport load
from tessera._engine.ops.graph cimport OP_CONSTANT, OP_GATHER, OP_TRANSPOSE, Node
from tessera._engine.ops.plan.steps cimport (
    Frame, Planner, add_step, bypass, decline, new_step, node_at, sole_reader,
)
from tessera._engine.ops.stream.kernels cimport (
    PICK_BYTES, Pick, StreamKernels, share_out, stream_kernels,
)


cdef enum:
    MOST_PICKS = 6  # for one block; past that, copying element by element is as fast
    LONGEST_PICKED_LINE = 16384

cdef struct Gather:  # x as [lines, extent, size bytes]
    int source, result
    const Node *indices
    int64_t lines, extent, size
    void (*pick)(char *, const char *, int64_t, int64_t, int64_t, const Pick *, int) noexcept nogil
    Pick *picks  # NULL unless the indices are constant and the items short
    int depth


cdef inline void copy_items(
    const Gather *it, char *y, const char *x, const void *indices, int64_t size
) noexcept nogil:
    cdef int dtype = it.indices.dtype
    cdef int64_t i
    for i in range(it.indices.count):
        memcpy(y + i * size, x + load(indices, dtype, i) * size, size)


cdef void gather_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Gather *it = <const Gather *>context
    cdef const void *indices = frame.data[it.indices - frame.graph.nodes]
    cdef int64_t pitch = it.extent * it.size, length = it.indices.count * it.size, line
    cdef const char *x = <const char *>frame.data[it.source]
    cdef char *y = <char *>frame.data[it.result]
    if it.picks:
        it.pick(y + first * length, x + first * pitch, end - first, length, pitch, it.picks,
                it.depth)
        return
    for line in range(first, end):
        if it.size == 1:
            copy_items(it, y + line * length, x + line * pitch, indices, 1)
        elif it.size == 2:
            copy_items(it, y + line * length, x + line * pitch, indices, 2)
        elif it.size == 4:
            copy_items(it, y + line * length, x + line * pitch, indices, 4)
        else:
            copy_items(it, y + line * length, x + line * pitch, indices, it.size)


cdef void run_gather(const void *context, const Frame *frame) noexcept nogil:
    cdef const Gather *it = <const Gather *>context
    share_out(gather_stretch, it, frame, it.lines, 2 * it.lines * it.indices.count * it.size)


cdef int cover_block(const Gather *it, int64_t block, Pick *picks) noexcept nogil:
    """How many picks make this block of a line. Fills `picks` unless it is NULL."""
    cdef int64_t start = min(block * PICK_BYTES, it.indices.count * it.size - PICK_BYTES)
    cdef int64_t wanted[PICK_BYTES]
    cdef int64_t least
    cdef int depth = 0, i
    for i in range(PICK_BYTES):
        wanted[i] = (start + i) % it.size + it.size * load(
            it.indices.data, it.indices.dtype, (start + i) // it.size
        )
    while True:
        least = INT64_MAX
        for i in range(PICK_BYTES):
            least = min(least, wanted[i])
        if least == INT64_MAX:
            return depth
        for i in range(PICK_BYTES):
            if wanted[i] - least < PICK_BYTES:
                if picks:
                    picks[depth].source, picks[depth].order[i] = least, wanted[i] - least
                wanted[i] = INT64_MAX
        depth += 1


cdef bint plan_picks(Planner *planner, Gather *it) noexcept nogil:
    """False for want of memory."""
    cdef int64_t length = it.indices.count * it.size, blocks = ceil_div(length, PICK_BYTES), block
    if (it.indices.op != OP_CONSTANT or node_at(planner, it.source).op == OP_CONSTANT
            or it.size >= PICK_BYTES or not PICK_BYTES <= length <= LONGEST_PICKED_LINE):
        return True
    for block in range(blocks):
        it.depth = max(it.depth, cover_block(it, block, NULL))
    if it.depth > MOST_PICKS:
        return True
    it.picks = <Pick *>arena_take(planner.arena, blocks * it.depth, sizeof(Pick))
    for block in range(blocks * it.depth if it.picks else 0):
        memset(it.picks[block].order, 0x80, PICK_BYTES)
    for block in range(blocks if it.picks else 0):
        cover_block(it, block, it.picks + block * it.depth)
    return it.picks != NULL


cdef bint undoes(const Node *after, const Node *before) noexcept nogil:
    cdef int axis
    if after.op != OP_TRANSPOSE or before.op != OP_TRANSPOSE or after.rank != before.rank:
        return False
    for axis in range(after.rank):
        if before.attrs[after.attrs[axis]] != axis:
            return False
    return True


cdef int plan_gather(Planner *planner, int index) noexcept nogil:
    cdef const Node *node = node_at(planner, index)
    if node.op != OP_GATHER:
        return TSR_OK
    cdef const Node *x = node_at(planner, node.operands[0])
    cdef int[2] nodes = [index, sole_reader(planner, index)]
    cdef int64_t axis = node.attrs[0], other
    cdef bint round_trip = (nodes[1] >= 0 and undoes(node_at(planner, nodes[1]), x)
                            and node_at(planner, nodes[1]).dtype == x.dtype
                            and node_at(planner, x.operands[0]).dtype == x.dtype)
    if x.dtype != node.dtype:
        return decline(planner, index, "it changes the type as it moves")
    cdef StreamKernels kernels = stream_kernels(planner.isa)
    cdef Gather *it = <Gather *>arena_take(planner.arena, 1, sizeof(Gather))
    if not it:
        return out_of_memory(planner.error)
    it.source, it.result, it.indices = node.operands[0], index, node_at(planner, node.operands[1])
    if round_trip:
        bypass(planner, index, it.source)
        it.source, it.result, axis = x.operands[0], nodes[1], x.attrs[axis]
        x = node_at(planner, it.source)
    it.lines, it.extent, it.size, it.pick = 1, x.shape[axis], tsr_dtype_size(x.dtype), kernels.pick
    for other in range(x.rank):
        it.lines *= x.shape[other] if other < axis else 1
        it.size *= x.shape[other] if other > axis else 1
    if it.pick and not plan_picks(planner, it):
        return out_of_memory(planner.error)
    add_step(planner, new_step(run_gather, it, kernels.pick_name if it.picks else <const char *>
                               "gather_items"), nodes, 1 + round_trip)
    return TSR_OK
