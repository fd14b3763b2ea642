from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.stdio cimport snprintf
from libc.string cimport memmove, memset, strlen

from tessera._engine.base.abi cimport TSR_MAX_THREADS
from tessera._engine.base.arena cimport ALIGNMENT, arena_take
from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.base.host cimport pool_run, usable_cpus
from tessera._engine.base.stop cimport must_stop
from tessera._engine.ops.dense.bands cimport dense_run_band
from tessera._engine.ops.dense.jobs cimport THREAD_COST, dense_cut_cells, dense_run, matrix_of
from tessera._engine.ops.dense.layer cimport Band, Layer, strips_in_slice
from tessera._engine.ops.plan.steps cimport (
    SLACK, Frame, PlanStep, Planner, add_step, new_step, open_step, worker_scratch,
)


cdef enum:
    MAX_LINKS = 4
    HELD_BYTES = 192 << 10  # between the layers, so that they stay in the second-level cache
    MAX_HELD_BYTES = 1 << 20  # where even two rows take more
    MAX_OVERLAP = 4  # rows that neighbouring chunks both need
    ROWS_A_THREAD = 4  # with fewer, computing the overlap twice costs more than the chain saves
    MOST_THREADS = 8  # that a chain must have rows for

cdef struct LayerChain:
    int count
    const Layer *layers[MAX_LINKS]
    int64_t rows  # of the result in a chunk, at most
    uint64_t starts[MAX_LINKS]  # in scratch: of each layer's rows, and last of the staging
    uint64_t staging_bytes
    int64_t cost

cdef struct Rows:
    int64_t low, high

cdef struct Held:  # what a worker's scratch holds, from its last chunk
    int64_t image
    Rows rows[MAX_LINKS]
    char apart[2 * ALIGNMENT]  # from the next worker's

cdef struct ChainJob:
    const LayerChain *chain
    const Frame *frame
    int64_t chunks  # of an image
    Held held[TSR_MAX_THREADS]


cdef int64_t window_rows(const Layer *layer) noexcept nogil:
    return (layer.y.taps - 1) * layer.y.dilation + 1


cdef int64_t row_bytes(const Layer *layer) noexcept nogil:
    return layer.picture.width * layer.outputs * layer.finish.size


cdef int64_t source_rows(const Layer *layer) noexcept nogil:
    return layer.picture.height if layer.picture.flat else layer.y.size


cdef int64_t source_row_bytes(const Layer *layer) noexcept nogil:
    cdef int64_t width = layer.picture.width if layer.picture.flat else layer.x.size
    return width * layer.channels * layer.source.size


cdef Rows rows_read(const Layer *layer, Rows made) noexcept nogil:
    cdef int64_t low = made.low * layer.y.stride - layer.y.before
    cdef int64_t high = (made.high - 1) * layer.y.stride - layer.y.before + window_rows(layer)
    low = clamp(low, 0, source_rows(layer))
    return Rows(low, clamp(high, low, source_rows(layer)) if made.high > made.low else low)


cdef inline char *rows_before(const char *data, int64_t size) noexcept nogil:
    return <char *>(<uintptr_t>data - <uintptr_t>size)


cdef void run_rows(const Layer *layer, Band band, Rows made, char *scratch) noexcept nogil:
    """`band` holds the source and the result. A flat layer sees these rows as all of its line."""
    cdef int64_t cells = layer.x.cells
    if layer.picture.flat:
        band.image += made.low * source_row_bytes(layer)
        band.result += made.low * row_bytes(layer)
        cells = (made.high - made.low) * layer.picture.width // layer.x.fold
        band.low, band.high, made = 0, 1, Rows(0, 1)
    cdef int64_t cell_rows = ceil_div(made.high - made.low, layer.y.fold)
    cdef int64_t rows = ceil_div(cell_rows, ceil_div(cell_rows, layer.band_rows)) * layer.y.fold
    cdef int64_t width = dense_cut_cells(layer, cells, ceil_div(cells, layer.band_cells))
    band.row, band.strips = made.low, strips_in_slice(layer)
    while band.row < made.high:
        band.rows, band.cell = min(rows, made.high - band.row), 0
        while band.cell < cells:
            band.cells, band.strip = min(width, cells - band.cell), 0
            while band.strip < layer.strip_count:
                dense_run_band(layer, &band, scratch)
                band.strip += band.strips
            band.cell, band.fetches = band.cell + width, False
        band.row += rows


cdef int64_t keep_overlap(Rows *held, Rows wanted, char *data, int64_t size) noexcept nogil:
    """Moves the rows that are wanted again to the front. Returns the first that is missing."""
    cdef int64_t missing = wanted.low
    if held.low <= wanted.low < held.high:
        missing = min(held.high, wanted.high)
        memmove(data, data + (wanted.low - held.low) * size, (missing - wanted.low) * size)
    held[0] = wanted
    return missing


cdef void run_chunk(void *context, int64_t part, int worker) noexcept nogil:
    cdef ChainJob *job = <ChainJob *>context
    cdef const LayerChain *chain = job.chain
    cdef Held *held = &job.held[worker]
    cdef char *scratch = <char *>worker_scratch(job.frame, worker)
    cdef int link, last = chain.count - 1
    cdef const Layer *layer = chain.layers[last]
    cdef int64_t image = part // job.chunks, chunk = part % job.chunks
    cdef int64_t height = layer.picture.height
    cdef Rows made[MAX_LINKS]
    cdef Band band
    cdef char *rows
    cdef char *result = <char *>job.frame.data[layer.result] + image * height * row_bytes(layer)
    if must_stop(job.frame.stop):
        return
    band.right, band.fetches, band.stop = NULL, held.image < 0, job.frame.stop
    if held.image != image:
        memset(held.rows, 0, sizeof(held.rows))
        held.image = image
    made[last] = Rows(height * chunk // job.chunks, height * (chunk + 1) // job.chunks)
    for link in range(last, 0, -1):
        made[link - 1] = rows_read(chain.layers[link], made[link])
        made[link - 1].low = keep_overlap(
            &held.rows[link - 1], made[link - 1], scratch + chain.starts[link - 1],
            row_bytes(chain.layers[link - 1]),
        )
    layer = chain.layers[0]
    band.low, band.high = 0, source_rows(layer)
    band.image = matrix_of(&layer.source, job.frame, 0, 0) + (
        image * band.high * source_row_bytes(layer)
    )
    for link in range(chain.count):
        layer, rows = chain.layers[link], scratch + chain.starts[link]
        band.result = rows_before(rows, held.rows[link].low * row_bytes(layer))
        if link == last:
            band.result = result
        if made[link].high > made[link].low:
            run_rows(layer, band, made[link], scratch + chain.starts[last])
        band.image, band.low, band.high = band.result, held.rows[link].low, held.rows[link].high


cdef void run_chain(const void *context, const Frame *frame) noexcept nogil:
    cdef const LayerChain *chain = <const LayerChain *>context
    cdef const Layer *last = chain.layers[chain.count - 1]
    cdef int64_t images = frame.graph.nodes[last.result].shape[0], height = last.picture.height
    cdef int64_t cost = chain.cost // last.picture.images * images
    cdef int worker, threads = clamp(
        min(cost // THREAD_COST, images * height // ROWS_A_THREAD), 1, frame.threads
    )
    cdef ChainJob job
    job.chain, job.frame, job.chunks = chain, frame, ceil_div(height, chain.rows)
    if images < 4 * threads:
        job.chunks = min(round_up(job.chunks, threads), height)
    for worker in range(threads):
        job.held[worker].image = -1
    pool_run(threads, images * job.chunks, run_chunk, &job)


cdef uint64_t place_rows(LayerChain *chain) noexcept nogil:
    """Lays out scratch for chunks of chain.rows. Returns the bytes before the staging."""
    cdef int64_t rows = chain.rows
    cdef uint64_t size = 0
    cdef const Layer *reader
    cdef int link
    for link in range(chain.count - 2, -1, -1):
        reader = chain.layers[link + 1]
        rows = min((rows - 1) * reader.y.stride + window_rows(reader), source_rows(reader))
        chain.starts[link] = size
        size += round_up(rows * row_bytes(chain.layers[link]), ALIGNMENT) + SLACK
    chain.starts[chain.count - 1] = size
    return size


cdef bint is_worth_joining(const LayerChain *chain, const Layer *layer) noexcept nogil:
    """After its first layer, a chain has one that overlaps at most, and one more after that."""
    cdef int64_t overlap = window_rows(layer) - layer.y.stride
    cdef int64_t images = 1 if layer.open else layer.picture.images
    cdef int link
    for link in range(1, chain.count):
        if chain.layers[link].y.taps > 1 and (link < chain.count - 1 or not layer.picture.flat):
            return False
    return (
        chain.count < MAX_LINKS and overlap <= MAX_OVERLAP and 6 * overlap <= source_rows(layer)
        and images * layer.picture.height >= ROWS_A_THREAD * min(usable_cpus(), MOST_THREADS)
    )


cdef bint can_link(const Layer *layer) noexcept nogil:
    return layer.picture.height and not (layer.weights_dominate or layer.winograd) and (
        not layer.picture.flat or layer.picture.width % layer.x.fold == 0
    )


cdef bint join(Planner *planner, const LayerChain *chain, int earlier, int later) noexcept nogil:
    """Gives the nodes of two steps to the chain."""
    cdef const char *first = planner.slots[earlier].step.kernel
    cdef const char *second = planner.slots[later].step.kernel
    cdef size_t length = strlen(first) + strlen(second) + 2
    cdef char *name = <char *>arena_take(planner.arena, length, 1)
    cdef LayerChain *kept = <LayerChain *>arena_take(planner.arena, 1, sizeof(LayerChain))
    cdef int nodes[3 * MAX_LINKS]
    cdef int node, count = 0
    cdef const Layer *layer
    if name == NULL or kept == NULL:
        return False
    kept[0] = chain[0]
    snprintf(name, length, "%s+%s", first, second)
    for layer in kept.layers[:kept.count]:
        for node in layer.nodes[:layer.node_count]:
            nodes[count] = node
            count += 1
    cdef PlanStep step = open_step(run_chain, kept, name)
    step.scratch_bytes = chain.starts[chain.count - 1] + chain.staging_bytes
    planner.slots[earlier].step = new_step(NULL, NULL, NULL)
    add_step(planner, step, nodes, count)
    return True


cdef bint dense_try_chain(Planner *planner, Layer *layer) noexcept nogil:
    cdef int source = layer.source.node
    cdef const PlanStep *before = &planner.slots[source].step
    cdef LayerChain chain
    if before.run == run_chain:
        chain = (<const LayerChain *>before.context)[0]
    elif before.run == dense_run:
        chain.count, chain.layers[0] = 1, <const Layer *>before.context
        chain.staging_bytes, chain.cost = before.scratch_bytes, chain.layers[0].cost
    else:
        return True
    if not (planner.slots[source].readers == 1 and can_link(chain.layers[0]) and can_link(layer)
            and is_worth_joining(&chain, layer)):
        return True
    chain.layers[chain.count] = layer
    chain.count, chain.cost, chain.rows = chain.count + 1, chain.cost + layer.cost, 2
    chain.staging_bytes = max(chain.staging_bytes, planner.slots[layer.result].step.scratch_bytes)
    if place_rows(&chain) > MAX_HELD_BYTES:
        return True
    while chain.rows < layer.picture.height + 2 and place_rows(&chain) <= HELD_BYTES:
        chain.rows += 2
    chain.rows = max(chain.rows - 2, 2)
    place_rows(&chain)
    return join(planner, &chain, source, layer.result)


cdef Layer *dense_last_layer(const PlanStep *step) noexcept nogil:
    cdef const LayerChain *chain = <const LayerChain *>step.context
    if step.run == run_chain:
        return <Layer *>chain.layers[chain.count - 1]
    return <Layer *>step.context if step.run == dense_run else NULL
