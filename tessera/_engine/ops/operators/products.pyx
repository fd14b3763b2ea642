# With x in [low, high], x * w spans ((low + high) * w -+ (high - low) * |w|) / 2. So the weights
# that meet one range of x count only by their sum and by the sum of their magnitudes.
from libc.stdint cimport INT16_MAX, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_INT8, TSR_INT16, TSR_UINT8
from tessera._engine.base.checked cimport Range, hull, magnitude, only, span
from tessera._engine.base.elements cimport BYTE_LANES, load
from tessera._engine.ops.graph cimport last_extent


cdef enum:
    FEWEST_ROWS = 8  # that are worth summing as bytes
    MOST_ROWS = 256  # whose bytes 16 bits can sum, and 32 bits their products with 16

cdef struct Moments:  # twice the middle of a range, and its width
    int64_t middle, width

cdef struct ColumnSums:
    int64_t columns
    Moments sums[TILE_COLUMNS]
    int recent_rows  # whose small products are not in `sums` yet
    int32_t middles[TILE_COLUMNS]
    int32_t widths[TILE_COLUMNS]

cdef struct ByteWeights:  # a weight less its zero point is (byte ^ flip) - zero
    const uint8_t *data  # NULL if they are no bytes, or no byte is their zero point
    uint8_t flip, zero


cdef inline Moments moments_of(Range x) noexcept nogil:
    return Moments(x.low + x.high, x.high - x.low)


cdef inline Moments widening_of(Range x) noexcept nogil:
    """What it gains if x may also be 0, as in a partial sum."""
    cdef Moments own = moments_of(x), widened = moments_of(hull(x, only(0)))
    return Moments(widened.middle - own.middle, widened.width - own.width)


cdef inline void weigh(Moments *sum, Moments x, int64_t weights, int64_t magnitudes) noexcept nogil:
    sum.middle += x.middle * weights
    sum.width += x.width * magnitudes


cdef inline Sum sum_from(Moments total, Moments widening) noexcept nogil:
    cdef Moments partial = Moments(total.middle + widening.middle, total.width + widening.width)
    return Sum(span((total.middle - total.width) // 2, (total.middle + total.width) // 2),
               span((partial.middle - partial.width) // 2, (partial.middle + partial.width) // 2))


cdef ByteWeights as_bytes(const Factors *f) noexcept nogil:
    cdef int flip = 128 if f.w.dtype == TSR_INT8 else 0
    if f.w.dtype in (TSR_INT8, TSR_UINT8) and -flip <= f.w_zero <= 255 - flip:
        return ByteWeights(<const uint8_t *>f.w.data, flip, f.w_zero + flip)
    return ByteWeights(NULL, 0, 0)


cdef Sum sum_alike(const Factors *f, Range x, int64_t first, int64_t count) noexcept nogil:
    """Consecutive weights that meet one range."""
    cdef ByteWeights w = as_bytes(f)
    cdef int64_t weights = 0, magnitudes = 0, done = 0, weight, i
    cdef uint32_t values, distances
    cdef uint8_t value
    while w.data and count - done >= BYTE_LANES:
        values = distances = 0
        for i in range(BYTE_LANES):
            value = w.data[first + done + i] ^ w.flip
            values += value
            distances += abs(value - w.zero)
        weights += <int64_t>values - BYTE_LANES * w.zero
        magnitudes += distances
        done += BYTE_LANES
    for i in range(done, count):
        weight = load(f.w.data, f.w.dtype, first + i) - f.w_zero
        weights += weight
        magnitudes += magnitude(weight)
    cdef Moments total = Moments(0, 0), widening = Moments(0, 0)
    weigh(&total, moments_of(x), weights, magnitudes)
    weigh(&widening, widening_of(x), weights, magnitudes)
    return sum_from(total, widening)


cdef inline Sum sum_varied(Factors f, Terms run, int dtype) noexcept nogil:
    cdef Moments total = Moments(0, 0), widening = Moments(0, 0)
    cdef const void *data = f.w.data
    cdef int64_t i, weight
    cdef Range x
    for i in range(run.count):
        x = run.channels[i * run.channel_step]
        x = span(x.low - f.x_zero, x.high - f.x_zero)
        weight = load(data, dtype, run.first_weight + i * run.weight_step) - f.w_zero
        weigh(&total, moments_of(x), weight, magnitude(weight))
        if x.low > 0 or x.high < 0:
            weigh(&widening, widening_of(x), weight, magnitude(weight))
    cdef Sum sum = sum_from(total, widening)
    return Sum(sum.partial, sum.partial) if f.optional else sum


cdef Sum sum_small(const Factors *f, const Terms *run) noexcept nogil:
    if f.x.uniform and run.weight_step == 1 and run.count >= BYTE_LANES:
        return sum_alike(f, centred(f, run, 0), run.first_weight, run.count)
    if f.w.dtype == TSR_INT8:
        return sum_varied(f[0], run[0], TSR_INT8)
    return sum_varied(f[0], run[0], f.w.dtype)


cdef void start_columns(ColumnSums *tile, int64_t columns) noexcept nogil:
    tile.columns, tile.recent_rows = columns, 0
    memset(tile.sums, 0, columns * sizeof(Moments))
    memset(tile.middles, 0, columns * sizeof(int32_t))
    memset(tile.widths, 0, columns * sizeof(int32_t))


cdef void settle_columns(ColumnSums *tile) noexcept nogil:
    cdef int64_t i
    for i in range(tile.columns):
        tile.sums[i].middle += tile.middles[i]
        tile.sums[i].width += tile.widths[i]
        tile.middles[i] = tile.widths[i] = 0
    tile.recent_rows = 0


cdef int64_t weigh_small_row(
    ColumnSums *tile, int16_t middle, int16_t width, ByteWeights w, int64_t first
) noexcept nogil:
    """Takes the columns that fill whole vectors, and returns how many."""
    cdef uint8_t line[BYTE_LANES]
    cdef int64_t blocks = tile.columns // BYTE_LANES, block, i
    cdef int16_t weight, size
    if tile.recent_rows == MOST_ROWS:
        settle_columns(tile)
    tile.recent_rows += 1
    for block in range(blocks):
        memcpy(line, w.data + first + block * BYTE_LANES, BYTE_LANES)
        for i in range(BYTE_LANES):
            weight, size = (line[i] ^ w.flip) - w.zero, distance(line[i] ^ w.flip, w.zero)
            tile.middles[block * BYTE_LANES + i] += middle * weight
            tile.widths[block * BYTE_LANES + i] += width * size
    return blocks * BYTE_LANES


cdef inline void weigh_columns(
    ColumnSums *tile, Moments x, Factors f, int dtype, int64_t first, int64_t done
) noexcept nogil:
    cdef const void *data = f.w.data
    cdef int64_t columns = tile.columns, i, weight
    for i in range(done, columns):
        weight = load(data, dtype, first + i) - f.w_zero
        weigh(&tile.sums[i], x, weight, magnitude(weight))


cdef void weigh_row(ColumnSums *tile, Moments x, const Factors *f, int64_t first) noexcept nogil:
    cdef ByteWeights w = as_bytes(f)
    cdef int64_t done = 0
    if x.middle == 0 and x.width == 0:
        return
    if w.data and -INT16_MAX <= x.middle <= INT16_MAX and x.width <= INT16_MAX:
        done = weigh_small_row(tile, x.middle, x.width, w, first)
    if f.w.dtype == TSR_INT8:
        weigh_columns(tile, x, f[0], TSR_INT8, first, done)
    elif f.w.dtype == TSR_INT16:
        weigh_columns(tile, x, f[0], TSR_INT16, first, done)
    else:
        weigh_columns(tile, x, f[0], f.w.dtype, first, done)


cdef void weigh_rows(
    ColumnSums *total, ColumnSums *widening, Range x, ByteWeights w, int64_t first, int64_t rows,
    int64_t pitch,
) noexcept nogil:
    """Up to MOST_ROWS rows of bytes that meet the same range."""
    cdef uint16_t values[TILE_COLUMNS]
    cdef uint16_t distances[TILE_COLUMNS]
    cdef int64_t columns = total.columns, blocks = columns // BYTE_LANES, row, block, i, weights
    cdef const uint8_t *line
    cdef uint8_t value
    memset(values, 0, columns * sizeof(uint16_t))
    memset(distances, 0, columns * sizeof(uint16_t))
    for row in range(rows):
        line = w.data + first + row * pitch
        for block in range(blocks):
            for i in range(BYTE_LANES):
                value = line[block * BYTE_LANES + i] ^ w.flip
                values[block * BYTE_LANES + i] += value
                distances[block * BYTE_LANES + i] += distance(value, w.zero)
        for i in range(blocks * BYTE_LANES, columns):
            value = line[i] ^ w.flip
            values[i] += value
            distances[i] += distance(value, w.zero)
    for i in range(columns):
        weights = values[i] - rows * w.zero
        weigh(&total.sums[i], moments_of(x), weights, distances[i])
        weigh(&widening.sums[i], widening_of(x), weights, distances[i])


cdef inline uint8_t distance(uint8_t a, uint8_t b) noexcept nogil:
    cdef uint8_t greater = max(a, b), less = min(a, b)
    return greater - less


cdef inline Range row_range(const Factors *f, int64_t row) noexcept nogil:
    cdef Range x = f.x.ranges[row] if f.x.channels > 1 else f.x.range
    return span(x.low - f.x_zero, x.high - f.x_zero)


cdef int64_t rows_alike(const Factors *f, int64_t first, int64_t most) noexcept nogil:
    cdef Range x = row_range(f, first), other
    cdef int64_t rows
    for rows in range(1, most):
        other = row_range(f, first + rows)
        if other.low != x.low or other.high != x.high:
            return rows
    return most


cdef void sum_columns(const Factors *f, int64_t first, int64_t columns, Sum *sums) noexcept nogil:
    cdef ByteWeights w = as_bytes(f)
    cdef int64_t depth = last_extent(f.x), pitch = last_extent(f.w), row = 0, rows, i
    cdef ColumnSums total, widening
    cdef Range x
    start_columns(&total, columns)
    start_columns(&widening, columns)
    while row < depth:
        x = row_range(f, row)
        rows = rows_alike(f, row, min(depth - row, <int64_t>MOST_ROWS)) if w.data else 1
        if rows >= FEWEST_ROWS:
            weigh_rows(&total, &widening, x, w, first + row * pitch, rows, pitch)
            row += rows
        else:
            weigh_row(&total, moments_of(x), f, first + row * pitch)
            weigh_row(&widening, widening_of(x), f, first + row * pitch)
            row += 1
    settle_columns(&total)
    settle_columns(&widening)
    for i in range(columns):
        sums[i] = sum_from(total.sums[i], widening.sums[i])
