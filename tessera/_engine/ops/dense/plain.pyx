from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport TSR_INT8, TSR_UINT8
from tessera._engine.base.checked cimport ceil_div, round_up
from tessera._engine.ops.dense.kernels cimport (
    FORM_BYTES, FORM_PAIRS, FORM_THIN, FORM_WIDE, GEMM, per_word,
)
from tessera._engine.ops.dense.layer cimport Layer, Problem, reach


cdef enum:
    BLOCK = 16  # a loop of this fixed length is one that compilers vectorise at -O2
    MOST_TERMS = 1 << 23  # whose weights 32 bits can sum

cdef struct PlainPacker:
    const uint8_t *data  # from the panel's first column on
    int64_t output_stride, channel_stride
    int columns, blocks
    uint8_t flip, zero  # a weight less its zero point is (byte ^ flip) - zero
    uint8_t word[4 * MAX_COLUMNS]  # as stored, with the zero point past the last column
    int32_t sums[4 * MAX_COLUMNS]  # of each place in the words so far


cdef bint dense_is_plain(const Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int form = layer.source.staging.form, dtype = problem.weights.dtype
    cdef int64_t zero = problem.w_zero, least = -128 if dtype == TSR_INT8 else 0
    if dtype not in (TSR_INT8, TSR_UINT8) or not least <= zero <= least + 255 or form == FORM_WIDE:
        return False
    if form == FORM_BYTES and not (
        zero - 128 <= problem.weights.range.low and problem.weights.range.high <= zero + 127
    ):
        return False
    return (
        layer.family == GEMM and problem.groups == 1 and layer.channels % per_word(form) == 0
        and layer.x.fold == layer.y.fold == 1 and not (layer.x.transposed or layer.y.transposed)
        and problem.weights.count // layer.outputs <= MOST_TERMS
    )


cdef inline void gather_word(PlainPacker *packer, int64_t index, int size) noexcept nogil:
    """`size` channels of each column, from `index` on."""
    cdef const uint8_t *source = packer.data + index
    cdef int64_t across = packer.output_stride, down = packer.channel_stride
    cdef int columns = packer.columns, done = 0, column, i
    cdef uint8_t rows[4][BLOCK]
    cdef uint8_t woven[4 * BLOCK]
    if down == 1:
        for column in range(columns):
            memcpy(&packer.word[column * size], source + column * across, size)
        return
    while across == 1 and done + BLOCK <= columns:
        for i in range(size):
            memcpy(rows[i], source + i * down + done, BLOCK)
        for column in range(BLOCK):
            woven[size * column], woven[size * column + 1] = rows[0][column], rows[1][column]
            if size == 4:
                woven[4 * column + 2], woven[4 * column + 3] = rows[2][column], rows[3][column]
        memcpy(&packer.word[done * size], woven, BLOCK * size)
        done += BLOCK
    for column in range(done, columns):
        for i in range(size):
            packer.word[column * size + i] = source[i * down + column * across]


cdef inline bint store_word(PlainPacker *packer, char *target, int form) noexcept nogil:
    """False if all its weights are 0."""
    cdef int16_t pairs[BLOCK]
    cdef int8_t narrow[BLOCK]
    cdef uint8_t stored[BLOCK]
    cdef uint8_t flip = packer.flip, zero = packer.zero
    cdef int16_t taken = 0
    cdef int32_t *sums
    cdef int64_t block, i
    for block in range(packer.blocks):
        memcpy(stored, &packer.word[block * BLOCK], BLOCK)
        sums = &packer.sums[block * BLOCK]
        for i in range(BLOCK):
            pairs[i] = (stored[i] ^ flip) - zero
            narrow[i] = <int8_t>pairs[i]
            sums[i] += pairs[i]
            taken |= pairs[i]
        if form == FORM_PAIRS:
            memcpy(target + block * sizeof(pairs), pairs, sizeof(pairs))
        else:
            memcpy(target + block * sizeof(narrow), narrow, sizeof(narrow))
    return taken != 0


cdef inline int64_t pack_words(
    const Layer *layer, PlainPacker *packer, PlainPanel panel, int form, int size
) noexcept nogil:
    cdef int64_t pitch = round_up(panel.columns, layer.kernels.lanes)
    cdef int64_t words = layer.channels // size, count = 0, row = 0, cell = 0, u, v, word, index
    pitch *= 2 if form == FORM_THIN else 4
    for u in range(layer.y.taps):
        reach(&layer.y, 0, u, &row)
        for v in range(layer.x.taps):
            reach(&layer.x, 0, v, &cell)
            index = u * layer.y.weight_stride + v * layer.x.weight_stride
            for word in range(words):
                gather_word(packer, index + word * size * packer.channel_stride, size)
                panel.offsets[count] = ((row - layer.y.first) * layer.pitch
                                        + 4 * ((cell - layer.x.first) * words + word))
                if store_word(packer, panel.weights + count * pitch, form):
                    count += 1
    return count


cdef int64_t dense_pack_plain(const Problem *problem, PlainPanel panel) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int form = layer.source.staging.form, size = per_word(form), place
    cdef int64_t count
    cdef PlainPacker packer
    packer.data = <const uint8_t *>problem.weights.data + panel.first * problem.output_stride
    packer.output_stride, packer.channel_stride = problem.output_stride, problem.channel_stride
    packer.columns = panel.columns
    packer.blocks = ceil_div(round_up(panel.columns, layer.kernels.lanes) * size, BLOCK)
    packer.flip = 128 if problem.weights.dtype == TSR_INT8 else 0
    packer.zero = problem.w_zero + packer.flip
    memset(packer.word, packer.zero ^ packer.flip, sizeof(packer.word))
    memset(packer.sums, 0, sizeof(packer.sums))
    if form == FORM_BYTES:
        count = pack_words(layer, &packer, panel, FORM_BYTES, 4)
    else:
        count = pack_words(layer, &packer, panel, form, 2)
    memset(panel.totals, 0, panel.columns * sizeof(panel.totals[0]))
    for place in range(panel.columns * size):
        panel.totals[place // size] += packer.sums[place]
    return count
