from tessera._engine.ops.plan.steps cimport Planner


# The rule for a gather.
cdef extern int plan_gather(Planner *planner, int node) noexcept nogil
