from tessera._engine.ops.plan.steps cimport Planner


# The rule for elementwise nodes. It must meet them from the last to the first.
cdef extern int plan_chain(Planner *planner, int node) noexcept nogil
