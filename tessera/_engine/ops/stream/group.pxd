# Elementwise nodes of one shape that feed only each other, and so can run as one step.
from derived.operators cimport OP_TABLE
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Planner


cdef enum:
    MAX_MEMBERS = 48
    MAX_VALUES = 4 * MAX_MEMBERS

cdef struct ChainGroup:
    int count
    int members[MAX_MEMBERS]  # ascending; the last is the result
    int input_count
    int inputs[MAX_VALUES]  # the operands from outside that are not one known value


# Whether a chain can compute this node.
cdef extern bint is_chained(const Planner *planner, int node) noexcept nogil

# How often the members read `node`.
cdef extern int reads_of(const Planner *planner, const ChainGroup *group, int node) noexcept nogil

# The largest group that ends at `result`; with `split`, the largest with no bytes inside it.
cdef extern void gather_group(
    const Planner *planner, int result, bint split, ChainGroup *group
) noexcept nogil


cdef inline int lane_operands(const Node *node) noexcept nogil:
    """The operands that give one value for each element: all but a table's entries."""
    return 1 if node.op == OP_TABLE else node.operand_count


cdef inline bint is_known(const Node *node) noexcept nogil:
    """The certificate shows every element to be node.range.low."""
    return node.range.low == node.range.high


cdef inline int position_of(const int *nodes, int count, int node) noexcept nogil:
    cdef int i
    for i in range(count):
        if nodes[i] == node:
            return i
    return -1
