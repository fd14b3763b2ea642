from libc.stdint cimport INT32_MAX, int64_t
from libc.string cimport memcmp, memcpy, memset

from derived.operators cimport OP_CONCAT, OP_PAD, OP_SLICE, OP_TRANSPOSE, SliceAxisAttrs
from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_MAX_CHANNELS, TSR_MAX_RANK, TSR_OK, TSR_OPERAND_RANGE,
    TSR_SHAPE_MISMATCH, tsr_dtype_size, tsr_error,
)
from tessera._engine.base.checked cimport Range, gcd, hull, only, span, within
from tessera._engine.base.elements cimport convert_elements, load, store
from tessera._engine.base.kernel_sets cimport KERNELS_REFERENCE
from tessera._engine.base.status cimport fail, shape_text
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.extents cimport (
    have_same_extents, least_filled_size, least_size, open_shape_text,
)
from tessera._engine.ops.formulas cimport (
    axis_follows, formula_sum, never_exceeds, shifted, size_formula,
)
from tessera._engine.ops.graph cimport (
    Formula, Graph, Node, broadcast_strides, last_extent, next_index, offset_of, operand,
)
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, admit, define_open, expect_between, expect_rank, expect_same_axes,
    expect_shape, operand_range,
)
from tessera._engine.strided.copy cimport strided_copy

# ---- Validation ----


cdef int check_reshape(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    if x.count != node.count:
        return fail(error, TSR_SHAPE_MISMATCH, "cannot make %s of %s",
                    shape_text(node.shape, node.rank).text, shape_text(x.shape, x.rank).text)
    return TSR_OK


cdef int check_transpose(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t shape[TSR_MAX_RANK]
    cdef const int64_t *axes = node.attrs.transpose.axes
    cdef int axis, seen = 0
    for axis in range(node.rank):
        if not 0 <= axes[axis] < node.rank or seen >> axes[axis] & 1:
            return fail(error, TSR_GRAPH_MALFORMED, "has axes %s, which are no permutation",
                        shape_text(axes, node.rank).text)
        seen |= 1 << axes[axis]
        shape[axis] = x.shape[axes[axis]]
    return expect_rank(x, node.rank, "an input", error) or expect_shape(
        node, shape, node.rank, error
    )


cdef int check_slice(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t start, step, last
    cdef int axis, status = expect_rank(x, node.rank, "an input", error)
    for axis in range(node.rank):
        start, step = node.attrs.slice.axis[axis].start, node.attrs.slice.axis[axis].step
        status = (status or expect_between(start, -INT32_MAX, INT32_MAX, "start", error)
                  or expect_between(step, -INT32_MAX, INT32_MAX, "step", error))
        if status:
            break
        last = start + (node.shape[axis] - 1) * step
        if node.count and not within(hull(only(start), only(last)), span(0, x.shape[axis] - 1)):
            return fail(error, TSR_SHAPE_MISMATCH, "reads from %jd to %jd on axis %d, whose extent "
                        "is %jd", start, last, axis, x.shape[axis])
    return status


cdef int check_pad(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int axis, status = expect_rank(x, node.rank, "an input", error)
    for axis in range(node.rank):
        status = status or expect_between(
            node.attrs.pad.before[axis], 0, node.shape[axis] - x.shape[axis], "padding", error
        )
    return status


cdef int check_concat(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t shape[TSR_MAX_RANK]
    cdef int64_t axis = node.attrs.concat.axis, joined = 0
    cdef int i, status = expect_between(axis, 0, node.rank - 1, "axis", error)
    if status:
        return status
    for i in range(node.operand_count):
        joined += operand(g, node, i).shape[axis]
    for i in range(node.operand_count):
        memcpy(shape, operand(g, node, i).shape, sizeof(shape))
        shape[axis] = joined
        status = status or expect_shape(node, shape, operand(g, node, i).rank, error)
    return status


cdef int check_gather(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *indices = operand(g, node, 1)
    cdef int64_t shape[2 * TSR_MAX_RANK]
    cdef int64_t axis = node.attrs.gather.axis
    cdef int status = expect_between(axis, 0, x.rank - 1, "axis", error)
    if status:
        return status
    memcpy(shape, x.shape, axis * sizeof(int64_t))
    memcpy(&shape[axis], indices.shape, indices.rank * sizeof(int64_t))
    memcpy(&shape[axis + indices.rank], &x.shape[axis + 1], (x.rank - axis - 1) * sizeof(int64_t))
    return expect_shape(node, shape, x.rank - 1 + indices.rank, error)

# ---- Open shapes ----


cdef int check_open_reshape(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    if not have_same_extents(x, node):
        return fail(error, TSR_SHAPE_MISMATCH, "cannot make %s of %s for every value of the "
                    "extents", open_shape_text(g, node).text, open_shape_text(g, x).text)
    return TSR_OK


cdef int check_open_transpose(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int axis, status = TSR_OK
    for axis in range(node.rank):
        status = status or expect_same_axes(
            g, operand(g, node, 0), node.attrs.transpose.axes[axis], node, axis, 1, error
        )
    return status


cdef bint slice_keeps_pace(const Graph *g, const Node *node, int axis) noexcept nogil:
    """Whether its count is never more than the indices that its start and step leave."""
    cdef SliceAxisAttrs it = node.attrs.slice.axis[axis]
    cdef Formula size = size_formula(g, operand(g, node, 0), axis, 1)
    return it.step > 0 and never_exceeds(
        g, size_formula(g, node, axis, 1), shifted(g, size, it.step - 1 - it.start, it.step)
    )


cdef int check_open_slice(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    """Two sizes of the same extents grow together, so what holds at both ends holds between."""
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t taken, size, start, last
    cdef int axis
    if node.count == 0:
        return TSR_OK
    for axis in range(node.rank):
        if x.products[axis] == node.products[axis]:
            taken, size = least_filled_size(g, node, axis), least_filled_size(g, x, axis)
        else:
            taken, size = node.shape[axis], least_size(g, x, axis)
        start = node.attrs.slice.axis[axis].start
        last = start + (taken - 1) * node.attrs.slice.axis[axis].step
        if max(start, last) >= size and not slice_keeps_pace(g, node, axis):
            return fail(error, TSR_SHAPE_MISMATCH, 'can read index %jd on axis %d of "%s" %s when '
                        "its size is %jd", max(start, last), axis, x.name,
                        open_shape_text(g, x).text, size)
    return TSR_OK


cdef int check_open_pad(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t before, size, room
    cdef int axis
    for axis in range(node.rank):
        size = least_size(g, x, axis) if x.products[axis] == node.products[axis] else x.shape[axis]
        room = least_size(g, node, axis)
        before = node.attrs.pad.before[axis]
        if before + size > room and not never_exceeds(
            g, shifted(g, size_formula(g, x, axis, 1), before, 1), size_formula(g, node, axis, 1)
        ):
            return fail(error, TSR_SHAPE_MISMATCH, 'cannot fit axis %d of "%s" %s into %s for '
                        "every value of the extents", axis, x.name, open_shape_text(g, x).text,
                        open_shape_text(g, node).text)
    return TSR_OK


cdef bint parts_add_up(const Graph *g, const Node *node, int axis) noexcept nogil:
    cdef Formula joined = Formula(0, 0, 1, 0)
    cdef bint in_step = True
    cdef int i
    for i in range(node.operand_count):
        in_step = in_step and operand(g, node, i).products[axis] == node.products[axis]
        joined = formula_sum(g, joined, size_formula(g, operand(g, node, i), axis, 1))
    return in_step or (node.products[axis] != 0 and axis_follows(g, node, axis, joined))


cdef int check_open_concat(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef int axis = node.attrs.concat.axis, i, status = TSR_OK
    cdef const Node *x
    for i in range(node.operand_count):
        x = operand(g, node, i)
        status = (status or expect_same_axes(g, x, 0, node, 0, axis, error)
                  or expect_same_axes(g, x, axis + 1, node, axis + 1, node.rank - axis - 1, error))
    if status or parts_add_up(g, node, axis):
        return status
    return fail(error, TSR_SHAPE_MISMATCH, "has parts that do not add up to axis %d of %s for "
                "every value of the extents", axis, open_shape_text(g, node).text)


cdef int check_open_gather(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *indices = operand(g, node, 1)
    cdef int axis = node.attrs.gather.axis
    return (
        expect_same_axes(g, x, 0, node, 0, axis, error)
        or expect_same_axes(g, indices, 0, node, axis, indices.rank, error)
        or expect_same_axes(g, x, axis + 1, node, axis + indices.rank, x.rank - axis - 1, error)
    )

# ---- The certificate ----


cdef Range bound_reshape(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    """An element keeps its channel modulo the common divisor of the two last extents."""
    cdef int64_t before = last_extent(operand(proof.graph, node, 0)), k
    cdef int64_t period = gcd(before, last_extent(node))
    if channel < 0 or before > TSR_MAX_CHANNELS:
        return operand_range(proof, node, 0, -1)
    if channel >= period:
        return node.ranges[channel - period]
    cdef Range result = operand_range(proof, node, 0, channel)
    for k in range(1, before // period):
        result = hull(result, operand_range(proof, node, 0, channel + k * period))
    return result


cdef Range bound_transpose(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef bint stays = node.rank and node.attrs.transpose.axes[node.rank - 1] == node.rank - 1
    return operand_range(proof, node, 0, channel if stays else -1)


cdef Range bound_slice(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef SliceAxisAttrs last
    if channel >= 0 and node.rank:
        last = node.attrs.slice.axis[node.rank - 1]
        channel = last.start + channel * last.step
    return operand_range(proof, node, 0, channel)


cdef Range bound_pad(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const Node *x = operand(proof.graph, node, 0)
    cdef Range value = only(node.attrs.pad.value)
    if x.count == 0:
        return value
    cdef bint in_step = memcmp(x.products, node.products, sizeof(x.products)) == 0
    if channel < 0 or node.rank == 0:
        return x.range if in_step and x.count == node.count else hull(x.range, value)
    channel -= node.attrs.pad.before[node.rank - 1]
    if not 0 <= channel < last_extent(x):
        return value
    cdef Range kept = operand_range(proof, node, 0, channel)
    cdef bint same_rows = x.count // last_extent(x) == node.count // last_extent(node)
    return kept if in_step and same_rows else hull(kept, value)


cdef Range bound_concat(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef bint by_channel = channel >= 0 and node.attrs.concat.axis == node.rank - 1
    cdef bint found = False
    cdef Range result = only(0), part
    cdef const Node *x
    cdef int i
    for i in range(node.operand_count):
        x = operand(proof.graph, node, i)
        proof.work += 1
        if by_channel and channel >= last_extent(x):
            channel -= last_extent(x)
        elif x.count:
            part = operand_range(proof, node, i, channel)
            result, found = hull(result, part) if found else part, True
            if by_channel:
                break
    return result


cdef Range bound_gather(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const Node *x = operand(proof.graph, node, 0)
    cdef int64_t axis = node.attrs.gather.axis
    cdef int64_t size = least_size(proof.graph, x, axis)
    cdef int64_t reach = operand(proof.graph, node, 1).range.high
    if admit(proof, node, 1, span(0, x.shape[axis] - 1), "indices") and reach >= size:
        proof.status = fail(proof.error, TSR_OPERAND_RANGE, 'can take index %jd on the open axis '
                            '%jd of "%s" %s when its size is %jd; use reduce_spans', reach, axis,
                            x.name, open_shape_text(proof.graph, x).text, size)
    return operand_range(proof, node, 0, channel if axis < x.rank - 1 else -1)

# ---- The interpreter ----


cdef Move move_of(const Graph *g, const Node *node, int index, int64_t *placed) noexcept nogil:
    cdef const Node *x = operand(g, node, index)
    cdef int64_t strides[TSR_MAX_RANK]
    cdef Move move
    cdef int axis
    move.rank, move.source, move.target = node.rank, 0, 0
    broadcast_strides(x, x.rank, strides)
    broadcast_strides(node, node.rank, move.target_strides)
    for axis in range(node.rank):
        move.shape[axis], move.source_strides[axis] = x.shape[axis], strides[axis]
        if node.op == OP_TRANSPOSE:  # MOVE-2
            move.shape[axis] = node.shape[axis]
            move.source_strides[axis] = strides[node.attrs.transpose.axes[axis]]
        elif node.op == OP_SLICE:  # MOVE-3
            move.shape[axis] = node.shape[axis]
            move.source += node.attrs.slice.axis[axis].start * strides[axis]
            move.source_strides[axis] *= slice_step(node, axis)
        elif node.op == OP_PAD:  # MOVE-4
            move.target += node.attrs.pad.before[axis] * move.target_strides[axis]
        elif node.op == OP_CONCAT and axis == node.attrs.concat.axis:  # MOVE-5
            move.target = placed[0] * move.target_strides[axis]
            placed[0] += x.shape[axis]
    return move


cdef void carry(
    const Move *move, void *y, int y_dtype, const void *x, int x_dtype
) noexcept nogil:
    cdef int64_t at[TSR_MAX_RANK]
    cdef Move block = in_bytes(move[0], tsr_dtype_size(x_dtype))
    if x_dtype == y_dtype:
        strided_copy(<char *>y + block.target, block.target_strides, <char *>x + block.source,
                     block.source_strides, block.rank, block.shape, tsr_dtype_size(x_dtype),
                     &KERNELS_REFERENCE)
        return
    memset(at, 0, sizeof(at))
    while True:
        store(y, y_dtype, move.target + offset_of(at, move.target_strides, move.rank),
              load(x, x_dtype, move.source + offset_of(at, move.source_strides, move.rank)))
        if not next_index(at, move.shape, move.rank):
            return


cdef void evaluate_moves(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t placed = 0
    cdef Move move
    cdef int i
    for i in range(node.operand_count):
        move = move_of(g, node, i, &placed)
        if operand(g, node, i).count:
            carry(&move, y, node.dtype, data[node.operands[i]], operand(g, node, i).dtype)


cdef void evaluate_pad(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef int64_t element
    for element in range(node.count):
        if must_stop(stop):
            return
        store(y, node.dtype, element, node.attrs.pad.value)
    evaluate_moves(g, node, data, y, stop)


cdef void evaluate_reshape(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """MOVE-1."""
    convert_elements(y, node.dtype, data[node.operands[0]], operand(g, node, 0).dtype, node.count)


cdef void evaluate_gather(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    """MOVE-6."""
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *indices = operand(g, node, 1)
    cdef int64_t axis = node.attrs.gather.axis, inner = 1, later, element, outer, row
    for later in range(axis + 1, x.rank):
        inner *= x.shape[later]
    for element in range(node.count):
        if must_stop(stop):
            return
        outer = element // inner // indices.count
        row = load(data[node.operands[1]], indices.dtype, element // inner % indices.count)
        store(y, node.dtype, element, load(
            data[node.operands[0]], x.dtype,
            (outer * x.shape[axis] + row) * inner + element % inner,
        ))

# ---- The definitions ----


cdef extern Definition define_reshape() noexcept nogil:
    return define_open(check_reshape, check_open_reshape, bound_reshape, evaluate_reshape)


cdef extern Definition define_transpose() noexcept nogil:
    return define_open(check_transpose, check_open_transpose, bound_transpose, evaluate_moves)


cdef extern Definition define_slice() noexcept nogil:
    return define_open(check_slice, check_open_slice, bound_slice, evaluate_moves)


cdef extern Definition define_pad() noexcept nogil:
    return define_open(check_pad, check_open_pad, bound_pad, evaluate_pad)


cdef extern Definition define_concat() noexcept nogil:
    return define_open(check_concat, check_open_concat, bound_concat, evaluate_moves)


cdef extern Definition define_gather() noexcept nogil:
    return define_open(check_gather, check_open_gather, bound_gather, evaluate_gather)
