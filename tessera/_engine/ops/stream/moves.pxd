from tessera._engine.ops.plan.steps cimport Planner


# The rule for reshape, transpose, slice, pad and concat: a view if it can be, else a copy. It must
# meet the nodes from the last to the first.
cdef extern int plan_move(Planner *planner, int node) noexcept nogil
