# Pooling and reductions.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.operators.operator cimport Proof


cdef extern int check_pool(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_reduce(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern Range bound_pool(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_reduce(Proof *proof, const Node *node, int64_t channel) noexcept nogil

cdef extern void evaluate_pool(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
cdef extern void evaluate_reduce(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
