# A decoded choreography. Every number in it is in range, and no affine value passes 2^60.
from libc.stdint cimport int16_t, int64_t

from derived.choreo_codes cimport ITEM_RANK, MAX_SITES
from derived.choreo_op cimport Op
from derived.choreo_tables cimport ChoreoTarget
from tessera._engine.base.abi cimport (
    TSR_BFLOAT16, TSR_FLOAT16, TSR_FLOAT32, TSR_MAX_RANK, tsr_dtype_size,
)
from tessera._engine.base.arena cimport Arena
from tessera._engine.choreo.abi cimport tsr_choreo_info, tsr_choreo_tensor
from tessera._engine.choreo.operands cimport Number


cdef enum:
    NOCS = 2
    CHANNELS = 4
    NOC_ALIGNMENT = 16  # of all but a read from DRAM
    BLOCK_END = -1  # the code after a block's last operation; it is not in the file

# A tile is kept track of in equal parts, as few as let each range of bytes be whole parts. Their
# count is a power of two, and 1 where the program has no such range.
cdef struct Tensor:
    tsr_choreo_tensor *info
    const char *source
    int64_t shape[TSR_MAX_RANK]
    int64_t rows, cols, tile_cols, tiles  # as one plane
    int parts, fill
    Number constant
    int64_t seed, low, high
    void *data

cdef struct Buffer:
    const char *name
    const char *source
    int dtype, pages, page_tiles, parts
    int root  # the buffer whose memory it uses
    int tensor  # that the host fills it from, or -1
    bint direct  # of a root: the host or an absolute operand writes its memory
    bint pinned  # its depth is part of its meaning
    int16_t rings[MAX_SITES]  # on each site, or -1

cdef struct Placed:  # a buffer on one site
    int buffer, site
    int local  # its number on that site
    int64_t first  # tile of the buffer's tensor

cdef struct Semaphore:
    const char *name
    const char *source
    int64_t initial

cdef struct BarrierGroup:
    const char *name
    int members

cdef struct Trip:
    const char *source
    int tensor
    int64_t element, low, high, bias, per

cdef struct Part:  # a block of operations, as one engine runs it
    Op *ops
    Part *next
    int64_t item[ITEM_RANK]

cdef struct EngineCode:  # all that one engine runs
    const char *name
    int kind, site, section
    Part *first
    Part *last

cdef struct Program:
    Arena arena
    tsr_choreo_info info
    char digest[65]
    ChoreoTarget target
    int version, tile, tile_bits
    bint posts  # some operation is posted
    Tensor *tensors
    Buffer *buffers
    Placed *rings
    Semaphore *semaphores
    BarrierGroup *groups
    Trip *trips
    const char **sections
    Op *ops
    EngineCode *scripts  # by site, then by first appearance
    int tensor_count, buffer_count, ring_count, semaphore_count, group_count, trip_count
    int section_count, op_count, script_count, node_count, read_count, longest_body


cdef inline bint is_float(int dtype) noexcept nogil:
    return dtype in (TSR_FLOAT16, TSR_BFLOAT16, TSR_FLOAT32)


cdef inline int64_t trip_count(const Trip *trip, int64_t value) noexcept nogil:
    return (value + trip.bias + trip.per - 1) // trip.per if value + trip.bias > 0 else 0


cdef inline bint reaches_self(const Op *op) noexcept nogil:
    """Whether the issuer's own site receives, if it is among the destinations."""
    return op.to.one_site or op.include_self


cdef inline int64_t tile_size(const Program *program, int dtype) noexcept nogil:
    return <int64_t>tsr_dtype_size(dtype) << 2 * program.tile_bits


cdef inline bint is_inside(const Program *p, const Tensor *tensor, int64_t part) noexcept nogil:
    """Whether the part has an element of the tensor, and not only the padding of a ragged edge."""
    if tensor.parts == 1:
        return True
    cdef int64_t tile = part // tensor.parts
    cdef int64_t element = part % tensor.parts * (p.tile * p.tile // tensor.parts)
    return (tile // tensor.tile_cols * p.tile + element // p.tile < tensor.rows
            and tile % tensor.tile_cols * p.tile + element % p.tile < tensor.cols)
