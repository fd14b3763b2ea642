# What the elementwise family shares: operands that broadcast, and one function for an element.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.operators.operator cimport Apply, Bound, Check, Definition, Proof


cdef struct OperandRanges:  # [0, 0] for an operand that the node lacks
    Range a, b, c


# `check` is check_broadcast, or ends with it.
cdef extern Definition elementwise(Check check, Bound bound, Apply apply) noexcept nogil

cdef extern int check_broadcast(const Graph *g, const Node *node, tsr_error *error) noexcept nogil

cdef extern OperandRanges operand_ranges(
    Proof *proof, const Node *node, int64_t channel
) noexcept nogil

# For an operator that is monotonic in each operand, and overflows at no corner.
cdef extern Range bound_corners(const Node *node, OperandRanges x) noexcept nogil
cdef extern Range bound_monotonic(Proof *proof, const Node *node, int64_t channel) noexcept nogil
