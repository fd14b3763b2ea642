# Takes an attention's queries through its kernels, in the bundles of kernels/attention.h.
from libc.stdint cimport int32_t, int64_t

from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport Frame
from tessera._engine.ops.rows.cache cimport Cache


cdef struct Room:  # what bundles need, whatever the shapes of a run
    int queries  # the most in one bundle
    int64_t cell_bytes
    int64_t scratch_bytes  # for each worker's bundle
    int64_t shared_bytes  # for all the bundles of one token

cdef struct Ends:  # the first or the end of each token's span
    const void *data
    int dtype
    int64_t step  # 0 if all tokens have the same

cdef struct Span:  # of one query
    int32_t first, end
    const int32_t *mask  # from its first key on, or NULL if it is all 0 there

cdef struct Queries:  # of one run
    const Node *node
    int64_t keys  # ATTEND-1's S
    Ends first, end  # of `attention`
    Cache cache
    Room room
    char *shared  # room.shared_bytes
    const int32_t *q
    int32_t *y
    const int32_t *bias  # each head's row with its margins, or NULL
    int64_t reach  # ATTEND-4's R
    const Node *mask  # or NULL
    const Span *spans  # of each of its rows


# For an attention of up to this size, whose keys are `k`.
cdef extern Room room_for(const Node *node, const Node *k) noexcept nogil

# Stores the run's keys and values, and gives every query its result.
cdef extern void attend(const Queries *it, const Frame *frame) noexcept nogil
