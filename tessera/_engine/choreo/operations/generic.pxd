# The generic form, which computes op.body into the accumulator.
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport Engine, Machine
from tessera._engine.choreo.translate cimport Translation, choreo_work_locally


cdef extern int perform_generic(Machine *m, Engine *engine, const Op *op) noexcept nogil


cdef inline void translate_generic(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)
