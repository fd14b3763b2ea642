from tessera._engine.ops.plan.steps cimport Planner


# The rule for `activate`.
cdef extern int plan_activate(Planner *planner, int node) noexcept nogil
