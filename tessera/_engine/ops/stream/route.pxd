# A run of nodes that only rearrange one tensor, seen as one strided view of it.
from tessera._engine.ops.operators.movement cimport Move
from tessera._engine.ops.plan.steps cimport Planner


# Whether the node is a reshape, a transpose, a slice, or a gather of one known index, and its
# shapes are fixed.
cdef extern bint only_rearranges(const Planner *planner, int node) noexcept nogil

# Follows such a node as far back as one view reaches, and gives the tensor that it starts from.
# The move's axes are fused where they can be, and there is at least one.
cdef extern int trace_route(const Planner *planner, int node, Move *move) noexcept nogil
