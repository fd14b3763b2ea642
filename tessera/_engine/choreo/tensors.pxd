# The tensor's end of a read or a write. An int is a status.
from libc.stdint cimport int64_t

from derived.choreo_codes cimport is_incoming
from derived.choreo_op cimport Op
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.machine cimport Engine, Machine, Mark
from tessera._engine.choreo.operands cimport value_of
from tessera._engine.choreo.program cimport Tensor, tile_size


cdef struct Stretch:  # `count` parts of a tensor, from part `skip` of a tile on
    int64_t tile, skip, count


# Checks and moves the tiles of `block`, which is open, to or from the tensor of `op`.
cdef extern int choreo_reach_tensor(
    Machine *m, Engine *engine, const Op *op, const TileBlock *block, int64_t step, Mark mark
) noexcept nogil
# Gives each ring the tiles of its buffer's tensor, as the host does before anything runs.
cdef extern int choreo_host_fill(Machine *m) noexcept nogil


cdef inline int range_size(const Op *op) noexcept nogil:
    """The bytes that a read or a write moves, or 0 if it moves whole tiles."""
    return op.target.size if is_incoming(op.code) else op.source.size


cdef inline int64_t tile_address(const Op *op, int64_t base, int row, int col) noexcept nogil:
    return base + row * op.strides.row + col * op.strides.col


cdef inline int stretch_count(const Op *op, const TileBlock *block) noexcept nogil:
    return 1 if range_size(op) else block.rows * block.cols


cdef inline Stretch stretch_of(
    const Machine *m, const Engine *engine, const Op *op, const TileBlock *block, int64_t base,
    int index,
) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[op.tensor]
    if not range_size(op):
        return Stretch(tile_address(op, base, index // block.cols, index % block.cols), 0,
                       tensor.parts)
    cdef int64_t whole = tile_size(m.program, tensor.info.dtype), grain = whole // tensor.parts
    cdef int64_t offset = value_of(&op.offset, engine.variables)
    return Stretch(base + offset // whole if offset >= 0 else -1, offset % whole // grain,
                   range_size(op) // grain)


cdef inline int64_t last_step(const Op *op) noexcept nogil:
    """The most strides that the indirect term can add to an address."""
    if not op.indirect or not op.indirect.stride:
        return 0
    return (op.indirect.bound - 1) // op.indirect.per_tile
