from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memset

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.ops.plan.steps cimport Frame, Planner, add_step, new_step, node_at
from tessera._engine.ops.stream.kernels cimport PICK_BYTES, Pick, PickKernel, pick_kernel, share_out


cdef enum:
    MOST_PICKS = 4  # for one block; past that, the other movers are as fast

cdef struct Picker:
    void (*pick)(char *, const char *, int64_t, int64_t, int64_t, const Pick *, int) noexcept nogil
    int source, result, depth
    int64_t lines, length, pitch
    Pick *picks


cdef void pick_stretch(
    const void *context, const Frame *frame, int64_t first, int64_t end, void *scratch
) noexcept nogil:
    cdef const Picker *it = <const Picker *>context
    it.pick(<char *>frame.data[it.result] + first * it.length,
            <const char *>frame.data[it.source] + first * it.pitch, end - first, it.length,
            it.pitch, it.picks, it.depth)


cdef void run_picks(const void *context, const Frame *frame) noexcept nogil:
    cdef const Picker *it = <const Picker *>context
    share_out(pick_stretch, it, frame, it.lines, it.lines * it.length * it.depth)


cdef int cover_block(const Lines *lines, int64_t block, Pick *picks, int depth) noexcept nogil:
    """How many picks make this block of a line. Fills the first `depth`."""
    cdef int64_t start = min(block * PICK_BYTES, lines.items * lines.size - PICK_BYTES), least
    cdef int64_t wanted[PICK_BYTES]
    cdef int used = 0, i
    for i in range(PICK_BYTES):
        wanted[i] = lines.offsets[(start + i) // lines.size] + (start + i) % lines.size
    for i in range(depth):
        picks[i].source = wanted[0]
        memset(picks[i].order, 0x80, PICK_BYTES)
    while True:
        least = INT64_MAX
        for i in range(PICK_BYTES):
            least = min(least, wanted[i])
        if least == INT64_MAX:
            return used
        for i in range(PICK_BYTES):
            if wanted[i] - least < PICK_BYTES:
                if used < depth:
                    picks[used].source, picks[used].order[i] = least, wanted[i] - least
                wanted[i] = INT64_MAX
        used += 1


cdef bint may_pick(const Planner *planner, const Lines *lines) noexcept nogil:
    return (pick_kernel(planner.kernels) != NULL and lines.size < PICK_BYTES
            and PICK_BYTES <= lines.items * lines.size <= LONGEST_PICKED_LINE
            and node_at(planner, lines.source).op != OP_CONSTANT)


cdef int add_picks(Planner *planner, int node, const Lines *lines) noexcept nogil:
    cdef int64_t length = lines.items * lines.size, blocks = ceil_div(length, PICK_BYTES), block
    cdef const PickKernel *kernel = pick_kernel(planner.kernels)
    cdef int depth = 0
    for block in range(blocks):
        depth = max(depth, cover_block(lines, block, NULL, 0))
        if depth > MOST_PICKS:
            return TSR_OK
    cdef Picker *it = <Picker *>arena_take(planner.arena, 1, sizeof(Picker))
    cdef Pick *picks = <Pick *>arena_take(planner.arena, blocks * depth, sizeof(Pick))
    if not it or not picks:
        return out_of_memory(planner.error)
    for block in range(blocks):
        cover_block(lines, block, picks + block * depth, depth)
    it[0] = Picker(kernel.run, lines.source, node, depth, lines.count, length, lines.pitch, picks)
    add_step(planner, new_step(run_picks, it, kernel.name), &node, 1)
    return TSR_OK
