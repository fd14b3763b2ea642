# Operators that make each element from the same position of their operands.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.operators.operator cimport Proof


cdef extern int check_elementwise(const Graph *g, const Node *node, tsr_error *error) noexcept nogil
cdef extern int check_table(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern Range bound_elementwise(Proof *proof, const Node *node, int64_t channel) noexcept nogil
cdef extern Range bound_table(Proof *proof, const Node *node, int64_t channel) noexcept nogil

cdef extern void evaluate_elementwise(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil
cdef extern void evaluate_table(
    const Graph *g, const Node *node, void **data, void *y
) noexcept nogil

# One element of any of them but `table`. Operands that it lacks are ignored.
cdef extern int64_t apply_elementwise(
    const Node *node, int64_t a, int64_t b, int64_t c
) noexcept nogil
