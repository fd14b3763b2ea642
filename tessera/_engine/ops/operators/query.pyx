# The interpreter has no memory of its own, so each pass works a key's weight out anew.
from libc.stdint cimport INT64_MIN, int64_t
from libc.string cimport memset

from tessera._engine.base.checked cimport bit_length, ceil_div, clamp
from tessera._engine.ops.operators.rows cimport element_at, shift_down, shift_near, two_to


cdef enum:
    KEYS_IN_BLOCK = 128


cdef int digits_of(const HeadRows *rows, int64_t row, int64_t *digits) noexcept nogil:
    cdef int64_t squares = 0, c
    cdef int exponent = 0
    for c in range(rows.width):
        digits[c] = element_at(rows.elements, row * rows.pitch + c)
        squares += digits[c] * digits[c]
    while squares > two_to(30 + 2 * exponent):
        exponent += 1
    for c in range(rows.width):
        digits[c] = clamp(shift_near(digits[c], exponent), -32767, 32767)
    return exponent


cdef int64_t dot_with(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-3's `d`."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t total = 0, c
    cdef int exponent = digits_of(&query.keys, key, digits)
    for c in range(query.keys.width):
        total += query.digits[c] * digits[c]
    return shift_down(total, query.keys.greatest - exponent)


cdef int64_t score_of(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-4 or MASK-3."""
    cdef int64_t gap = query.best_dot - dot_with(query, key), bias = 0
    if query.shift >= 0:
        gap = shift_down(gap, query.shift)
    else:
        gap = min(gap, two_to(24)) << min(-query.shift, 24)
    if query.bias.data:
        bias = element_at(query.bias, clamp(key - query.own_key, -query.reach, query.reach))
    if query.mask.data:
        bias = min(element_at(query.mask, key), <int64_t>MOST_BIAS)
    return bias - min(gap, two_to(24))


cdef int64_t weight_of(const Query *query, int64_t key) noexcept nogil:
    """ATTEND-5."""
    if not keeps(query, key):
        return 0
    cdef int64_t below = query.best_score - score_of(query, key), f = below % 4096
    cdef int64_t power = 32768 - (f * (22664 - (f * (7576 - (f * 1298 >> 12)) >> 12)) >> 12)
    return shift_down(256 * power, below // 4096)


cdef int64_t share_of(const Query *query, int64_t key, int64_t weight) noexcept nogil:
    """ATTEND-6's `u`."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    if not keeps(query, key):
        return 0
    return shift_down(weight, query.values.greatest - digits_of(&query.values, key, digits))


cdef void survey_span(Query *query) noexcept nogil:
    """Finds what ATTEND-3 to ATTEND-6 need of the span as a whole."""
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t key
    for key in range(query.first, query.end):
        if keeps(query, key):
            query.keys.greatest = max(query.keys.greatest, digits_of(&query.keys, key, digits))
            query.values.greatest = max(
                query.values.greatest, digits_of(&query.values, key, digits)
            )
    query.shift -= query.keys.greatest
    query.best_dot = query.best_score = INT64_MIN
    for key in range(query.first, query.end):
        if keeps(query, key):
            query.best_dot = max(query.best_dot, dot_with(query, key))
    for key in range(query.first, query.end):
        if keeps(query, key):
            query.best_score = max(query.best_score, score_of(query, key))


cdef void add_block(const Query *query, int64_t first, int common, int64_t *sums) noexcept nogil:
    """ATTEND-6, and the block's term of ATTEND-7's `A`. `common` is `B`."""
    cdef int64_t shares[KEYS_IN_BLOCK]
    cdef int64_t digits[MAX_HEAD_WIDTH]
    cdef int64_t part[MAX_HEAD_WIDTH]
    cdef int64_t count = min(<int64_t>KEYS_IN_BLOCK, query.end - first), total = 0, j, c
    for j in range(count):
        shares[j] = share_of(query, first + j, weight_of(query, first + j))
        total += shares[j]
    cdef int own = max(0, bit_length(total) - 15)
    memset(part, 0, sizeof(part))
    for j in range(count):
        digits_of(&query.values, first + j, digits)
        for c in range(query.values.width):
            part[c] += min(shift_near(shares[j], own), 32767) * digits[c]
    for c in range(query.values.width):
        sums[c] += shift_down(part[c], common - own)


cdef void answer_query(Query *query, int64_t *result) noexcept nogil:
    cdef int64_t weights = 0, shares = 0, weight, key, block, c
    survey_span(query)
    for key in range(query.first, query.end):
        weight = weight_of(query, key)
        weights += weight
        shares += share_of(query, key, weight)
    cdef int common = max(0, bit_length(shares) - 15), bits = bit_length(weights)
    for block in range(ceil_div(query.end - query.first, KEYS_IN_BLOCK)):
        add_block(query, query.first + block * KEYS_IN_BLOCK, common, result)
    cdef int64_t inverse = two_to(53) // shift_down(weights, bits - 24)
    for c in range(query.values.width):
        result[c] = shift_near(result[c] * inverse, 29 + bits - common - query.values.greatest)
        result[c] = clamp(result[c], -two_to(26), two_to(26))
