from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.host cimport pool_run
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.plan.steps cimport Frame, worker_scratch
from tessera._engine.ops.rows.linear_kernels cimport (
    PANEL_COLUMNS, STRIP_PANELS, Linear, LinearKernel, LinearPiece,
)
from tessera._engine.ops.rows.staging cimport place_of, read_staged, unstage


cdef enum:
    BAND_BYTES = 3 << 16  # a band's quantised rows stay in the second-level cache
    MOST_BAND_ROWS = 384
    LEAST_BAND_ROWS = 24  # with fewer for each thread, the threads share out panels instead
    CHANNELS_PER_PART = 2048  # of quantising
    THREAD_PRODUCTS = 200000  # the least that repay another thread
    STREAMED_ROWS = 4  # fetching a weight takes as long as its products with this many rows

# A layer's panels come in groups, one for each thread that shares a band. A group's strip i has its
# panels i, i + strips, and so on.
cdef struct Cut:
    int64_t panels, group_panels, strips

cdef struct Round:
    const Products *products
    const Frame *frame
    const LinearKernel *kernel
    const char *x
    int64_t first, rows
    int64_t part_rows  # of quantising
    int64_t bands, groups
    int64_t strips  # of a group, in all layers together
    Cut cuts[MOST_LAYERS]


cdef void quantize_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Round *it = <const Round *>context
    cdef const Linear *linear = &it.products.layers[0]
    cdef int64_t row
    if must_stop(it.frame.stop):
        return
    for row in range(part * it.part_rows, min((part + 1) * it.part_rows, it.rows)):
        it.kernel.quantize(linear, it.x + (it.first + row) * linear.width * linear.x_size,
                           it.frame.shared + row * linear.pitch,
                           <int32_t *>worker_scratch(it.frame, worker))


cdef void multiply_part(void *context, int64_t part, int worker) noexcept nogil:
    cdef const Round *it = <const Round *>context
    cdef int64_t strip = part % it.strips, group = part // it.strips % it.groups
    cdef int64_t band = part // it.strips // it.groups, row = band * it.rows // it.bands
    cdef int layer = 0
    while strip >= it.cuts[layer].strips:
        strip -= it.cuts[layer].strips
        layer += 1
    cdef const Linear *linear = &it.products.layers[layer]
    cdef Cut cut = it.cuts[layer]
    cdef int64_t end = min((group + 1) * cut.group_panels, cut.panels)
    cdef LinearPiece piece
    piece.strip.panel, piece.strip.spread = group * cut.group_panels + strip, cut.strips
    if piece.strip.panel >= end or must_stop(it.frame.stop):
        return
    piece.strip.panels = ceil_div(end - piece.strip.panel, cut.strips)
    piece.quantized = it.frame.shared + row * linear.pitch
    piece.y = <char *>place_of(it.frame, &it.products.results[layer])
    piece.y += (it.first + row) * linear.outputs * linear.y_size
    piece.rows, piece.kept = (band + 1) * it.rows // it.bands - row, NULL
    if it.products.keeps and it.rows > it.products.kernel.tile_rows:
        piece.kept = <char *>worker_scratch(it.frame, worker)
    it.kernel.multiply(linear, &piece)


cdef void cut_round(Round *it, int threads, int64_t outputs) noexcept nogil:
    """Gives each thread the same number of parts, as far as that can be done. Of several bands,
    each has at least half of LEAST_BAND_ROWS, which is more than any tile."""
    cdef int64_t width = it.products.layers[0].width
    cdef int64_t most = BAND_BYTES // (width * max(it.kernel.kept_size, 1))
    cdef Cut *cut
    cdef int layer
    it.bands = ceil_div(it.rows, clamp(most, LEAST_BAND_ROWS, MOST_BAND_ROWS))
    it.groups, it.strips = 1, 0
    if it.rows >= threads * LEAST_BAND_ROWS:
        it.bands = round_up(it.bands, threads)
    else:
        it.groups = min(threads, ceil_div(outputs, STRIP_PANELS * PANEL_COLUMNS))
    it.part_rows = ceil_div(CHANNELS_PER_PART, width)
    for layer in range(it.products.count):
        cut = &it.cuts[layer]
        cut.panels = ceil_div(it.products.layers[layer].outputs, PANEL_COLUMNS)
        cut.group_panels = ceil_div(cut.panels, it.groups)
        cut.strips = ceil_div(cut.group_panels, STRIP_PANELS)
        it.strips += cut.strips


cdef void run_round(Round *it) noexcept nogil:
    cdef const Products *products = it.products
    cdef int64_t outputs = 0
    cdef int layer
    for layer in range(products.count):
        outputs += products.layers[layer].outputs
    cdef int64_t work = max(it.rows, STREAMED_ROWS) * products.layers[0].width * outputs
    cdef int threads = clamp(work // THREAD_PRODUCTS, 1, it.frame.threads)
    it.kernel = products.kernel if it.rows > products.kernel.tile_rows else products.few_rows
    cut_round(it, threads, outputs)
    pool_run(it.frame.threads, ceil_div(it.rows, it.part_rows), quantize_part, it)
    pool_run(threads, it.bands * it.groups * it.strips, multiply_part, it)


cdef void run_products(const void *context, const Frame *frame) noexcept nogil:
    cdef const Products *products = <const Products *>context
    if not products.count:
        return
    cdef int64_t rows = frame.graph.nodes[products.x.node].count // products.layers[0].width
    cdef Round it
    cdef int layer
    it.products, it.frame, it.first = products, frame, 0
    it.x = <const char *>read_staged(frame, &products.x)
    while it.first < rows and not must_stop(frame.stop):
        it.rows = min(rows - it.first, products.round_rows)
        run_round(&it)
        it.first += it.rows
    for layer in range(products.count):
        unstage(frame, &products.results[layer])
