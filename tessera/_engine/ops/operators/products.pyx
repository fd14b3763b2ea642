# With x in [low, high], x * w spans ((low + high) * w -+ (high - low) * |w|) / 2. So the weights
# that meet one range of x count only by their sum and by the sum of their magnitudes.
from libc.stdint cimport int64_t, uint8_t, uint16_t, uint32_t
from libc.stdlib cimport abs
from libc.string cimport memset

from tessera._engine.base.abi cimport TSR_INT8, TSR_INT16, TSR_UINT8
from tessera._engine.base.checked cimport Range, hull, magnitude, only, span
from tessera._engine.base.elements cimport BYTE_LANES, load
from tessera._engine.ops.graph cimport last_extent


cdef enum:
    FEWEST_ROWS = 4  # that are worth summing as bytes
    MOST_ROWS = 256  # whose bytes 16 bits can sum

cdef struct Moments:  # twice the middle of a range, and its width
    int64_t middle, width

cdef struct Tile:
    int64_t columns
    Moments total[TILE_COLUMNS]
    Moments widening[TILE_COLUMNS]  # what the terms gain if each may also be 0

cdef struct ByteWeights:  # a weight less its zero point is (byte ^ flip) - zero
    const uint8_t *data  # NULL if they are no bytes, or no byte is their zero point
    uint8_t flip, zero


cdef inline Moments moments_of(Range x) noexcept nogil:
    return Moments(x.low + x.high, x.high - x.low)


cdef inline Moments widening_of(Range x) noexcept nogil:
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


cdef inline void weigh_row_of(
    Moments *sums, int64_t columns, Moments x, Factors f, int dtype, int64_t first
) noexcept nogil:
    cdef const void *data = f.w.data
    cdef int64_t column, weight
    for column in range(columns):
        weight = load(data, dtype, first + column) - f.w_zero
        weigh(&sums[column], x, weight, magnitude(weight))


cdef void weigh_row(
    Moments *sums, int64_t columns, Moments x, const Factors *f, int64_t first
) noexcept nogil:
    if x.middle == 0 and x.width == 0:
        return
    if f.w.dtype == TSR_INT8:
        weigh_row_of(sums, columns, x, f[0], TSR_INT8, first)
    elif f.w.dtype == TSR_INT16:
        weigh_row_of(sums, columns, x, f[0], TSR_INT16, first)
    else:
        weigh_row_of(sums, columns, x, f[0], f.w.dtype, first)


cdef void weigh_rows(
    Tile *tile, Range x, ByteWeights w, int64_t first, int64_t rows, int64_t pitch
) noexcept nogil:
    """Up to MOST_ROWS rows of bytes that meet the same range."""
    cdef uint16_t values[TILE_COLUMNS]
    cdef uint16_t distances[TILE_COLUMNS]
    cdef int64_t blocks = tile.columns // BYTE_LANES, row, block, i, weights
    cdef const uint8_t *line
    cdef uint8_t value
    memset(values, 0, tile.columns * sizeof(uint16_t))
    memset(distances, 0, tile.columns * sizeof(uint16_t))
    for row in range(rows):
        line = w.data + first + row * pitch
        for block in range(blocks):
            for i in range(BYTE_LANES):
                value = line[block * BYTE_LANES + i] ^ w.flip
                values[block * BYTE_LANES + i] += value
                distances[block * BYTE_LANES + i] += distance(value, w.zero)
        for i in range(blocks * BYTE_LANES, tile.columns):
            value = line[i] ^ w.flip
            values[i] += value
            distances[i] += distance(value, w.zero)
    cdef Moments own = moments_of(x), widening = widening_of(x)
    for i in range(tile.columns):
        weights = values[i] - rows * w.zero
        weigh(&tile.total[i], own, weights, distances[i])
        weigh(&tile.widening[i], widening, weights, distances[i])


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
    cdef Tile tile
    cdef Range x
    tile.columns = columns
    memset(tile.total, 0, columns * sizeof(Moments))
    memset(tile.widening, 0, columns * sizeof(Moments))
    while row < depth:
        x = row_range(f, row)
        rows = rows_alike(f, row, min(depth - row, <int64_t>MOST_ROWS)) if w.data else 1
        if rows >= FEWEST_ROWS:
            weigh_rows(&tile, x, w, first + row * pitch, rows, pitch)
            row += rows
        else:
            weigh_row(tile.total, columns, moments_of(x), f, first + row * pitch)
            weigh_row(tile.widening, columns, widening_of(x), f, first + row * pitch)
            row += 1
    for i in range(columns):
        sums[i] = sum_from(tile.total[i], tile.widening[i])
