# The elementwise operators on bits and truth values.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.base.checked cimport (
    Range, bit_length, hull, least_magnitude, magnitude, range_magnitude, range_mul, span,
)
from tessera._engine.base.rounding cimport MAX_SHIFT
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.operators.elementwise cimport (
    OperandRanges, bound_monotonic, check_broadcast, elementwise, operand_ranges,
)
from tessera._engine.ops.operators.operator cimport Definition, Proof, admit


cdef Range any_bits(Range a, Range b) noexcept nogil:
    """Every value as wide as the wider operand."""
    cdef uint64_t widest = max(max(a.high, ~a.low), max(b.high, ~b.low))
    cdef int64_t ones = (<uint64_t>1 << bit_length(widest)) - 1
    return span(0 if a.low >= 0 and b.low >= 0 else ~ones, ones)


cdef Range bound_bit_and(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    cdef Range result = any_bits(x.a, x.b)
    if x.a.low >= 0:
        result = span(0, min(result.high, x.a.high))
    if x.b.low >= 0:
        result = span(0, min(result.high, x.b.high))
    return result


cdef int64_t apply_bit_and(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a & b  # BITS-1


cdef extern Definition define_bit_and() noexcept nogil:
    return elementwise(check_broadcast, bound_bit_and, apply_bit_and)


cdef Range bound_bits(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return any_bits(x.a, x.b)


cdef int64_t apply_bit_or(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a | b  # BITS-1


cdef extern Definition define_bit_or() noexcept nogil:
    return elementwise(check_broadcast, bound_bits, apply_bit_or)


cdef int64_t apply_bit_xor(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a ^ b  # BITS-1


cdef extern Definition define_bit_xor() noexcept nogil:
    return elementwise(check_broadcast, bound_bits, apply_bit_xor)


cdef Range bound_shift_left(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    if not admit(proof, node, 1, span(0, MAX_SHIFT), "shift"):
        return x.a
    return range_mul(x.a, span(<int64_t>1 << x.b.low, <int64_t>1 << x.b.high), &proof.overflow)


cdef int64_t apply_shift_left(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a * (<int64_t>1 << b)  # BITS-2


cdef extern Definition define_shift_left() noexcept nogil:
    return elementwise(check_broadcast, bound_shift_left, apply_shift_left)


cdef Range bound_bit_length(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return span(bit_length(least_magnitude(x.a)), bit_length(range_magnitude(x.a)))


cdef int64_t apply_bit_length(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return bit_length(magnitude(a))  # BITS-3


cdef extern Definition define_bit_length() noexcept nogil:
    return elementwise(check_broadcast, bound_bit_length, apply_bit_length)


cdef Range bound_equal(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    operand_ranges(proof, node, channel)  # for the budget, which counts every operand
    return span(0, 1)


cdef int64_t apply_equal(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a == b  # COMPARE-1


cdef extern Definition define_equal() noexcept nogil:
    return elementwise(check_broadcast, bound_equal, apply_equal)


cdef int64_t apply_less(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return a < b  # COMPARE-1


cdef extern Definition define_less() noexcept nogil:
    return elementwise(check_broadcast, bound_monotonic, apply_less)


cdef Range bound_select(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef OperandRanges x = operand_ranges(proof, node, channel)
    return hull(x.b, x.c)


cdef int64_t apply_select(const Node *node, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return b if a else c  # SELECT-1


cdef extern Definition define_select() noexcept nogil:
    return elementwise(check_broadcast, bound_select, apply_select)
