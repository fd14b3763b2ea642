# Runs neighbouring convolutions as one step, a few rows at a time. The tensors between them then
# stay in one core's cache, and threads meet once.
from tessera._engine.ops.dense.layer cimport Layer
from tessera._engine.ops.plan.steps cimport PlanStep, Planner


# Joins the step of `layer` to the one that computes its source, where that pays. False for want of
# memory.
cdef extern bint dense_try_chain(Planner *planner, Layer *layer) noexcept nogil

# The layer that a step ends with, or NULL if it is not a dense one.
cdef extern Layer *dense_last_layer(const PlanStep *step) noexcept nogil
