# The nodes that integer bodies and float bodies both have.
from libc.stdint cimport INT64_MIN, int64_t

from derived.choreo_faults cimport (
    TSR_DIVISION_BY_ZERO, TSR_GATHER_OUT_OF_RANGE, TSR_INTEGER_OVERFLOW,
)
from tessera._engine.base.checked cimport checked_add, checked_mul, checked_sub
from tessera._engine.base.reals cimport fabs, floor
from tessera._engine.base.rounding cimport MAX_SHIFT, round_div, round_shift
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.lanes cimport Lane, fail_lane


cdef inline int64_t whole_add(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return checked_add(a, b, &lane.failed)


cdef inline double real_add(Lane *lane, double a, double b) noexcept nogil:
    return a + b


cdef inline int64_t whole_sub(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return checked_sub(a, b, &lane.failed)


cdef inline double real_sub(Lane *lane, double a, double b) noexcept nogil:
    return a - b


cdef inline int64_t whole_mul(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return checked_mul(a, b, &lane.failed)


cdef inline double real_mul(Lane *lane, double a, double b) noexcept nogil:
    return a * b


cdef inline int64_t whole_min(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return min(a, b)


cdef inline double real_min(Lane *lane, double a, double b) noexcept nogil:
    return b if b < a else a


cdef inline int64_t whole_max(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return max(a, b)


cdef inline double real_max(Lane *lane, double a, double b) noexcept nogil:
    return b if b > a else a


cdef inline int64_t whole_div(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    if b == 0:
        return fail_lane(lane, fail(lane.error, TSR_DIVISION_BY_ZERO, "divides %jd by zero", a))
    if a == INT64_MIN and b == -1:
        lane.failed = True
        return 0
    return round_div(a, b, lane.node.rounding)


cdef inline double real_div(Lane *lane, double a, double b) noexcept nogil:
    return floor(a / b)


cdef inline bint is_whole_shift(Lane *lane, int64_t shift) noexcept nogil:
    if 0 <= shift <= MAX_SHIFT:
        return True
    fail_lane(lane, fail(lane.error, TSR_INTEGER_OVERFLOW,
                         "shifts by %jd, outside 0 to %d", shift, MAX_SHIFT))
    return False


cdef inline bint is_real_shift(Lane *lane, double shift) noexcept nogil:
    if 0 <= shift <= MAX_SHIFT and floor(shift) == shift:
        return True
    fail_lane(lane, fail(lane.error, TSR_INTEGER_OVERFLOW,
                         "shifts by %g, not a whole number from 0 to %d", shift, MAX_SHIFT))
    return False


cdef inline int64_t whole_shift_left(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return checked_mul(a, <int64_t>1 << b, &lane.failed) if is_whole_shift(lane, b) else 0


cdef inline double real_shift_left(Lane *lane, double a, double b) noexcept nogil:
    return a * <double>(<int64_t>1 << <int>b) if is_real_shift(lane, b) else 0


cdef inline int64_t whole_shift_right(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return round_shift(a, b, lane.node.rounding) if is_whole_shift(lane, b) else 0


cdef inline double real_shift_right(Lane *lane, double a, double b) noexcept nogil:
    return floor(a / <double>(<int64_t>1 << <int>b)) if is_real_shift(lane, b) else 0


cdef inline int64_t whole_equal(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return 1 if a == b else 0


cdef inline double real_equal(Lane *lane, double a, double b) noexcept nogil:
    return 1 if a == b else 0


cdef inline int64_t whole_less(Lane *lane, int64_t a, int64_t b) noexcept nogil:
    return 1 if a < b else 0


cdef inline double real_less(Lane *lane, double a, double b) noexcept nogil:
    return 1 if a < b else 0


cdef inline int64_t whole_select(Lane *lane, int64_t a, int64_t b, int64_t c) noexcept nogil:
    return b if a != 0 else c


cdef inline double real_select(Lane *lane, double a, double b, double c) noexcept nogil:
    return b if a != 0 else c


cdef inline int64_t whole_abs(Lane *lane, int64_t a) noexcept nogil:
    return checked_sub(0, a, &lane.failed) if a < 0 else a


cdef inline double real_abs(Lane *lane, double a) noexcept nogil:
    return fabs(a)


cdef inline int64_t whole_relu(Lane *lane, int64_t a) noexcept nogil:
    return max(a, 0)


cdef inline double real_relu(Lane *lane, double a) noexcept nogil:
    return 0 if a < 0 else a


cdef inline int unbounded(Lane *lane, double index) noexcept nogil:
    return fail_lane(lane, fail(lane.error, TSR_GATHER_OUT_OF_RANGE, "the index %.17g is outside "
                                "its bound, 0 to %jd", index, lane.node.bound - 1))


cdef inline int64_t whole_bounded(Lane *lane, int64_t a) noexcept nogil:
    return a if 0 <= a < lane.node.bound else unbounded(lane, a)


cdef inline double real_bounded(Lane *lane, double a) noexcept nogil:
    return a if 0 <= a < lane.node.bound else unbounded(lane, a)
