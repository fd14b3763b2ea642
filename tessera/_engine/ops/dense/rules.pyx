from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.ops.plan.steps cimport Planner


cdef int plan_dense(Planner *planner, int node) noexcept nogil:
    return TSR_OK
