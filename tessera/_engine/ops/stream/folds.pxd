from tessera._engine.ops.plan.steps cimport Planner


# The rule for pooling and reductions.
cdef extern int plan_fold(Planner *planner, int node) noexcept nogil
