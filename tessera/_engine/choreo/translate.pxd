# From a dry run to a machine of the explorer.
#
# The run fixes which slot of a ring each operation touches. Wherever another engine could move that
# slot, or could come first, an EXPECT holds every interleaving to the run. So if the explorer finds
# nothing, each interleaving makes the same accesses as the run, and is as free of faults.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.choreo.machine cimport *
from tessera._engine.explore.explorer cimport Script as Unrolled


cdef enum:  # what an operation of the explorer stands for
    ENGINE_STEP, ARRIVAL, DEPARTURE, LANDING, DATA_MOVE

cdef struct Origin:
    const Op *op
    uint64_t step
    int32_t engine
    unsigned char kind, site

cdef struct Lap:  # the last write to a slot
    int64_t progress  # of its engine, with it
    int64_t pages  # that the ring must have popped before it is dead
    int engine

cdef struct RingMap:
    Lap *laps
    int64_t reserved
    int cell, cells_per_tile
    int pusher, popper  # an engine, NOBODY or SEVERAL
    bint received  # a send or a multicast writes its buffer

cdef struct EngineMap:
    int64_t progress  # writes and transfers issued
    int64_t issued[BARRIER_KINDS][NOCS]
    int64_t awaited[BARRIER_KINDS][NOCS]
    int32_t *streams  # the thread of each, or 0

cdef struct TensorMap:
    int cell, counter
    int64_t *versions  # of a state: the writes of each tile so far

cdef struct Translation:
    Unrolled script
    Machine *m
    Origin *origins  # one for each operation
    int32_t room
    Origin origin  # of those being added
    RingMap *rings
    EngineMap *engines
    TensorMap *tensors
    int ring_counters, engine_counters, group_counters  # the first of each


# Makes the started machine `m` fill `translation`, which must be zero, as it runs.
cdef extern int choreo_translate(Translation *translation, Machine *m) noexcept nogil
