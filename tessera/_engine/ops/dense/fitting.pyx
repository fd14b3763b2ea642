from libc.stdint cimport int64_t

from derived.operators cimport OP_MATMUL
from tessera._engine.base.checked cimport ceil_div
from tessera._engine.ops.dense.kernels cimport Spot
from tessera._engine.ops.dense.layer cimport LayerAxis, column_count
from tessera._engine.ops.dense.layout cimport dense_list_spots
from tessera._engine.ops.graph cimport Graph, Node, last_extent, operand


cdef void fit_axis(LayerAxis *axis, int64_t size, int64_t out) noexcept nogil:
    axis.size, axis.out, axis.cells = size, out, ceil_div(out, axis.fold)


cdef void fit_conv(Layer *layer, const Node *source, const Node *sums) noexcept nogil:
    cdef LayerAxis *down = &layer.x if layer.turned else &layer.y
    cdef LayerAxis *across = &layer.y if layer.turned else &layer.x
    if layer.flat:
        fit_axis(across, sums.count // layer.outputs, sums.count // layer.outputs)
        return
    layer.images = sums.shape[0]
    fit_axis(down, source.shape[1], sums.shape[1])
    fit_axis(across, source.shape[2], sums.shape[2])


cdef void fit_matmul(Layer *layer, const Node *right, const Node *sums) noexcept nogil:
    if layer.right_count:
        layer.channels = layer.slice = right.shape[right.rank - 2]
        layer.outputs = last_extent(sums)
        layer.right_count = right.count // (layer.channels * layer.outputs)
        layer.strip_count = ceil_div(column_count(layer), layer.width * layer.kernels.lanes)
    cdef int64_t rows = sums.count // layer.outputs
    if not layer.flat:
        layer.images, rows = rows // sums.shape[sums.rank - 2], sums.shape[sums.rank - 2]
    fit_axis(&layer.x, rows, rows)


cdef void dense_fit(Layer *layer, const Frame *frame) noexcept nogil:
    cdef const Graph *graph = frame.graph
    cdef const Node *source = &graph.nodes[layer.source.node]
    cdef const Node *sums = &graph.nodes[layer.sums]
    cdef const Node *weights = operand(graph, sums, 1)
    if sums.op == OP_MATMUL:
        fit_matmul(layer, weights, sums)
    else:
        fit_conv(layer, source, sums)
    layer.cost = <int64_t>(layer.cost * (<double>sums.count * layer.channels / layer.terms))
    layer.weights_dominate = weights.count > source.count + sums.count
    if layer.open_spots:
        layer.edge_spots = <Spot *>frame.shared
        layer.spots = layer.edge_spots + layer.band_rows
        dense_list_spots(layer)
