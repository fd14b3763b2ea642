from tessera._engine.ops.plan.steps cimport Planner


# The rule for convolutions, transposed convolutions and matmuls.
cdef extern int plan_dense(Planner *planner, int node) noexcept nogil
