from libc.math cimport fabs, floor
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from tessera._engine.base.abi cimport TSR_FLOAT32, TSR_INT64, TSR_OK
from tessera._engine.base.checked cimport add_overflows, ceil_div, clamp
from tessera._engine.base.elements cimport load
from tessera._engine.base.status cimport fail, fail_within
from tessera._engine.choreo.abi cimport *
from tessera._engine.choreo.compute cimport *
from tessera._engine.choreo.lanes cimport choreo_real_lanes, choreo_whole_lanes
from tessera._engine.choreo.numerics cimport held_as, mix
from tessera._engine.choreo.rings cimport Block, choreo_open_source


cdef const int64_t FAR = 0x2000000000000000  # outside every plane, and safe to add a map to

cdef struct Work:
    Machine *m
    Engine *engine
    const Body *body
    bint real
    int64_t row, col, k  # of the first lane
    int count  # lanes

cdef struct Best:  # a fold so far
    Cell value
    int64_t index


cdef inline int64_t start_of(const Work *w, const Map *along) noexcept nogil:
    return (value_of(&along.at, w.engine.variables) + along.row * w.row + along.col * w.col
            + along.k * w.k)


cdef inline int64_t gathered(const Work *w, int node, int lane) noexcept nogil:
    cdef Cell index = w.m.lanes[node * LANES + lane]
    if not w.real:
        return clamp(index.whole, -FAR, FAR)
    cdef bint whole = fabs(index.real) < FAR and floor(index.real) == index.real
    return <int64_t>index.real if whole else FAR


cdef int load_lanes(const Work *w, const Node *node, Cell *out, int count) noexcept nogil:
    cdef Machine *m = w.m
    cdef const Tiles *tiles = &node.tiles
    cdef const Accumulator *held = &w.engine.accumulator
    cdef Ring *ring = NULL if tiles.buffer < 0 else ring_of(m, tiles.buffer, w.engine.site)
    cdef int first = value_of(&tiles.first, w.engine.variables), lane, tile, dtype = 0
    cdef int bits = m.program.tile_bits, mask = m.tile - 1
    cdef int64_t height = <int64_t>tiles.rows << bits, width = <int64_t>tiles.cols << bits
    cdef uint64_t rows = 1 if node.parameter else height
    cdef uint64_t cols = height * width if node.parameter else width
    cdef int64_t top = start_of(w, &node.row), left = start_of(w, &node.col), row, col, at
    cdef const char *data
    if ring:
        first += ring.back if tiles.reserved else ring.front
        dtype = held_as(ring.buffer.dtype)
    for lane in range(count):
        row, col = top + lane * node.row.col, left + lane * node.col.col
        if node.arguments[0] >= 0:
            row += gathered(w, node.arguments[0], lane)
        if node.arguments[1] >= 0:
            col += gathered(w, node.arguments[1], lane)
        if <uint64_t>row >= rows or <uint64_t>col >= cols:
            if (node.arguments[0] >= 0 and <uint64_t>row >= rows
                    or node.arguments[1] >= 0 and <uint64_t>col >= cols):
                return fail(m.error, TSR_GATHER_OUT_OF_RANGE, "gathers row %ld, column %ld of a "
                            "plane of %lu x %lu", row, col, rows, cols)
            out[lane].whole = 0
            continue
        if node.parameter:
            row, col = col // width, col % width
        tile = first + (row >> bits) * tiles.pitch + (col >> bits)
        at = (row & mask) << bits | (col & mask)
        if ring:
            data = ring.data + (tile - ring.tiles if tile >= ring.tiles else tile) * ring.tile_bytes
        else:
            data = accumulated(m, held, tile)
            dtype = TSR_FLOAT32 if held.kinds[tile] == REAL else TSR_INT64
        if not w.real:
            out[lane].whole = load(data, dtype, at)
        elif dtype == TSR_FLOAT32:
            out[lane].real = (<const float *>data)[at]
        else:
            out[lane].real = <double>load(data, dtype, at)
    return TSR_OK


cdef int compute_node(const Work *w, int index) noexcept nogil:
    cdef const Node *node = &w.body.nodes[index]
    cdef Cell *out = w.m.lanes + index * LANES
    cdef tsr_choreo_node *seen = <tsr_choreo_node *>&w.m.result.nodes[w.body.first + index]
    cdef int count = w.count if node.by_col else 1, status = TSR_OK, lane
    cdef int64_t value, low = seen.low, high = seen.high
    if node.code == NODE_LOAD:
        status = load_lanes(w, node, out, count)
    elif node.code > NODE_LOAD:
        status = (choreo_real_lanes(w.m, node, w.m.lanes, out, count) if w.real
                  else choreo_whole_lanes(w.m, node, w.m.lanes, out, count))
    elif node.constant.floating:
        out[0] = node.constant.value
    else:
        value = node.constant.value.whole + start_of(w, &node.col)
        for lane in range(count):
            out[lane].whole = value + lane * node.col.col
            if w.real:
                out[lane].real = <double>out[lane].whole
    if status:
        return fail_within(w.m.error, status, "body node %d, in row %ld: ", index, w.row)
    for lane in range(0 if w.real else count):
        low, high = min(low, out[lane].whole), max(high, out[lane].whole)
    seen.low, seen.high = low, high
    for lane in range(count, w.count):
        out[lane] = out[0]
    return TSR_OK


cdef inline int add_to(const Work *w, Cell *total, Cell value) noexcept nogil:
    if w.real:
        total.real += value.real
    elif add_overflows(total.whole, value.whole, &total.whole):
        return fail(w.m.error, TSR_INTEGER_OVERFLOW, "a sum is past 64 bits")
    return TSR_OK


cdef int contract(Work *w, Cell *sums) noexcept nogil:
    """The body at each lane, summed over k."""
    cdef const Cell *last = w.m.lanes + (w.body.count - 1) * LANES
    cdef int index, lane
    w.k = 0
    while w.k < w.body.depth:
        for index in range(w.body.count):
            if (w.k == 0 or w.body.nodes[index].by_k) and compute_node(w, index):
                return w.m.error.code
        for lane in range(w.count):
            if w.k == 0:
                sums[lane] = last[lane]
            elif add_to(w, &sums[lane], last[lane]):
                return w.m.error.code
        if charge(w.m, 1 + (w.body.count * (w.count + 8) >> 4)):
            return w.m.error.code
        w.k += 1
    return TSR_OK


cdef inline int fold_in(const Work *w, int fold, Best *best, Cell value, int64_t at) noexcept nogil:
    if at and fold == FOLD_SUM:
        return add_to(w, &best.value, value)
    cdef bint greatest = fold == FOLD_MAX or fold == FOLD_ARGMAX
    cdef Cell low = best.value if greatest else value, high = value if greatest else best.value
    if at == 0 or (low.real < high.real if w.real else low.whole < high.whole):
        best.value, best.index = value, at
    return TSR_OK


cdef inline Cell folded(const Work *w, int fold, const Best *best) noexcept nogil:
    cdef Cell result = best.value
    if fold >= FOLD_ARGMAX and w.real:
        result.real = best.index
    elif fold >= FOLD_ARGMAX:
        result.whole = best.index
    return result


cdef int evaluate(Work *w, Cell *plane, int64_t width) noexcept nogil:
    """Fills `plane`, which has one row if rows fold, and a width of 1 if columns do."""
    cdef const Body *body = w.body
    cdef Best *columns = <Best *>(w.m.scratch + ACCUMULATOR_TILES * w.m.area)
    cdef Best across = Best(plane[0], 0)
    cdef Cell sums[LANES]
    cdef Cell *line
    cdef int64_t col
    cdef int lane
    w.row = 0
    while w.row < body.rows:
        line, w.col = plane + (0 if body.row_fold else w.row * width), 0
        while w.col < body.cols:
            w.count = min(body.cols - w.col, <int64_t>LANES)
            if contract(w, &sums[0] if body.col_fold else line + w.col):
                return w.m.error.code
            for lane in range(w.count if body.col_fold else 0):
                if fold_in(w, body.col_fold, &across, sums[lane], w.col + lane):
                    return w.m.error.code
            w.col += LANES
        if body.col_fold:
            line[0] = folded(w, body.col_fold, &across)
        for col in range(width if body.row_fold else 0):
            if fold_in(w, body.row_fold, &columns[col], line[col], w.row):
                return w.m.error.code
            line[col] = folded(w, body.row_fold, &columns[col])
        w.row += 1
    return TSR_OK


cdef int commit(const Work *w, const Op *op, int tile, int64_t left, int64_t width) noexcept nogil:
    """Stores or adds the plane's columns from `left` on, with each fold's result repeated."""
    cdef Machine *m = w.m
    cdef Accumulator *held = &w.engine.accumulator
    cdef int64_t *wholes = <int64_t *>accumulated(m, held, tile)
    cdef float *reals = <float *>wholes
    cdef int rows = m.tile if w.body.row_fold else w.body.rows, row, col, at
    cdef int cols = m.tile if w.body.col_fold else min(width - left, m.tile)
    cdef Cell value
    if not op.flag:
        memset(wholes, 0, m.area * 8)
    for row in range(rows):
        for col in range(cols):
            value = m.scratch[(0 if w.body.row_fold else row * width)
                              + (0 if w.body.col_fold else left + col)]
            at = row * m.tile + col
            if held.kinds[tile] == REAL:
                reals[at] = reals[at] + <float>value.real if op.flag else <float>value.real
            elif add_overflows(wholes[at], <int64_t>value.real if w.real else value.whole,
                               &wholes[at]):
                return fail(m.error, TSR_INTEGER_OVERFLOW, "the accumulated sum is past 64 bits")
    choreo_observe_tile(m, held, tile)
    return charge(m, m.area >> 5)


cdef int open_accumulated(Work *w, const Tiles *tiles) noexcept nogil:
    cdef const Accumulator *held = &w.engine.accumulator
    cdef int64_t first = value_of(&tiles.first, w.engine.variables)
    cdef int i, tile
    if choreo_within_accumulator(w.m, held, first,
                                 <int64_t>(tiles.rows - 1) * tiles.pitch + tiles.cols):
        return w.m.error.code
    for i in range(tiles.rows * tiles.cols):
        tile = first + i // tiles.cols * tiles.pitch + i % tiles.cols
        if choreo_require_value(w.m, held, tile):
            return w.m.error.code
        w.real |= held.kinds[tile] == REAL
    if w.real and w.body.integral_only:
        return fail(w.m.error, TSR_ACCUMULATOR_PROTOCOL, "an integer body reads a tile of floats")
    return TSR_OK


cdef int open_operands(Work *w, Fold *fold) noexcept nogil:
    """Also names what the body reads: its first page, and a hash of the body, pages and maps."""
    cdef uint64_t key = w.body.identity
    cdef const Node *node
    cdef Block block
    cdef int index
    fold.a, fold.keyed = -1, True
    for index in range(w.body.count):
        node = &w.body.nodes[index]
        key = mix(mix(key + start_of(w, &node.row)) + start_of(w, &node.col))
        if node.code == NODE_LOAD and node.tiles.buffer < 0:
            if open_accumulated(w, &node.tiles):
                return w.m.error.code
        elif node.code == NODE_LOAD:
            if choreo_open_source(w.m, w.engine, &node.tiles, &block):
                return w.m.error.code
            key = mix(key + block.identity)
            fold.a = block.identity if fold.a < 0 else fold.a
    fold.b = key
    return charge(w.m, w.body.count >> 2)


cdef int choreo_generic(Machine *m, Engine *engine, const Op *op, int64_t first) noexcept nogil:
    cdef const Body *body = op.body
    cdef Work work = Work(m, engine, body, body.floating, 0, 0, 0, 0)
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t width = 1 if body.col_fold else body.cols, count = ceil_div(width, m.tile)
    cdef bint indices = (body.row_fold or body.col_fold) >= FOLD_ARGMAX
    cdef Fold fold
    cdef int i
    if (choreo_within_accumulator(m, held, first, count) or open_operands(&work, &fold)
            or not m.dry and evaluate(&work, m.scratch, width)):
        return m.error.code
    for i in range(count):
        fold.tile = first + i
        if (choreo_prepare_tile(m, held, fold.tile, work.real and not indices, op.flag)
                or op.flag and fold.a >= 0 and not body.reads_accumulator
                and choreo_fold_in(m, held, fold)
                or not m.dry and commit(&work, op, fold.tile, i * m.tile, width)):
            return m.error.code
    return TSR_OK
