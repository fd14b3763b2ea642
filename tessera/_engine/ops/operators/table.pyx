# Looking each element up in a table.
from libc.stdint cimport int64_t

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range, checked_add, only, span
from tessera._engine.base.elements cimport load, scan_range, store
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.graph cimport Graph, Node, channel_range, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_open, expect_fixed_operands, expect_rank, expect_same_axes,
    expect_shape, operand_range,
)


cdef int check_table(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (expect_rank(operand(g, node, 1), 1, "entries", error)
            or expect_shape(node, operand(g, node, 0).shape, operand(g, node, 0).rank, error))


cdef int check_open_table(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (expect_fixed_operands(g, node, 1, error)
            or expect_same_axes(g, operand(g, node, 0), 0, node, 0, node.rank, error))


cdef Range bound_table(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const Node *entries = operand(proof.graph, node, 1)
    cdef int64_t first = node.attrs.table.first
    cdef int64_t last = checked_add(first, entries.count - 1, &proof.overflow)
    if proof.overflow or not admit(proof, node, 0, span(first, last), "index"):
        return only(0)
    if entries.op != OP_CONSTANT:
        return entries.range
    cdef const Node *source = operand(proof.graph, node, 0)
    cdef Range x = operand_range(proof, node, 0, channel), before
    if channel > 0:  # neighbours mostly agree, and a 16-bit table is long
        before = channel_range(source, channel - 1)
        if before.low == x.low and before.high == x.high:
            return node.ranges[channel - 1]
    if x.high - x.low + 1 == entries.count:
        return entries.range
    proof.work += x.high - x.low
    return scan_range(entries.data, entries.dtype, x.low - first, x.high - x.low + 1, 1)


cdef void evaluate_table(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """TABLE-1."""
    cdef int64_t first = node.attrs.table.first, element, index
    for element in range(node.count):
        if must_stop(stop):
            return
        index = load(data[node.operands[0]], operand(g, node, 0).dtype, element) - first
        store(y, node.dtype, element,
              load(data[node.operands[1]], operand(g, node, 1).dtype, index))


cdef extern Definition define_table() noexcept nogil:
    return define_open(check_table, check_open_table, bound_table, evaluate_table)
