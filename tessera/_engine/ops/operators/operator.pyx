from libc.stdint cimport int64_t
from libc.string cimport memcmp

from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_MAX_OPERANDS, TSR_OK, TSR_OPERAND_RANGE, TSR_SHAPE_MISMATCH, tsr_error,
)
from tessera._engine.base.checked cimport Range, within
from tessera._engine.base.status cimport fail, shape_text, with_commas
from tessera._engine.ops cimport graph as g
from tessera._engine.ops.graph cimport Node, channel_range, last_extent, operand
from tessera._engine.ops.operators cimport contraction as c
from tessera._engine.ops.operators cimport elementwise as e
from tessera._engine.ops.operators cimport folds as f
from tessera._engine.ops.operators cimport movement as m
from tessera._engine.ops.operators cimport resize as r
from tessera._engine.ops.operators cimport sources as s


cdef Operator row(
    const char *name, int least, int most, int attributes, int per_axis, Check check, Bound bound,
    Evaluate evaluate,
) noexcept nogil:
    cdef Operator it
    it.name, it.least_operands, it.most_operands = name, least, most
    it.attributes, it.attributes_per_axis = attributes, per_axis
    it.check, it.bound, it.evaluate = check, bound, evaluate
    return it


cdef Operator each(const char *name, int operands, int attributes) noexcept nogil:
    return row(name, operands, operands, attributes, 0, e.check_elementwise, e.bound_elementwise,
               e.evaluate_elementwise)


cdef Operator operator_of(int op) noexcept nogil:
    """The table of operators."""
    if op == g.OP_INPUT:
        return row("input", 0, 0, 2, 0, s.check_declared, s.bound_declared, NULL)
    elif op == g.OP_CONSTANT:
        return row("constant", 0, 0, 1, 0, NULL, NULL, NULL)
    elif op == g.OP_STATE:
        return row("state", 1, 1, 3, 0, s.check_state, s.bound_declared, NULL)
    elif op == g.OP_CONV:
        return row("conv", 2, 3, 11, 0, c.check_conv, c.bound_conv, c.evaluate_conv)
    elif op == g.OP_CONV_TRANSPOSE:
        return row("conv_transpose", 2, 3, 11, 0, c.check_conv, c.bound_conv, c.evaluate_conv)
    elif op == g.OP_MATMUL:
        return row("matmul", 2, 3, 2, 0, c.check_matmul, c.bound_matmul, c.evaluate_matmul)
    elif op == g.OP_RESCALE:
        return each("rescale", 3, 5)
    elif op == g.OP_ADD:
        return each("add", 2, 0)
    elif op == g.OP_SUB:
        return each("sub", 2, 0)
    elif op == g.OP_MUL:
        return each("mul", 2, 0)
    elif op == g.OP_DIV:
        return each("div", 2, 1)
    elif op == g.OP_MIN:
        return each("min", 2, 0)
    elif op == g.OP_MAX:
        return each("max", 2, 0)
    elif op == g.OP_BIT_AND:
        return each("bit_and", 2, 0)
    elif op == g.OP_BIT_OR:
        return each("bit_or", 2, 0)
    elif op == g.OP_BIT_XOR:
        return each("bit_xor", 2, 0)
    elif op == g.OP_SHIFT_LEFT:
        return each("shift_left", 2, 0)
    elif op == g.OP_EQUAL:
        return each("equal", 2, 0)
    elif op == g.OP_LESS:
        return each("less", 2, 0)
    elif op == g.OP_SELECT:
        return each("select", 3, 0)
    elif op == g.OP_ABS:
        return each("abs", 1, 0)
    elif op == g.OP_BIT_LENGTH:
        return each("bit_length", 1, 0)
    elif op == g.OP_CLAMP:
        return each("clamp", 1, 2)
    elif op == g.OP_TABLE:
        return row("table", 2, 2, 1, 0, e.check_table, e.bound_table, e.evaluate_table)
    elif op == g.OP_POOL:
        return row("pool", 1, 1, 12, 0, f.check_pool, f.bound_pool, f.evaluate_pool)
    elif op == g.OP_REDUCE:
        return row("reduce", 1, 1, 2, 0, f.check_reduce, f.bound_reduce, f.evaluate_reduce)
    elif op == g.OP_RESIZE:
        return row("resize", 1, 1, 8, 0, r.check_resize, r.bound_resize, r.evaluate_resize)
    elif op == g.OP_RESHAPE:
        return row("reshape", 1, 1, 0, 0, m.check_reshape, m.bound_reshape, m.evaluate_reshape)
    elif op == g.OP_TRANSPOSE:
        return row("transpose", 1, 1, 0, 1, m.check_transpose, m.bound_transpose, m.evaluate_moves)
    elif op == g.OP_SLICE:
        return row("slice", 1, 1, 0, 2, m.check_slice, m.bound_slice, m.evaluate_moves)
    elif op == g.OP_PAD:
        return row("pad", 1, 1, 1, 1, m.check_pad, m.bound_pad, m.evaluate_moves)
    elif op == g.OP_CONCAT:
        return row("concat", 1, TSR_MAX_OPERANDS, 1, 0, m.check_concat, m.bound_concat,
                   m.evaluate_moves)
    return row("gather", 2, 2, 1, 0, m.check_gather, m.bound_gather, m.evaluate_gather)


cdef Range operand_range(Proof *proof, const Node *node, int index, int64_t channel) noexcept nogil:
    cdef const Node *source = operand(proof.graph, node, index)
    proof.work += 1
    if source.op == g.OP_CONSTANT and channel >= 0 and last_extent(source) > 1:
        proof.work += source.count // last_extent(source)
    return channel_range(source, channel)


cdef bint admit(
    Proof *proof, const Node *node, int index, Range allowed, const char *role
) noexcept nogil:
    cdef const Node *source = operand(proof.graph, node, index)
    if not within(source.range, allowed):
        proof.status = fail(
            proof.error, TSR_OPERAND_RANGE,
            'needs its %s in [%s, %s], but "%s" spans [%s, %s]; clamp it or declare its range',
            role, with_commas(allowed.low).text, with_commas(allowed.high).text, source.name,
            with_commas(source.range.low).text, with_commas(source.range.high).text,
        )
    return not proof.status


cdef int expect_shape(
    const Node *node, const int64_t *shape, int rank, tsr_error *error
) noexcept nogil:
    if node.rank != rank or memcmp(node.shape, shape, rank * sizeof(int64_t)):
        return fail(error, TSR_SHAPE_MISMATCH, "has shape %s, but its operands give %s",
                    shape_text(node.shape, node.rank).text, shape_text(shape, rank).text)
    return TSR_OK


cdef int expect_rank(
    const Node *tensor, int rank, const char *role, tsr_error *error
) noexcept nogil:
    if tensor.rank != rank:
        return fail(error, TSR_SHAPE_MISMATCH, 'needs %s of rank %d, but "%s" has shape %s',
                    role, rank, tensor.name, shape_text(tensor.shape, tensor.rank).text)
    return TSR_OK


cdef int expect_between(
    int64_t value, int64_t low, int64_t high, const char *what, tsr_error *error
) noexcept nogil:
    if not low <= value <= high:
        return fail(error, TSR_GRAPH_MALFORMED, "has %s %s, outside [%s, %s]", what,
                    with_commas(value).text, with_commas(low).text, with_commas(high).text)
    return TSR_OK


cdef int broadcast_into(
    int64_t *shape, int merged, const Node *tensor, int rank, tsr_error *error
) noexcept nogil:
    cdef int64_t *aligned = shape + merged - rank
    cdef int axis
    for axis in range(rank):
        if aligned[axis] == 1:
            aligned[axis] = tensor.shape[axis]
        elif tensor.shape[axis] != 1 and tensor.shape[axis] != aligned[axis]:
            return fail(error, TSR_SHAPE_MISMATCH, 'cannot broadcast "%s" of shape %s with %s',
                        tensor.name, shape_text(tensor.shape, tensor.rank).text,
                        shape_text(shape, merged).text)
    return TSR_OK
