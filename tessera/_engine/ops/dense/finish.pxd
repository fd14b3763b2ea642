# Turns a rescale, or none, into the constants of equations (1) to (5) in csrc/kernels/dense.h.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.ops.dense.layer cimport Layer, Problem
from tessera._engine.ops.graph cimport Graph, Node


# Whether `rescale`, which reads `sums`, can be the end of its kernel.
cdef extern bint dense_can_fuse(
    const Graph *graph, const Node *sums, const Node *rescale
) noexcept nogil

# Fills Layer.finish and Problem.scalings, once the form is chosen. False for want of memory.
cdef extern bint dense_plan_finish(const Graph *graph, Problem *problem) noexcept nogil

cdef extern size_t dense_constant_bytes(const Layer *layer, int columns) noexcept nogil

# Writes the constants of the panel from column `first` on. `totals` holds the sum of each column's
# weights, or is NULL where the source is staged less its zero point.
cdef extern void dense_pack_constants(
    const Problem *problem, int64_t first, int columns, const uint64_t *totals, char *target
) noexcept nogil
