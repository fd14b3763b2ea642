# Inputs, constants and state.
from libc.stdint cimport int64_t

from derived.operators cimport OP_CONSTANT
from tessera._engine.base.abi cimport TSR_GRAPH_MALFORMED, tsr_error
from tessera._engine.base.checked cimport Range, span
from tessera._engine.base.elements cimport dtype_range
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.operators.operator cimport (
    Definition, Proof, check_open_any, define, define_open, expect_between, expect_fixed,
    expect_shape,
)


cdef int check_declared(
    const Node *node, int64_t low, int64_t high, tsr_error *error
) noexcept nogil:
    cdef Range held = dtype_range(node.dtype)
    return (expect_between(low, held.low, held.high, "the low end", error)
            or expect_between(high, low, held.high, "the high end", error))


cdef int check_input(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    return check_declared(node, node.attrs.input.low, node.attrs.input.high, error)


cdef Range bound_input(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return span(node.attrs.input.low, node.attrs.input.high)


cdef extern Definition define_input() noexcept nogil:
    return define_open(check_input, check_open_any, bound_input, NULL)


cdef extern Definition define_constant() noexcept nogil:
    return define(NULL, NULL, NULL)  # the loader places it, and the certificate scans it


cdef int check_state(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *initial = operand(g, node, 0)
    cdef int64_t following = node.attrs.state.next
    if initial.op != OP_CONSTANT or initial.dtype != node.dtype:
        return fail(error, TSR_GRAPH_MALFORMED, "must start as a constant of its own type")
    return (
        check_declared(node, node.attrs.state.low, node.attrs.state.high, error)
        or expect_shape(node, initial.shape, initial.rank, error)
        or expect_between(following, 0, g.node_count - 1, "the next value at node", error)
        or expect_shape(node, g.nodes[following].shape, g.nodes[following].rank, error)
        or expect_fixed(g, &g.nodes[following], 0, error)
    )


cdef Range bound_state(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return span(node.attrs.state.low, node.attrs.state.high)


cdef extern Definition define_state() noexcept nogil:
    return define(check_state, bound_state, NULL)
