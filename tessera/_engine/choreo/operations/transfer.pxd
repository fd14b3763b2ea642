# The operations that move tiles. To the checker a transfer is a flow that its engine issues.
from libc.stdint cimport int32_t

from derived.choreo_codes cimport MAX_SITES, is_writable
from derived.choreo_op cimport Op
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.machine cimport DEPARTURES, LANDINGS, POSTED, READS, Engine, Machine
from tessera._engine.choreo.operands cimport Tiles
from tessera._engine.choreo.program cimport Tensor
from tessera._engine.choreo.reader cimport (
    ProgramReader, choreo_cut_tiles, dtype_of, malformed, unsupported,
)
from tessera._engine.choreo.rings cimport choreo_open_source
from tessera._engine.choreo.transfers cimport (
    choreo_fetch, choreo_fill, choreo_move_tiles, choreo_send,
)
from tessera._engine.choreo.translate cimport (
    TENSOR_MEMORY, Thread, Translation, choreo_block_of, choreo_count_done, choreo_count_landing,
    choreo_hold_source, choreo_hold_target, choreo_issue, choreo_read_now, choreo_receivers,
    choreo_stream, choreo_target_of, choreo_touch_block, choreo_touch_tensor, choreo_work_locally,
)
from tessera._engine.explore.abi cimport TSR_OP_READ, TSR_OP_WRITE


cdef inline int perform_fill(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_fill(m, engine, op)


cdef inline void translate_fill(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline int perform_peek(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef TileBlock block
    return choreo_open_source(m, engine, &op.source, &block)


cdef inline void translate_peek(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    choreo_work_locally(t, engine, op)


cdef inline void admit_range(ProgramReader *reader, Op *op, const Tiles *tiles) noexcept nogil:
    cdef Tensor *tensor = &reader.program.tensors[op.tensor]
    if not tiles.size:
        if op.offset.base or op.offset.count:
            malformed(reader, "an offset is for a range of bytes, and these are whole tiles")
    elif dtype_of(reader, tiles) != tensor.info.dtype:
        unsupported(reader, "a range of bytes does not convert; give the buffer its tensor's type")
    else:
        tensor.parts = choreo_cut_tiles(reader, tensor.parts, tensor.info.dtype, &op.offset,
                                        tiles.size)


cdef inline void admit_read(ProgramReader *reader, Op *op) noexcept nogil:
    admit_range(reader, op, &op.target)
    op.read_number = reader.program.read_count
    reader.program.read_count += 1


cdef inline int perform_read(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_move_tiles(m, engine, op)


cdef inline void translate_read(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    if op.indirect:
        choreo_read_now(t, &op.indirect.index)
    cdef TileBlock block = choreo_hold_target(t, op, engine.site)
    choreo_touch_tensor(t, NULL, op, block)
    cdef Thread flow = choreo_issue(t)
    choreo_touch_tensor(t, &flow, op, block)
    choreo_touch_block(t, &flow, TSR_OP_WRITE, block)
    choreo_count_done(t, &flow, READS)


cdef inline void admit_write(ProgramReader *reader, Op *op) noexcept nogil:
    if not is_writable(reader.program.tensors[op.tensor].info.role):
        unsupported(reader, "an input or a param cannot be written; declare it as state")
    admit_range(reader, op, &op.source)


cdef inline int perform_write(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_move_tiles(m, engine, op)


cdef inline void translate_write(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    if op.indirect:
        choreo_read_now(t, &op.indirect.index)
    cdef TileBlock block = choreo_hold_source(t, &op.source)
    choreo_touch_tensor(t, NULL, op, block)
    cdef Thread flow = choreo_issue(t)
    choreo_touch_block(t, &flow, TSR_OP_READ, block)
    cdef int32_t departed = choreo_count_done(t, &flow, POSTED if op.posted else DEPARTURES)
    if t.tensors[op.tensor].versions:
        flow = choreo_stream(t, TENSOR_MEMORY, departed)
    choreo_touch_tensor(t, &flow, op, block)
    if not op.posted:
        choreo_count_done(t, &flow, LANDINGS)


cdef inline void admit_send(ProgramReader *reader, Op *op) noexcept nogil:
    if dtype_of(reader, &op.source) != dtype_of(reader, &op.target):
        unsupported(reader, "a transfer between sites does not convert; use buffers of one type")
    if op.source.rows != op.target.rows or op.source.cols != op.target.cols:
        malformed(reader, "the source and the target are blocks of different shapes")
    if op.source.size != op.target.size:
        malformed(reader, "the source and the target are not ranges of the same count of bytes")


cdef inline int perform_send(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_send(m, engine, op)


cdef inline void translate_send(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef int sites[MAX_SITES]
    cdef int count = choreo_receivers(t, engine, op, sites), site
    cdef TileBlock source = choreo_hold_source(t, &op.source)
    for site in sites[:count]:
        choreo_hold_target(t, op, site)
    cdef Thread flow = choreo_issue(t)
    choreo_touch_block(t, &flow, TSR_OP_READ, source)
    cdef int32_t departed = choreo_count_done(t, &flow, POSTED if op.posted else DEPARTURES)
    for site in sites[:count]:
        flow = choreo_stream(t, site, departed)
        choreo_touch_block(t, &flow, TSR_OP_WRITE, choreo_target_of(t, op, site))
        choreo_count_landing(t, &flow, site)


cdef inline void admit_multicast(ProgramReader *reader, Op *op) noexcept nogil:
    admit_send(reader, op)


cdef inline int perform_multicast(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_send(m, engine, op)


cdef inline void translate_multicast(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    translate_send(t, engine, op)


cdef inline void admit_fetch(ProgramReader *reader, Op *op) noexcept nogil:
    admit_send(reader, op)
    if not op.source.absolute:
        malformed(reader, "an engine cannot see another site's pointers; fetch absolute tiles")


cdef inline int perform_fetch(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_fetch(m, engine, op)


cdef inline void translate_fetch(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef int sites[MAX_SITES]
    choreo_receivers(t, engine, op, sites)
    cdef TileBlock target = choreo_hold_target(t, op, engine.site)
    cdef Thread flow = choreo_issue(t)
    choreo_touch_block(t, &flow, TSR_OP_READ, choreo_block_of(t, &op.source, sites[0]))
    choreo_touch_block(t, &flow, TSR_OP_WRITE, target)
    choreo_count_done(t, &flow, READS)
