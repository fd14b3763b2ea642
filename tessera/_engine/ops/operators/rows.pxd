# What the operators of docs/row-operators.md share, with each other and with their fast paths.
from libc.stdint cimport int64_t

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport TSR_GRAPH_MALFORMED, TSR_OK, tsr_dtype_name, tsr_error
from tessera._engine.base.checked cimport Range, span
from tessera._engine.base.elements cimport load
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport DTYPE_OPEN, Graph, Node, operand


cdef struct Elements:  # a tensor in a run, from some element on
    const void *data
    int dtype
    int64_t first


cdef inline Elements elements_of(
    const Graph *graph, const Node *node, void **data, int index, int64_t first
) noexcept nogil:
    return Elements(data[node.operands[index]], operand(graph, node, index).dtype, first)


cdef inline int64_t element_at(Elements elements, int64_t index) noexcept nogil:
    return load(elements.data, elements.dtype, elements.first + index)


cdef inline int64_t two_to(int power) noexcept nogil:
    return <int64_t>1 << power


cdef inline Range either_sign(int64_t size) noexcept nogil:
    return span(-size, size)


cdef inline int64_t shift_down(int64_t value, int64_t shift) noexcept nogil:
    """The manual's `down`, for any shift that is not negative."""
    return value >> min(shift, 63)


cdef inline int64_t shift_near(int64_t value, int64_t shift) noexcept nogil:
    """The manual's `near`, for any shift that is not negative."""
    if shift == 0:
        return value
    return shift_down(value, shift) + (shift_down(value, shift - 1) & 1)


cdef inline int expect_constant(
    const Node *tensor, int dtype, const char *role, tsr_error *error
) noexcept nogil:
    """DTYPE_OPEN stands for any type."""
    if tensor.op != OP_CONSTANT:
        return fail(error, TSR_GRAPH_MALFORMED, 'needs constant %s, but "%s" is computed', role,
                    tensor.name)
    if dtype != DTYPE_OPEN and tensor.dtype != dtype:
        return fail(error, TSR_GRAPH_MALFORMED, 'needs %s of type %s, but "%s" is %s', role,
                    tsr_dtype_name(dtype), tensor.name, tsr_dtype_name(tensor.dtype))
    return TSR_OK
