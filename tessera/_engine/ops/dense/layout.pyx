from libc.stdint cimport INT64_MAX, INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memset

from tessera._engine.base.arena cimport ALIGNMENT, arena_take
from tessera._engine.base.checked cimport ceil_div, clamp, round_up
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FINISH_GENERAL, FORM_BYTES, FORM_WIDE, MAX_WIDTH, OVERRUN, Spot, Tile, per_word,
    staged_size, tiles_of, winograd_cell_bytes,
)
from tessera._engine.ops.dense.layer cimport (
    Layer, LayerAxis, Problem, column_count, inputs_for, pixel_bytes, reach,
)
from tessera._engine.ops.dense.winograd cimport dense_winograd_bytes


cdef enum:
    MAX_STRIDE = 64
    MAX_WINDOW = 1 << 22  # elements; bands of such windows still have 32-bit offsets
    MAX_ROW_BYTES = 1 << 30  # of the result, for one row of cells
    MAX_FOLD = 16
    MAX_FOLDED_COLUMNS = 160
    BAND_BYTES = 24 << 10  # staged, so that a band stays in the first-level cache
    TERMS_BYTES = 400 << 10  # of a band of Winograd's, which stays in the second-level cache
    MOST_CELLS = 768
    TILE_MULTIPLE = 24  # of every tile's rows
    SLICE = 64  # channels: a cache line of bytes, and a multiple of the widest panel
    # Costs, in quarters of a cycle
    BYTE_FINISH_COST = 10
    GENERAL_FINISH_COST = 40
    CELL_COST = 3
    STRIP_COST = 400


cdef void cut_axis(LayerAxis *axis, int64_t fold) noexcept nogil:
    cdef int64_t phase, tap, position = 0, first = INT64_MAX, last = INT64_MIN
    for phase in range(fold):
        for tap in range(axis.taps):
            if reach(axis, phase, tap, &position):
                first, last = min(first, position), max(last, position)
    axis.fold, axis.cells = fold, ceil_div(axis.out, fold)
    axis.step = fold // axis.stride if axis.transposed else fold * axis.stride
    axis.first, axis.extent = first, last - first + 1


cdef int64_t least_fold(const LayerAxis *axis) noexcept nogil:
    return axis.stride if axis.transposed else 1


cdef double window_side(const LayerAxis *axis) noexcept nogil:
    return (axis.taps - 1) * <double>axis.dilation + axis.stride


cdef double padded_side(const LayerAxis *axis) noexcept nogil:
    return (axis.out - 1.0) * (1 if axis.transposed else axis.stride) + window_side(axis)


cdef bint dense_can_lay_out(const Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef double window = window_side(&layer.y) * window_side(&layer.x) * layer.channels
    cdef double row = <double>min(layer.x.out, MOST_CELLS) if layer.y.out == 1 else layer.x.out
    cdef double pixels = <double>layer.images * layer.y.out * layer.x.out
    cdef double used = 16 * pixels * layer.y.taps * layer.x.taps * layer.channels
    cdef double staged = padded_side(&layer.y) * padded_side(&layer.x) * layer.channels
    return (
        max(layer.y.stride, layer.x.stride) <= MAX_STRIDE and window <= MAX_WINDOW
        and window <= 65536 + 16.0 * (problem.source.count + problem.weights.count)
        and layer.images * staged <= 65536 + 64.0 * problem.source.count + used
        and 8 * row * layer.outputs * max(least_fold(&layer.y), 4) <= MAX_ROW_BYTES
    )


cdef int64_t dense_window_words(const Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    return ceil_div(layer.x.extent * layer.channels, per_word(layer.source.staging.form))


cdef int64_t dense_number_words(
    const Problem *problem, int64_t first, int columns, int32_t *slots
) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int64_t depth = layer.channels // problem.groups, shared = layer.outputs // problem.groups
    cdef int64_t run, tap, word, start, position = 0, count = 0
    cdef int size = per_word(layer.source.staging.form)
    memset(slots, 0xff, dense_window_words(problem) * sizeof(int32_t))
    for run in range(first // shared, ceil_div(first + columns, shared)):  # one group of one pixel
        for tap in range(layer.x.taps):
            if reach(&layer.x, run // problem.groups, tap, &position):
                start = (position - layer.x.first) * layer.channels + run % problem.groups * depth
                for word in range(start // size, ceil_div(start + depth, size)):
                    slots[word] = 0
    for word in range(dense_window_words(problem)):
        if slots[word] == 0:
            slots[word] = count
            count += 1
    return count


cdef int dot_cost(const Layer *layer, int form) noexcept nogil:
    if form == FORM_BYTES:
        return 2
    return 8 if form == FORM_WIDE else layer.kernels.word_cost


cdef double estimate(const Problem *problem, int width, int32_t *slots) noexcept nogil:
    """The cost of one image with the present cells, and panels of `width` vectors."""
    cdef const Layer *layer = problem.layer
    cdef int form = layer.source.staging.form, lanes = layer.kernels.lanes, columns, vectors
    cdef int dot = dot_cost(layer, form), finish = BYTE_FINISH_COST
    cdef double words, cell = 0, cells = layer.x.cells
    cdef int64_t strip, strips = ceil_div(column_count(layer), width * lanes)
    if layer.finish.kind == FINISH_GENERAL:
        finish = GENERAL_FINISH_COST
    if layer.x.out % layer.x.fold:  # the last cell of each row runs apart
        cells += 1
    for strip in range(strips):
        columns = min(width * lanes, column_count(layer) - strip * width * lanes)
        vectors = ceil_div(columns, lanes)
        if layer.family == DEPTHWISE:
            words = layer.planes * layer.x.taps
        else:
            words = dense_number_words(problem, strip * width * lanes, columns, slots)
            words *= <double>layer.y.taps / least_fold(&layer.y)
        cell += words * (vectors * dot + 0.5 / vectors) + vectors * finish + CELL_COST
    return cell * cells * layer.y.out + strips * layer.y.fold * STRIP_COST


cdef bint choose_panels(Problem *problem) noexcept nogil:
    """Tries every width, and folds of neighbouring pixels that fill the vectors better."""
    cdef Layer *layer = problem.layer
    cdef const Tile *tiles = tiles_of(layer.kernels, layer.family, layer.source.staging.form)
    cdef int64_t unit = least_fold(&layer.x), chosen = unit, folds, most = 1
    cdef double cost, least = 1e300
    cdef int width
    if not problem.computed and layer.slice == layer.channels and (
        layer.family != DEPTHWISE or layer.x.stride == 1
    ):
        most = min(MAX_FOLD, MAX_FOLDED_COLUMNS // (unit * layer.outputs), layer.x.out // unit)
        most = max(most, 1)
    cut_axis(&layer.x, most * unit)
    cdef int32_t *slots = <int32_t *>arena_take(
        &problem.temporary, dense_window_words(problem), sizeof(int32_t)
    )
    if slots == NULL:
        return False
    for folds in range(1, most + 1):
        cut_axis(&layer.x, folds * unit)
        for width in range(MAX_WIDTH, 0, -1):
            if tiles[width - 1].run == NULL or layer.slice < layer.channels and SLICE % width:
                continue
            cost = estimate(problem, width, slots)
            if cost < 0.97 * least:  # a near tie goes to the simpler layout
                least, chosen, layer.width = cost, folds * unit, width
    cut_axis(&layer.x, chosen)
    layer.strip_count = ceil_div(column_count(layer), layer.width * layer.kernels.lanes)
    layer.cost = <int64_t>min(least * layer.images, 1e18)
    return True


cdef void choose_planes(Layer *layer) noexcept nogil:
    """Rows left over in a plane's words serve further rows of the result."""
    cdef int size = per_word(layer.source.staging.form)
    cdef int64_t fold = 1
    layer.planes, layer.gap = ceil_div(layer.y.taps, size), layer.y.dilation
    if layer.y.stride == 1 and layer.y.dilation == 1:
        fold = min(layer.planes * size - layer.y.taps + 1, layer.y.out)
    cut_axis(&layer.y, fold)
    cdef double pixels = <double>layer.y.cells * layer.x.size
    cdef int64_t fewest = 4 * SLICE if layer.channels % SLICE else 2 * SLICE
    if layer.channels >= fewest and 4 * pixels * layer.planes * layer.channels > BAND_BYTES:
        layer.slice = SLICE


cdef bint lies_inside(const LayerAxis *axis) noexcept nogil:
    return axis.first >= 0 and axis.first + inputs_for(axis, axis.cells) <= axis.size


cdef bint stays_inside(const Layer *layer) noexcept nogil:
    """Whether every cell of every run reads only the source."""
    if layer.open_sides and not (layer.flat and layer.x.fold == 1):
        return False
    return lies_inside(&layer.y) and lies_inside(&layer.x)


cdef void choose_bands(Layer *layer) noexcept nogil:
    """A band has enough cells to repay reading the weights, and its overlap with the next."""
    cdef bint woven = layer.family == DEPTHWISE
    cdef int64_t rows_a_cell = layer.planes if woven else layer.y.step
    cdef int64_t cell_bytes = max(pixel_bytes(layer) * layer.x.step * rows_a_cell, 1)
    cdef int64_t written = 0  # counts where several panels share its cache lines
    if layer.strip_count > 1 and layer.slice == layer.channels:
        written = layer.y.fold * column_count(layer) * layer.finish.size
    cdef int64_t fewest = TILE_MULTIPLE if woven else 4 * TILE_MULTIPLE
    cdef int64_t cells = max(BAND_BYTES // (cell_bytes + written), fewest)
    cells = max(min(cells, MOST_CELLS), layer.x.extent // layer.x.step)
    cdef int64_t tall = 1 if woven else ceil_div(layer.y.extent, layer.y.step)
    cells = max(min(cells, MAX_WINDOW * 4 // (cell_bytes * tall)), 1)
    layer.band_cells = layer.x.cells
    if 2 * layer.x.cells > 3 * cells:
        layer.band_cells = round_up(cells, TILE_MULTIPLE if cells >= TILE_MULTIPLE else 1)
        layer.band_cells = min(layer.band_cells, layer.x.cells)
    layer.pitch = inputs_for(&layer.x, layer.band_cells) * pixel_bytes(layer)
    layer.in_place = (
        not woven and layer.source.staging.center == 0 and stays_inside(layer)
        and layer.source.size == staged_size(layer.source.staging.form)
        and (layer.y.size == 1 or layer.x.size * pixel_bytes(layer) <= MAX_WINDOW // layer.y.extent)
    )
    if layer.in_place and layer.y.size > 1:
        layer.pitch = layer.x.size * pixel_bytes(layer)
    layer.row_pitch = rows_a_cell * layer.pitch
    cdef int64_t rows = (cells + layer.band_cells // 2) // layer.band_cells
    if not woven:
        rows = max(rows, 2 * (layer.y.extent // layer.y.step - 1))
    cdef int64_t result_row = layer.y.fold * layer.x.out * layer.outputs * layer.finish.size
    rows = min(rows, MAX_WINDOW * 16 // layer.row_pitch, MAX_ROW_BYTES // result_row)
    layer.band_rows = max(min(rows, layer.y.cells), 1)


cdef void list_spots(const Layer *layer, Spot *spots, int64_t rows, int64_t cells) noexcept nogil:
    cdef int64_t row, cell, pixel
    for row in range(rows):
        for cell in range(cells):
            pixel = row * layer.y.fold * layer.x.out + cell * layer.x.fold
            spots[row * cells + cell].target = pixel * layer.outputs * layer.finish.size
            spots[row * cells + cell].source = (
                row * layer.row_pitch + cell * layer.x.step * pixel_bytes(layer)
            )


cdef void dense_list_spots(const Layer *layer) noexcept nogil:
    if layer.x.cells <= layer.band_cells:
        list_spots(layer, layer.spots, layer.band_rows, layer.x.out // layer.x.fold)
    else:
        list_spots(layer, layer.spots, 1, layer.band_cells)
    list_spots(layer, layer.edge_spots, layer.band_rows, 1)


cdef bint place_spots(const Problem *problem, uint64_t *shared_bytes) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t count = layer.band_rows * (1 + layer.band_cells)
    if layer.open_spots:
        shared_bytes[0] = round_up(count * sizeof(Spot), ALIGNMENT)
        return True
    layer.edge_spots = <Spot *>arena_take(problem.arena, count, sizeof(Spot))
    if not layer.edge_spots:
        return False
    layer.spots = layer.edge_spots + layer.band_rows
    dense_list_spots(layer)
    return True


cdef void lay_out_winograd(Layer *layer) noexcept nogil:
    cut_axis(&layer.y, 2)
    cut_axis(&layer.x, 2)
    layer.width, layer.open_spots = layer.kernels.winograd_width, False
    layer.strip_count = ceil_div(layer.outputs, layer.width * layer.kernels.lanes)
    cdef int64_t cells = clamp(TERMS_BYTES // winograd_cell_bytes(layer.channels), 24, 64)
    cdef int64_t result_row = 2 * layer.x.out * layer.outputs * layer.finish.size
    layer.band_cells = min(layer.x.cells, cells)
    layer.band_rows = min(cells // layer.band_cells, layer.y.cells, MAX_ROW_BYTES // result_row)
    layer.pitch = inputs_for(&layer.x, layer.band_cells) * pixel_bytes(layer)
    layer.row_pitch = 2 * layer.pitch
    cdef double vectors = <double>layer.images * layer.y.cells * layer.x.cells * (
        layer.strip_count * layer.width
    )
    layer.cost = <int64_t>min(vectors * 8 * layer.channels * layer.kernels.word_cost, 1e18)


cdef bint dense_lay_out(Problem *problem, PlanStep *step) noexcept nogil:
    cdef Layer *layer = problem.layer
    layer.slice = layer.channels
    cdef int64_t activations = problem.source.count + problem.sums.count
    if layer.open and layer.picture.height:  # a chain must suit a batch of one
        activations //= layer.picture.images
    layer.weights_dominate = problem.weights.count > activations
    layer.terms = <double>problem.sums.count * layer.channels
    if layer.winograd:
        lay_out_winograd(layer)
        step.scratch_bytes = dense_winograd_bytes(layer) + OVERRUN + (
            inputs_for(&layer.y, layer.band_rows) * layer.pitch
        )
        return True
    if layer.family == DEPTHWISE:
        choose_planes(layer)
    else:
        cut_axis(&layer.y, least_fold(&layer.y))
    if not choose_panels(problem):
        return False
    choose_bands(layer)
    if layer.family == DEPTHWISE:
        step.scratch_bytes = layer.band_rows * layer.row_pitch + OVERRUN
    elif not layer.in_place:
        step.scratch_bytes = inputs_for(&layer.y, layer.band_rows) * layer.pitch + OVERRUN
    return place_spots(problem, &step.shared_bytes)
