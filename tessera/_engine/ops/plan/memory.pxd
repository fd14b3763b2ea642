from tessera._engine.ops.plan.steps cimport Plan, Planner


# Gives each stored tensor its offset, so that tensors alive at one time share no byte.
cdef extern int place_tensors(Planner *planner, Plan *plan) noexcept nogil
