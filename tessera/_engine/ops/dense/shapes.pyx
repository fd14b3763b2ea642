from libc.stdint cimport int64_t
from libc.string cimport memset

from derived.operators cimport OP_CONSTANT, OP_CONV, OP_CONV_TRANSPOSE, ConvAttrs, MatmulAttrs
from tessera._engine.ops.dense.kernels cimport DEPTHWISE
from tessera._engine.ops.dense.layer cimport Layer, LayerAxis, Picture, Problem
from tessera._engine.ops.extents cimport has_open_channels
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.window cimport is_padded


cdef LayerAxis line(int64_t size) noexcept nogil:
    cdef LayerAxis axis
    memset(&axis, 0, sizeof(axis))
    axis.size = axis.out = size
    axis.taps = axis.stride = axis.dilation = 1
    return axis


cdef bint is_line(const LayerAxis *axis) noexcept nogil:
    """Each output reads the input at its own place, and nothing else."""
    return axis.taps == 1 and axis.stride == 1 and axis.before == 0 and axis.out == axis.size


cdef bint dense_can_absorb(const Graph *graph, const Node *pad, const Node *conv) noexcept nogil:
    if conv.op != OP_CONV or operand(graph, conv, 0) != pad:
        return False
    cdef const Node *inner = operand(graph, pad, 0)
    cdef const ConvAttrs *attrs = &conv.attrs.conv
    return (inner.count != 0 and inner.shape[0] == pad.shape[0] and inner.shape[3] == pad.shape[3]
            and inner.products[0] == pad.products[0] and inner.products[3] == 0
            and (pad.attrs.pad.value == attrs.x_zero or not is_padded(&attrs.window)))


cdef void dense_describe_conv(const Graph *graph, Problem *problem, const Node *pad) noexcept nogil:
    cdef const Node *conv = problem.sums
    cdef const ConvAttrs *attrs = &conv.attrs.conv
    cdef Layer *layer = problem.layer
    cdef LayerAxis *axis
    cdef int i
    problem.source = operand(graph, pad if pad else conv, 0)
    problem.groups, problem.x_zero, problem.w_zero = attrs.groups, attrs.x_zero, attrs.w_zero
    problem.padded = pad != NULL or conv.op == OP_CONV_TRANSPOSE or is_padded(&attrs.window)
    problem.blank = pad.attrs.pad.value if pad else attrs.x_zero
    layer.images, layer.outputs = conv.shape[0], conv.shape[3]
    layer.channels = problem.source.shape[3]
    problem.channel_stride, problem.output_stride = 1, problem.weights.count // layer.outputs
    for i in range(2):
        axis = &layer.x if i else &layer.y
        axis.size, axis.out = problem.source.shape[1 + i], conv.shape[1 + i]
        axis.taps, axis.transposed = problem.weights.shape[1 + i], conv.op == OP_CONV_TRANSPOSE
        axis.stride = attrs.window.stride[i] if axis.transposed or axis.out > 1 else 1
        axis.dilation = attrs.window.dilation[i] if axis.taps > 1 else 1
        axis.before = attrs.window.pad[i].before + (pad.attrs.pad.before[1 + i] if pad else 0)
        axis.weight_stride = problem.weights.shape[3] * (1 if i else problem.weights.shape[2])
    cdef const Node *source = problem.source
    cdef bint open_width = source.products[2] or conv.products[2]
    layer.open_sides = open_width or source.products[1] or conv.products[1]
    layer.flat = is_line(&layer.y) and is_line(&layer.x) and (
        source.products[1] == conv.products[1] and source.products[2] == conv.products[2]
    )
    if conv.op == OP_CONV and layer.y.out > 1 and layer.x.out > 1 and not layer.open_sides:
        layer.picture = Picture(layer.images, layer.y.out, layer.x.out, layer.flat)
    if layer.flat:
        layer.images, layer.y, layer.x = 1, line(1), line(conv.count // layer.outputs)
        layer.open_sides = layer.open
    layer.open_spots = open_width and layer.y.out > 1


cdef void dense_describe_matmul(const Graph *graph, Problem *problem) noexcept nogil:
    cdef const Node *result = problem.sums
    cdef const MatmulAttrs *attrs = &result.attrs.matmul
    cdef Layer *layer = problem.layer
    problem.source = operand(graph, result, 0)
    problem.groups, problem.x_zero, problem.w_zero = 1, attrs.a_zero, attrs.b_zero
    layer.channels = problem.source.shape[problem.source.rank - 1]
    layer.outputs = result.shape[result.rank - 1]
    problem.channel_stride, problem.output_stride = layer.outputs, 1
    cdef int64_t matrices = problem.weights.count // (layer.channels * layer.outputs)
    cdef int64_t rows = result.count // layer.outputs
    problem.computed = matrices > 1 or problem.weights.op != OP_CONSTANT
    layer.right_count = matrices if problem.computed else 0
    layer.images = 1 if matrices == 1 else rows // result.shape[result.rank - 2]
    layer.y, layer.x = line(1), line(rows // layer.images)
    layer.flat, layer.open_sides = matrices == 1, layer.open
    layer.open_spots = has_open_channels(problem.source) or has_open_channels(result)


cdef void dense_orient(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef bint woven = layer.family == DEPTHWISE
    cdef const LayerAxis *across = &layer.y if woven else &layer.x
    if is_line(across) and across.size == 1 and (not woven or layer.x.taps > 1):
        layer.y, layer.x, layer.turned = layer.x, layer.y, True
