from libc.stdint cimport INT32_MAX, int64_t

from derived.operators cimport OP_CONV_TRANSPOSE, WindowAttrs
from tessera._engine.base.abi cimport TSR_OK, TSR_SHAPE_MISMATCH, tsr_error
from tessera._engine.base.status cimport fail
from tessera._engine.ops.extents cimport least_size, open_shape_text
from tessera._engine.ops.formulas cimport axis_follows, shifted, size_formula
from tessera._engine.ops.graph cimport Formula, Graph, Node, operand
from tessera._engine.ops.operators.operator cimport expect_between, expect_same_axes


cdef int slide_window(
    const WindowAttrs *window, const int64_t *size, bint transposed, int64_t *sides,
    tsr_error *error,
) noexcept nogil:
    cdef int64_t least_pad = -<int64_t>INT32_MAX if transposed else 0, reach, pads, room
    cdef int axis, status
    for axis in range(2):
        status = (
            expect_between(size[axis], 1, INT32_MAX, "a window of", error)
            or expect_between(window.stride[axis], 1, INT32_MAX, "stride", error)
            or expect_between(window.dilation[axis], 1, INT32_MAX, "dilation", error)
            or expect_between(window.pad[axis].before, least_pad, INT32_MAX, "padding", error)
            or expect_between(window.pad[axis].after, least_pad, INT32_MAX, "padding", error)
        )
        if status:
            return status
        reach = (size[axis] - 1) * window.dilation[axis] + 1
        pads = window.pad[axis].before + window.pad[axis].after
        if transposed:
            room = (sides[axis] - 1) * window.stride[axis] + reach - pads
        else:
            room = sides[axis] + pads - reach
        if room < 0:
            return fail(error, TSR_SHAPE_MISMATCH, "has no output: a side of %jd, padding of %jd "
                        "and a window that reaches %jd", sides[axis], pads, reach)
        sides[axis] = room if transposed else room // window.stride[axis] + 1
    return TSR_OK


cdef bint scales_by_stride(
    const Graph *g, const Node *node, const WindowAttrs *window, int side
) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef const Node *fine = node if node.op == OP_CONV_TRANSPOSE else x
    cdef const Node *coarse = x if node.op == OP_CONV_TRANSPOSE else node
    return (x.products[side] == node.products[side]
            and fine.shape[side] == coarse.shape[side] * window.stride[side - 1])


cdef Formula side_formula(
    const Graph *g, const Node *node, const WindowAttrs *window, const int64_t *size, int axis
) noexcept nogil:
    """CONV-3 or CONVT-2."""
    cdef const Node *x = operand(g, node, 0)
    cdef int64_t stride = window.stride[axis], reach = (size[axis] - 1) * window.dilation[axis] + 1
    cdef int64_t more = window.pad[axis].before + window.pad[axis].after + stride - reach
    if node.op == OP_CONV_TRANSPOSE:
        return shifted(g, size_formula(g, x, 1 + axis, stride), -more, 1)
    return shifted(g, size_formula(g, x, 1 + axis, 1), more, stride)


cdef int check_open_window(
    const Graph *g, const Node *node, const WindowAttrs *window, const int64_t *size,
    tsr_error *error,
) noexcept nogil:
    cdef const Node *x = operand(g, node, 0)
    cdef int side
    for side in range(1, 3):
        if not (x.products[side] or node.products[side]) or scales_by_stride(g, node, window, side):
            continue
        if not axis_follows(g, node, side, side_formula(g, node, window, size, side - 1)):
            return fail(error, TSR_SHAPE_MISMATCH, 'does not make %s of "%s" %s for every value of '
                        "the extents", open_shape_text(g, node).text, x.name,
                        open_shape_text(g, x).text)
        if least_size(g, x, side) == 0 or least_size(g, node, side) == 0:
            return fail(error, TSR_SHAPE_MISMATCH, 'has no output when axis %d of "%s" %s is at '
                        "its least", side, x.name, open_shape_text(g, x).text)
    return expect_same_axes(g, x, 0, node, 0, 1, error)
