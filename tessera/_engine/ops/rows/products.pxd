# Runs one or more `linear` nodes that quantise the same rows in the same way. The threads quantise
# the rows into shared scratch, and then multiply a band of rows by a strip of panels at a time.
from libc.stdint cimport int64_t

from tessera._engine.ops.plan.steps cimport Frame
from tessera._engine.ops.rows.linear_kernels cimport Linear, LinearKernel
from tessera._engine.ops.rows.staging cimport Staged


cdef enum:
    MOST_LAYERS = 4

cdef struct Products:
    const LinearKernel *kernel
    const LinearKernel *few_rows  # for rows that one tile of `kernel` holds
    bint keeps  # a worker's scratch has room for a strip
    int64_t round_rows  # as many as shared scratch has room for, from its start
    Staged x
    int count  # 0 once a later step has taken these layers over
    Linear layers[MOST_LAYERS]
    Staged results[MOST_LAYERS]


cdef extern void run_products(const void *context, const Frame *frame) noexcept nogil
