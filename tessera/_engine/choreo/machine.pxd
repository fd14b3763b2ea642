# A program while it runs.
#
# A transfer moves its data when it is issued, and marks both ends. A mark is in force until the
# issuer's barrier, or a later message on the same stream, shows that end to be done; whatever meets
# it before then is a race. So only semaphore messages wait in a queue, and a program without
# races cannot tell this from data that moves late.
from libc.stdint cimport int64_t, uint8_t, uint64_t

from derived.choreo_codes cimport (
    MAX_ACCUMULATOR_TILES, MAX_RINGS, MAX_SEMAPHORES, MAX_SITES, VAR_COUNT,
)
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport tsr_buffer, tsr_error
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.calls cimport Budget
from tessera._engine.base.checked cimport Range
from tessera._engine.choreo.abi cimport (
    TSR_CHOREO_MAX_NESTING, tsr_choreo_event, tsr_choreo_finding, tsr_choreo_result,
    tsr_choreo_run_options, tsr_choreo_signal,
)
from tessera._engine.choreo.numerics cimport TileMatmul
from tessera._engine.choreo.operands cimport Scalar
from tessera._engine.choreo.program cimport CHANNELS, NOCS, Buffer, EngineCode, Part, Program


cdef enum:
    LANES = 64  # columns of a generic body computed together
    READY_WORDS = (8 * MAX_SITES + 63) // 64  # a bit for each of 8 engines on each site
    MAX_REMARKS = 64
    ROUTES = 2 * NOCS * CHANNELS  # see streams.pxd
    BLOCKED = -1  # in place of a status: the operation cannot happen yet

cdef enum:  # what a barrier waits for
    READS, LANDINGS, DEPARTURES, ATOMICS
    POSTED  # the departures of posted writes, which no other barrier covers
    BARRIER_KINDS

cdef enum:
    FRESH, WHOLE, REAL  # an accumulator tile

cdef struct Rectangle:
    uint8_t left, top, right, bottom

cdef struct Mark:  # one end of a transfer, or with a serial of 0 a plain access
    uint64_t serial
    const Op *op
    int engine
    Rectangle to

cdef struct RingSlot:  # a part of a ring's tile
    Mark writer, reader
    uint64_t step  # of its writer
    uint8_t filled  # written since it was last popped
    uint8_t holds  # a value of the ring's type, from any lap
    uint8_t ahead  # a multicast has landed here, past the place that the ring's own pointer gave
    uint8_t passed  # and since then an older page was pushed, and nothing has read this one

cdef struct Ring:
    const Buffer *buffer
    Ring *alias  # the next that shares its memory, in a circle
    RingSlot *slots
    char *data
    int64_t pushed, popped, reserved_to  # in pages, since the start
    int64_t tile_size, tile_bytes  # on the target, and in `data`
    Range range
    const Op *last_push
    const Op *last_pop
    int pusher, popper  # the engine that did, or -1
    int parts, slot_count  # to a tile, and in all
    bint drifted  # the last write into its reservation was `ahead`
    int front, back, tiles  # in tiles
    int pages, page_tiles, high_water, site, local, index

cdef struct Claim:  # an engine's hold on a ring, in pages since the start
    int64_t reserved_to, waited_to
    int64_t front  # as the engine last saw it

cdef struct Stored:  # a part of a tile, of a tensor that can be written
    Mark writer, reader
    int written_in, read_in  # the last section that did, plus 1
    bint maybe  # in a dry run, an indirect write could have stored it

cdef struct Message:  # a semaphore operation on its way to one site
    uint64_t serial, step
    uint64_t flushed  # the serial up to which writes that are not posted had departed at its issue
    uint64_t data  # and the same for all the data that its route takes to its site
    const Op *op
    int64_t value
    Rectangle to
    uint8_t site, departed

cdef struct Order:  # the serials up to which an engine's writes by one route have reached one site
    uint64_t landed  # of those to the rectangle `to`
    uint64_t earlier  # of those to any other
    # Sends share a queue, so what covers one covers those before it, posted or not.
    uint64_t sent, posted  # the last of either kind
    uint64_t departed  # the last that was known to have, when either was issued
    Rectangle to

cdef struct Addend:  # operands that an accumulator tile has taken in
    int64_t a, b  # by tile_identity
    int tile
    bint keyed  # b is a hash instead

cdef struct Accumulator:
    const Op *held  # the acquire, or NULL
    int capacity
    uint8_t kinds[MAX_ACCUMULATOR_TILES]
    Addend latest[MAX_ACCUMULATOR_TILES]  # the greatest a and b of each tile
    Addend *folds
    int fold_count, fold_room
    char *data  # 8 bytes an element, whichever kind
    Range range

cdef struct Site:
    int64_t semaphores[MAX_SEMAPHORES]
    uint64_t engines  # their bits in word `word` of a set
    int word

cdef struct Cursor:  # a place in an engine's code, as Engine has it
    const Op *op
    const Part *part
    int64_t variables[VAR_COUNT]
    int64_t limits[TSR_CHOREO_MAX_NESTING]
    uint64_t steps

cdef struct FreeThread:  # one thread of a compute engine, gone ahead of the other
    Cursor at  # it has taken each step of its own before here
    uint64_t held  # it may not use the accumulator until the engine has taken so many steps
    bint packs

cdef struct Engine:
    const Op *op  # the next; NULL after the last
    const Part *part
    const EngineCode *script
    int64_t variables[VAR_COUNT]
    int64_t limits[TSR_CHOREO_MAX_NESTING]
    uint64_t steps
    int index, site, bit
    bint waited
    int64_t meeting  # the round of its group that it waits to end, plus 1
    Claim claims[MAX_RINGS]
    uint64_t serial  # of its last transfer
    Mark issued[BARRIER_KINDS][NOCS]
    uint64_t done[BARRIER_KINDS][NOCS]
    Order *orders[ROUTES]  # each by site, or NULL
    Message *queue
    int queued
    Accumulator accumulator
    FreeThread *ahead  # or NULL
    uint64_t pushed_at, heard  # its last push; its unpacker may know of the steps before `heard`

cdef struct SignalLog:
    tsr_choreo_signal *items
    size_t count, room

cdef struct Meeting:
    int64_t rounds
    int arrived

cdef struct Machine:
    const Program *program
    Arena *arena
    tsr_choreo_result *result
    tsr_choreo_finding *finding
    tsr_error *error  # the finding's
    Budget budget
    int64_t fuel  # of the budget, taken ahead
    uint64_t memory_left, random, max_events
    int scheduler, tile, area
    bint dry
    bint strict  # it keeps the hardware's rules, as all but a plain run of format 1 do
    bint drifted  # a multicast's sender has had another pointer than a receiver
    bint undecided  # the data decides whether a tile is stored twice, or at all
    const Op *opaque  # the first that wrote values with no meaning, or NULL
    const TileMatmul *kernel
    Engine *engines
    Ring *rings
    Site *sites
    Meeting *meetings
    Stored **stored  # by tensor; NULL for inputs and params
    tsr_buffer *tensors
    int64_t *trips  # their counts
    int *engine_at  # by bit
    uint64_t ready[READY_WORDS]
    uint64_t alive[READY_WORDS]
    uint64_t favoured[READY_WORDS]
    int words, queued
    uint64_t event_room
    SignalLog *signals  # kept beside the events; or NULL
    const int *depths  # by buffer, in place of the declared ones; or NULL
    # After each step; and after an arrival at a barrier, when the engine's `meeting` is set.
    void (*observer)(Machine *m, Engine *engine, const Op *op) noexcept nogil
    void *context
    bint (*tolerates)(Machine *m) noexcept nogil  # asked by go_past; NULL tolerates nothing
    void *tolerance  # its own data
    Scalar *lanes  # LANES for each node of a body
    Scalar *scratch  # as large as an accumulator, and two rows more


# `m` must be zero but for its result, depths, observer, `strict` and what its budget has spent.
# `trips` gives the value behind each trip, or is NULL to take them from the inputs.
cdef extern int choreo_start(
    Machine *m, const Program *program, Arena *arena, const tsr_buffer *inputs,
    const int64_t *trips, const tsr_choreo_run_options *options, tsr_choreo_finding *finding
) noexcept nogil
# Memory from the run's arena, within its limit. NULL leaves the status in m.error.code.
cdef extern void *choreo_take(Machine *m, uint64_t count, uint64_t size) noexcept nogil
cdef extern int choreo_refuel(Machine *m) noexcept nogil
# Gives the fault in m.error its place. `engine` and `op` may be NULL.
cdef extern int choreo_blame(Machine *m, const Engine *engine, const Op *op) noexcept nogil
# For a step's fault that leaves the run exact. Clears it if it is tolerated, and gives the status.
cdef extern int choreo_tolerate(Machine *m, const Engine *engine, const Op *op) noexcept nogil
cdef extern void choreo_relate(
    Machine *m, int engine, const Op *op, const char *text
) noexcept nogil
# Refuses an operation of the table that has no code to be run, checked or waited at.
cdef extern int choreo_unhandled(Machine *m, const Op *op, const char *how) noexcept nogil
# A step of `op`, or with a `name` of its message to `site`.
cdef extern tsr_choreo_event choreo_event(
    Machine *m, const Engine *engine, const Op *op, uint64_t step, const char *name, int site
) noexcept nogil
cdef extern void choreo_log(Machine *m, tsr_choreo_event event) noexcept nogil


cdef inline bint logging(const Machine *m) noexcept nogil:
    return m.result.event_count < m.max_events


cdef inline int go_past(Machine *m) noexcept nogil:
    """For a placed fault that leaves the program running. Clears it if it is tolerated."""
    if m.error.code and m.tolerates != NULL and m.tolerates(m):
        m.error.code, m.finding.related_count = 0, 0
    return m.error.code


cdef inline int charge(Machine *m, int64_t work) noexcept nogil:
    m.fuel -= work
    return choreo_refuel(m) if m.fuel < 0 else 0


cdef inline void wake(Machine *m, int site) noexcept nogil:
    m.ready[m.sites[site].word] |= m.sites[site].engines & m.alive[m.sites[site].word]


cdef inline Ring *ring_of(const Machine *m, int buffer, int site) noexcept nogil:
    return &m.rings[m.program.buffers[buffer].rings[site]]
