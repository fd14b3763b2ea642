from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_GRAPH_MALFORMED, tsr_error
from tessera._engine.base.checked cimport Range, span
from tessera._engine.base.elements cimport dtype_range
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport OP_CONSTANT, Graph, Node, StateAttrs, operand
from tessera._engine.ops.operators.operator cimport Proof, expect_between, expect_shape


cdef int check_declared(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef Range held = dtype_range(node.dtype)
    return (
        expect_between(node.attrs[0], held.low, held.high, "the low end", error)
        or expect_between(node.attrs[1], node.attrs[0], held.high, "the high end", error)
    )


cdef int check_state(const Graph *g, const Node *node, tsr_error *error) noexcept nogil:
    cdef const Node *initial = operand(g, node, 0)
    cdef int64_t following = (<const StateAttrs *>node.attrs).next
    if initial.op != OP_CONSTANT or initial.dtype != node.dtype:
        return fail(error, TSR_GRAPH_MALFORMED, "must start as a constant of its own type")
    return (
        check_declared(g, node, error)
        or expect_shape(node, initial.shape, initial.rank, error)
        or expect_between(following, 0, g.node_count - 1, "the next value at node", error)
        or expect_shape(node, g.nodes[following].shape, g.nodes[following].rank, error)
    )


cdef Range bound_declared(Proof *proof, const Node *node, int64_t channel) noexcept nogil:
    return span(node.attrs[0], node.attrs[1])
