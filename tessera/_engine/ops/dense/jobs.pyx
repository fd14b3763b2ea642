from libc.stdint cimport int16_t, int64_t

from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.host cimport pool_run
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.dense.bands cimport dense_run_band
from tessera._engine.ops.dense.fitting cimport dense_fit
from tessera._engine.ops.dense.kernels cimport DEPTHWISE, WovenRuns, per_word, tiles_of
from tessera._engine.ops.dense.layer cimport (
    Band, Layer, Strip, packed_bytes, strip_columns, strips_in_slice,
)
from tessera._engine.ops.graph cimport Graph, Node
from tessera._engine.ops.plan.steps cimport Frame, worker_scratch


cdef struct LayerJob:
    const Layer *layer
    const Frame *frame
    int64_t rows, cells, strips  # of a part, at most
    int64_t row_bands, segments, groups  # parts along each of them


cdef int64_t matrix_for(const Graph *graph, int sums, int side, int64_t image) noexcept nogil:
    """MATMUL-2: the matrix of an operand that this matrix of the result takes."""
    cdef const Node *result = &graph.nodes[sums]
    cdef const Node *tensor = &graph.nodes[side]
    cdef int64_t matrix = 0, stride = 1, size
    cdef int back
    for back in range(3, tensor.rank + 1):
        size = result.shape[result.rank - back]
        if tensor.shape[tensor.rank - back] != 1:
            matrix, stride = matrix + image % size * stride, stride * size
        image //= size
    return matrix


cdef void run_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const LayerJob *job = <const LayerJob *>context
    cdef const Layer *layer = job.layer
    cdef int64_t rows = job.rows * layer.y.fold, image = part // job.groups
    cdef Band band
    if must_stop(job.frame.stop):
        return
    band.strip, band.strips = part % job.groups * job.strips, job.strips
    band.cell, image = image % job.segments * job.cells, image // job.segments
    band.row, image = image % job.row_bands * rows, image // job.row_bands
    band.cells = min(job.cells, layer.x.cells - band.cell)
    band.rows = min(rows, layer.y.out - band.row)
    band.low, band.high, band.right, band.stop = 0, layer.y.size, NULL, job.frame.stop
    band.fetches = job.row_bands * job.segments <= 2 and band.rows * band.cells > 1
    cdef int64_t left = image, right = 0
    if layer.right_count and not layer.flat:
        left = matrix_for(job.frame.graph, layer.sums, layer.source.node, image)
        right = matrix_for(job.frame.graph, layer.sums, layer.right.node, image)
    band.image = matrix_of(
        &layer.source, job.frame, left, layer.y.size * layer.x.size * layer.channels
    )
    band.result = <char *>job.frame.data[layer.result] + (
        image * layer.y.out * layer.x.out * layer.outputs * layer.finish.size
    )
    if layer.right_count:
        band.right = job.frame.shared + layer.right_offset + right * packed_bytes(layer)
    dense_run_band(layer, &band, <char *>worker_scratch(job.frame, worker))


cdef void pack_right(void *context, int64_t matrix, int _worker) noexcept nogil:
    """Weaving a matrix's rows gives its panels."""
    cdef const LayerJob *job = <const LayerJob *>context
    cdef const Layer *layer = job.layer
    cdef int size = per_word(layer.right.staging.form)
    cdef int64_t lane, pitch = layer.outputs * layer.right.size
    cdef const char *source = matrix_of(
        &layer.right, job.frame, matrix, layer.channels * layer.outputs
    )
    cdef char *target = job.frame.shared + layer.right_offset + matrix * packed_bytes(layer)
    cdef const char *rows[2]
    cdef const Strip *strip
    cdef WovenRuns stretch
    for strip in layer.strips[:layer.strip_count]:
        stretch = WovenRuns(layer.channels // size, strip_columns(layer, strip), size * pitch,
                            4 * round_up(strip.panel.columns, layer.kernels.lanes))
        rows[0] = source + strip.first * layer.right.size
        rows[1] = rows[0] + pitch
        layer.kernels.weave(&layer.right.staging, target, rows, &stretch)
        target += stretch.runs * stretch.target_step
        if layer.channels % size:  # the last row has no partner
            rows[0] = rows[1] = rows[0] + (layer.channels - 1) * pitch
            stretch.runs = 1
            layer.kernels.weave(&layer.right.staging, target, rows, &stretch)
            for lane in range(strip.panel.columns):
                (<int16_t *>target)[2 * lane + 1] = 0
            target += stretch.target_step


cdef int64_t dense_cut_cells(const Layer *layer, int64_t cells, int64_t parts) noexcept nogil:
    cdef int form = layer.source.staging.form
    cdef int tile = tiles_of(layer.kernels, layer.family, form)[layer.width - 1].rows
    if layer.winograd:
        tile = layer.kernels.winograd.rows
    return min(round_up(ceil_div(cells, parts), tile), layer.band_cells)


cdef void cut_job(LayerJob *job, int threads) noexcept nogil:
    """Cuts evenly, and more finely where that gives each thread the same number of parts."""
    cdef const Layer *layer = job.layer
    cdef int64_t row_bands = ceil_div(layer.y.cells, layer.band_rows), groups = 1
    cdef int64_t segments = ceil_div(layer.x.cells, layer.band_cells)
    job.strips = strips_in_slice(layer)
    if threads > 1 and layer.images < 4 * threads:
        if layer.slice < layer.channels:
            groups = ceil_div(layer.strip_count, job.strips)
        elif layer.weights_dominate and layer.family != DEPTHWISE:
            groups = min(ceil_div(threads, row_bands * segments), layer.strip_count)
            job.strips = ceil_div(layer.strip_count, groups)
        if groups < threads and layer.y.cells > 1:
            row_bands = round_up(row_bands, ceil_div(threads, groups))
        elif groups < threads:
            segments = round_up(segments, ceil_div(threads, groups))
    job.rows = ceil_div(layer.y.cells, row_bands)
    job.cells = dense_cut_cells(layer, layer.x.cells, segments)
    job.row_bands = ceil_div(layer.y.cells, job.rows)
    job.segments = ceil_div(layer.x.cells, job.cells)
    job.groups = ceil_div(layer.strip_count, job.strips)


cdef void dense_run(const void *context, const Frame *frame) noexcept nogil:
    cdef const Layer *layer = <const Layer *>context
    cdef Layer fitted
    if layer.open:
        fitted = layer[0]
        dense_fit(&fitted, frame)
        layer = &fitted
    cdef int threads = clamp(layer.cost // THREAD_COST, 1, frame.threads)
    cdef LayerJob job
    job.layer, job.frame = layer, frame
    cut_job(&job, threads)
    if layer.right_count:
        pool_run(threads, layer.right_count, pack_right, &job)
    pool_run(threads, layer.images * job.row_bands * job.segments * job.groups, run_part, &job)
