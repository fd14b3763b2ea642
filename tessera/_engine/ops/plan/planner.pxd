from libc.stdint cimport int32_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.ops.graph cimport Graph
from tessera._engine.ops.plan.steps cimport Plan


# Plans a certified graph. Under "reference" the interpreter computes and stores every node.
cdef extern int make_plan(
    Plan *plan, const Graph *graph, const KernelSet *kernels, const volatile int32_t *cancel,
    Arena *arena, tsr_error *error,
) noexcept nogil
