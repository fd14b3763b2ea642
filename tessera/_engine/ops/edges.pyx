from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from tessera._engine.base.abi cimport (
    TSR_BOOL, TSR_EDGE_DEQUANTIZE, TSR_EDGE_NORMALIZE, TSR_EDGE_QUANTIZE_HALF_AWAY, TSR_FIELD_RANGE,
    TSR_INT16, TSR_INT32, TSR_INT8, TSR_OK, TSR_UINT8, tsr_dtype_size, tsr_error, tsr_port_info,
)
from tessera._engine.base.checked cimport (
    Range, add_overflows, clamp, fits_int32, hull, only, span, within,
)
from tessera._engine.base.elements cimport dtype_range, load, scan_range, store
from tessera._engine.base.kernel_sets cimport KernelSet, is_reference
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.ops.graph cimport Node, node_bytes
from tessera._engine.ops.stream.kernels cimport Quantizer, narrow_kernels


cdef enum:
    BLOCK = 16


cdef inline int64_t quantize(const tsr_port_info *port, float real) noexcept nogil:
    cdef float ratio = real / port.scale
    if ratio == 9223372036854775808.0 and port.zero_point < 0:  # the zero point brings it back
        return clamp(INT64_MAX + (port.zero_point + 1), port.low, port.high)
    if not -9223372036854775808.0 <= ratio < 9223372036854775808.0:
        return port.high if ratio > 0 else port.low
    cdef int64_t whole = <int64_t>ratio
    cdef float rest = ratio - <float>whole
    cdef float distance = -rest if rest < 0 else rest
    cdef bint ties_leave = port.edge == TSR_EDGE_QUANTIZE_HALF_AWAY or whole & 1
    if distance > 0.5 or (distance == 0.5 and ties_leave):
        whole += 1 if rest > 0 else -1
    if add_overflows(whole, port.zero_point, &whole):
        return port.low
    return clamp(whole, port.low, port.high)


cdef int take_floats(
    const tsr_port_info *port, const Node *node, const char *given, void *tensor, tsr_error *error
) noexcept nogil:
    cdef tsr_port_info edge = port[0]
    cdef float real = 0
    cdef int64_t i
    for i in range(node.count):
        memcpy(&real, given + i * sizeof(float), sizeof(float))
        if real != real:
            return fail(error, TSR_FIELD_RANGE, 'input "%s" is NaN at element %jd', port.name, i)
        store(tensor, node.dtype, i, quantize(&edge, real))
    return TSR_OK


cdef bint quantize_quickly(
    const tsr_port_info *port, const Node *node, const void *given, void *tensor,
    const KernelSet *kernels,
) noexcept nogil:
    """False if the vector kernel declines, or meets a NaN, which take_floats then places."""
    cdef Range exact = span(-(1 << 21), 1 << 21)  # the difference of two is a whole float32
    if is_reference(kernels) or not within(hull(node.range, only(port.zero_point)), exact):
        return False
    cdef Quantizer edge = Quantizer(
        port.scale, port.low - port.zero_point, port.high - port.zero_point, port.zero_point,
        port.edge != TSR_EDGE_QUANTIZE_HALF_AWAY, tsr_dtype_size(node.dtype),
    )
    return narrow_kernels(kernels).quantize(&edge, <const char *>given, <char *>tensor, node.count)


cdef int take_input(
    const tsr_port_info *port, const Node *node, const void *given, void *tensor,
    const KernelSet *kernels, tsr_error *error,
) noexcept nogil:
    if node.count == 0:
        return TSR_OK
    if port.edge and quantize_quickly(port, node, given, tensor, kernels):
        return TSR_OK
    if port.edge:
        return take_floats(port, node, <const char *>given, tensor, error)
    memcpy(tensor, given, node_bytes(node))
    if node.dtype != TSR_BOOL and within(dtype_range(node.dtype), node.range):
        return TSR_OK
    if within(scan_range(tensor, node.dtype, 0, node.count, 1), node.range):
        return TSR_OK
    cdef int64_t i = 0
    while within(only(load(tensor, node.dtype, i)), node.range):
        i += 1
    return fail(error, TSR_FIELD_RANGE, 'input "%s" is %s at element %jd, outside its declared '
                "range [%s, %s]", port.name, with_commas(load(tensor, node.dtype, i)).text, i,
                with_commas(port.low).text, with_commas(port.high).text)


cdef inline void put(void *wanted, int64_t index, float real) noexcept nogil:
    memcpy(<char *>wanted + index * sizeof(float), &real, sizeof(float))


cdef void normalize(const Node *node, int axis, const void *tensor, void *wanted) noexcept nogil:
    cdef int64_t extent = node.shape[axis], inner = 1, line, first, total, i, at
    cdef int later
    for later in range(axis + 1, node.rank):
        inner *= node.shape[later]
    for line in range(node.count // extent):
        first, total = line // inner * extent * inner + line % inner, 0
        for i in range(extent):
            total += load(tensor, node.dtype, first + i * inner)
        for i in range(extent):
            at = first + i * inner
            put(wanted, at, <float>(<double>load(tensor, node.dtype, at) / <double>(total or 1)))


cdef inline void dequantize_as(
    int dtype, const void *tensor, void *wanted, int64_t count, int32_t zero_point, float scale
) noexcept nogil:
    """Blocks of a fixed length that no pointer can reach, so that the compiler vectorises them."""
    cdef float reals[BLOCK]
    cdef int64_t first = 0, i
    while first + BLOCK <= count:
        for i in range(BLOCK):
            reals[i] = <float>(<int32_t>load(tensor, dtype, first + i) - zero_point) * scale
        memcpy(<char *>wanted + first * sizeof(float), reals, sizeof(reals))
        first += BLOCK
    for i in range(first, count):
        put(wanted, i, <float>(<int32_t>load(tensor, dtype, i) - zero_point) * scale)


cdef void dequantize(
    const tsr_port_info *port, const Node *node, const void *tensor, void *wanted
) noexcept nogil:
    cdef int64_t zero_point = port.zero_point, i
    cdef bint narrow = fits_int32(span(node.range.low - zero_point, node.range.high - zero_point))
    if narrow and node.dtype == TSR_INT32:
        dequantize_as(TSR_INT32, tensor, wanted, node.count, zero_point, port.scale)
    elif narrow and node.dtype == TSR_INT16:
        dequantize_as(TSR_INT16, tensor, wanted, node.count, zero_point, port.scale)
    elif narrow and node.dtype == TSR_INT8:
        dequantize_as(TSR_INT8, tensor, wanted, node.count, zero_point, port.scale)
    elif narrow and node.dtype == TSR_UINT8:
        dequantize_as(TSR_UINT8, tensor, wanted, node.count, zero_point, port.scale)
    else:
        for i in range(node.count):
            put(wanted, i, <float>(load(tensor, node.dtype, i) - zero_point) * port.scale)


cdef void give_output(
    const tsr_port_info *port, const Node *node, const void *tensor, void *wanted
) noexcept nogil:
    if node.count == 0:
        return
    if port.edge == TSR_EDGE_NORMALIZE:
        normalize(node, port.axis, tensor, wanted)
    elif port.edge == TSR_EDGE_DEQUANTIZE:
        dequantize(port, node, tensor, wanted)
    else:
        memcpy(wanted, tensor, node_bytes(node))
