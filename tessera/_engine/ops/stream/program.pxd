# A group of elementwise nodes, compiled for the chain kernel.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_MAX_RANK
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport SLACK, Planner
from tessera._engine.ops.stream.group cimport ChainGroup
from tessera._engine.ops.stream.kernels cimport ChainKernel, Instruction


cdef enum:
    CHUNK = 1024  # elements that run at a time when an input has to be staged
    STAGE_BYTES = CHUNK * 8 + SLACK

cdef enum:
    FEED_WHOLE  # a tensor of the result's shape, read where it lies
    FEED_RING  # a constant that repeats every `period` elements, already as lanes
    FEED_STAGED  # any other broadcast, written out as lanes for each chunk

cdef struct Feed:
    int kind, node, dtype
    int64_t size  # of an element, in bytes
    const char *data  # a constant's elements, with SLACK; else NULL
    int64_t period
    int rank  # a staged feed's axes: at least two, fused where they can be
    int64_t shape[TSR_MAX_RANK]
    int64_t strides[TSR_MAX_RANK]

# The program's sources are its feeds, then the result, then its saved accumulators.
cdef struct Chain:
    ChainKernel kernel
    const char *name
    Instruction *program
    int length  # of the part that most blocks run
    Feed *feeds
    int feed_count, save_count
    int result
    int64_t count, result_size  # the count is that of the largest run


# Sets the axes of a staged feed from these shapes.
cdef extern void shape_feed(Feed *feed, const Node *source, const Node *result) noexcept nogil

# NULL for want of memory. A group without members copies its one input to `result`'s type.
cdef extern Chain *compile_chain(
    Planner *planner, const ChainGroup *group, int result
) noexcept nogil

# The scratch that a worker needs for the chain's saved accumulators and staged feeds.
cdef extern size_t chain_scratch(const Chain *chain) noexcept nogil

# Points the sources that are saved accumulators into `scratch`, and returns what follows them.
cdef extern char *place_saves(const Chain *chain, void **sources, char *scratch) noexcept nogil
