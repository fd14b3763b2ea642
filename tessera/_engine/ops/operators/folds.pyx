# Pooling and reductions.
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from derived.operators cimport (
    FOLD_ARGMAX, FOLD_ARGMIN, FOLD_MAX, FOLD_MIN, FOLD_SUM, PoolAttrs, ReduceAttrs,
)
from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_MAX_RANK, TSR_OK, TSR_SHAPE_MISMATCH, tsr_error,
)
from tessera._engine.base.checked cimport (
    Range, clamp, hull, only, range_add, range_mul, range_scale, range_sub, span,
)
from tessera._engine.base.elements cimport load, store
from tessera._engine.base.status cimport fail
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.extents cimport least_size, open_shape_text
from tessera._engine.ops.graph cimport (
    Graph, Node, broadcast_strides, finds_index, next_index, offset_of, operand,
)
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, define_open, expect_between, expect_known, expect_operand_shape, expect_rank,
    expect_same_axes, expect_shape, operand_range,
)
from tessera._engine.ops.operators.window cimport (
    check_open_window, is_padded, scales_by_stride, slide_window, tap_position, taps_inside,
)


cdef struct Fold:
    int64_t value, index, count


cdef inline void fold_in(Fold *fold, int64_t kind, int64_t value) noexcept nogil:
    if kind == FOLD_SUM:
        fold.value += value
    elif (fold.count == 0 or (kind in (FOLD_MAX, FOLD_ARGMAX) and value > fold.value)
          or (kind in (FOLD_MIN, FOLD_ARGMIN) and value < fold.value)):
        fold.value, fold.index = value, fold.count
    fold.count += 1

# ---- Pooling ----


cdef bint window_is_empty(
    const PoolAttrs *attrs, int axis, int64_t place, int64_t extent
) noexcept nogil:
    cdef Range taps = taps_inside(&attrs.window, axis, place, attrs.size[axis], extent)
    return taps.low > taps.high


cdef uint64_t floor_sum(
    uint64_t count, uint64_t step, uint64_t start, uint64_t unit
) noexcept nogil:
    """The sum of (start + i * step) // unit over i < count, in the steps of Euclid's algorithm."""
    cdef uint64_t total = 0, end
    while count:
        total += count * (count - 1) // 2 * (step // unit) + count * (start // unit)
        step %= unit
        end = start % unit + count * step
        count, start, step, unit = end // unit, end % unit, unit, step
    return total


cdef bint has_empty_window(
    const PoolAttrs *attrs, int axis, int64_t places, int64_t extent
) noexcept nogil:
    """Between the first and last, a window misses only by stepping over x: its start, modulo the
    dilation, is past the extent. Those are counted, since a file may state billions of windows."""
    cdef int64_t dilation = attrs.window.dilation[axis], stride = attrs.window.stride[axis]
    cdef int64_t start = dilation - attrs.window.pad[axis].before % dilation
    if window_is_empty(attrs, axis, 0, extent) or window_is_empty(attrs, axis, places - 1, extent):
        return True
    return dilation > extent and floor_sum(places, stride, start, dilation) != floor_sum(
        places, stride, start + dilation - extent, dilation
    )


cdef int check_pool(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const PoolAttrs *attrs = &node.attrs.pool
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t[4] shape = [x.shape[0], x.shape[1], x.shape[2], x.shape[3]]
    cdef int axis, status = (
        expect_rank(x, 4, "an input", error)
        or expect_known(attrs.kind in (FOLD_SUM, FOLD_MAX), attrs.kind, "kind", error)
        or slide_window(&attrs.window, attrs.size, False, &shape[1], error)
        or expect_shape(node, shape, 4, error)
    )
    if status or attrs.kind == FOLD_SUM:
        return status
    for axis in range(2):
        if has_empty_window(attrs, axis, shape[1 + axis], x.shape[1 + axis]):
            return fail(error, TSR_GRAPH_MALFORMED, "has a window of padding alone, so no maximum")
    return expect_between(attrs.x_zero, 0, 0, "x_zero", error)


cdef int check_open_pool(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const PoolAttrs *attrs = &node.attrs.pool
    cdef const Node *x = operand(g, node, 0)
    cdef int axis
    for axis in range(2):
        if attrs.kind != FOLD_MAX or not x.products[1 + axis]:
            continue
        if attrs.window.dilation[axis] > 1:
            return fail(error, TSR_SHAPE_MISMATCH, "cannot take a dilated maximum along the open "
                        'axis %d of "%s", which a window could step over', 1 + axis, x.name)
        if (attrs.window.pad[axis].after >= attrs.size[axis]
                and not scales_by_stride(g, node, &attrs.window, 1 + axis)):
            return fail(error, TSR_SHAPE_MISMATCH, "can have a window of padding alone after the "
                        'open axis %d of "%s"', 1 + axis, x.name)
    return (check_open_window(g, node, &attrs.window, attrs.size, error)
            or expect_same_axes(g, x, 3, node, 3, 1, error))


cdef Range bound_pool(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const PoolAttrs *attrs = &node.attrs.pool
    cdef const Node *x = operand(proof.graph, node, 0)
    cdef Range term = operand_range(proof, node, 0, channel)
    if attrs.kind == FOLD_MAX:
        return term
    term = range_sub(term, only(attrs.x_zero), &proof.overflow)
    if is_padded(&attrs.window):
        term = hull(term, only(0))
    cdef int64_t terms = min(attrs.size[0], x.shape[1]) * min(attrs.size[1], x.shape[2])
    return range_scale(term, terms, &proof.overflow)


cdef void evaluate_pool(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """POOL-1 and POOL-2."""
    cdef const PoolAttrs *attrs = &node.attrs.pool
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t[4] at = [0, 0, 0, 0]
    cdef int64_t element, u, v, row, pixel
    cdef Range rows, columns
    cdef Fold fold
    for element in range(node.count):
        if must_stop(stop):
            return
        fold = Fold(0, 0, 0)
        rows = taps_inside(&attrs.window, 0, at[1], attrs.size[0], x.shape[1])
        columns = taps_inside(&attrs.window, 1, at[2], attrs.size[1], x.shape[2])
        for u in range(rows.low, rows.high + 1):
            row = at[0] * x.shape[1] + tap_position(&attrs.window, 0, at[1], u)
            for v in range(columns.low, columns.high + 1):
                pixel = row * x.shape[2] + tap_position(&attrs.window, 1, at[2], v)
                fold_in(&fold, attrs.kind, load(
                    data[node.operands[0]], x.dtype, pixel * x.shape[3] + at[3]
                ) - attrs.x_zero)
        store(y, node.dtype, element, fold.value)
        next_index(at, node.shape, 4)


cdef extern Definition define_pool() noexcept nogil:
    return define_open(check_pool, check_open_pool, bound_pool, evaluate_pool)

# ---- Reductions ----


cdef int64_t folded_shape(const Node *x, int64_t axes, int64_t *shape) noexcept nogil:
    """The shape of what one output folds, and its count."""
    cdef int64_t count = 1
    cdef int axis
    for axis in range(x.rank):
        shape[axis] = x.shape[axis] if axes >> axis & 1 else 1
        count *= shape[axis]
    return count


cdef int64_t least_folded(const Graph *g, const Node *x, int64_t axes) noexcept nogil:
    """The same count, in the run that has fewest."""
    cdef int64_t count = 1
    cdef int axis
    for axis in range(x.rank):
        if axes >> axis & 1:
            count *= least_size(g, x, axis)
    return count


cdef int check_reduce(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const ReduceAttrs *attrs = &node.attrs.reduce
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    cdef bint known = attrs.kind in (FOLD_SUM, FOLD_MAX, FOLD_MIN, FOLD_ARGMAX, FOLD_ARGMIN)
    cdef int axis, status = (
        expect_known(known, attrs.kind, "kind", error)
        or expect_between(attrs.axes, 0, (1 << x.rank) - 1, "the axes mask", error)
    )
    if status:
        return status
    if finds_index(attrs.kind) and (attrs.axes == 0 or attrs.axes & (attrs.axes - 1)):
        return fail(error, TSR_GRAPH_MALFORMED, "must fold exactly one axis to find an index")
    if folded_shape(x, attrs.axes, shape) == 0 and attrs.kind != FOLD_SUM:
        return fail(error, TSR_SHAPE_MISMATCH, "folds an empty axis, which has no extreme")
    for axis in range(x.rank):
        shape[axis] = 1 if attrs.axes >> axis & 1 else x.shape[axis]
    return expect_shape(node, shape, x.rank, error)


cdef int check_open_reduce(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const ReduceAttrs *attrs = &node.attrs.reduce
    cdef const Node *x = operand(g, node, 0)
    cdef int axis, status = TSR_OK
    if attrs.kind != FOLD_SUM and least_folded(g, x, attrs.axes) == 0:
        return fail(error, TSR_SHAPE_MISMATCH, 'folds an axis of "%s" %s that can be empty, and so '
                    "have no extreme", x.name, open_shape_text(g, x).text)
    for axis in range(x.rank):
        if not attrs.axes >> axis & 1:
            status = status or expect_same_axes(g, x, axis, node, axis, 1, error)
    return status


cdef Range bound_reduce(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const ReduceAttrs *attrs = &node.attrs.reduce
    cdef const Node *x = operand(proof.graph, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int64_t terms = folded_shape(x, attrs.axes, shape), c
    cdef bint across = x.rank and shape[x.rank - 1] > 1
    cdef Range term = operand_range(proof, node, 0, -1 if across else channel)
    if finds_index(attrs.kind):
        return span(0, terms - 1)
    if attrs.kind == FOLD_MAX or attrs.kind == FOLD_MIN:
        return term
    cdef Range counts = span(least_folded(proof.graph, x, attrs.axes), terms), total = only(0)
    if not across or x.channels <= 1:
        total = range_mul(term, counts, &proof.overflow)
        proof.partial = hull(proof.partial, total)
        return total
    counts = span(counts.low // x.channels, counts.high // x.channels)
    for c in range(x.channels):
        term = range_mul(operand_range(proof, node, 0, c), counts, &proof.overflow)
        total = range_add(total, term, &proof.overflow)
        proof.partial = range_add(proof.partial, hull(term, only(0)), &proof.overflow)
    return total


cdef void evaluate_reduce(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """REDUCE-1 and REDUCE-2."""
    cdef const ReduceAttrs *attrs = &node.attrs.reduce
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t at[TSR_MAX_RANK]
    cdef int64_t inner[TSR_MAX_RANK]
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int64_t strides[TSR_MAX_RANK]
    cdef int64_t terms = folded_shape(x, attrs.axes, shape), element, first
    cdef Fold fold
    memset(at, 0, sizeof(at))
    memset(inner, 0, sizeof(inner))
    broadcast_strides(x, x.rank, strides)
    for element in range(node.count):
        if must_stop(stop):
            return
        fold, first = Fold(0, 0, 0), offset_of(at, strides, x.rank)
        while fold.count < terms and not must_stop(stop):
            fold_in(&fold, attrs.kind, load(
                data[node.operands[0]], x.dtype, first + offset_of(inner, strides, x.rank)
            ))
            next_index(inner, shape, x.rank)
        store(y, node.dtype, element, fold.index if finds_index(attrs.kind) else fold.value)
        next_index(at, node.shape, node.rank)


cdef extern Definition define_reduce() noexcept nogil:
    return define_open(check_reduce, check_open_reduce, bound_reduce, evaluate_reduce)

# ---- Reductions of spans ----


cdef int check_spans(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *first = operand(g, node, 1)
    cdef int64_t kind = node.attrs.reduce_spans.kind
    cdef int64_t shape[TSR_MAX_RANK]
    if x.rank == 0:
        return expect_rank(x, 1, "rows", error)
    shape = x.shape
    shape[0] = first.count
    return (
        expect_known(kind in (FOLD_SUM, FOLD_MAX, FOLD_MIN), kind, "kind", error)
        or expect_rank(first, 1, "spans", error)
        or expect_operand_shape(operand(g, node, 2), first.shape, 1, "spans", error)
        or expect_shape(node, shape, x.rank, error)
    )


cdef int check_open_spans(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return (
        expect_same_axes(g, operand(g, node, 1), 0, node, 0, 1, error)
        or expect_same_axes(g, operand(g, node, 2), 0, node, 0, 1, error)
        or expect_same_axes(g, operand(g, node, 0), 1, node, 1, node.rank - 1, error)
    )


cdef Range bound_spans(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef Range term = hull(operand_range(proof, node, 0, channel if node.rank > 1 else -1), only(0))
    if node.attrs.reduce_spans.kind != FOLD_SUM:
        return term
    return range_scale(term, operand(proof.graph, node, 0).shape[0], &proof.overflow)


cdef Range rows_of_span(
    const Graph *g, const Node *node, void **data, int64_t index
) noexcept nogil:
    cdef int64_t rows = operand(g, node, 0).shape[0]
    cdef int64_t first = load(data[node.operands[1]], operand(g, node, 1).dtype, index)
    cdef int64_t end = load(data[node.operands[2]], operand(g, node, 2).dtype, index)
    return span(clamp(first, 0, rows), clamp(end, 0, rows) - 1)


cdef void evaluate_spans(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """SPANS-1 and SPANS-2."""
    cdef int64_t width = node.count // node.shape[0], element, row
    cdef Range rows
    cdef Fold fold
    for element in range(node.count):
        fold, rows = Fold(0, 0, 0), rows_of_span(g, node, data, element // width)
        for row in range(rows.low, rows.high + 1):
            if must_stop(stop):
                return
            fold_in(&fold, node.attrs.reduce_spans.kind, load(
                data[node.operands[0]], operand(g, node, 0).dtype, row * width + element % width
            ))
        store(y, node.dtype, element, fold.value)


cdef extern Definition define_reduce_spans() noexcept nogil:
    return define_open(check_spans, check_open_spans, bound_spans, evaluate_spans)
