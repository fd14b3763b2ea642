# Nearest and bilinear resizing.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node, ResizeAttrs
from tessera._engine.ops.operators.operator cimport Proof


cdef extern int check_resize(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern Range bound_resize(Proof *proof, const Node *node, int64_t channel) noexcept nogil

cdef extern void evaluate_resize(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil

cdef struct Sample:  # the two source rows or columns of one output row or column
    int64_t index[2]
    int64_t weight[2]

cdef extern Sample resize_sample(
    const ResizeAttrs *attrs, int axis, int64_t position, int64_t extent
) noexcept nogil
