from libc.stdint cimport INT32_MAX, int64_t

from derived.operators cimport RESIZE_BILINEAR, RESIZE_NEAREST, GridAttrs, ResizeAttrs
from tessera._engine.base.abi cimport TSR_OK, tsr_error
from tessera._engine.base.checked cimport Range, clamp, floor_div, only, range_scale, range_sub
from tessera._engine.base.elements cimport load, store
from tessera._engine.base.stop cimport Stop, must_stop
from tessera._engine.ops.extents cimport least_size
from tessera._engine.ops.graph cimport Graph, Node, next_index, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, define_open, expect_between, expect_known, expect_rank, expect_same_axes,
    expect_shape, operand_range,
)


cdef int check_resize(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const ResizeAttrs *attrs = &node.attrs.resize
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t[4] shape = [x.shape[0], node.shape[1], node.shape[2], x.shape[3]]
    cdef int axis, status = (
        expect_rank(x, 4, "an input", error)
        or expect_known(attrs.mode in (RESIZE_NEAREST, RESIZE_BILINEAR), attrs.mode, "mode", error)
    )
    for axis in range(2):
        status = (
            status
            or expect_between(x.shape[1 + axis], 1, INT32_MAX, "an input side of", error)
            or expect_between(attrs.grid[axis].unit, 1, INT32_MAX, "unit", error)
            or expect_between(attrs.grid[axis].step, 0, INT32_MAX, "step", error)
            or expect_between(attrs.grid[axis].offset, -INT32_MAX, INT32_MAX, "offset", error)
        )
    return status or expect_shape(node, shape, 4, error)


cdef int check_open_resize(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int side, status = TSR_OK
    for side in range(1, 3):
        if least_size(g, x, side) == 0:  # then the result has to be empty too
            status = status or expect_same_axes(g, x, side, node, side, 1, error)
    return (status or expect_same_axes(g, x, 0, node, 0, 1, error)
            or expect_same_axes(g, x, 3, node, 3, 1, error))


cdef Range bound_resize(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    cdef const ResizeAttrs *attrs = &node.attrs.resize
    cdef Range x = operand_range(proof, node, 0, channel)
    cdef int64_t gain = attrs.grid[0].unit * attrs.grid[1].unit
    return range_scale(range_sub(x, only(attrs.x_zero), &proof.overflow),
                       gain if attrs.mode == RESIZE_BILINEAR else 1, &proof.overflow)


cdef Sample resize_sample(
    const ResizeAttrs *attrs, int axis, int64_t position, int64_t extent
) noexcept nogil:
    """RESIZE-1, with the weights of RESIZE-2 or RESIZE-3."""
    cdef GridAttrs grid = attrs.grid[axis]
    cdef int64_t place = position * grid.step + grid.offset
    cdef int64_t index = floor_div(place, grid.unit), fraction = place - index * grid.unit
    cdef Sample sample
    sample.index[0], sample.index[1] = clamp(index, 0, extent - 1), clamp(index + 1, 0, extent - 1)
    sample.weight[0], sample.weight[1] = 1, 0
    if attrs.mode == RESIZE_BILINEAR:
        sample.weight[0], sample.weight[1] = grid.unit - fraction, fraction
    return sample


cdef void evaluate_resize(
    const Graph *g, const Node *node, void **data, void *y, Stop *stop
) noexcept nogil:
    cdef const ResizeAttrs *attrs = &node.attrs.resize
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t[4] at = [0, 0, 0, 0]
    cdef int64_t element, total, pixel, value
    cdef Sample row, column
    cdef int u, v
    for element in range(node.count):
        if must_stop(stop):
            return
        row = resize_sample(attrs, 0, at[1], x.shape[1])
        column = resize_sample(attrs, 1, at[2], x.shape[2])
        total = 0
        for u in range(2):
            for v in range(2):
                pixel = (at[0] * x.shape[1] + row.index[u]) * x.shape[2] + column.index[v]
                value = load(data[node.operands[0]], x.dtype, pixel * x.shape[3] + at[3])
                total += row.weight[u] * column.weight[v] * (value - attrs.x_zero)
        store(y, node.dtype, element, total)
        next_index(at, node.shape, 4)


cdef extern Definition define_resize() noexcept nogil:
    return define_open(check_resize, check_open_resize, bound_resize, evaluate_resize)
