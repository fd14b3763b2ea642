# Sizes as formulas, for the rules that relate two different ones in every run (OPEN-6).
#
# The builder reduces formulas in the same way. A formula whose numbers grow past int32 is *lost*:
# its divisor is 0, and it equals and bounds nothing.
from libc.stdint cimport int64_t

from tessera._engine.ops.graph cimport Formula, Graph, Node


# The reduced formula of `times` the size of an axis.
cdef extern Formula size_formula(
    const Graph *graph, const Node *node, int axis, int64_t times
) noexcept nogil

# `(formula + offset) // divisor`, for a positive divisor that fits int32.
cdef extern Formula shifted(
    const Graph *graph, Formula formula, int64_t offset, int64_t divisor
) noexcept nogil

# `a + b`. It is lost unless one has no division, and has no product or the other's.
cdef extern Formula formula_sum(const Graph *graph, Formula a, Formula b) noexcept nogil

# Whether an axis, which has the formula's value at the most, has it in every run.
cdef extern bint axis_follows(
    const Graph *graph, const Node *node, int axis, Formula formula
) noexcept nogil

# Whether `a <= b` in every run, as two formulas of one product show without their rounding.
cdef extern bint never_exceeds(const Graph *graph, Formula a, Formula b) noexcept nogil
