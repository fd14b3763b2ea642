# An attention's keys and values as digits: where each Group of kernels/attention.h lies, and how
# rows get there.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Frame
from tessera._engine.ops.rows.kernels cimport AttentionKernels, Group


cdef struct Cache:
    const AttentionKernels *kernels
    char *memory
    int64_t groups  # of all items
    int64_t pitch  # the groups of one
    int depth, width
    int64_t key_bytes, value_pitch, value_bytes, exponent_bytes, group_bytes
    # This run's rows are [first, end), and start at `k` and `v`. Those before stay as they are.
    const int32_t *k
    const int32_t *v
    int64_t first, end


# The layout for as many rows as `k` and `v` have. It needs `groups * group_bytes` of memory.
cdef extern Cache cache_for(
    const AttentionKernels *kernels, const Node *k, const Node *v
) noexcept nogil

cdef extern Group group_of(const Cache *cache, int64_t index) noexcept nogil

# What storing the run's rows costs, in the units of share_out.
cdef extern int64_t filling_work(const Cache *cache) noexcept nogil

# Stores the run's rows: of every group on the frame's threads, or of one group on the caller's.
cdef extern void fill_cache(const Cache *cache, const Frame *frame) noexcept nogil
cdef extern void fill_group(const Cache *cache, const Frame *frame, int64_t group) noexcept nogil
