# The range of a sum of products with constant weights, where nothing can overflow. That is most of
# a load's work, so the weights are read once and in order.
from libc.stdint cimport int64_t

from tessera._engine.base.checked cimport Range, hull, only, span
from tessera._engine.ops.graph cimport Node


cdef enum:
    TILE_COLUMNS = 512
    PRODUCT_BITS = 61  # the most that the bits of x, of a weight and of the terms' count may add to

cdef struct Sum:
    Range total
    Range partial  # of any subset of the terms

cdef struct Factors:  # the two sides of a contraction
    const Node *x
    const Node *w
    int64_t x_zero, w_zero
    Range computed_w  # stands for every weight that is not a constant
    bint optional  # a term may be left out

cdef struct Terms:  # consecutive channels of x, and their weights
    const Range *channels
    int64_t channel_step, count, first_weight, weight_step


cdef inline Range centred(const Factors *f, const Terms *run, int64_t i) noexcept nogil:
    cdef Range x = run.channels[i * run.channel_step]
    x = span(x.low - f.x_zero, x.high - f.x_zero)
    return hull(x, only(0)) if f.optional else x


cdef extern Sum sum_small(const Factors *f, const Terms *run) noexcept nogil

# The sums of up to TILE_COLUMNS columns of a matmul. `first` is the first one's first weight.
cdef extern void sum_columns(
    const Factors *f, int64_t first, int64_t columns, Sum *sums
) noexcept nogil
