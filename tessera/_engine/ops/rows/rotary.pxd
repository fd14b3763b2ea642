from tessera._engine.ops.plan.steps cimport Planner


# The rule for `rotary`.
cdef extern int plan_rotary(Planner *planner, int node) noexcept nogil
