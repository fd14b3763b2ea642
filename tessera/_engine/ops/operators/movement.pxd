# Operators that only move elements.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_MAX_RANK
from tessera._engine.ops.graph cimport Graph, Node


cdef struct Move:  # one strided block, from an operand to the result; in elements
    int rank
    int64_t shape[TSR_MAX_RANK]
    int64_t source, target
    int64_t source_strides[TSR_MAX_RANK]
    int64_t target_strides[TSR_MAX_RANK]

# The block that a transpose, slice, pad or concat takes from operand `index`. `placed` starts as 0,
# and carries a concat's progress from one operand to the next.
cdef extern Move move_of(
    const Graph *g, const Node *node, int index, int64_t *placed
) noexcept nogil


cdef inline int64_t slice_step(const Node *node, int axis) noexcept nogil:
    """0 where it is never taken, since it may then be large enough to overflow a stride."""
    return node.attrs.slice.axis[axis].step if node.shape[axis] > 1 else 0


cdef inline Move in_bytes(Move move, int64_t size) noexcept nogil:
    cdef int axis
    move.source, move.target = move.source * size, move.target * size
    for axis in range(move.rank):
        move.source_strides[axis] *= size
        move.target_strides[axis] *= size
    return move
