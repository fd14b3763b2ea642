from libc.stdint cimport int64_t
from libc.string cimport memset

from derived.operator_table cimport operator_of
from tessera._engine.base.abi cimport TSR_MAX_RANK, TSR_OK, tsr_error
from tessera._engine.base.checked cimport Range, hull, only
from tessera._engine.base.elements cimport load, store
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport (
    Graph, Node, broadcast_strides, next_index, offset_of, operand,
)
from tessera._engine.ops.operators.operator cimport (
    Apply, Bound, Check, Definition, Proof, broadcast_into, define_open, expect_open_broadcast,
    expect_shape, operand_range,
)


cdef int check_broadcast(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int rank = 0, status = TSR_OK, i
    for i in range(TSR_MAX_RANK):
        shape[i] = 1
    for i in range(node.operand_count):
        rank = max(rank, operand(g, node, i).rank)
    for i in range(node.operand_count):
        status = status or broadcast_into(
            shape, rank, operand(g, node, i), operand(g, node, i).rank, error
        )
    return status or expect_shape(node, shape, rank, error)


cdef int check_open_broadcast(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x
    cdef int i, status = TSR_OK
    for i in range(node.operand_count):
        x = operand(g, node, i)
        status = status or expect_open_broadcast(g, node, x, x.rank, error)
    return status


cdef OperandRanges operand_ranges(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = OperandRanges(operand_range(proof, node, 0, channel), only(0), only(0))
    if node.operand_count > 1:
        x.b = operand_range(proof, node, 1, channel)
    if node.operand_count > 2:
        x.c = operand_range(proof, node, 2, channel)
    return x


cdef Range bound_corners(const Node *node, OperandRanges x) noexcept nogil:
    cdef Apply apply = operator_of(node.op).definition.apply
    cdef Range result = only(apply(node, x.a.low, x.b.low, x.c.low))
    cdef int corner
    for corner in range(1, 8):
        if (corner & 2 and x.b.low == x.b.high) or (corner & 4 and x.c.low == x.c.high):
            continue  # the same as an earlier one
        result = hull(result, only(apply(
            node, x.a.high if corner & 1 else x.a.low, x.b.high if corner & 2 else x.b.low,
            x.c.high if corner & 4 else x.c.low,
        )))
    return result


cdef Range bound_monotonic(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return bound_corners(node, operand_ranges(proof, node, channel))


cdef void evaluate_elementwise(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef Apply apply = operator_of(node.op).definition.apply
    cdef int64_t at[TSR_MAX_RANK]
    cdef int64_t strides[3][TSR_MAX_RANK]
    cdef int64_t[3] values = [0, 0, 0]
    cdef int64_t element
    cdef int i
    memset(at, 0, sizeof(at))
    for i in range(node.operand_count):
        broadcast_strides(operand(g, node, i), node.rank, strides[i])
    for element in range(node.count):
        if must_stop(stop):
            return
        for i in range(node.operand_count):
            values[i] = load(data[node.operands[i]], operand(g, node, i).dtype,
                             offset_of(at, strides[i], node.rank))
        store(y, node.dtype, element, apply(node, values[0], values[1], values[2]))
        next_index(at, node.shape, node.rank)


cdef Definition elementwise(Check check, Bound bound, Apply apply) noexcept nogil:
    cdef Definition it = define_open(check, check_open_broadcast, bound, evaluate_elementwise)
    it.apply = apply
    return it
