# The operators that know where a run stands among a session's runs.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.base.abi cimport (
    TSR_MAX_RANK, TSR_OK, TSR_SHAPE_MISMATCH, tsr_dtype_size, tsr_error,
)
from tessera._engine.base.checked cimport Range, span
from tessera._engine.base.elements cimport convert_elements, store
from tessera._engine.base.status cimport fail
from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.extents cimport extent_of_axis, open_shape_text
from tessera._engine.ops.graph cimport Graph, Node, node_bytes, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, check_open_any, define_open, expect_fixed, expect_known, expect_rank,
    expect_shape, operand_range,
)


cdef int expect_summed_rows(
    const Graph *g, const Node *rows, int total, tsr_error *error
) noexcept nogil:
    cdef int summed = g.extents[total].total_of
    if rows.rank == 0 or extent_of_axis(g, rows, 0) != summed:
        return fail(error, TSR_SHAPE_MISMATCH, 'needs the first axis of "%s" %s to be "%s", which '
                    '"%s" sums', rows.name, open_shape_text(g, rows).text, g.extents[summed].name,
                    g.extents[total].name)
    return TSR_OK


cdef bint is_total(const Graph *g, int64_t extent) noexcept nogil:
    return 0 <= extent < g.extent_count and g.extents[extent].total_of >= 0

# ---- Append ----


cdef int check_append(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int total = extent_of_axis(g, node, 0) if node.rank else -1
    cdef int64_t shape[TSR_MAX_RANK]
    if not is_total(g, total):
        return fail(error, TSR_SHAPE_MISMATCH, "needs a total as its first axis, but has shape %s",
                    open_shape_text(g, node).text)
    shape = x.shape
    shape[0] = node.shape[0]
    return expect_summed_rows(g, x, total, error) or expect_shape(node, shape, x.rank, error)


cdef int check_open_append(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return expect_fixed(g, operand(g, node, 0), 1, error) or expect_fixed(g, node, 1, error)


cdef Range bound_append(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return operand_range(proof, node, 0, channel)


cdef void evaluate_append(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """APPEND-1. The rows of earlier runs are in `y` already."""
    cdef const Node *x = operand(g, node, 0)
    cdef uint64_t kept = node_bytes(node) - x.count * tsr_dtype_size(node.dtype)
    convert_elements(<char *>y + kept, node.dtype, data[node.operands[0]], x.dtype, x.count)


cdef extern Definition define_append() noexcept nogil:
    return define_open(check_append, check_open_append, bound_append, evaluate_append)

# ---- Positions ----


cdef int check_positions(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t total = node.attrs.positions.total
    cdef int status = expect_rank(node, 1, "a result", error)
    if status or total == -1:
        return status
    return (expect_known(is_total(g, total), total, "as its total the extent at", error)
            or expect_summed_rows(g, node, total, error))


cdef Range bound_positions(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef int64_t total = node.attrs.positions.total
    return span(0, (node.count if total < 0 else proof.graph.extents[total].most) - 1)


cdef void evaluate_positions(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """POSITIONS-1."""
    cdef int64_t total = node.attrs.positions.total, row
    cdef int64_t first = 0 if total < 0 else g.values[total] - node.count
    for row in range(node.count):
        store(y, node.dtype, row, first + row)


cdef extern Definition define_positions() noexcept nogil:
    return define_open(check_positions, check_open_any, bound_positions, evaluate_positions)
