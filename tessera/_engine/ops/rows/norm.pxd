from tessera._engine.ops.plan.steps cimport Planner


# The rule for `norm`.
cdef extern int plan_norm(Planner *planner, int node) noexcept nogil
