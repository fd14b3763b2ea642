# The roundings of docs/operators.md. None of them can overflow on its way to a result that fits.
from libc.stdint cimport int64_t, uint64_t

from derived.roundings cimport (
    ROUND_DOUBLE, ROUND_FLOOR, ROUND_HALF_AWAY, ROUND_HALF_EVEN, ROUND_HALF_UP, ROUND_TRUNC,
)
from tessera._engine.base.checked cimport floor_div, magnitude


cdef enum:
    MAX_SHIFT = 62


cdef inline bint is_rounding(int64_t code) noexcept nogil:
    """Whether the functions below know it. A loader refuses any other."""
    return code in (
        ROUND_FLOOR, ROUND_HALF_UP, ROUND_HALF_AWAY, ROUND_HALF_EVEN, ROUND_DOUBLE, ROUND_TRUNC
    )


cdef inline int64_t round_between(
    int64_t floor, uint64_t above, uint64_t below, int rounding
) noexcept nogil:
    """Rounds a quotient that is `above` parts past `floor` and `below` parts short of floor + 1."""
    if above == 0 or rounding == ROUND_FLOOR:  # ROUND-1
        return floor
    if rounding == ROUND_TRUNC:  # ROUND-6
        return floor + 1 if floor < 0 else floor
    if above != below:
        return floor + 1 if above > below else floor
    if rounding == ROUND_HALF_UP:  # ROUND-2
        return floor + 1
    if rounding == ROUND_HALF_AWAY:  # ROUND-3
        return floor + 1 if floor >= 0 else floor
    return floor + (floor & 1)  # ROUND-4


cdef inline int64_t round_once(int64_t value, int shift, int rounding) noexcept nogil:
    cdef uint64_t unit = <uint64_t>1 << shift
    cdef uint64_t above = <uint64_t>value & (unit - 1)
    return round_between(value >> shift, above, unit - above, rounding)


cdef inline int64_t round_shift(int64_t value, int shift, int rounding) noexcept nogil:
    """value / 2**shift. Needs 0 <= shift <= MAX_SHIFT."""
    if rounding != ROUND_DOUBLE:
        return round_once(value, shift, rounding)
    if shift <= 31:  # ROUND-5
        return round_once(value, shift, ROUND_HALF_UP)
    return round_once(round_once(value, 31, ROUND_HALF_UP), shift - 31, ROUND_HALF_AWAY)


cdef inline int64_t round_div(int64_t a, int64_t b, int rounding) noexcept nogil:
    """a / b, in any rounding but double. Needs b != 0 and a quotient that fits."""
    cdef uint64_t above = magnitude(a % b)
    if above and (a < 0) != (b < 0):
        above = magnitude(b) - above
    return round_between(floor_div(a, b), above, magnitude(b) - above, rounding)
