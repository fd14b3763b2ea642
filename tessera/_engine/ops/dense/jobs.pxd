# Runs a layer: cuts it into bands and shares them out.
from libc.stdint cimport int64_t

from tessera._engine.ops.dense.layer cimport Layer, LayerOperand
from tessera._engine.ops.plan.steps cimport Frame


cdef enum:
    THREAD_COST = 16000  # the least work, in Layer.cost, that repays another thread


# `context` is a Layer.
cdef extern void dense_run(const void *context, const Frame *frame) noexcept nogil

# The fewest cells along a row that cut `cells` into `parts` bands, or as many more as they need.
cdef extern int64_t dense_cut_cells(const Layer *layer, int64_t cells, int64_t parts) noexcept nogil


cdef inline const char *matrix_of(
    const LayerOperand *operand, const Frame *frame, int64_t index, int64_t count
) noexcept nogil:
    cdef const char *data = operand.copy if operand.copy else <char *>frame.data[operand.node]
    return data + index * count * operand.size
