# The row kernels read and write int32, and some int64 too. A tensor of another type passes through
# the step's shared scratch.
from libc.stdint cimport int64_t

from tessera._engine.ops.plan.steps cimport Frame, Planner, PlanStep


cdef struct Staged:
    int node
    int dtype, size  # of an element, as the kernel has it
    int64_t offset  # in shared scratch, or -1 if the kernel uses the tensor itself


# Adds `size` bytes to the step's shared scratch, and returns where they start, at a cache line.
cdef extern int64_t take_shared(PlanStep *step, int64_t size) noexcept nogil

# As int32. Needs a range that fits.
cdef extern Staged as_words(const Planner *planner, PlanStep *step, int node) noexcept nogil

# As int32 or int64.
cdef extern Staged as_words_or_longs(
    const Planner *planner, PlanStep *step, int node
) noexcept nogil

# Where the kernel reads an operand, which this converts if need be.
cdef extern const void *read_staged(const Frame *frame, const Staged *operand) noexcept nogil

# Where the kernel writes a result, and what then brings it home.
cdef extern void *place_of(const Frame *frame, const Staged *result) noexcept nogil
cdef extern void unstage(const Frame *frame, const Staged *result) noexcept nogil
