# Operators that only move elements.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_MAX_RANK, tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.operators.operator cimport Proof


cdef extern int check_reshape(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_transpose(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_slice(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_pad(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_concat(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_gather(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern Range bound_reshape(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_transpose(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_slice(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_pad(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_concat(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_gather(Proof *proof, const Node *node, int64_t channel) noexcept nogil

cdef extern void evaluate_reshape(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
cdef extern void evaluate_moves(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
cdef extern void evaluate_gather(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil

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


cdef inline Move in_bytes(Move move, int64_t size) noexcept nogil:
    cdef int axis
    move.source, move.target = move.source * size, move.target * size
    for axis in range(move.rank):
        move.source_strides[axis] *= size
        move.target_strides[axis] *= size
    return move
