from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from derived.choreo_codes cimport (
    FOLD_ARGMAX, FOLD_ARGMIN, FOLD_MAX, FOLD_MIN, FOLD_NONE, FOLD_SUM, MAX_ACCUMULATOR_TILES,
    NODE_CONSTANT, NODE_LOAD, NODE_POSITION, gives_index, is_leaf_node, seeks_greatest,
)
from derived.choreo_faults cimport (
    TSR_ACCUMULATOR_PROTOCOL, TSR_GATHER_OUT_OF_RANGE, TSR_INTEGER_OVERFLOW,
)
from derived.choreo_lanes cimport compute_reals, compute_wholes
from derived.choreo_node cimport BodyNode
from derived.choreo_op cimport Op
from derived.choreo_tables cimport choreo_nodes
from tessera._engine.base.abi cimport TSR_FLOAT32, TSR_INT64, TSR_OK, TSR_UNSUPPORTED
from tessera._engine.base.checked cimport add_overflows, ceil_div, clamp
from tessera._engine.base.elements cimport load
from tessera._engine.base.reals cimport fabs, floor
from tessera._engine.base.status cimport fail, fail_within
from tessera._engine.choreo.abi cimport tsr_choreo_node
from tessera._engine.choreo.addresses cimport TileBlock
from tessera._engine.choreo.body cimport Body
from tessera._engine.choreo.lanes cimport Lane
from tessera._engine.choreo.machine cimport (
    LANES, REAL, Accumulator, Addend, Engine, Machine, Ring, charge, choreo_unhandled, ring_of,
)
from tessera._engine.choreo.numerics cimport held_as, mix
from tessera._engine.choreo.operands cimport Map, Scalar, Tiles, value_of
from tessera._engine.choreo.operations.compute cimport (
    accumulated, choreo_fold_in, choreo_observe_tile, choreo_prepare_tile, choreo_require_value,
    choreo_within_accumulator, require_held,
)
from tessera._engine.choreo.rings cimport choreo_open_source


cdef const int64_t FAR = 0x2000000000000000  # outside every plane, and safe to add a map to

cdef struct Work:
    Machine *m
    Engine *engine
    const Op *op
    const Body *body
    bint real
    int64_t row, col, k  # of the first lane
    int count  # lanes

cdef struct RunningFold:  # a fold so far
    Scalar value
    int64_t index


cdef inline int64_t start_of(const Work *w, const Map *along) noexcept nogil:
    return (value_of(&along.at, w.engine.variables) + along.row * w.row + along.col * w.col
            + along.k * w.k)


cdef inline int64_t gathered(const Work *w, int node, int lane) noexcept nogil:
    cdef Scalar index = w.m.lanes[node * LANES + lane]
    if not w.real:
        return clamp(index.whole, -FAR, FAR)
    cdef bint whole = fabs(index.real) < FAR and floor(index.real) == index.real
    return <int64_t>index.real if whole else FAR


cdef int load_lanes(const Work *w, const BodyNode *node, Scalar *out, int count) noexcept nogil:
    cdef Machine *m = w.m
    cdef const Tiles *tiles = &node.tiles
    cdef const Accumulator *held = &w.engine.accumulator
    cdef Ring *ring = NULL if tiles.buffer < 0 else ring_of(m, tiles.buffer, w.engine.site)
    cdef int first = value_of(&tiles.first, w.engine.variables), lane, tile, dtype = 0
    cdef int bits = m.program.tile_bits, mask = m.tile - 1
    cdef int64_t height = <int64_t>tiles.rows << bits, width = <int64_t>tiles.cols << bits
    cdef uint64_t rows = 1 if node.flat else height
    cdef uint64_t cols = height * width if node.flat else width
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
                return fail(m.error, TSR_GATHER_OUT_OF_RANGE, "gathers row %jd, column %jd of a "
                            "plane of %ju x %ju", row, col, rows, cols)
            out[lane].whole = 0
            continue
        if node.flat:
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


cdef inline const Scalar *argument(const Work *w, const BodyNode *node, int which) noexcept nogil:
    """One that the node lacks reads as the first node, and is not used."""
    return w.m.lanes + max(node.arguments[which], 0) * LANES


cdef int arithmetic_lanes(
    const Work *w, const BodyNode *node, Scalar *out, int count
) noexcept nogil:
    cdef const Scalar *a = argument(w, node, 0)
    cdef const Scalar *b = argument(w, node, 1)
    cdef const Scalar *c = argument(w, node, 2)
    cdef Lane lane = Lane(node, w.m.error, False, TSR_OK)
    cdef int done = (compute_reals(&lane, a, b, c, out, count) if w.real
                     else compute_wholes(&lane, a, b, c, out, count))
    if lane.status or not lane.failed:
        return lane.status
    return fail(w.m.error, TSR_INTEGER_OVERFLOW, "%s of %jd and %jd is past 64 bits",
                choreo_nodes.rows[node.code].name, a[done].whole,
                b[done].whole if node.arguments[1] >= 0 else a[done].whole)


cdef void affine_lanes(const Work *w, const BodyNode *node, Scalar *out, int count) noexcept nogil:
    """A constant has no map, and a position has no constant."""
    cdef int64_t first = node.constant.value.whole + start_of(w, &node.col)
    cdef int lane
    for lane in range(count):
        out[lane].whole = first + lane * node.col.col
        if w.real:
            out[lane].real = <double>out[lane].whole


cdef int compute_node(const Work *w, int index) noexcept nogil:
    cdef const BodyNode *node = &w.body.nodes[index]
    cdef Scalar *out = w.m.lanes + index * LANES
    cdef tsr_choreo_node *seen = <tsr_choreo_node *>&w.m.result.nodes[w.body.first + index]
    cdef int count = w.count if node.by_col else 1, status = TSR_OK, lane
    cdef int64_t low = seen.low, high = seen.high
    if node.code == NODE_LOAD:
        status = load_lanes(w, node, out, count)
    elif node.code == NODE_CONSTANT and node.constant.floating:
        out[0] = node.constant.value
    elif node.code == NODE_CONSTANT or node.code == NODE_POSITION:
        affine_lanes(w, node, out, count)
    else:
        status = arithmetic_lanes(w, node, out, count)
    if status:
        return fail_within(w.m.error, status, "body node %d, in row %jd: ", index, w.row)
    if not w.real:
        for lane in range(count):
            low, high = min(low, out[lane].whole), max(high, out[lane].whole)
        seen.low, seen.high = low, high
    for lane in range(count, w.count):
        out[lane] = out[0]
    return TSR_OK


cdef inline int add_to(const Work *w, Scalar *total, Scalar value) noexcept nogil:
    if w.real:
        total.real += value.real
    elif add_overflows(total.whole, value.whole, &total.whole):
        return fail(w.m.error, TSR_INTEGER_OVERFLOW, "a sum is past 64 bits")
    return TSR_OK


cdef int contract(Work *w, Scalar *sums) noexcept nogil:
    """The body at each lane, summed over k."""
    cdef const Scalar *last = w.m.lanes + (w.body.count - 1) * LANES
    cdef int index, lane
    w.k = 0
    while w.k < w.op.depth:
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


cdef inline int fold_in(
    const Work *w, int fold, RunningFold *best, Scalar value, int64_t at
) noexcept nogil:
    if at > 0 and fold == FOLD_SUM:
        return add_to(w, &best.value, value)
    cdef Scalar low = best.value if seeks_greatest(fold) else value
    cdef Scalar high = value if seeks_greatest(fold) else best.value
    if at == 0 or (low.real < high.real if w.real else low.whole < high.whole):
        best.value, best.index = value, at
    return TSR_OK


cdef inline Scalar folded(const Work *w, int fold, const RunningFold *best) noexcept nogil:
    cdef Scalar result = best.value
    if gives_index(fold) and w.real:
        result.real = best.index
    elif gives_index(fold):
        result.whole = best.index
    return result


cdef int evaluate_row(Work *w, Scalar *line) noexcept nogil:
    cdef int fold = w.op.fold_cols, lane
    cdef RunningFold across = RunningFold(line[0], 0)
    cdef Scalar sums[LANES]
    w.col = 0
    while w.col < w.op.cols:
        w.count = min(w.op.cols - w.col, <int64_t>LANES)
        if contract(w, line + w.col if fold == FOLD_NONE else &sums[0]):
            return w.m.error.code
        if fold != FOLD_NONE:
            for lane in range(w.count):
                if fold_in(w, fold, &across, sums[lane], w.col + lane):
                    return w.m.error.code
        w.col += LANES
    if fold != FOLD_NONE:
        line[0] = folded(w, fold, &across)
    return TSR_OK


cdef int evaluate(Work *w, Scalar *plane, int64_t width) noexcept nogil:
    """Fills `plane`, which has one row if rows fold, and a width of 1 if columns do."""
    cdef RunningFold *columns = <RunningFold *>(w.m.scratch + MAX_ACCUMULATOR_TILES * w.m.area)
    cdef int fold = w.op.fold_rows
    cdef int64_t col
    w.row = 0
    while w.row < w.op.rows:
        if evaluate_row(w, plane + w.row * width if fold == FOLD_NONE else plane):
            return w.m.error.code
        if fold != FOLD_NONE:
            for col in range(width):
                if fold_in(w, fold, &columns[col], plane[col], w.row):
                    return w.m.error.code
                plane[col] = folded(w, fold, &columns[col])
        w.row += 1
    return TSR_OK


cdef int commit(const Work *w, const Op *op, int tile, int64_t left, int64_t width) noexcept nogil:
    """Stores or adds the plane's columns from `left` on, with each fold's result repeated."""
    cdef Machine *m = w.m
    cdef Accumulator *held = &w.engine.accumulator
    cdef int64_t *wholes = <int64_t *>accumulated(m, held, tile)
    cdef float *reals = <float *>wholes
    cdef bint one_row = op.fold_rows != FOLD_NONE, one_col = op.fold_cols != FOLD_NONE
    cdef int rows = m.tile if one_row else op.rows, row, col, at
    cdef int cols = m.tile if one_col else min(width - left, m.tile)
    cdef Scalar value
    if not op.accumulate:
        memset(wholes, 0, m.area * 8)
    for row in range(rows):
        for col in range(cols):
            value = m.scratch[(0 if one_row else row * width) + (0 if one_col else left + col)]
            at = row * m.tile + col
            if held.kinds[tile] == REAL:
                reals[at] = reals[at] + <float>value.real if op.accumulate else <float>value.real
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


cdef int open_operands(Work *w, Addend *fold) noexcept nogil:
    """Also names what the body reads: its first page, and a hash of the body, pages and maps."""
    cdef uint64_t key = w.body.identity
    cdef const BodyNode *node
    cdef TileBlock block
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
            if fold.a < 0:
                fold.a = block.identity
        elif is_leaf_node(node.code) and node.code not in (NODE_CONSTANT, NODE_POSITION):
            return fail(w.m.error, TSR_UNSUPPORTED, 'the node "%s" cannot be computed',
                        choreo_nodes.rows[node.code].name)
    fold.b = key
    return charge(w.m, w.body.count >> 2)


cdef inline bint is_computed(int fold) noexcept nogil:
    return fold in (FOLD_NONE, FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_ARGMAX, FOLD_ARGMIN)


cdef int perform_generic(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef int64_t first = value_of(&op.acc, engine.variables)
    cdef const Body *body = op.body
    cdef Work work = Work(m, engine, op, body, body.floating, 0, 0, 0, 0)
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t width = op.cols if op.fold_cols == FOLD_NONE else 1
    cdef int64_t count = ceil_div(width, m.tile)
    cdef bint indices = gives_index(op.fold_cols if op.fold_rows == FOLD_NONE else op.fold_rows)
    cdef Addend fold
    cdef int i
    if not is_computed(op.fold_rows) or not is_computed(op.fold_cols):
        return choreo_unhandled(m, op, "run with this fold")
    if (require_held(m, engine) or choreo_within_accumulator(m, held, first, count)
            or open_operands(&work, &fold)):
        return m.error.code
    if not m.dry and evaluate(&work, m.scratch, width):
        return m.error.code
    cdef bint adds_pages = op.accumulate and fold.a >= 0 and not body.reads_accumulator
    for i in range(count):
        fold.tile = first + i
        if choreo_prepare_tile(m, held, fold.tile, work.real and not indices, op.accumulate):
            return m.error.code
        if adds_pages and choreo_fold_in(m, held, fold):
            return m.error.code
        if not m.dry and commit(&work, op, fold.tile, i * m.tile, width):
            return m.error.code
    return TSR_OK
