# From a dry run to a machine of the explorer.
#
# The run fixes which slot of a ring each operation touches. Wherever another engine could move that
# slot, or could come first, an EXPECT holds every interleaving to the run. So if the explorer finds
# nothing, each interleaving makes the same accesses as the run, and is as free of faults.
#
# A compute engine is two threads. One unpacks, and so waits, reads and pops; the other reserves,
# packs and pushes. Maths touches no memory, so all that is left of it is that a pack follows the
# reads before it. Any other operation is a step of both threads.
from libc.stdint cimport int32_t, int64_t, uint64_t

from derived.choreo_codes cimport MAX_SITES
from derived.choreo_op cimport Op
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.machine cimport BARRIER_KINDS, ROUTES, Engine, Machine, Rectangle, Ring
from tessera._engine.choreo.operands cimport Tiles
from tessera._engine.choreo.program cimport NOCS
from tessera._engine.choreo.streams cimport QUEUES
from tessera._engine.explore.explorer cimport MachineDraft


cdef enum:  # what an operation of the explorer stands for
    ENGINE_STEP, ARRIVAL, DEPARTURE, LANDING, DATA_MOVE

cdef enum:
    TENSOR_MEMORY = MAX_SITES  # as a destination, beside the sites

cdef enum:
    PUSHED, POPPED, RESERVED
    RING_COUNTERS

cdef struct Thread:
    int32_t number
    int32_t after  # what its next operation follows, or -1

cdef struct Origin:
    const Op *op
    uint64_t step
    int32_t engine
    unsigned char kind, site

cdef struct Lap:  # the last write to a slot
    int64_t progress  # of its thread, with it
    int64_t pages  # that the ring must have popped before it is dead
    int engine, thread

cdef struct RingMap:
    Lap *laps
    int64_t reserved
    int cell, cells_per_slot
    int pusher, popper  # an engine, NOBODY or SEVERAL
    bint received  # a send or a multicast writes its buffer

cdef struct Sent:  # the last write of a kind
    uint64_t serial
    int32_t landing  # its operation, or 0

cdef struct Stream:  # an engine's transfers to one site by one route
    int32_t flows[QUEUES]  # the thread of each, or 0
    Rectangle to
    # The rest is for separate queues, and by the queue of the write.
    Sent sent[QUEUES][2]  # not posted, and posted
    int32_t flushed[QUEUES]  # the last landing of those that have been flushed, or 0
    int32_t followed[QUEUES][QUEUES]  # the last of these that the second queue's flow follows

cdef struct Packer:  # a compute engine's second thread. An operation that there is not yet is -1
    int32_t thread  # or 0 if the engine has only one
    int32_t read, joined  # the first thread's last read or step of both, and its last step of both
    int32_t followed  # the last of those that this thread follows
    int32_t last  # its own last operation, until the next step of both
    int32_t owed  # its operation that the first thread's next must follow

cdef struct EngineMap:
    int64_t issued[BARRIER_KINDS][NOCS]
    int64_t awaited[BARRIER_KINDS][NOCS]
    Stream *streams[ROUTES]  # each by site, or NULL
    int32_t last  # operation of its first thread, or -1
    Packer packer

cdef struct TensorMap:
    int cell, counter
    int64_t *versions  # of a state: the writes of each part so far

cdef struct Translation:
    MachineDraft draft
    Machine *m
    Origin *origins  # one for each operation
    int32_t room
    Origin origin  # of those being added
    Thread own  # the thread of the engine that takes this step
    int64_t *progress  # by such thread: its writes and the transfers that it has issued
    RingMap *rings
    EngineMap *engines
    TensorMap *tensors
    int ring_counters, engine_counters, progress_counters, group_counters  # the first of each


# Makes the started machine `m` fill `translation`, which must be zero, as it runs.
cdef extern int choreo_translate(Translation *translation, Machine *m) noexcept nogil

# The rest is for the translate_ functions of operations/, which follow each step of the run.

# Appends an operation of the explorer to `thread`, and gives its index.
cdef extern int32_t choreo_emit(
    Translation *t, Thread *thread, int kind, int32_t target, int64_t value, int64_t extra
) noexcept nogil
# The same, in the engine's own thread.
cdef extern int32_t choreo_own(
    Translation *t, int kind, int32_t target, int64_t value, int64_t extra
) noexcept nogil
# Counts a write or an issue of the engine.
cdef extern int32_t choreo_progress(Translation *t) noexcept nogil
# Counts a transfer towards the barrier of this kind.
cdef extern int32_t choreo_count_done(Translation *t, Thread *thread, int kind) noexcept nogil
# Ends a write or a signal in the flow that choreo_stream gave for `site`.
cdef extern void choreo_count_landing(Translation *t, Thread *thread, int site) noexcept nogil
# Waits for all that the engine has counted towards it.
cdef extern void choreo_await_transfers(Translation *t, int kind) noexcept nogil
# These hold every interleaving to the place in a ring that the run has.
cdef extern void choreo_hold_end(
    Translation *t, const Ring *ring, bint back, int64_t moved
) noexcept nogil
cdef extern TileBlock choreo_hold_source(Translation *t, const Tiles *tiles) noexcept nogil
cdef extern TileBlock choreo_hold_target(Translation *t, const Op *op, int site) noexcept nogil
# Source tiles, and then the target of `op`, as the run has them on `site`.
cdef extern TileBlock choreo_block_of(
    const Translation *t, const Tiles *tiles, int site
) noexcept nogil
cdef extern TileBlock choreo_target_of(const Translation *t, const Op *op, int site) noexcept nogil
# These read or write the cells of tiles. Without a thread, the second holds the step to its place
# among the writes of a state's tiles.
cdef extern void choreo_touch_block(
    Translation *t, Thread *thread, int kind, TileBlock block
) noexcept nogil
cdef extern void choreo_touch_tensor(
    Translation *t, Thread *thread, const Op *op, TileBlock block
) noexcept nogil
# Issues a transfer, and gives a new flow for it.
cdef extern Thread choreo_issue(Translation *t) noexcept nogil
# The lasting flow to a site, which keeps landings in the order of their issue.
cdef extern Thread choreo_stream(Translation *t, int site, int32_t after) noexcept nogil
# Reads tiles in the engine's own thread.
cdef extern void choreo_read_now(Translation *t, const Tiles *tiles) noexcept nogil
# Fills `sites`, and gives their count.
cdef extern int choreo_receivers(
    Translation *t, const Engine *engine, const Op *op, int *sites
) noexcept nogil
# For an operation that only reads its sources and writes its target, on its own site and at once.
cdef extern void choreo_work_locally(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil


cdef inline int ring_counter(const Translation *t, const Ring *ring, int which) noexcept nogil:
    return t.ring_counters + RING_COUNTERS * ring.index + which


cdef inline int semaphore_counter(const Translation *t, int semaphore, int site) noexcept nogil:
    return site * t.m.program.semaphore_count + semaphore
