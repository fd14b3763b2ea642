from tessera._engine.ops.plan.steps cimport Planner


cdef extern int plan_embed(Planner *planner, int node) noexcept nogil
