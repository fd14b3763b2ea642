# Arithmetic that cannot wrap unnoticed. Each `overflow` flag is only ever set, never cleared.
from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint64_t


cdef extern from * nogil:
    bint add_overflows "__builtin_add_overflow"(int64_t a, int64_t b, int64_t *result)
    bint sub_overflows "__builtin_sub_overflow"(int64_t a, int64_t b, int64_t *result)
    bint mul_overflows "__builtin_mul_overflow"(int64_t a, int64_t b, int64_t *result)
    int leading_zeros "__builtin_clzll"(uint64_t value)

cdef struct Range:  # both ends included
    int64_t low, high


cdef inline int64_t checked_add(int64_t a, int64_t b, bint *overflow) noexcept nogil:
    cdef int64_t result = 0
    overflow[0] |= add_overflows(a, b, &result)
    return result


cdef inline int64_t checked_sub(int64_t a, int64_t b, bint *overflow) noexcept nogil:
    cdef int64_t result = 0
    overflow[0] |= sub_overflows(a, b, &result)
    return result


cdef inline int64_t checked_mul(int64_t a, int64_t b, bint *overflow) noexcept nogil:
    cdef int64_t result = 0
    overflow[0] |= mul_overflows(a, b, &result)
    return result


cdef inline int64_t floor_div(int64_t a, int64_t b) noexcept nogil:
    cdef bint negative = (a < 0) != (b < 0)
    return a // b - 1 if a % b and negative else a // b


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    cdef bint negative = (a < 0) != (b < 0)
    return a // b + 1 if a % b and not negative else a // b


cdef inline int64_t round_up(int64_t value, int64_t multiple) noexcept nogil:
    return ceil_div(value, multiple) * multiple


cdef inline int64_t clamp(int64_t value, int64_t low, int64_t high) noexcept nogil:
    return min(max(value, low), high)


cdef inline uint64_t magnitude(int64_t value) noexcept nogil:
    return -<uint64_t>value if value < 0 else <uint64_t>value


cdef inline int bit_length(uint64_t value) noexcept nogil:
    return 64 - leading_zeros(value) if value else 0


cdef inline int64_t gcd(int64_t a, int64_t b) noexcept nogil:
    while b:
        a, b = b, a % b
    return a


cdef inline Range span(int64_t low, int64_t high) noexcept nogil:
    cdef Range result
    result.low, result.high = low, high
    return result


cdef inline Range only(int64_t value) noexcept nogil:
    return span(value, value)


cdef inline Range hull(Range a, Range b) noexcept nogil:
    return span(min(a.low, b.low), max(a.high, b.high))


cdef inline bint within(Range inner, Range outer) noexcept nogil:
    return outer.low <= inner.low and inner.high <= outer.high


cdef inline bint fits_int32(Range a) noexcept nogil:
    return within(a, span(INT32_MIN, INT32_MAX))


cdef inline uint64_t range_magnitude(Range a) noexcept nogil:
    return max(magnitude(a.low), magnitude(a.high))


cdef inline uint64_t least_magnitude(Range a) noexcept nogil:
    return 0 if a.low <= 0 <= a.high else min(magnitude(a.low), magnitude(a.high))


cdef inline Range range_add(Range a, Range b, bint *overflow) noexcept nogil:
    return span(checked_add(a.low, b.low, overflow), checked_add(a.high, b.high, overflow))


cdef inline Range range_sub(Range a, Range b, bint *overflow) noexcept nogil:
    return span(checked_sub(a.low, b.high, overflow), checked_sub(a.high, b.low, overflow))


cdef inline Range range_scale(Range a, int64_t factor, bint *overflow) noexcept nogil:
    return hull(only(checked_mul(a.low, factor, overflow)),
                only(checked_mul(a.high, factor, overflow)))


cdef inline Range range_mul(Range a, Range b, bint *overflow) noexcept nogil:
    return hull(range_scale(a, b.low, overflow), range_scale(a, b.high, overflow))
