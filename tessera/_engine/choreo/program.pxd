# A decoded choreography. Every number in it is in range, and no affine value passes 2^60.
from libc.stdint cimport int16_t, int64_t

from tessera._engine.base.abi cimport TSR_FLOAT16, TSR_MAX_RANK
from tessera._engine.base.arena cimport Arena
from tessera._engine.choreo.abi cimport tsr_choreo_info, tsr_choreo_tensor


cdef enum:
    MAX_SITES = 130
    MAX_RINGS = 64  # on one site
    MAX_SEMAPHORES = 16
    ACCUMULATOR_TILES = 16
    NOCS = 2
    CHANNELS = 4
    ITEM_RANK = 4

cdef enum:  # the variables of an affine value
    VAR_X = 0
    VAR_Y = 1
    VAR_ITEM = 2
    VAR_LOOP = 6
    VAR_ROW = 14
    VAR_COL = 15
    VAR_K = 16
    VAR_COUNT = 17

cdef enum:
    READER, WRITER, COMPUTE

cdef enum:
    FILL_NONE, FILL_DATA, FILL_CONSTANT, FILL_IOTA, FILL_RANDOM

cdef enum:  # the numbers are those of the sealed file
    OP_LOOP, OP_END, OP_RESERVE, OP_PUSH, OP_WAIT, OP_POP, OP_FILL, OP_READ, OP_WRITE, OP_SEND
    OP_MULTICAST, OP_READ_BARRIER, OP_WRITE_BARRIER, OP_FLUSH, OP_ATOMIC_BARRIER, OP_SEM_SET
    OP_SEM_INC, OP_SEM_WAIT, OP_SEM_WAIT_MIN, OP_SEM_MULTICAST, OP_BARRIER, OP_ACQUIRE, OP_RELEASE
    OP_PACK, OP_COPY, OP_ADD, OP_BIAS, OP_MATMUL, OP_REQUANTIZE, OP_RELU, OP_GENERIC
    OP_LEAVE  # ends a block; not in the file

cdef enum:  # so are these
    NODE_CONSTANT, NODE_POSITION, NODE_LOAD, NODE_ADD, NODE_SUB, NODE_MUL, NODE_MIN, NODE_MAX
    NODE_DIV, NODE_SHIFT_LEFT, NODE_SHIFT_RIGHT, NODE_EQUAL, NODE_LESS, NODE_SELECT, NODE_ABS
    NODE_RELU, NODE_BOUNDED, NODE_AND, NODE_OR, NODE_XOR, NODE_BIT_LENGTH, NODE_DIVIDE, NODE_EXP
    NODE_LN, NODE_RECIPROCAL, NODE_RSQRT, NODE_SILU
    NODE_COUNT

cdef enum:
    FOLD_NONE, FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_ARGMAX, FOLD_ARGMIN

cdef union Cell:
    int64_t whole
    double real

cdef struct Number:
    Cell value
    bint floating

cdef struct Term:
    int64_t factor
    int variable

cdef struct Affine:
    int64_t base
    Term *terms
    int count

cdef struct Target:
    const char *name
    int width, height, rings
    int64_t memory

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

cdef struct Group:
    const char *name
    int members

cdef struct Trip:
    const char *source
    int tensor
    int64_t element, low, high, bias, per

cdef struct Tiles:  # rows x cols tiles, counted from a ring's front, or from its back if reserved
    Affine first
    int buffer  # -1 is the accumulator, or no operand
    int rows, cols, pitch
    bint reserved

cdef struct Indirect:
    Tiles index
    Affine element
    int64_t bound, per_tile, stride

cdef struct Map:
    Affine at  # without the three below
    int64_t row, col, k

cdef struct Node:
    int code
    int arguments[3]  # of a load: the gathered row and column, or -1
    int64_t parameter  # a rounding, a bound, or whether a load is flat
    Number constant
    Tiles tiles
    Map row, col  # a position uses `col`
    bint by_col, by_k  # what its value depends on

cdef struct Body:
    Node *nodes
    int count, first  # `first` numbers its nodes among the program's
    int64_t rows, cols, depth
    int row_fold, col_fold
    bint floating, integral_only, reads_accumulator
    int64_t identity  # equal for equal bodies

cdef struct Op:
    int code, section
    int subject  # a buffer, tensor, semaphore, group or trip, or a policy's type
    int second  # the semaphore that a multicast sets, or a read's number among the program's
    int noc, channel, depth
    bint flag  # include_self, half_sync, accumulate or transpose
    int64_t count  # pages, iterations, tiles or a shift
    Op *partner  # a loop's end, or an end's loop
    Tiles source, other, target
    Affine value  # a tile address, a semaphore's operand or an accumulator tile
    Affine corners[4]
    int64_t row_stride, col_stride
    Indirect *indirect
    Number constant
    Body *body
    const char *place

cdef struct Part:  # a block of operations, as one engine runs it
    Op *ops
    Part *next
    int64_t item[ITEM_RANK]

cdef struct Script:  # all that one engine runs
    const char *name
    int kind, site, section
    Part *first
    Part *last

cdef struct Program:
    Arena arena
    tsr_choreo_info info
    char digest[65]
    Target target
    int tile, tile_bits
    Tensor *tensors
    Buffer *buffers
    Placed *rings
    Semaphore *semaphores
    Group *groups
    Trip *trips
    const char **sections
    Op *ops
    Script *scripts  # by site, then by first appearance
    int tensor_count, buffer_count, ring_count, semaphore_count, group_count, trip_count
    int section_count, op_count, script_count, node_count, read_count, longest_body


cdef inline bint is_float(int dtype) noexcept nogil:
    return dtype >= TSR_FLOAT16


cdef inline int64_t value_of(const Affine *affine, const int64_t *variables) noexcept nogil:
    cdef int64_t value = affine.base
    cdef int i
    for i in range(affine.count):
        value += affine.terms[i].factor * variables[affine.terms[i].variable]
    return value


cdef inline int64_t trip_count(const Trip *trip, int64_t value) noexcept nogil:
    return (value + trip.bias + trip.per - 1) // trip.per if value + trip.bias > 0 else 0


cdef inline const char *kind_name(int kind) noexcept nogil:
    if kind == COMPUTE:
        return "compute"
    return "reader" if kind == READER else "writer"
