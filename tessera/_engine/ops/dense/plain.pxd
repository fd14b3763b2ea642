# Packs the panels that hold most weights without widening them first: those of bytes, where every
# column has a weight in every place of every word.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.ops.dense.kernels cimport MAX_WIDTH
from tessera._engine.ops.dense.layer cimport Problem


cdef enum:
    MAX_COLUMNS = 16 * MAX_WIDTH
    PLAIN_OVERRUN = 32  # bytes that it may write past the last word

cdef struct PlainPanel:
    int64_t first
    int columns
    char *weights
    int32_t *offsets
    uint64_t *totals  # of each column's weights, less their zero point


cdef extern bint dense_is_plain(const Problem *problem) noexcept nogil

# Leaves out the words whose weights are all 0, and returns how many are left.
cdef extern int64_t dense_pack_plain(const Problem *problem, PlainPanel panel) noexcept nogil
