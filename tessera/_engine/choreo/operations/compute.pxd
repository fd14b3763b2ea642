# The accumulator and its operations. To the checker each is local work on its tiles.
from libc.stdint cimport int64_t

from derived.choreo_faults cimport TSR_ACCUMULATOR_PROTOCOL
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.machine cimport Accumulator, Addend, Engine, Machine
from tessera._engine.choreo.program cimport is_float
from tessera._engine.choreo.reader cimport ProgramReader, dtype_of, malformed, unsupported
from tessera._engine.choreo.translate cimport Translation, choreo_work_locally


cdef extern int perform_acquire(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_release(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_pack(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_copy(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_add(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_bias(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_matmul(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_requantize(Machine *m, Engine *engine, const Op *op) noexcept nogil
cdef extern int perform_relu(Machine *m, Engine *engine, const Op *op) noexcept nogil

# Checks that `count` tiles from `first` on exist.
cdef extern int choreo_within_accumulator(
    Machine *m, const Accumulator *held, int64_t first, int64_t count
) noexcept nogil

# Makes a tile ready to take values of this kind: a fresh one is zero, unless it is overwritten.
cdef extern int choreo_prepare_tile(
    Machine *m, Accumulator *held, int tile, bint real, bint adding
) noexcept nogil

cdef extern int choreo_fold_in(Machine *m, Accumulator *held, Addend fold) noexcept nogil
cdef extern int choreo_require_value(Machine *m, const Accumulator *held, int tile) noexcept nogil
cdef extern void choreo_observe_tile(Machine *m, Accumulator *held, int tile) noexcept nogil


cdef inline char *accumulated(const Machine *m, const Accumulator *held, int tile) noexcept nogil:
    return held.data + <int64_t>tile * m.area * 8


cdef inline int require_held(Machine *m, const Engine *engine) noexcept nogil:
    if not engine.accumulator.held:
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "no accumulator is held; acquire it first")
    return TSR_OK


cdef inline void admit_matmul(ProgramReader *reader, Op *op) noexcept nogil:
    if is_float(dtype_of(reader, &op.source)) != is_float(dtype_of(reader, &op.other)):
        unsupported(reader, "matmul takes two integer or two float operands, not one of each")
    if op.source.cols != (op.other.cols if op.transpose else op.other.rows):
        malformed(reader, "the two blocks differ in their count of tiles along K")


cdef inline void admit_requantize(ProgramReader *reader, Op *op) noexcept nogil:
    if op.constant.floating:
        malformed(reader, "the multiplier must be an integer")


cdef inline void translate_acquire(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_release(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_pack(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_copy(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_add(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_bias(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_matmul(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_requantize(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void translate_relu(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)
