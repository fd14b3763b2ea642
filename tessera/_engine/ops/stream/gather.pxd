from tessera._engine.ops.plan.steps cimport Planner


# The rule for a gather, and for the two transposes that converters put round one.
cdef extern int plan_gather(Planner *planner, int node) noexcept nogil
