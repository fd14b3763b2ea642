# The two threads of a compute engine, as a run sees them.
#
# A run takes an engine's steps in their order. Only when nothing else can happen does the thread
# that is not blocked go ahead of the one that is.
from derived.choreo_codes cimport (
    CHOREO_PUSH, CHOREO_RELEASE, CHOREO_WAIT, is_buffer_op, is_compute_op, is_packers,
)
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine


cdef inline bint is_of_both(const Op *op) noexcept nogil:
    return not is_compute_op(op.code) and not is_buffer_op(op.code)


cdef inline bint is_on_packer(const Op *op) noexcept nogil:
    return is_packers(op.code) or op.code == CHOREO_RELEASE


cdef inline bint reads_reservation(const Op *op) noexcept nogil:
    cdef int i
    if op.body:
        for i in range(op.body.count):
            if op.body.nodes[i].tiles.reserved:
                return True
    return op.source.reserved or op.other.reserved


cdef inline bint was_taken_ahead(const Engine *engine, const Op *op) noexcept nogil:
    return (engine.ahead != NULL and engine.steps < engine.ahead.at.steps
            and is_on_packer(op) == engine.ahead.packs)


cdef inline void note_handover(Engine *engine, const Op *op) noexcept nogil:
    """The unpacker can hear of a pack only by a push and then a wait, or by a step of both."""
    if op.code == CHOREO_PUSH:
        engine.pushed_at = engine.steps
    elif op.code == CHOREO_WAIT:
        engine.heard = max(engine.heard, engine.pushed_at)
    elif is_of_both(op):
        engine.heard = engine.steps + 1
