# Moving short items as byte shuffles, where every line of the result is made the same way.
from libc.stdint cimport int64_t

from tessera._engine.ops.plan.steps cimport Planner


cdef enum:
    LONGEST_PICKED_LINE = 16384  # bytes

cdef struct Lines:  # item i of line n is the `size` bytes at n * pitch + offsets[i] of the source
    int source
    int64_t count, pitch, items, size
    int64_t *offsets


# Whether it is worth finding the offsets for a line like this.
cdef extern bint may_pick(const Planner *planner, const Lines *lines) noexcept nogil

# Gives `node` its step, unless the items lie too far apart. Only want of memory is an error.
cdef extern int add_picks(Planner *planner, int node, const Lines *lines) noexcept nogil
