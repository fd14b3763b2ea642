# A loaded graph. Node i defines tensor i, and its operands are earlier nodes.
# After tsr_model_load has validated and certified it, nothing in it changes.
from libc.stdint cimport int32_t, int64_t, uint64_t

from tessera._engine.base.abi cimport TSR_MAX_RANK, tsr_port_info
from tessera._engine.base.checked cimport Range


cdef enum:  # docs/operators.md pins these codes
    OP_INPUT, OP_CONSTANT, OP_STATE, OP_CONV, OP_CONV_TRANSPOSE, OP_MATMUL, OP_RESCALE
    OP_ADD, OP_SUB, OP_MUL, OP_DIV, OP_MIN, OP_MAX, OP_BIT_AND, OP_BIT_OR, OP_BIT_XOR
    OP_SHIFT_LEFT, OP_EQUAL, OP_LESS, OP_SELECT, OP_ABS, OP_BIT_LENGTH, OP_CLAMP, OP_TABLE
    OP_POOL, OP_REDUCE, OP_RESIZE
    OP_RESHAPE, OP_TRANSPOSE, OP_SLICE, OP_PAD, OP_CONCAT, OP_GATHER
    OP_COUNT

cdef enum:
    FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_ARGMAX, FOLD_ARGMIN

cdef enum:
    RESIZE_NEAREST, RESIZE_BILINEAR

cdef enum:
    DTYPE_OPEN = 0  # VALUE-3; the certificate replaces it

# Views of Node.attrs, in the stored order. Index 0 is y and index 1 is x.
cdef struct Window:
    int64_t stride[2]
    int64_t dilation[2]
    int64_t pad[2][2]  # [axis][before, after]

cdef struct ConvAttrs:
    int64_t x_zero, w_zero, groups
    Window window

cdef struct MatmulAttrs:
    int64_t a_zero, b_zero

cdef struct RescaleAttrs:
    int64_t rounding, x_zero, y_zero, low, high

cdef struct PoolAttrs:
    int64_t kind, x_zero
    int64_t size[2]
    Window window

cdef struct ReduceAttrs:
    int64_t kind, axes

cdef struct ResizeAxis:
    int64_t unit, step, offset

cdef struct ResizeAttrs:
    int64_t mode, x_zero
    ResizeAxis axis[2]

cdef struct StateAttrs:
    int64_t low, high, next

cdef struct Node:
    const char *name
    int op
    int dtype
    int rank
    bint named
    int64_t shape[TSR_MAX_RANK]
    int64_t count  # of elements; the extents that are not 0 multiply to TSR_MAX_ELEMENTS at most
    int operand_count
    const int32_t *operands
    int attr_count
    const int64_t *attrs
    const void *data  # a constant's elements: aligned to their size, in the host's byte order
    int readers  # uses as an operand, an output or a state's next value
    int last_reader  # its own index if unread; Graph.node_count if it must outlive the step
    # The certificate
    Range range  # of every element
    Range partial  # the same with each partial sum, in any order
    int64_t channels  # 1, or the last extent; 0 for constants, which keep no per-channel ranges
    Range *ranges  # read them through channel_range

cdef struct Graph:
    int node_count, input_count, output_count, state_count
    Node *nodes
    tsr_port_info *inputs
    tsr_port_info *outputs
    int profile  # 32 or 64: claimed by the file, until the certificate replaces it
    uint64_t workspace  # likewise


cdef inline Node *operand(const Graph *graph, const Node *node, int index) noexcept nogil:
    return &graph.nodes[node.operands[index]]


cdef inline int64_t last_extent(const Node *node) noexcept nogil:
    return node.shape[node.rank - 1] if node.rank else 1


cdef inline bint is_source(const Node *node) noexcept nogil:
    return node.op <= OP_STATE


cdef extern size_t node_bytes(const Node *node) noexcept nogil

# The range of channel `channel` of the last axis, which broadcasts. A negative channel means all.
cdef extern Range channel_range(const Node *node, int64_t channel) noexcept nogil

# Element strides of `node` seen through `rank` axes: 0 where it broadcasts (VALUE-4).
cdef extern void broadcast_strides(const Node *node, int rank, int64_t *strides) noexcept nogil

# Steps `index` through `shape` in row-major order. False after the last position.
cdef extern bint next_index(int64_t *index, const int64_t *shape, int rank) noexcept nogil


cdef inline int64_t offset_of(
    const int64_t *index, const int64_t *strides, int rank
) noexcept nogil:
    cdef int64_t offset = 0
    cdef int axis
    for axis in range(rank):
        offset += index[axis] * strides[axis]
    return offset
