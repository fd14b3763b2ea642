# Resizing, row by row, with the elementwise nodes that follow it.
from tessera._engine.ops.plan.steps cimport Planner
from tessera._engine.ops.stream.group cimport ChainGroup


# Whether the group's one input is a bilinear resize that nothing else reads, and can run with it.
cdef extern bint takes_resize(const Planner *planner, const ChainGroup *group) noexcept nogil
cdef extern int add_resize(Planner *planner, const ChainGroup *group) noexcept nogil

# The rule for a resize that no chain took.
cdef extern int plan_resize(Planner *planner, int node) noexcept nogil
