from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memset

from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_MAX_RANK, TSR_OK, TSR_OPERAND_RANGE, tsr_error,
)
from tessera._engine.base.checked cimport (
    Range, bit_length, checked_add, clamp, hull, magnitude, only, range_add, range_magnitude,
    range_mul, range_sub, span,
)
from tessera._engine.base.elements cimport load, scan_range, store
from tessera._engine.base.rounding cimport ROUND_DOUBLE, ROUNDING_COUNT, round_div, round_shift
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport (
    OP_ABS, OP_ADD, OP_BIT_AND, OP_BIT_LENGTH, OP_BIT_OR, OP_BIT_XOR, OP_CLAMP, OP_CONSTANT, OP_DIV,
    OP_EQUAL, OP_LESS, OP_MAX, OP_MIN, OP_MUL, OP_RESCALE, OP_SELECT, OP_SHIFT_LEFT, OP_SUB, Graph,
    Node, RescaleAttrs, broadcast_strides, channel_range, next_index, offset_of, operand,
)
from tessera._engine.ops.operators.operator cimport (
    Proof, admit, broadcast_into, expect_between, expect_rank, expect_shape, operand_range,
)


cdef enum:
    MAX_SHIFT = 62

# ---- Validation ----


cdef int check_attributes(const Node *node, tsr_error *error) noexcept nogil:
    cdef const RescaleAttrs *attrs = <const RescaleAttrs *>node.attrs
    if node.op == OP_CLAMP:
        return expect_between(node.attrs[1], node.attrs[0], INT64_MAX, "the high end", error)
    if node.op == OP_RESCALE:
        return (expect_between(attrs.rounding, 0, ROUNDING_COUNT - 1, "rounding", error)
                or expect_between(attrs.high, attrs.low, INT64_MAX, "the high end", error))
    if node.op == OP_DIV:
        if node.attrs[0] == ROUND_DOUBLE:
            return fail(error, TSR_GRAPH_MALFORMED, "cannot round double, which needs a shift")
        return expect_between(node.attrs[0], 0, ROUNDING_COUNT - 1, "rounding", error)
    return TSR_OK


cdef int check_elementwise(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int rank = 0, status = check_attributes(node, error), i
    for i in range(TSR_MAX_RANK):
        shape[i] = 1
    for i in range(node.operand_count):
        rank = max(rank, operand(g, node, i).rank)
    for i in range(node.operand_count):
        status = status or broadcast_into(
            shape, rank, operand(g, node, i), operand(g, node, i).rank, error
        )
    return status or expect_shape(node, shape, rank, error)


cdef int check_table(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (expect_rank(operand(g, node, 1), 1, "entries", error)
            or expect_shape(node, operand(g, node, 0).shape, operand(g, node, 0).rank, error))

# ---- The interpreter ----


cdef int64_t apply_elementwise(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    cdef const RescaleAttrs *attrs = <const RescaleAttrs *>node.attrs
    cdef int op = node.op
    if op == OP_RESCALE:  # RESCALE-1, RESCALE-2
        return clamp(round_shift((a - attrs.x_zero) * b, <int>c, <int>attrs.rounding)
                     + attrs.y_zero, attrs.low, attrs.high)
    elif op == OP_ADD:  # ARITH-1
        return a + b
    elif op == OP_SUB:
        return a - b
    elif op == OP_MUL:
        return a * b
    elif op == OP_DIV:  # ARITH-2
        return round_div(a, b, <int>node.attrs[0])
    elif op == OP_MIN:  # ARITH-3
        return min(a, b)
    elif op == OP_MAX:
        return max(a, b)
    elif op == OP_ABS:  # ARITH-4
        return <int64_t>magnitude(a)
    elif op == OP_BIT_AND:  # BITS-1
        return a & b
    elif op == OP_BIT_OR:
        return a | b
    elif op == OP_BIT_XOR:
        return a ^ b
    elif op == OP_SHIFT_LEFT:  # BITS-2
        return a * (<int64_t>1 << b)
    elif op == OP_BIT_LENGTH:  # BITS-3
        return bit_length(magnitude(a))
    elif op == OP_EQUAL:  # COMPARE-1
        return a == b
    elif op == OP_LESS:
        return a < b
    elif op == OP_SELECT:  # SELECT-1
        return b if a else c
    return clamp(a, node.attrs[0], node.attrs[1])  # CLAMP-1


cdef void evaluate_elementwise(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil:
    cdef int64_t at[TSR_MAX_RANK]
    cdef int64_t strides[3][TSR_MAX_RANK]
    cdef int64_t[3] values = [0, 0, 0]
    cdef int64_t element
    cdef int i
    memset(at, 0, sizeof(at))
    for i in range(node.operand_count):
        broadcast_strides(operand(g, node, i), node.rank, strides[i])
    for element in range(node.count):
        for i in range(node.operand_count):
            values[i] = load(data[node.operands[i]], operand(g, node, i).dtype,
                             offset_of(at, strides[i], node.rank))
        store(y, node.dtype, element, apply_elementwise(node, values[0], values[1], values[2]))
        next_index(at, node.shape, node.rank)


cdef void evaluate_table(const Graph *g, const Node *node, void **data, void *y) noexcept nogil:
    """TABLE-1."""
    cdef int64_t element, index
    for element in range(node.count):
        index = load(data[node.operands[0]], operand(g, node, 0).dtype, element) - node.attrs[0]
        store(y, node.dtype, element,
              load(data[node.operands[1]], operand(g, node, 1).dtype, index))

# ---- The certificate ----


cdef Range bound_corners(const Node *node, Range a, Range b, Range c) noexcept nogil:
    """For an operator that is monotonic in each operand, and overflows at no corner."""
    cdef Range result = only(apply_elementwise(node, a.low, b.low, c.low))
    cdef int corner
    for corner in range(1, 8):
        if not (corner & 2 and b.low == b.high) and not (corner & 4 and c.low == c.high):
            result = hull(result, only(apply_elementwise(
                node, a.high if corner & 1 else a.low, b.high if corner & 2 else b.low,
                c.high if corner & 4 else c.low,
            )))
    return result


cdef bint rescale_fits(
    Proof *proof, const Node *node, Range x, Range m, Range shift
) noexcept nogil:
    cdef const RescaleAttrs *attrs = <const RescaleAttrs *>node.attrs
    cdef bint *overflow = &proof.overflow
    cdef Range product = range_mul(range_sub(x, only(attrs.x_zero), overflow), m, overflow)
    if not admit(proof, node, 2, span(0, MAX_SHIFT), "shift"):
        return False
    # The least shift leaves the greatest magnitudes.
    checked_add(round_shift(product.low, shift.low, attrs.rounding), attrs.y_zero, overflow)
    checked_add(round_shift(product.high, shift.low, attrs.rounding), attrs.y_zero, overflow)
    return not proof.overflow


cdef bint quotient_fits(Proof *proof, const Node *node, Range a, Range b) noexcept nogil:
    if b.low <= 0 <= b.high:
        proof.status = fail(proof.error, TSR_OPERAND_RANGE, 'divides by "%s", which can be 0; '
                            "clamp it or declare its range", operand(proof.graph, node, 1).name)
    proof.overflow |= a.low == INT64_MIN and b.high == -1
    return not proof.status and not proof.overflow


cdef Range bound_bits(int op, Range a, Range b) noexcept nogil:
    cdef uint64_t widest = max(max(a.high, ~a.low), max(b.high, ~b.low))
    cdef int64_t ones = (<uint64_t>1 << bit_length(widest)) - 1
    if op == OP_BIT_AND and (a.low >= 0 or b.low >= 0):
        return span(0, min(a.high if a.low >= 0 else ones, b.high if b.low >= 0 else ones))
    return span(0 if a.low >= 0 and b.low >= 0 else ~ones, ones)


cdef Range bound_magnitude(Proof *proof, int op, Range a) noexcept nogil:
    cdef uint64_t most = range_magnitude(a)
    cdef uint64_t least = 0 if a.low <= 0 <= a.high else min(magnitude(a.low), magnitude(a.high))
    if op == OP_BIT_LENGTH:
        return span(bit_length(least), bit_length(most))
    proof.overflow |= a.low == INT64_MIN
    return span(<int64_t>least, <int64_t>most)


cdef Range bound_elementwise(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range a = operand_range(proof, node, 0, channel)
    cdef Range b = operand_range(proof, node, 1, channel) if node.operand_count > 1 else only(0)
    cdef Range c = operand_range(proof, node, 2, channel) if node.operand_count > 2 else only(0)
    cdef int op = node.op
    if op == OP_RESCALE:
        return bound_corners(node, a, b, c) if rescale_fits(proof, node, a, b, c) else a
    elif op == OP_DIV:
        return bound_corners(node, a, b, c) if quotient_fits(proof, node, a, b) else a
    elif op == OP_ADD:
        return range_add(a, b, &proof.overflow)
    elif op == OP_SUB:
        return range_sub(a, b, &proof.overflow)
    elif op == OP_MUL:
        return range_mul(a, b, &proof.overflow)
    elif op == OP_SHIFT_LEFT:
        if not admit(proof, node, 1, span(0, MAX_SHIFT), "shift"):
            return a
        return range_mul(a, span(<int64_t>1 << b.low, <int64_t>1 << b.high), &proof.overflow)
    elif op in (OP_BIT_AND, OP_BIT_OR, OP_BIT_XOR):
        return bound_bits(op, a, b)
    elif op in (OP_ABS, OP_BIT_LENGTH):
        return bound_magnitude(proof, op, a)
    elif op == OP_EQUAL:
        return span(0, 1)
    elif op == OP_SELECT:
        return hull(b, c)
    return bound_corners(node, a, b, c)  # min, max, less and clamp


cdef Range bound_table(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const Node *entries = operand(proof.graph, node, 1)
    cdef int64_t first = node.attrs[0]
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
