from libc.stdint cimport INT64_MIN, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from derived.choreo_faults cimport TSR_ACCUMULATOR_FULL, TSR_ACCUMULATOR_PROTOCOL
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_FLOAT32, TSR_INT32, TSR_INT64, TSR_OK, tsr_dtype_size
from tessera._engine.base.checked cimport hull
from tessera._engine.base.elements cimport load, scan_range
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.addresses cimport TileBlock, tile_identity, tile_of
from tessera._engine.choreo.machine cimport (
    FRESH, REAL, WHOLE, Accumulator, Addend, Engine, Machine, Ring, charge, choreo_relate,
    choreo_take,
)
from tessera._engine.choreo.numerics cimport (
    choreo_canonical_nans, choreo_convert, choreo_convert_to_page, choreo_matmul_i64, held_as,
)
from tessera._engine.choreo.operands cimport value_of
from tessera._engine.choreo.program cimport is_float
from tessera._engine.choreo.rings cimport (
    choreo_observe, choreo_open_source, choreo_open_target, is_popped, plain,
)


cdef int choreo_within_accumulator(
    Machine *m, const Accumulator *held, int64_t first, int64_t count
) noexcept nogil:
    if first < 0 or first + count > held.capacity:
        return fail(m.error, TSR_ACCUMULATOR_FULL,
                    "names accumulator tile %jd, and this one has %d: "
                    "%d, halved by a 32-bit policy and by half_sync",
                    first if first < 0 else first + count - 1, held.capacity,
                    m.program.target.accumulator_tiles)
    return TSR_OK


cdef int choreo_require_value(Machine *m, const Accumulator *held, int tile) noexcept nogil:
    if held.kinds[tile] == FRESH:
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL,
                    "uses accumulator tile %d, which nothing has "
                    "computed since the acquire", tile)
    return TSR_OK


cdef int choreo_prepare_tile(
    Machine *m, Accumulator *held, int tile, bint real, bint adding
) noexcept nogil:
    cdef int kind = REAL if real else WHOLE, i, kept = 0
    if held.kinds[tile] == FRESH:
        held.latest[tile].a = held.latest[tile].b = INT64_MIN
        if adding and not m.dry:
            memset(accumulated(m, held, tile), 0, m.area * (4 if real else 8))
    elif adding and held.kinds[tile] != kind:
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "adds integers and floats in accumulator "
                    "tile %d", tile)
    elif not adding:
        for i in range(held.fold_count):
            if held.folds[i].tile != tile:
                held.folds[kept] = held.folds[i]
                kept += 1
        held.fold_count = kept
    held.kinds[tile] = kind
    return TSR_OK


cdef int make_room(Machine *m, Accumulator *held) noexcept nogil:
    """Forgets the folds of popped pages, which cannot come again."""
    cdef Addend *folds = held.folds
    cdef int i, kept = 0
    for i in range(held.fold_count):
        if is_popped(m, folds[i].a) or (not folds[i].keyed and is_popped(m, folds[i].b)):
            continue
        folds[kept] = folds[i]
        kept += 1
    held.fold_count = kept
    if 2 * kept >= held.fold_room:
        held.fold_room = max(2 * held.fold_room, 64)
        held.folds = <Addend *>choreo_take(m, held.fold_room, sizeof(Addend))
        if held.folds and kept:
            memcpy(held.folds, folds, kept * sizeof(Addend))
    return m.error.code


cdef int choreo_fold_in(Machine *m, Accumulator *held, Addend fold) noexcept nogil:
    cdef Addend *latest = &held.latest[fold.tile]
    cdef const Addend *earlier
    cdef int i
    if fold.a <= latest.a and fold.b <= latest.b:
        for i in range(held.fold_count):
            earlier = &held.folds[i]
            if earlier.a == fold.a and earlier.b == fold.b and earlier.tile == fold.tile:
                return fail(m.error, TSR_ACCUMULATOR_PROTOCOL,
                            'folds the same page of "%.80s" into '
                            "accumulator tile %d twice; is a pop missing?",
                            m.rings[fold.a & 0x3FFF].buffer.name, fold.tile)
        m.fuel -= held.fold_count >> 4
    latest.a, latest.b = max(latest.a, fold.a), max(latest.b, fold.b)
    if held.fold_count == held.fold_room and make_room(m, held):
        return m.error.code
    held.folds[held.fold_count] = fold
    held.fold_count += 1
    return TSR_OK


cdef void choreo_observe_tile(Machine *m, Accumulator *held, int tile) noexcept nogil:
    if held.kinds[tile] == WHOLE:
        held.range = hull(held.range, scan_range(accumulated(m, held, tile), TSR_INT64, 0, m.area,
                                                 1))


cdef void widen(Machine *m, void *target, const void *tile, int dtype, bint flip) noexcept nogil:
    """A page's tile as the accumulator holds it, transposed if `flip`."""
    cdef int row, col
    if not flip:
        choreo_convert(target, TSR_FLOAT32 if is_float(dtype) else TSR_INT64, tile, held_as(dtype),
                       m.area)
        return
    for row in range(m.tile):
        for col in range(m.tile):
            if is_float(dtype):
                (<float *>target)[col * m.tile + row] = (<const float *>tile)[row * m.tile + col]
            else:
                (<int64_t *>target)[col * m.tile + row] = load(tile, dtype, row * m.tile + col)


cdef void add_tile(Machine *m, void *sums, const void *tile, int dtype, int mask) noexcept nogil:
    """Element i takes element i & mask, so a mask of one row repeats that row."""
    cdef int i
    if is_float(dtype):
        for i in range(m.area):
            (<float *>sums)[i] += (<const float *>tile)[i & mask]
    else:
        for i in range(m.area):
            (<uint64_t *>sums)[i] += <uint64_t>load(tile, dtype, i & mask)


cdef int take_in(Machine *m, Engine *engine, const Op *op, int period) noexcept nogil:
    """Adds the first `period` elements of each tile over and over; with 0, copies the tile."""
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t first = value_of(&op.acc, engine.variables)
    cdef TileBlock block
    cdef int64_t identity
    cdef int i, row, col, tile
    if (require_held(m, engine) or choreo_open_source(m, engine, &op.source, &block)
            or choreo_within_accumulator(m, held, first, block.rows * block.cols)):
        return m.error.code
    cdef int dtype = block.ring.buffer.dtype
    for i in range(block.rows * block.cols):
        row, col, tile = i // block.cols, i % block.cols, first + i
        identity = tile_identity(&block, row, col)
        if (choreo_prepare_tile(m, held, tile, is_float(dtype), period > 0)
                or choreo_fold_in(m, held, Addend(identity, -1, tile, True))):
            return m.error.code
        if m.dry:
            continue
        if period == 0:
            widen(m, accumulated(m, held, tile), tile_of(&block, row, col), dtype, op.transpose)
        else:
            add_tile(m, accumulated(m, held, tile), tile_of(&block, row, col), dtype, period - 1)
        choreo_observe_tile(m, held, tile)
        m.fuel -= m.area >> 5
    return TSR_OK


cdef int perform_copy(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return take_in(m, engine, op, 0)


cdef int perform_add(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return take_in(m, engine, op, m.area)


cdef int perform_bias(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return take_in(m, engine, op, m.tile)


cdef void multiply_tile(
    Machine *m, const Op *op, void *sums, const void *a, int a_dtype, const void *b, int b_dtype
) noexcept nogil:
    cdef int64_t *wide = <int64_t *>m.scratch
    if op.transpose or not is_float(b_dtype):
        widen(m, wide, b, b_dtype, op.transpose)
        b = wide
    if is_float(a_dtype):
        m.kernel.multiply(<float *>sums, <const float *>a, <const float *>b, m.tile)
    else:
        widen(m, wide + m.area, a, a_dtype, False)
        choreo_matmul_i64(<int64_t *>sums, wide + m.area, wide, m.tile)


cdef int perform_matmul(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t first = value_of(&op.acc, engine.variables)
    cdef TileBlock a, b
    cdef int row, col, k, tile, b_row, b_col
    cdef int cols = op.other.rows if op.transpose else op.other.cols
    if (require_held(m, engine) or choreo_open_source(m, engine, &op.source, &a)
            or choreo_open_source(m, engine, &op.other, &b)
            or choreo_within_accumulator(m, held, first, <int64_t>a.rows * cols)):
        return m.error.code
    for row in range(a.rows):
        for col in range(cols):
            tile = first + row * cols + col
            if choreo_prepare_tile(m, held, tile, is_float(a.ring.buffer.dtype), True):
                return m.error.code
            for k in range(a.cols):
                b_row = col if op.transpose else k
                b_col = k if op.transpose else col
                if choreo_fold_in(m, held, Addend(tile_identity(&a, row, k),
                                                  tile_identity(&b, b_row, b_col), tile, False)):
                    return m.error.code
                if not m.dry:
                    multiply_tile(m, op, accumulated(m, held, tile), tile_of(&a, row, k),
                                  a.ring.buffer.dtype, tile_of(&b, b_row, b_col),
                                  b.ring.buffer.dtype)
                    choreo_observe_tile(m, held, tile)
                    if charge(m, m.area * m.tile >> 9):
                        return m.error.code
    return charge(m, a.rows * cols * a.cols >> 1)


cdef void pack_tile(Machine *m, const Op *op, Accumulator *held, int tile, Ring *ring,
                    char *page) noexcept nogil:
    cdef int kind = TSR_FLOAT32 if held.kinds[tile] == REAL else TSR_INT64, i
    cdef int dtype = ring.buffer.dtype
    cdef int64_t *wholes = <int64_t *>m.scratch
    cdef char *values = <char *>m.scratch
    memcpy(values, accumulated(m, held, tile), m.area * tsr_dtype_size(kind))
    if op.accumulate:
        choreo_convert(wholes + m.area, kind, page, held_as(dtype), m.area)
        add_tile(m, values, wholes + m.area, kind, m.area - 1)
    if kind == TSR_FLOAT32:
        choreo_canonical_nans(<float *>values, <float *>values, m.area)
    elif held.held.policy == TSR_INT32:
        for i in range(m.area):
            wholes[i] = <int32_t>wholes[i]
    choreo_convert_to_page(page, dtype, values, kind, m.area)
    choreo_observe(m, ring, page)


cdef int perform_pack(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t first = value_of(&op.acc, engine.variables)
    cdef int count = op.target.rows * op.target.cols, i
    cdef TileBlock block
    if require_held(m, engine) or choreo_within_accumulator(m, held, first, count):
        return m.error.code
    for i in range(count):
        if choreo_require_value(m, held, first + i):
            return m.error.code
    if choreo_open_target(m, engine, op, engine.site, plain(engine, op), &block) or m.dry:
        return m.error.code
    for i in range(count):
        pack_tile(m, op, held, first + i, block.ring, tile_of(&block, i // block.cols,
                                                              i % block.cols))
    return TSR_OK


cdef int open_tile(Machine *m, const Engine *engine, int64_t tile) noexcept nogil:
    """For an operation that changes one tile in place."""
    cdef const Accumulator *held = &engine.accumulator
    return (require_held(m, engine) or choreo_within_accumulator(m, held, tile, 1)
            or choreo_require_value(m, held, tile))


cdef int perform_requantize(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t tile = value_of(&op.acc, engine.variables)
    if open_tile(m, engine, tile):
        return m.error.code
    if held.kinds[tile] == REAL:
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "requantizes a tile that holds floats")
    if m.dry:
        return TSR_OK
    cdef int64_t *wholes = <int64_t *>accumulated(m, held, tile)
    cdef uint64_t multiplier = op.constant.value.whole
    cdef int i
    for i in range(m.area):
        wholes[i] = <int64_t>(<uint64_t>wholes[i] * multiplier) >> op.shift
    choreo_observe_tile(m, held, tile)
    return charge(m, m.area >> 5)


cdef int perform_relu(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Accumulator *held = &engine.accumulator
    cdef int64_t tile = value_of(&op.acc, engine.variables)
    if open_tile(m, engine, tile) or m.dry:
        return m.error.code
    cdef int64_t *wholes = <int64_t *>accumulated(m, held, tile)
    cdef float *reals = <float *>wholes
    cdef int i
    for i in range(m.area):
        if held.kinds[tile] == WHOLE:
            wholes[i] = max(wholes[i], 0)
        elif reals[i] < 0:
            reals[i] = 0
    choreo_observe_tile(m, held, tile)
    return charge(m, m.area >> 5)


cdef int perform_acquire(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Accumulator *held = &engine.accumulator
    if held.held:
        choreo_relate(m, engine.index, held.held, "acquired it first")
        return fail(m.error, TSR_ACCUMULATOR_PROTOCOL, "acquires the accumulator twice")
    held.held, held.fold_count = op, 0
    held.capacity = m.program.target.accumulator_tiles
    if tsr_dtype_size(op.policy) > 2:
        held.capacity //= 2
    if op.half_sync:
        held.capacity //= 2
    memset(held.kinds, FRESH, sizeof(held.kinds))
    return TSR_OK


cdef int perform_release(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    if require_held(m, engine):
        return m.error.code
    engine.accumulator.held = NULL
    return TSR_OK
