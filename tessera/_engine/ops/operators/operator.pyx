from libc.stdint cimport int64_t
from libc.string cimport memcmp

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_OK, TSR_OPERAND_RANGE, TSR_SHAPE_MISMATCH, tsr_error,
)
from tessera._engine.base.checked cimport Range, within
from tessera._engine.base.status cimport fail, shape_text, with_commas
from tessera._engine.ops.graph cimport Node, channel_range, last_extent, operand


cdef Range operand_range(Proof *proof, const Node *node, int index, int64_t channel) noexcept nogil:
    cdef const Node *source = operand(proof.graph, node, index)
    proof.work += 1
    if source.op == OP_CONSTANT and channel >= 0 and last_extent(source) > 1:
        proof.work += source.count // last_extent(source)
    return channel_range(source, channel)


cdef bint admit(
    Proof *proof, const Node *node, int index, Range allowed, const char *role
) noexcept nogil:
    cdef const Node *source = operand(proof.graph, node, index)
    if not within(source.range, allowed):
        proof.status = fail(
            proof.error, TSR_OPERAND_RANGE,
            'needs its %s in [%s, %s], but "%s" spans [%s, %s]; clamp it or declare its range',
            role, with_commas(allowed.low).text, with_commas(allowed.high).text, source.name,
            with_commas(source.range.low).text, with_commas(source.range.high).text,
        )
    return not proof.status


cdef int expect_shape(
    const Node *node, const int64_t *shape, int rank, tsr_error *error
) noexcept nogil:
    if node.rank != rank or memcmp(node.shape, shape, rank * sizeof(int64_t)):
        return fail(error, TSR_SHAPE_MISMATCH, "has shape %s, but its operands give %s",
                    shape_text(node.shape, node.rank).text, shape_text(shape, rank).text)
    return TSR_OK


cdef int expect_operand_shape(
    const Node *tensor, const int64_t *shape, int rank, const char *role, tsr_error *error
) noexcept nogil:
    if tensor.rank != rank or memcmp(tensor.shape, shape, rank * sizeof(int64_t)):
        return fail(error, TSR_SHAPE_MISMATCH, 'needs %s of shape %s, but "%s" has shape %s', role,
                    shape_text(shape, rank).text, tensor.name,
                    shape_text(tensor.shape, tensor.rank).text)
    return TSR_OK


cdef int expect_rank(
    const Node *tensor, int rank, const char *role, tsr_error *error
) noexcept nogil:
    if tensor.rank != rank:
        return fail(error, TSR_SHAPE_MISMATCH, 'needs %s of rank %d, but "%s" has shape %s',
                    role, rank, tensor.name, shape_text(tensor.shape, tensor.rank).text)
    return TSR_OK


cdef int expect_between(
    int64_t value, int64_t low, int64_t high, const char *what, tsr_error *error
) noexcept nogil:
    if not low <= value <= high:
        return fail(error, TSR_GRAPH_MALFORMED, "has %s %s, outside [%s, %s]", what,
                    with_commas(value).text, with_commas(low).text, with_commas(high).text)
    return TSR_OK


cdef int expect_known(bint known, int64_t code, const char *what, tsr_error *error) noexcept nogil:
    if not known:
        return fail(error, TSR_GRAPH_MALFORMED, "cannot have %s %s", what, with_commas(code).text)
    return TSR_OK


cdef int broadcast_into(
    int64_t *shape, int merged, const Node *tensor, int rank, tsr_error *error
) noexcept nogil:
    cdef int64_t *aligned = shape + merged - rank
    cdef int axis
    for axis in range(rank):
        if aligned[axis] == 1:
            aligned[axis] = tensor.shape[axis]
        elif tensor.shape[axis] != 1 and tensor.shape[axis] != aligned[axis]:
            return fail(error, TSR_SHAPE_MISMATCH, 'cannot broadcast "%s" of shape %s with %s',
                        tensor.name, shape_text(tensor.shape, tensor.rank).text,
                        shape_text(shape, merged).text)
    return TSR_OK
