from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from tessera._engine.base.abi cimport TSR_INT8, TSR_UINT8
from tessera._engine.base.arena cimport ALIGNMENT, arena_take
from tessera._engine.base.checked cimport Range, ceil_div, round_up
from tessera._engine.base.elements cimport load
from tessera._engine.ops.dense.finish cimport dense_constant_bytes, dense_pack_constants
from tessera._engine.ops.dense.kernels cimport (
    DEPTHWISE, FORM_BYTES, FORM_PAIRS, FORM_THIN, MAX_WIDTH, Panel, per_word, tiles_of,
)
from tessera._engine.ops.dense.layer cimport Layer, Problem, Strip, column_count, reach
from tessera._engine.ops.dense.layout cimport dense_number_words, dense_window_words
from tessera._engine.ops.dense.plain cimport (
    MAX_COLUMNS, PLAIN_OVERRUN, PlainPanel, dense_is_plain, dense_pack_plain,
)


cdef enum:
    MAX_LISTINGS = 3  # of one word: 255 is 127 + 127 + 1
    SHARED_WORDS = 128  # from here on, a panel reads the offsets of the one before if they agree
    JOIN_COST = 24  # of a vector of FORM_OCTETS, as gemm_cost counts

cdef struct PanelDraft:  # one panel before it is packed
    int64_t first, phase, words
    int columns
    int32_t *slots
    int32_t *offsets  # [words]
    int32_t *values  # [columns][words][elements of a word], less the zero point
    uint64_t totals[MAX_COLUMNS]
    int32_t *packed_offsets
    char *packed
    int32_t *paired_offsets  # and the same in FORM_OCTETS
    int32_t *paired


cdef uint64_t read_weights(
    const Problem *problem, int64_t index, int64_t count, int32_t *values
) noexcept nogil:
    """Reads `count` input channels of one tap, and returns their sum."""
    cdef const void *data = problem.weights.data
    cdef int dtype = problem.weights.dtype
    cdef int64_t i, stride = problem.channel_stride, zero = problem.w_zero
    cdef uint64_t total = 0
    if dtype == TSR_INT8:
        for i in range(count):
            values[i] = (<const int8_t *>data)[index + i * stride] - zero
    elif dtype == TSR_UINT8:
        for i in range(count):
            values[i] = (<const uint8_t *>data)[index + i * stride] - zero
    else:
        for i in range(count):
            values[i] = load(data, dtype, index + i * stride) - zero
    for i in range(count):
        total += values[i]
    return total


cdef void clear_values(const Problem *problem, PanelDraft *draft) noexcept nogil:
    cdef int size = per_word(problem.layer.source.staging.form)
    memset(draft.values, 0, draft.columns * draft.words * size * sizeof(int32_t))
    memset(draft.totals, 0, sizeof(draft.totals))


cdef void draft_gemm_row(
    const Problem *problem, PanelDraft *draft, int64_t row_tap, int64_t first_word
) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int size = per_word(layer.source.staging.form), column
    cdef int64_t depth = layer.channels // problem.groups, shared = layer.outputs // problem.groups
    cdef int64_t tap, output, start, index, position = 0
    for column in range(draft.columns):
        output = (draft.first + column) % layer.outputs
        for tap in range(layer.x.taps):
            if not reach(&layer.x, (draft.first + column) // layer.outputs, tap, &position):
                continue
            start = (position - layer.x.first) * layer.channels + output // shared * depth
            start = (column * draft.words + first_word + draft.slots[start // size]) * size + (
                start % size
            )
            index = row_tap * layer.y.weight_stride + tap * layer.x.weight_stride
            draft.totals[column] += read_weights(
                problem, output * problem.output_stride + index, depth, draft.values + start
            )


cdef void draft_gemm(const Problem *problem, PanelDraft *draft) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int64_t count = dense_number_words(problem, draft.first, draft.columns, draft.slots)
    cdef int64_t tap, word, position = 0, done = 0
    draft.words = 0
    for tap in range(layer.y.taps):
        if reach(&layer.y, draft.phase, tap, &position):
            draft.words += count
    clear_values(problem, draft)
    for tap in range(layer.y.taps):
        if not reach(&layer.y, draft.phase, tap, &position):
            continue
        for word in range(dense_window_words(problem)):
            if draft.slots[word] >= 0:
                draft.offsets[done + draft.slots[word]] = (
                    (position - layer.y.first) * layer.pitch + 4 * word
                )
        draft_gemm_row(problem, draft, tap, done)
        done += count


cdef void draft_depthwise(const Problem *problem, PanelDraft *draft) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef int size = per_word(layer.source.staging.form), column
    cdef int64_t word, tap, row, index, start = draft.first
    if layer.slice < layer.channels:
        start %= layer.slice
    draft.words = layer.planes * layer.x.taps
    clear_values(problem, draft)
    for word in range(draft.words):
        index = start + word % layer.x.taps * layer.x.dilation * layer.slice
        draft.offsets[word] = word // layer.x.taps * layer.pitch + 4 * index
    for row in range(draft.phase, draft.phase + layer.y.taps):
        for tap in range(layer.x.taps):
            word = row // size * layer.x.taps + tap
            index = (row - draft.phase) * layer.y.weight_stride + tap * layer.x.weight_stride
            for column in range(draft.columns):
                draft.totals[column] += read_weights(
                    problem, (draft.first + column) % layer.outputs * problem.output_stride + index,
                    1, draft.values + (column * draft.words + word) * size + row % size,
                )


cdef inline bint take_bytes(
    PanelDraft *draft, int64_t word, int8_t *target, bint *more
) noexcept nogil:
    """Moves as much of each weight as int8 holds. False if all were 0."""
    cdef int32_t *values = draft.values + 4 * word
    cdef int32_t a, b, c, d, taken = 0, left = 0
    cdef int64_t pitch = 4 * draft.words
    cdef int _column, i, columns = draft.columns
    for _column in range(columns):
        a, b, c, d = values[0], values[1], values[2], values[3]
        taken |= a | b | c | d
        if (a + 128 | b + 128 | c + 128 | d + 128) >> 8 == 0:  # nearly always
            target[0], target[1], target[2], target[3] = a, b, c, d
            memset(values, 0, 4 * sizeof(int32_t))
        else:
            for i in range(4):
                target[i] = min(max(values[i], -128), 127)
                values[i] -= target[i]
                left |= values[i]
        values, target = values + pitch, target + 4
    more[0] = left != 0
    return taken != 0


cdef inline bint take_word(
    const PanelDraft *draft, int form, int64_t word, char *target
) noexcept nogil:
    cdef int size = per_word(form), column, columns = draft.columns
    cdef const int32_t *values = draft.values + word * size
    cdef int64_t pitch = draft.words * size
    cdef int32_t first, last, taken = 0
    for column in range(columns):
        first, last = values[column * pitch], values[column * pitch + size - 1]
        taken |= first | last
        if form == FORM_PAIRS:
            (<int16_t *>target)[2 * column], (<int16_t *>target)[2 * column + 1] = first, last
        elif form == FORM_THIN:
            (<int8_t *>target)[2 * column], (<int8_t *>target)[2 * column + 1] = first, last
        else:
            (<int32_t *>target)[column] = first
    return taken != 0


cdef size_t word_bytes(const Layer *layer, int columns) noexcept nogil:
    cdef size_t size = 2 if layer.source.staging.form == FORM_THIN else 4
    return size * round_up(columns, layer.kernels.lanes)


cdef int64_t pack_draft(const Problem *problem, PanelDraft *draft) noexcept nogil:
    """Leaves out the words whose weights are all 0, and returns how many are left."""
    cdef int form = problem.layer.source.staging.form
    cdef size_t size = word_bytes(problem.layer, draft.columns)
    cdef int64_t word, count = 0
    cdef char *target
    cdef bint more, taken
    memset(draft.packed, 0, size)
    draft.packed_offsets[0] = 0
    for word in range(draft.words):
        more = True
        while more:
            target, more = <char *>memset(draft.packed + count * size, 0, size), False
            draft.packed_offsets[count] = draft.offsets[word]
            if form == FORM_BYTES:
                taken = take_bytes(draft, word, <int8_t *>target, &more)
            else:
                taken = take_word(draft, form, word, target)
            if taken:
                count += 1
    return count


cdef int64_t pack_panel(const Problem *problem, PanelDraft *draft) noexcept nogil:
    if dense_is_plain(problem):
        return dense_pack_plain(problem, PlainPanel(
            draft.first, draft.columns, draft.packed, draft.packed_offsets, &draft.totals[0]
        ))
    if problem.layer.family == DEPTHWISE:
        draft_depthwise(problem, draft)
    else:
        draft_gemm(problem, draft)
    return pack_draft(problem, draft)


cdef int64_t gemm_cost(int64_t words, int width) noexcept nogil:
    """In eighths of a dot product. One vector wide, a tile waits for its loads."""
    return words * max(8 * width, 10)


cdef bint pair_words(const Problem *problem, PanelDraft *draft, Strip *strip) noexcept nogil:
    """Repacks a panel of FORM_BYTES in FORM_OCTETS, if that takes fewer cycles."""
    cdef const Layer *layer = problem.layer
    cdef int lanes = layer.kernels.lanes, column, halves = ceil_div(2 * draft.columns, lanes)
    cdef int64_t word = 0, pairs = 0, words = strip.panel.words
    cdef int64_t pitch = round_up(draft.columns, lanes)
    cdef int32_t *offsets = draft.packed_offsets
    cdef const int32_t *single = <const int32_t *>draft.packed
    cdef bint both
    if (layer.family == DEPTHWISE or layer.source.staging.form != FORM_BYTES or halves > MAX_WIDTH
            or layer.kernels.octets[halves - 1].run == NULL):
        return False
    memset(draft.paired, 0, words * halves * lanes * sizeof(int32_t))
    while word < words:
        both = word + 1 < words and offsets[word + 1] == offsets[word] + 4
        draft.paired_offsets[pairs] = offsets[word]
        for column in range(2 * draft.columns):
            if both or column % 2 == 0:
                draft.paired[pairs * halves * lanes + column] = (
                    single[(word + column % 2) * pitch + column // 2]
                )
        word += 2 if both else 1
        pairs += 1
    if gemm_cost(pairs, halves) + JOIN_COST * pitch // lanes >= gemm_cost(words, pitch // lanes):
        return False
    strip.run, strip.paired, strip.panel.words = layer.kernels.octets[halves - 1].run, True, pairs
    return True


cdef bint has_offsets_of_last(
    const Layer *layer, const Strip *strip, const int32_t *offsets
) noexcept nogil:
    """Its own would add an eighth to the memory of a large layer of 16 columns a panel."""
    if strip == layer.strips or strip.panel.words < SHARED_WORDS:
        return False
    cdef const Panel *last = &(strip - 1).panel
    return last.words == strip.panel.words and not memcmp(last.offsets, offsets, 4 * last.words)


cdef bint keep_draft(const Problem *problem, PanelDraft *draft, Strip *strip) noexcept nogil:
    """Puts all that a panel reads in one block, in the order of reading, for fetching ahead."""
    cdef Panel *panel = &strip.panel
    cdef bint shares = problem.layer.family == DEPTHWISE and draft.phase  # with the same taps
    cdef size_t constants = 0 if shares else dense_constant_bytes(problem.layer, draft.columns)
    cdef uint64_t weights = panel.words * word_bytes(problem.layer, draft.columns)
    cdef const void *packed = draft.packed
    cdef const int32_t *listed = draft.packed_offsets
    if pair_words(problem, draft, strip):
        packed, listed = draft.paired, draft.paired_offsets
        weights = 4 * panel.words * round_up(2 * draft.columns, problem.layer.kernels.lanes)
    cdef bint repeats = has_offsets_of_last(problem.layer, strip, listed)
    cdef uint64_t offsets = 0 if repeats else 4 * panel.words
    cdef uint64_t head = round_up(constants + offsets, ALIGNMENT)
    cdef char *block = <char *>arena_take(problem.arena, head + weights, 1)
    if block == NULL:
        return False
    strip.block, strip.block_bytes = block, head + weights
    panel.constants = (strip - 1).panel.constants if shares else block
    memcpy(block + constants, listed, offsets)
    panel.offsets = (strip - 1).panel.offsets if repeats else <int32_t *>(block + constants)
    panel.weights = <char *>memcpy(block + head, packed, weights)
    if not shares:
        dense_pack_constants(problem, draft.first, draft.columns, draft.totals, block)
    return True


cdef int32_t *take_words(Problem *problem, int64_t count, bint *failed) noexcept nogil:
    cdef int32_t *words = <int32_t *>arena_take(&problem.temporary, count, sizeof(int32_t))
    failed[0] |= words == NULL
    return words


cdef bint open_draft(Problem *problem, PanelDraft *draft) noexcept nogil:
    """Makes room for the largest panel."""
    cdef const Layer *layer = problem.layer
    cdef int form = layer.source.staging.form, lanes = layer.kernels.lanes
    cdef int64_t columns = layer.strips.panel.columns, window = dense_window_words(problem)
    cdef int64_t words = layer.planes * layer.x.taps
    cdef bint failed = False
    if layer.family != DEPTHWISE:
        words = ceil_div(layer.channels, per_word(form)) + 1
        words = layer.y.taps * min(window, layer.x.fold * layer.x.taps * words)
    cdef int64_t listed = words
    cdef Range held = problem.weights.range
    if form == FORM_BYTES and max(problem.w_zero - held.low - 1, held.high - problem.w_zero) > 127:
        listed *= MAX_LISTINGS
    draft.slots = take_words(problem, window, &failed)
    draft.offsets = take_words(problem, words, &failed)
    if not dense_is_plain(problem):
        draft.values = take_words(problem, words * columns * per_word(form), &failed)
    draft.packed_offsets = take_words(problem, listed, &failed)
    draft.packed = <char *>take_words(
        problem, listed * round_up(columns, lanes) + PLAIN_OVERRUN // 4, &failed
    )
    if form == FORM_BYTES and layer.kernels.octets[0].run:
        draft.paired_offsets = take_words(problem, listed, &failed)
        draft.paired = take_words(
            problem, listed * min(round_up(2 * columns, lanes), MAX_WIDTH * lanes), &failed
        )
    return not failed


cdef bint fill_constant_panels(Problem *problem) noexcept nogil:
    cdef const Layer *layer = problem.layer
    cdef PanelDraft draft
    cdef Strip *strip
    if not open_draft(problem, &draft):
        return False
    for strip in layer.strips[:layer.strip_count * layer.y.fold]:
        draft.first, draft.columns = strip.first, strip.panel.columns
        draft.phase = (strip - layer.strips) % layer.y.fold
        strip.panel.words = pack_panel(problem, &draft) or 1
        if not keep_draft(problem, &draft, strip):
            return False
    return True


cdef bint fill_computed_panels(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t word, words = dense_window_words(problem)
    cdef int32_t *offsets = <int32_t *>arena_take(problem.arena, words, sizeof(int32_t))
    cdef Strip *strip
    cdef char *constants
    if offsets == NULL:
        return False
    for word in range(words):
        offsets[word] = 4 * word
    for strip in layer.strips[:layer.strip_count]:
        strip.panel.words, strip.panel.offsets = words, offsets
        constants = <char *>arena_take(
            problem.arena, dense_constant_bytes(layer, strip.panel.columns), 1
        )
        if constants == NULL:
            return False
        dense_pack_constants(problem, strip.first, strip.panel.columns, NULL, constants)
        strip.panel.constants = constants
    return True


cdef bint dense_pack(Problem *problem) noexcept nogil:
    cdef Layer *layer = problem.layer
    cdef int64_t count = layer.strip_count * layer.y.fold, full = layer.width * layer.kernels.lanes
    cdef Strip *strip
    cdef int width
    layer.strips = <Strip *>arena_take(problem.arena, count, sizeof(Strip))
    if layer.strips == NULL:
        return False
    for strip in layer.strips[:count]:
        strip.first = (strip - layer.strips) // layer.y.fold * full
        strip.panel.columns = min(full, column_count(layer) - strip.first)
        strip.panel.finish = &layer.finish
        width = ceil_div(strip.panel.columns, layer.kernels.lanes)
        strip.run = tiles_of(layer.kernels, layer.family, layer.source.staging.form)[width - 1].run
    return fill_computed_panels(problem) if problem.computed else fill_constant_panels(problem)
