# The range of a sum of products with constant weights, where nothing can overflow. That is most of
# a load's work, so the weights are read once and in order.
from libc.stdint cimport int64_t

from tessera._engine.base.checked cimport Range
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


# `count` consecutive weights, each times a value in `x`, which is less its zero point already.
cdef extern Sum sum_alike(const Factors *f, Range x, int64_t first, int64_t count) noexcept nogil

# The sums of up to TILE_COLUMNS columns of a matmul. `first` is the first one's first weight.
cdef extern void sum_columns(
    const Factors *f, int64_t first, int64_t columns, Sum *sums
) noexcept nogil
