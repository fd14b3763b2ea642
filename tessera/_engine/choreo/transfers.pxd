# Reads, writes and messages between sites. An int is a status.
from libc.stdint cimport int64_t

from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine, Rectangle
from tessera._engine.choreo.operands cimport value_of
from tessera._engine.choreo.program cimport reaches_self


cdef extern int choreo_move_tiles(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_fill(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int choreo_send(Machine *m, Engine *engine, const Op *op) noexcept nogil
# An `atomic` signal adds op.value. Any other writes op.semaphore as it is on departure.
cdef extern int choreo_signal(Machine *m, Engine *engine, const Op *op, bint atomic) noexcept nogil
cdef extern int choreo_rectangle(
    Machine *m, const Engine *engine, const Op *op, Rectangle *to
) noexcept nogil

# Lets every message that a barrier of this kind waits for depart or land.
cdef extern void choreo_settle(Machine *m, Engine *engine, int barrier, int noc) noexcept nogil
# Lands engine.queue[index], after all that its stream holds before it; or lets it only depart.
cdef extern void choreo_land(Machine *m, Engine *engine, int index) noexcept nogil
cdef extern void choreo_depart(Machine *m, Engine *engine, int index) noexcept nogil


cdef inline bint receives(const Engine *engine, const Op *op, int site) noexcept nogil:
    return reaches_self(op) or site != engine.site


cdef inline int64_t tile_address(const Op *op, int64_t base, int row, int col) noexcept nogil:
    return base + row * op.strides.row + col * op.strides.col


cdef inline bint takes_tiles(const Engine *engine, const Op *op, int site) noexcept nogil:
    """Tiles sent onto themselves are already there."""
    return receives(engine, op, site) and not (
        site == engine.site and op.source.reserved and op.source.buffer == op.target.buffer
        and op.source.pitch == op.target.pitch
        and value_of(&op.source.first, engine.variables)
        == value_of(&op.target.first, engine.variables))


cdef inline int64_t last_step(const Op *op) noexcept nogil:
    """The most strides that the indirect term can add to an address."""
    if not op.indirect or not op.indirect.stride:
        return 0
    return (op.indirect.bound - 1) // op.indirect.per_tile
