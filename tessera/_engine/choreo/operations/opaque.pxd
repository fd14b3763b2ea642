# Work whose values are unknown. It counts for the memory that it touches, and writes zeros.
from derived.choreo_op cimport Op
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.machine cimport Engine, Machine
from tessera._engine.choreo.rings cimport choreo_open_source
from tessera._engine.choreo.transfers cimport choreo_fill
from tessera._engine.choreo.translate cimport Translation, choreo_work_locally


cdef inline int perform_store(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if not m.opaque:
        m.opaque = op
    return choreo_fill(m, engine, op)


cdef inline void translate_store(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline int perform_unpack(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef TileBlock block
    return choreo_open_source(m, engine, &op.source, &block)


cdef inline void translate_unpack(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline int perform_pack_opaque(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return perform_store(m, engine, op)


cdef inline void translate_pack_opaque(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)
