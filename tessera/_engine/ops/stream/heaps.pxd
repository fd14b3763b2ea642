from tessera._engine.ops.plan.steps cimport Planner


# `top` and `suppress`, from a heap of each row's candidates.
cdef extern int plan_heap(Planner *planner, int index) noexcept nogil
