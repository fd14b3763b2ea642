# The elementwise operators that compute with magnitudes.
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from derived.operators cimport RescaleAttrs
from derived.roundings cimport ROUND_DOUBLE
from tessera._engine.base.abi cimport TSR_GRAPH_MALFORMED, TSR_OPERAND_RANGE, tsr_error
from tessera._engine.base.checked cimport (
    Range, checked_add, clamp, least_magnitude, magnitude, only, range_add, range_magnitude,
    range_mul, range_sub, span,
)
from tessera._engine.base.rounding cimport MAX_SHIFT, is_rounding, round_div, round_shift
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.elementwise cimport (
    OperandRanges, bound_corners, bound_monotonic, check_broadcast, elementwise, operand_ranges,
)
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, expect_between, expect_known,
)


cdef int check_rescale(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const RescaleAttrs *attrs = &node.attrs.rescale
    return (expect_known(is_rounding(attrs.rounding), attrs.rounding, "rounding", error)
            or expect_between(attrs.high, attrs.low, INT64_MAX, "the high end", error)
            or check_broadcast(g, node, error))


cdef Range bound_rescale(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    cdef const RescaleAttrs *attrs = &node.attrs.rescale
    cdef bint *overflow = &proof.overflow
    cdef Range product = range_mul(range_sub(x.a, only(attrs.x_zero), overflow), x.b, overflow)
    if not admit(proof, node, 2, span(0, MAX_SHIFT), "shift"):
        return x.a
    # The least shift leaves the greatest magnitudes.
    checked_add(round_shift(product.low, x.c.low, attrs.rounding), attrs.y_zero, overflow)
    checked_add(round_shift(product.high, x.c.low, attrs.rounding), attrs.y_zero, overflow)
    return x.a if proof.overflow else bound_corners(node, x)


cdef int64_t apply_rescale(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    """RESCALE-1 and RESCALE-2."""
    cdef const RescaleAttrs *attrs = &node.attrs.rescale
    cdef int64_t scaled = round_shift((a - attrs.x_zero) * b, <int>c, <int>attrs.rounding)
    return clamp(scaled + attrs.y_zero, attrs.low, attrs.high)


cdef extern Definition define_rescale() noexcept nogil:
    return elementwise(check_rescale, bound_rescale, apply_rescale)


cdef Range bound_add(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return range_add(x.a, x.b, &proof.overflow)


cdef int64_t apply_add(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a + b  # ARITH-1


cdef extern Definition define_add() noexcept nogil:
    return elementwise(check_broadcast, bound_add, apply_add)


cdef Range bound_sub(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return range_sub(x.a, x.b, &proof.overflow)


cdef int64_t apply_sub(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a - b  # ARITH-1


cdef extern Definition define_sub() noexcept nogil:
    return elementwise(check_broadcast, bound_sub, apply_sub)


cdef Range bound_mul(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return range_mul(x.a, x.b, &proof.overflow)


cdef int64_t apply_mul(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a * b  # ARITH-1


cdef extern Definition define_mul() noexcept nogil:
    return elementwise(check_broadcast, bound_mul, apply_mul)


cdef int check_div(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t rounding = node.attrs.div.rounding
    if rounding == ROUND_DOUBLE:
        return fail(error, TSR_GRAPH_MALFORMED, "cannot round double, which needs a shift")
    return (expect_known(is_rounding(rounding), rounding, "rounding", error)
            or check_broadcast(g, node, error))


cdef Range bound_div(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    if x.b.low <= 0 <= x.b.high:
        proof.status = fail(proof.error, TSR_OPERAND_RANGE, 'divides by "%s", which can be 0; '
                            "clamp it or declare its range", operand(proof.graph, node, 1).name)
    proof.overflow |= x.a.low == INT64_MIN and x.b.high == -1
    return x.a if proof.status or proof.overflow else bound_corners(node, x)


cdef int64_t apply_div(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return round_div(a, b, <int>node.attrs.div.rounding)  # ARITH-2


cdef extern Definition define_div() noexcept nogil:
    return elementwise(check_div, bound_div, apply_div)


cdef int64_t apply_min(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return min(a, b)  # ARITH-3


cdef extern Definition define_min() noexcept nogil:
    return elementwise(check_broadcast, bound_monotonic, apply_min)


cdef int64_t apply_max(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return max(a, b)  # ARITH-3


cdef extern Definition define_max() noexcept nogil:
    return elementwise(check_broadcast, bound_monotonic, apply_max)


cdef Range bound_abs(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    proof.overflow |= x.a.low == INT64_MIN
    return span(<int64_t>least_magnitude(x.a), <int64_t>range_magnitude(x.a))


cdef int64_t apply_abs(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return <int64_t>magnitude(a)  # ARITH-4


cdef extern Definition define_abs() noexcept nogil:
    return elementwise(check_broadcast, bound_abs, apply_abs)


cdef int check_clamp(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t low = node.attrs.clamp.low, high = node.attrs.clamp.high
    return (expect_between(high, low, INT64_MAX, "the high end", error)
            or check_broadcast(g, node, error))


cdef int64_t apply_clamp(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return clamp(a, node.attrs.clamp.low, node.attrs.clamp.high)  # CLAMP-1


cdef extern Definition define_clamp() noexcept nogil:
    return elementwise(check_clamp, bound_monotonic, apply_clamp)
