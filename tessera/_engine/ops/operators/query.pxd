# ATTEND-2 to ATTEND-7 for one query, as the interpreter has them.
from libc.stdint cimport int64_t

from tessera._engine.ops.operators.rows cimport Elements, element_at


cdef enum:
    MAX_HEAD_WIDTH = 512
    MOST_BIAS = 1 << 20  # ATTEND-4 and MASK-2

cdef struct HeadRows:  # one group's keys, or its values
    Elements elements
    int64_t width, pitch
    int greatest  # exponent in the span

cdef struct Query:  # one head of one token
    int64_t digits[MAX_HEAD_WIDTH]
    int64_t shift  # of a gap
    int64_t first, end, own_key
    HeadRows keys, values
    Elements bias  # at distance 0; its data is NULL if there is none
    int64_t reach
    Elements mask  # at key 0; likewise
    int64_t best_dot, best_score


cdef inline bint keeps(const Query *query, int64_t key) noexcept nogil:
    """MASK-2."""
    return not query.mask.data or element_at(query.mask, key) > -MOST_BIAS


# ATTEND-2. Returns the exponent.
cdef extern int digits_of(const HeadRows *rows, int64_t row, int64_t *digits) noexcept nogil

# ATTEND-7, for a span that keeps a key and a `result` of zeros.
cdef extern void answer_query(Query *query, int64_t *result) noexcept nogil
