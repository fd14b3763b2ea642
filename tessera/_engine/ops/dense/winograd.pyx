from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_INT8, TSR_UINT8
from tessera._engine.base.arena cimport ALIGNMENT, arena_take
from tessera._engine.base.checked cimport Range, ceil_div, hull, only, round_up
from tessera._engine.base.elements cimport load
from tessera._engine.ops.dense.finish cimport dense_constant_bytes, dense_pack_constants
from tessera._engine.ops.dense.kernels cimport (
    FORM_PAIRS, GEMM, ROW_START, WINOGRAD_PIXELS, WINOGRAD_TERMS, winograd_cell_bytes,
)
from tessera._engine.ops.dense.layer cimport LayerAxis, Strip
from tessera._engine.ops.dense.plain cimport MAX_COLUMNS
from tessera._engine.ops.graph cimport channel_range


cdef enum:
    LEAST_CHANNELS = 16
    MOST_CHANNELS = 1 << 14  # for 32-bit spots
    MOST_ELEMENT = 8191  # a term of 16 bits adds four
    MOST_WEIGHT = 3640  # and a term of the weights nine
    BLOCK = 16  # channels; a loop of this fixed length is one that compilers vectorise at -O2

cdef struct Filter:  # a block of channels of one column, by row and place
    int16_t at[4][4][BLOCK]


cdef bint has_three_taps(const LayerAxis *axis) noexcept nogil:
    return axis.taps == 3 and axis.stride == 1 and axis.dilation == 1 and not axis.transposed


cdef bint is_near(Range values, int64_t center, int64_t most) noexcept nogil:
    """The form has shown that the differences fit 16 bits."""
    return center - values.low <= most and values.high - center <= most


cdef bint is_exact(const Problem *problem) noexcept nogil:
    cdef Range sums, values = problem.source.range
    cdef int64_t channel
    if problem.padded:
        values = hull(values, only(problem.blank))
    for channel in range(problem.layer.outputs):
        sums = channel_range(problem.sums, channel)
        if <uint64_t>sums.high - <uint64_t>sums.low >= 1 << 30:
            return False
    return (is_near(values, problem.layer.source.staging.center, MOST_ELEMENT)
            and is_near(problem.weights.range, problem.w_zero, MOST_WEIGHT))


cdef int panel_columns(const Layer *layer) noexcept nogil:
    return layer.kernels.winograd_width * layer.kernels.lanes


cdef bint dense_suits_winograd(const Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    if not (layer.kernels.winograd.run and layer.family == GEMM and problem.groups == 1
            and layer.source.staging.form == FORM_PAIRS and has_three_taps(&layer.y)
            and has_three_taps(&layer.x) and LEAST_CHANNELS <= layer.channels <= MOST_CHANNELS):
        return False
    cdef double cells = <double>ceil_div(layer.y.out, 2) * ceil_div(layer.x.out, 2)
    cdef double products = WINOGRAD_TERMS * cells * round_up(layer.outputs, panel_columns(layer))
    cdef double plain = 9.0 * layer.y.out * layer.x.out * layer.outputs
    return (cells >= 2 * layer.kernels.winograd.rows and products <= 0.65 * plain
            and is_exact(problem))

# ---- Packing ----


cdef void read_taps(
    const Problem *problem, int64_t index, int count, int16_t *taps
) noexcept nogil:
    """`count` channels less their zero point, and zeros up to BLOCK."""
    cdef const void *data = problem.weights.data
    cdef int i, dtype = problem.weights.dtype
    cdef uint8_t stored[BLOCK]
    cdef int16_t zero = <int16_t>problem.w_zero
    if count == BLOCK and dtype in (TSR_INT8, TSR_UINT8):
        memcpy(stored, <const uint8_t *>data + index, BLOCK)
        for i in range(BLOCK):
            taps[i] = (<int8_t>stored[i] if dtype == TSR_INT8 else <int16_t>stored[i]) - zero
        return
    for i in range(BLOCK):
        taps[i] = load(data, dtype, index + i) - problem.w_zero if i < count else 0


cdef inline void spread_taps(int16_t *a, int pitch) noexcept nogil:
    """One line of G g G', in place: three taps become four terms."""
    cdef int16_t terms[4][BLOCK]
    cdef int i
    for i in range(BLOCK):
        terms[0][i], terms[3][i] = 2 * a[i], 2 * a[2 * pitch + i]
        terms[1][i] = a[i] + a[pitch + i] + a[2 * pitch + i]
        terms[2][i] = a[i] - a[pitch + i] + a[2 * pitch + i]
    for i in range(4):
        memcpy(a + i * pitch, terms[i], sizeof(terms[0]))


cdef uint64_t pack_column(const Problem *problem, int64_t output, char *target) noexcept nogil:
    """Returns the sum of its weights."""
    cdef const Layer *layer = problem.layer
    cdef int64_t words = ceil_div(layer.channels, 2), pitch = 4 * panel_columns(layer)
    cdef int64_t block, index, total = 0
    cdef int y, x, i, count
    cdef Filter it
    for block in range(ceil_div(layer.channels, BLOCK)):
        count = min(layer.channels - block * BLOCK, <int64_t>BLOCK)
        for y in range(3):
            for x in range(3):
                index = output * problem.output_stride + (3 * y + x) * layer.channels
                read_taps(problem, index + block * BLOCK, count, it.at[y][x])
            spread_taps(it.at[y][0], BLOCK)
        for x in range(4):
            spread_taps(it.at[0][x], 4 * BLOCK)
            for y in range(4):
                index = (4 * y + x) * words + block * BLOCK // 2
                for i in range((count + 1) // 2):
                    memcpy(target + (index + i) * pitch, &it.at[y][x][2 * i], 4)
        for i in range(BLOCK):
            total += it.at[1][1][i]
    return total


cdef void lift_sums(
    const Problem *problem, const Strip *strip, uint32_t *starts, uint32_t *lifts
) noexcept nogil:
    """Counts each column's sum from its least, so that four times it fits 32 bits unsigned."""
    cdef int64_t output
    cdef uint32_t least
    cdef int column
    for column in range(strip.panel.columns):
        output = strip.first + column
        least = <uint32_t>channel_range(problem.sums, output).low - (
            starts[column] - <uint32_t>problem.scalings[output].field[ROW_START]
        )
        starts[column], lifts[column] = starts[column] + least, -(least << 2)


cdef bint pack_strip(const Problem *problem, Strip *strip) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int column, full = panel_columns(layer)
    cdef int64_t head = round_up(dense_constant_bytes(layer, full), ALIGNMENT)
    cdef uint64_t totals[MAX_COLUMNS]
    strip.run, strip.panel.finish = layer.kernels.winograd.run, &layer.finish
    strip.panel.columns = min(<int64_t>full, layer.outputs - strip.first)
    strip.panel.words = ceil_div(layer.channels, 2)
    strip.block_bytes = head + 4 * full * (1 + WINOGRAD_TERMS * strip.panel.words)
    cdef char *block = <char *>arena_take(problem.arena, strip.block_bytes, 1)
    if not block:
        return False
    strip.block, strip.panel.constants, strip.panel.weights = block, block, block + head
    memset(totals, 0, sizeof(totals))
    for column in range(strip.panel.columns):
        totals[column] = pack_column(
            problem, strip.first + column, block + head + 4 * (full + column)
        )
    dense_pack_constants(problem, strip.first, full, totals, block)
    lift_sums(problem, strip, <uint32_t *>block + ROW_START * full, <uint32_t *>(block + head))
    return True


cdef bint dense_pack_winograd(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t index
    layer.strips = <Strip *>arena_take(problem.arena, layer.strip_count, sizeof(Strip))
    if not layer.strips:
        return False
    for index in range(layer.strip_count):
        layer.strips[index].first = index * panel_columns(layer)
        if not pack_strip(problem, &layer.strips[index]):
            return False
    return True

# ---- Running ----


cdef int64_t dense_winograd_bytes(const Layer *layer) noexcept nogil:
    cdef int64_t cell = winograd_cell_bytes(layer.channels) + WINOGRAD_PIXELS * sizeof(Spot)
    return round_up(layer.band_rows * layer.band_cells * cell, ALIGNMENT)


cdef const Spot *dense_spread_band(
    const Layer *layer, const Band *band, const char *staged, char *scratch
) noexcept nogil:
    cdef int64_t size = winograd_cell_bytes(layer.channels), rows = ceil_div(band.rows, 2)
    cdef int64_t pixel = layer.outputs * layer.finish.size, row, cell
    cdef Spot *spots = <Spot *>(scratch + rows * band.cells * size)
    cdef Spot *spot = spots
    cdef int32_t source, corner, right, below
    for row in range(rows):
        layer.kernels.spread(scratch + row * band.cells * size, staged + row * layer.row_pitch,
                             layer.pitch, layer.channels, band.cells)
        below = layer.x.out * pixel if 2 * row + 1 < band.rows else 0
        for cell in range(band.cells):
            source = (row * band.cells + cell) * size
            corner = 2 * (row * layer.x.out + cell) * pixel
            right = pixel if 2 * (band.cell + cell) + 1 < layer.x.out else 0
            spot[0], spot[1] = Spot(source, corner + below + right), Spot(source, corner + below)
            spot[2], spot[3] = Spot(source, corner + right), Spot(source, corner)
            spot += WINOGRAD_PIXELS
    return spots
