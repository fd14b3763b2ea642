# An attention's keys and values as digits: where each Group of kernels/attention.h lies, and how
# rows get there.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Frame
from tessera._engine.ops.rows.kernels cimport AttentionKernels, Group


cdef struct Cache:
    const AttentionKernels *kernels
    char *memory
    int64_t groups
    int depth, width
    int64_t key_bytes, value_pitch, value_bytes, exponent_bytes, group_bytes


# The layout for as many rows as `k` and `v` have. It needs `groups * group_bytes` of memory.
cdef extern Cache cache_for(
    const AttentionKernels *kernels, const Node *k, const Node *v
) noexcept nogil

cdef extern Group group_of(const Cache *cache, int64_t index) noexcept nogil

# Stores the rows [first, end), which start at `k` and `v`. The rows before them stay as they are.
cdef extern void fill_cache(
    const Cache *cache, const Frame *frame, const int32_t *k, const int32_t *v, int64_t first,
    int64_t end,
) noexcept nogil
