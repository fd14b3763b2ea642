# A decoded choreography. Every number in it is in range, and no affine value passes 2^60.
from libc.stdint cimport int16_t, int64_t

from derived.choreo_codes cimport ITEM_RANK, MAX_SITES
from derived.choreo_op cimport Op
from derived.choreo_tables cimport ChoreoTarget
from tessera._engine.base.abi cimport TSR_BFLOAT16, TSR_FLOAT16, TSR_FLOAT32, TSR_MAX_RANK
from tessera._engine.base.arena cimport Arena
from tessera._engine.choreo.abi cimport tsr_choreo_info, tsr_choreo_tensor
from tessera._engine.choreo.operands cimport Number


cdef enum:
    NOCS = 2
    CHANNELS = 4
    BLOCK_END = -1  # the code after a block's last operation; it is not in the file

cdef struct Tensor:
    tsr_choreo_tensor *info
    const char *source
    int64_t shape[TSR_MAX_RANK]
    int64_t rows, cols, tile_cols, tiles  # as one plane
    int fill
    Number constant
    int64_t seed, low, high
    void *data

cdef struct Buffer:
    const char *name
    const char *source
    int dtype, pages, page_tiles
    int root  # the buffer whose memory it uses
    int16_t rings[MAX_SITES]  # on each site, or -1

cdef struct Placed:  # a buffer on one site
    int buffer, site
    int local  # its number on that site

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
    int tile, tile_bits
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
