# Convolution, transposed convolution and matmul.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.operators.operator cimport Proof


cdef extern int check_conv(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_matmul(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern Range bound_conv(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_matmul(Proof *proof, const Node *node, int64_t channel) noexcept nogil

cdef extern void evaluate_conv(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
cdef extern void evaluate_matmul(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil

# The terms that a node sums, or 0 if it is no contraction.
cdef extern int64_t multiply_adds(const Graph *g, const Node *node) noexcept nogil
