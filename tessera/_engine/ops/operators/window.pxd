# The geometry that convolutions and pooling share.
from libc.stdint cimport int64_t

from derived.operators cimport WindowAttrs
from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.checked cimport Range, ceil_div, floor_div, span
from tessera._engine.ops.graph cimport Graph, Node


# Checks the attributes, and replaces the input's two `sides` by the output's (CONV-3, CONVT-2).
cdef extern int slide_window(
    const WindowAttrs *window, const int64_t *size, bint transposed, int64_t *sides,
    tsr_error *error,
) noexcept nogil

# Whether a side changes by exactly the stride, as with "same" padding, and so is empty in both
# tensors or in neither. `side` is 1 or 2.
cdef extern bint scales_by_stride(
    const Graph *g, const Node *node, const WindowAttrs *window, int side
) noexcept nogil

# For an image and what a window of `size` makes of it: the batch is kept, and each side has its
# formula (OPEN-3).
cdef extern int check_open_window(
    const Graph *g, const Node *node, const WindowAttrs *window, const int64_t *size,
    tsr_error *error,
) noexcept nogil


cdef inline bint is_padded(const WindowAttrs *window) noexcept nogil:
    return (window.pad[0].before or window.pad[0].after
            or window.pad[1].before or window.pad[1].after)


cdef inline int64_t tap_position(
    const WindowAttrs *window, int axis, int64_t place, int64_t tap
) noexcept nogil:
    return place * window.stride[axis] + tap * window.dilation[axis] - window.pad[axis].before


cdef inline Range taps_inside(
    const WindowAttrs *window, int axis, int64_t place, int64_t size, int64_t extent
) noexcept nogil:
    """The taps of the window at `place` that fall in [0, extent); none if low > high."""
    cdef int64_t start = tap_position(window, axis, place, 0), step = window.dilation[axis]
    return span(max(0, ceil_div(-start, step)), min(size - 1, floor_div(extent - 1 - start, step)))
