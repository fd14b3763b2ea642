# What a folding holds. folding.pxd says what it is for.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from tessera._engine.base.arena cimport Arena
from tessera._engine.explore.abi cimport tsr_machine, tsr_op


cdef enum:
    COPIES = 3  # of a period, that stay

cdef enum:  # why a folding has stopped, beside 0
    DECLINED = 1  # a premise does not hold
    FULL = 2  # it is past its limit on memory
    NO_MEMORY = 3

cdef struct Batch:
    uint64_t hash
    uint64_t weight  # the real batches that it stands for
    uint64_t hashes, weights, power  # rolling sums up to and with it, for the first `indexed`
    uint64_t context  # the hash of it and of the few before it, which gives its bucket
    int32_t first, count  # in `ops`
    int32_t earlier  # in the same bucket
    int32_t period  # of the fold that starts here, or 0

cdef struct RealBatch:  # the one that a batch was last: a fold keeps its latest periods
    int32_t op, flow  # the first of each that it made
    uint8_t periodic, early  # it is in a fold; and in a period before the last

cdef struct Folding:
    # An operation's `after` is a distance back, or 0. A flow that its own batch made has the thread
    # -1, -2 and so on. A window or a set is relative to the counter. A LOAD has become an EXPECT of
    # what it saw, and a STORE a SET.
    tsr_op *ops
    Batch *batches
    RealBatch *reals
    int32_t op_count, batch_count, op_room, batch_room
    int32_t real_ops, real_threads  # so far
    int32_t *buckets
    int32_t indexed
    int32_t period, start  # of the fold that is going on, if it has no fold inside
    int32_t least_period, shortest_period  # in operations: that it may fold, and that it has
    uint64_t dropped  # operations

    tsr_machine shape  # its counters and counts, with no operations
    int64_t *values  # of the counters
    int32_t *reach  # for each counter's raises, then its lowers: the fewest in a period with any
    int32_t *tally  # scratch, as large, and zero between uses
    Arena arena, op_arena, batch_arena
    uint64_t memory_left
    int stopped
