from libc.stdint cimport int16_t, int64_t, uint32_t

from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.host cimport pool_run
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FINISH_FLOAT, FINISH_FLOAT_SIGNED, Panel, Stretch, per_word, tiles_of,
)
from tessera._engine.ops.dense.layer cimport (
    Layer, Operand, Strip, column_count, inputs_for, pixel_bytes,
)
from tessera._engine.ops.plan.steps cimport Frame, worker_scratch


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *address)

cdef enum:
    FETCHED_AT_ONCE = 1024  # bytes
    THREAD_COST = 40000  # the least work, in Layer.cost, that repays another thread

cdef struct Job:
    const Layer *layer
    const Frame *frame
    int64_t rows, cells, strips  # of a part, at most
    int64_t row_bands, segments, groups  # parts along each of them

cdef struct Band:
    const char *image
    int64_t row, rows, cell, cells
    int64_t left, inside, right  # input pixels of a row: padding, the source's own, padding
    int64_t start  # the first of the source's own


cdef inline const char *matrix_of(
    const Operand *operand, const Frame *frame, int64_t index, int64_t count
) noexcept nogil:
    cdef const char *data = operand.copy if operand.copy else <char *>frame.data[operand.node]
    return data + index * count * operand.size


cdef void stage_rows(const Layer *layer, const Band *band, char *target) noexcept nogil:
    cdef int64_t pixel = pixel_bytes(layer), source_pixel = layer.channels * layer.source.size
    cdef int64_t row, first = band.row * layer.y.step + layer.y.first
    cdef int64_t end = first + inputs_for(&layer.y, band.rows)
    for row in range(first, end):
        if row < 0 or row >= layer.y.size:
            layer.kernels.fill(target, layer.pitch, layer.blank_word)
        else:
            if band.left:
                layer.kernels.fill(target, band.left * pixel, layer.blank_word)
            layer.kernels.convert(
                &layer.source.staging, target + band.left * pixel,
                band.image + (row * layer.x.size + band.start) * source_pixel,
                band.inside * layer.channels,
            )
            if band.right:
                layer.kernels.fill(
                    target + (band.left + band.inside) * pixel, band.right * pixel, layer.blank_word
                )
        target += layer.pitch


cdef void weave_rows(
    const Layer *layer, const Band *band, int64_t channel, char *target
) noexcept nogil:
    cdef int size = per_word(layer.source.staging.form), i
    cdef int64_t pixel = 4 * layer.slice, source_pixel = layer.channels * layer.source.size
    cdef const char *corner = band.image + band.start * source_pixel + channel * layer.source.size
    cdef const char *rows[4]
    cdef int64_t cell_row, _plane, row
    cdef Stretch stretch = Stretch(1, band.inside * layer.channels, 0, 0)
    if layer.slice < layer.channels:
        stretch = Stretch(
            band.inside, min(layer.slice, layer.channels - channel), source_pixel, pixel
        )
    for cell_row in range(band.row, band.row + band.rows):
        row = cell_row * layer.y.step + layer.y.first
        for _plane in range(layer.planes):
            for i in range(size):
                rows[i] = layer.blank_row
                if 0 <= row < layer.y.size:
                    rows[i] = corner + row * layer.x.size * source_pixel
                row += layer.gap
            if band.left:
                layer.kernels.fill(target, band.left * pixel, layer.blank_word)
            layer.kernels.weave(&layer.source.staging, target + band.left * pixel, rows, &stretch)
            if band.right:
                layer.kernels.fill(
                    target + (band.left + band.inside) * pixel, band.right * pixel, layer.blank_word
                )
            target += layer.pitch


cdef void run_strip(
    const Layer *layer, const Band *band, const Strip *strip, const Panel *panel, int64_t rows,
    const char *source, char *target,
) noexcept nogil:
    """`source` and `target` are those of the band's first cell."""
    cdef int64_t row, whole = min(band.cells, layer.x.out // layer.x.fold - band.cell)
    cdef Panel edge
    if band.cells == layer.x.cells:
        strip.run(panel, source, target, layer.spots, rows * whole)
    else:
        for row in range(rows):
            strip.run(panel, source + layer.edge_spots[row].source,
                      target + layer.edge_spots[row].target, layer.spots, whole)
    if whole == band.cells:
        return
    edge = panel[0]  # the last cell of each row has fewer pixels
    edge.columns = clamp(layer.x.out % layer.x.fold * layer.outputs - strip.first, 0, edge.columns)
    if edge.columns:
        source += whole * layer.x.step * pixel_bytes(layer)
        target += whole * column_count(layer) * layer.finish.size
        strip.run(&edge, source, target, layer.edge_spots, rows)


cdef const char *stage_band(
    const Layer *layer, Band *band, int64_t strip, char *scratch
) noexcept nogil:
    cdef int64_t first = band.cell * layer.x.step + layer.x.first
    cdef int64_t width = inputs_for(&layer.x, band.cells)
    if layer.in_place:
        first += (band.row * layer.y.step + layer.y.first) * layer.x.size
        return band.image + first * layer.channels * layer.source.size
    band.start, band.left = clamp(first, 0, layer.x.size), clamp(-first, 0, width)
    band.inside = min(width - band.left, layer.x.size - band.start)
    band.right = width - band.left - band.inside
    if layer.family == DEPTHWISE:
        weave_rows(layer, band, layer.strips[strip * layer.y.fold].first * (
            layer.slice < layer.channels
        ), scratch)
    else:
        stage_rows(layer, band, scratch)
    return scratch


cdef void fetch_next(const Layer *layer, const Strip *strip, Panel *panel) noexcept nogil:
    """Starts on the block that is read next, and leaves the rest of it to the tiles."""
    cdef const Strip *later = strip + 1
    if later == layer.strips + layer.strip_count * layer.y.fold:
        later = layer.following
    if later == NULL or later.block == NULL:
        return
    cdef int64_t done, head = min(later.block_bytes, FETCHED_AT_ONCE)
    for done in range(0, head, 64):
        prefetch(later.block + done)
    panel.ahead, panel.ahead_bytes = later.block + head, later.block_bytes - head


cdef void run_strips(
    const Job *job, const Band *band, int64_t image, int64_t first, const char *source
) noexcept nogil:
    cdef const Layer *layer = job.layer
    cdef int64_t index, phase, rows, pixel_size = layer.outputs * layer.finish.size
    cdef int64_t pixel = (image * layer.y.out + band.row * layer.y.fold) * layer.x.out
    cdef char *corner = <char *>job.frame.data[layer.result]
    cdef bint fetches = job.row_bands * job.segments <= 2 and band.rows * band.cells > 1
    cdef const Strip *strip
    cdef Panel panel
    corner += (pixel + band.cell * layer.x.fold) * pixel_size
    for index in range(first, min(first + job.strips, layer.strip_count)):
        for phase in range(layer.y.fold):
            strip = &layer.strips[index * layer.y.fold + phase]
            panel = strip.panel
            if fetches:
                fetch_next(layer, strip, &panel)
            if layer.right_count:
                panel.weights = job.frame.shared + 4 * strip.first * panel.words + (
                    layer.right_bytes * (layer.right.matrices[image] if layer.right.matrices else 0)
                )
            rows = band.rows - ((band.row + band.rows - 1) * layer.y.fold + phase >= layer.y.out)
            if rows:
                run_strip(
                    layer, band, strip, &panel, rows, source,
                    corner + phase * layer.x.out * pixel_size + strip.first * layer.finish.size,
                )


cdef void run_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Job *job = <const Job *>context
    cdef const Layer *layer = job.layer
    cdef Band band
    cdef int64_t first = part % job.groups * job.strips, image = part // job.groups
    band.cell, image = image % job.segments * job.cells, image // job.segments
    band.row, image = image % job.row_bands * job.rows, image // job.row_bands
    band.cells = min(job.cells, layer.x.cells - band.cell)
    band.rows = min(job.rows, layer.y.cells - band.row)
    band.image = matrix_of(
        &layer.source, job.frame, layer.source.matrices[image] if layer.source.matrices else image,
        layer.y.size * layer.x.size * layer.channels,
    )
    cdef char *scratch = <char *>worker_scratch(job.frame, worker)
    cdef const char *source = stage_band(layer, &band, first, scratch)
    cdef bint switches = (
        layer.kernels.round_down and layer.finish.kind in (FINISH_FLOAT, FINISH_FLOAT_SIGNED)
    )
    cdef uint32_t before = layer.kernels.round_down() if switches else 0
    run_strips(job, &band, image, first, source)
    if switches:
        layer.kernels.round_as_before(before)


cdef void pack_right(void *context, int64_t matrix, int _worker) noexcept nogil:
    """Weaving a matrix's rows gives its panels."""
    cdef const Job *job = <const Job *>context
    cdef const Layer *layer = job.layer
    cdef int size = per_word(layer.right.staging.form)
    cdef int64_t lane, pitch = layer.outputs * layer.right.size
    cdef const char *source = matrix_of(
        &layer.right, job.frame, matrix, layer.channels * layer.outputs
    )
    cdef char *target = job.frame.shared + matrix * layer.right_bytes
    cdef const char *rows[2]
    cdef const Strip *strip
    cdef Stretch stretch
    for strip in layer.strips[:layer.strip_count]:
        stretch = Stretch(layer.channels // size, strip.panel.columns, size * pitch,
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


cdef void cut_job(Job *job, int threads) noexcept nogil:
    """Cuts evenly, and more finely where that gives each thread the same number of parts."""
    cdef const Layer *layer = job.layer
    cdef int64_t row_bands = ceil_div(layer.y.cells, layer.band_rows), groups = 1
    cdef int64_t segments = ceil_div(layer.x.cells, layer.band_cells)
    cdef int tile = tiles_of(layer.kernels, layer.family, layer.source.staging.form)[
        layer.width - 1
    ].rows
    job.strips = layer.strip_count
    if layer.slice < layer.channels:
        job.strips = layer.slice // (layer.width * layer.kernels.lanes)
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
    job.cells = min(round_up(ceil_div(layer.x.cells, segments), tile), layer.band_cells)
    job.row_bands = ceil_div(layer.y.cells, job.rows)
    job.segments = ceil_div(layer.x.cells, job.cells)
    job.groups = ceil_div(layer.strip_count, job.strips)


cdef void dense_run(const void *context, const Frame *frame) noexcept nogil:
    cdef const Layer *layer = <const Layer *>context
    cdef int threads = clamp(layer.cost // THREAD_COST, 1, frame.threads)
    cdef Job job
    job.layer, job.frame = layer, frame
    cut_job(&job, threads)
    if layer.right_count:
        pool_run(threads, layer.right_count, pack_right, &job)
    pool_run(threads, layer.images * job.row_bands * job.segments * job.groups, run_part, &job)
