from tessera._engine.ops.plan.steps cimport Planner


cdef extern int plan_linear(Planner *planner, int node) noexcept nogil
