from libc.stdint cimport int64_t, uint32_t

from tessera._engine.base.checked cimport ceil_div, clamp
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FINISH_FLOAT, FINISH_FLOAT_SIGNED, Panel, Spot, WovenRuns, per_word,
)
from tessera._engine.ops.dense.layer cimport (
    Layer, Strip, column_count, inputs_for, packed_words, phases, pixel_bytes, strip_columns,
)
from tessera._engine.ops.dense.winograd cimport dense_spread_band, dense_winograd_bytes


cdef extern from * nogil:
    void prefetch "__builtin_prefetch"(const void *address)

cdef enum:
    FETCHED_AT_ONCE = 1024  # bytes

cdef struct BandWindow:  # what a band reads
    int64_t top, cell_rows
    int64_t left, inside, right  # pixels of a row: padding, the source's own, padding
    int64_t start  # the first of the source's own


cdef void stage_rows(
    const Layer *layer, const Band *band, const BandWindow *window, char *target
) noexcept nogil:
    cdef int64_t pixel = pixel_bytes(layer), source_pixel = layer.channels * layer.source.size
    cdef int64_t after = (window.left + window.inside) * pixel
    cdef int64_t row
    for row in range(window.top, window.top + inputs_for(&layer.y, window.cell_rows)):
        if row < band.low or row >= band.high:
            layer.kernels.fill(target, layer.pitch, layer.blank_word)
        else:
            if window.left:
                layer.kernels.fill(target, window.left * pixel, layer.blank_word)
            layer.kernels.convert(
                &layer.source.staging, target + window.left * pixel,
                band.image + (row * layer.x.size + window.start) * source_pixel,
                window.inside * layer.channels,
            )
            if window.right:
                layer.kernels.fill(target + after, window.right * pixel, layer.blank_word)
        target += layer.pitch


cdef void weave_rows(
    const Layer *layer, const Band *band, const BandWindow *window, char *target
) noexcept nogil:
    cdef int size = per_word(layer.source.staging.form), i
    cdef int64_t pixel = 4 * layer.slice, source_pixel = layer.channels * layer.source.size
    cdef int64_t after = (window.left + window.inside) * pixel
    cdef const char *corner = band.image + window.start * source_pixel
    cdef const char *rows[4]
    cdef int64_t cell_row, _plane, row, channel
    cdef WovenRuns stretch = WovenRuns(1, window.inside * layer.channels, 0, 0)
    if layer.slice < layer.channels:
        channel = layer.strips[band.strip * layer.y.fold].first
        corner += channel * layer.source.size
        stretch = WovenRuns(
            window.inside, min(layer.slice, layer.channels - channel), source_pixel, pixel
        )
    for cell_row in range(window.cell_rows):
        row = window.top + cell_row * layer.y.step
        for _plane in range(layer.planes):
            for i in range(size):
                rows[i] = layer.blank_row
                if band.low <= row < band.high:
                    rows[i] = corner + row * layer.x.size * source_pixel
                row += layer.gap
            if window.left:
                layer.kernels.fill(target, window.left * pixel, layer.blank_word)
            layer.kernels.weave(&layer.source.staging, target + window.left * pixel, rows, &stretch)
            if window.right:
                layer.kernels.fill(target + after, window.right * pixel, layer.blank_word)
            target += layer.pitch


cdef const char *stage_band(const Layer *layer, const Band *band, char *scratch) noexcept nogil:
    cdef int64_t first = band.cell * layer.x.step + layer.x.first
    cdef int64_t width = inputs_for(&layer.x, band.cells)
    cdef BandWindow window
    window.top = band.row * layer.y.step // layer.y.fold + layer.y.first
    if layer.in_place:
        return band.image + (window.top * layer.x.size + first) * layer.channels * layer.source.size
    window.cell_rows = ceil_div(band.rows, layer.y.fold)
    window.start, window.left = clamp(first, 0, layer.x.size), clamp(-first, 0, width)
    window.inside = min(width - window.left, layer.x.size - window.start)
    window.right = width - window.left - window.inside
    if layer.family == DEPTHWISE:
        weave_rows(layer, band, &window, scratch)
    else:
        stage_rows(layer, band, &window, scratch)
    return scratch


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


cdef void fetch_next(const Layer *layer, const Strip *strip, Panel *panel) noexcept nogil:
    """Starts on the block that is read next, and leaves the rest of it to the tiles."""
    cdef const Strip *later = strip + 1
    if later == layer.strips + layer.strip_count * phases(layer):
        later = layer.following
    if later == NULL or later.block == NULL:
        return
    cdef int64_t done, head = min(later.block_bytes, FETCHED_AT_ONCE)
    for done in range(0, head, 64):
        prefetch(later.block + done)
    panel.ahead, panel.ahead_bytes = later.block + head, later.block_bytes - head


cdef char *corner_of(const Layer *layer, const Band *band) noexcept nogil:
    cdef int64_t pixels = band.row * layer.x.out + band.cell * layer.x.fold
    return band.result + pixels * layer.outputs * layer.finish.size


cdef void run_winograd(const Layer *layer, const Band *band, char *scratch) noexcept nogil:
    cdef const char *staged = stage_band(layer, band, scratch + dense_winograd_bytes(layer))
    cdef const Spot *spots = dense_spread_band(layer, band, staged, scratch)
    cdef const Strip *strip
    cdef Panel panel
    for strip in layer.strips[band.strip:min(band.strip + band.strips, layer.strip_count)]:
        if must_stop(band.stop):
            return
        panel = strip.panel
        fetch_next(layer, strip, &panel)
        strip.run(&panel, scratch, corner_of(layer, band) + strip.first * layer.finish.size, spots,
                  ceil_div(band.rows, 2) * band.cells)


cdef void run_strips(const Layer *layer, const Band *band, const char *source) noexcept nogil:
    cdef int64_t index, phase, rows, pixel = layer.outputs * layer.finish.size
    cdef char *corner = corner_of(layer, band)
    cdef int64_t whole = band.rows // layer.y.fold, rest = band.rows % layer.y.fold
    cdef const Strip *strip
    cdef Panel panel
    for index in range(band.strip, min(band.strip + band.strips, layer.strip_count)):
        if must_stop(band.stop):
            return
        for phase in range(min(layer.y.fold, band.rows)):
            strip = &layer.strips[index * layer.y.fold + phase]
            rows = whole + 1 if phase < rest else whole
            panel = strip.panel
            if band.fetches:
                fetch_next(layer, strip, &panel)
            if band.right:
                panel.words, panel.columns = packed_words(layer), strip_columns(layer, strip)
                panel.weights = band.right + 4 * strip.first * panel.words
            run_strip(layer, band, strip, &panel, rows, source,
                      corner + phase * layer.x.out * pixel + strip.first * layer.finish.size)


cdef void dense_run_band(const Layer *layer, const Band *band, char *scratch) noexcept nogil:
    cdef bint switches = (
        layer.kernels.round_down and layer.finish.kind in (FINISH_FLOAT, FINISH_FLOAT_SIGNED)
    )
    cdef uint32_t before = layer.kernels.round_down() if switches else 0
    if layer.winograd:
        run_winograd(layer, band, scratch)
    else:
        run_strips(layer, band, stage_band(layer, band, scratch))
    if switches:
        layer.kernels.round_as_before(before)
