from tessera._engine.ops.plan.steps cimport Planner


# The rule for `attention` and `masked_attention`.
cdef extern int plan_attention(Planner *planner, int node) noexcept nogil
