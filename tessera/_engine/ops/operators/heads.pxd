# The axes of an attention's queries, keys, values and result: [items, rows, heads, channels].
# Only `masked_attention` has the first.
from libc.stdint cimport int64_t

from derived.operators cimport OP_MASKED_ATTENTION
from tessera._engine.ops.graph cimport Node


cdef enum:  # the operands after q, k and v
    FIRST = 3
    END = 4
    BIAS = 5
    MASK = 3


cdef inline int64_t items_in(const Node *tensor) noexcept nogil:
    return tensor.shape[0] if tensor.rank == 4 else 1


cdef inline int64_t rows_in(const Node *tensor) noexcept nogil:
    return tensor.shape[tensor.rank - 3]


cdef inline int64_t heads_in(const Node *tensor) noexcept nogil:
    return tensor.shape[tensor.rank - 2]


cdef inline bint has_spans(const Node *node) noexcept nogil:
    return node.op != OP_MASKED_ATTENTION


cdef inline bint has_mask(const Node *node) noexcept nogil:
    return not has_spans(node) and node.operand_count > MASK


cdef inline int64_t mask_row(
    const Node *mask, int64_t item, int64_t head, int64_t token
) noexcept nogil:
    """MASK-1: the row that a query reads."""
    cdef int64_t row = item if mask.shape[0] > 1 else 0
    row = row * mask.shape[1] + (head if mask.shape[1] > 1 else 0)
    return row * mask.shape[2] + (token if mask.shape[2] > 1 else 0)
