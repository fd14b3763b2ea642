from tessera._engine.ops.plan.steps cimport Planner
from tessera._engine.ops.stream.program cimport Chain


# The rule for elementwise nodes. It must meet them from the last to the first.
cdef extern int plan_chain(Planner *planner, int node) noexcept nogil

# The scratch that a worker needs for the chain's saved accumulators and staged feeds.
cdef extern size_t chain_scratch(const Chain *chain) noexcept nogil

# Points the sources that are saved accumulators into `scratch`, and returns what follows them.
cdef extern char *place_saves(const Chain *chain, void **sources, char *scratch) noexcept nogil
