# Reads, writes and messages between sites. An int is a status.
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine


cdef extern int choreo_move_tiles(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_fill(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_send(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_fetch(Machine *m, Engine *engine, const Op *op) noexcept nogil
# An atomic signal adds op.value. Any other writes op.semaphore as it is on departure.
cdef extern int choreo_signal(Machine *m, Engine *engine, const Op *op) noexcept nogil

# Lets every message that a barrier of this kind waits for depart or land.
cdef extern void choreo_settle(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil
# Lands engine.queue[index], after all that its stream holds before it; or lets it only depart.
cdef extern void choreo_land(Machine *m, Engine *engine, int index) noexcept nogil
cdef extern void choreo_depart(Machine *m, Engine *engine, int index) noexcept nogil
