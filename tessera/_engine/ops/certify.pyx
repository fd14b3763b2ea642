from libc.stdint cimport INT32_MAX, INT32_MIN, int64_t, uint64_t

from derived.operator_table cimport operator_of
from derived.operators cimport OP_APPEND, OP_CONSTANT, OP_STATE
from tessera._engine.base.abi cimport (
    TSR_ACCUMULATOR_OVERFLOW, TSR_DTYPE_OVERFLOW, TSR_EDGE_DEQUANTIZE, TSR_EDGE_NORMALIZE,
    TSR_FLOAT32, TSR_INT32, TSR_INT64, TSR_LIMIT_EXCEEDED, TSR_MAX_CHANNELS, TSR_MAX_RANGES, TSR_OK,
    TSR_OPERAND_RANGE, TSR_POLICY_MISMATCH, TSR_STATE_RANGE, tsr_dtype_name, tsr_dtype_size,
    tsr_error, tsr_port_info,
)
from tessera._engine.base.arena cimport Arena, arena_take, check_addressable, out_of_memory
from tessera._engine.base.calls cimport Budget, spend
from tessera._engine.base.checked cimport Range, fits_int32, hull, only, range_sub, span, within
from tessera._engine.base.elements cimport dtype_range, scan_range
from tessera._engine.base.status cimport Text, fail, fail_within, with_commas
from tessera._engine.ops.decode cimport blame
from tessera._engine.ops.extents cimport has_open_channels
from tessera._engine.ops.graph cimport (
    DTYPE_OPEN, Graph, Node, is_source, last_extent, node_bytes, operand,
)
from tessera._engine.ops.operators.operator cimport Bound, Proof


cdef Text escape(Range values, Range allowed) noexcept nogil:
    """The end of `values` that is outside `allowed`."""
    return with_commas(values.high if values.high > allowed.high else values.low)


cdef int64_t channels_of(const Node *node) noexcept nogil:
    if node.op == OP_CONSTANT:
        return 0
    if is_source(node) or node.count == 0 or last_extent(node) > TSR_MAX_CHANNELS:
        return 1
    return 1 if has_open_channels(node) else last_extent(node)


cdef bint is_uniform(const Node *node) noexcept nogil:
    cdef int64_t channel
    for channel in range(node.channels):
        if not within(node.range, node.ranges[channel]):
            return False
    return True


cdef int bound_node(
    const Graph *graph, Node *node, Budget *budget, Arena *arena, tsr_error *error
) noexcept nogil:
    """CERT-1 to CERT-3."""
    if node.op == OP_CONSTANT:
        node.range = node.partial = scan_range(node.data, node.dtype, 0, node.count, 1)
        return spend(budget, node.count, error)
    if node.count == 0 and not is_source(node):
        return TSR_OK
    cdef Proof proof = Proof(graph, False, only(0), 0, TSR_OK, error, arena)
    cdef Bound bound = operator_of(node.op).definition.bound
    cdef bint by_channel = node.channels == last_extent(node)
    cdef int64_t channel
    for channel in range(node.channels):
        proof.work = 1
        node.ranges[channel] = bound(&proof, node, channel if by_channel else -1)
        proof.status = proof.status or spend(budget, proof.work, error)
        if proof.status:
            return proof.status
        if proof.overflow:
            return fail(error, TSR_ACCUMULATOR_OVERFLOW, "can reach a value past 64 bits, which no "
                        "profile holds; narrow its operands or rescale them first")
        node.range = hull(node.range, node.ranges[channel]) if channel else node.ranges[0]
    node.partial = hull(node.range, proof.partial)
    node.uniform = is_uniform(node)
    return TSR_OK


cdef int fit_node(const Graph *graph, Node *node, tsr_error *error) noexcept nogil:
    """CERT-4 and CERT-5."""
    if node.dtype == DTYPE_OPEN:
        node.dtype = TSR_INT32 if fits_int32(node.range) else TSR_INT64
    cdef Range held = dtype_range(node.dtype)
    cdef bint is_narrow = tsr_dtype_size(node.dtype) < 4
    if not within(node.range, held):
        return fail(error, TSR_DTYPE_OVERFLOW if is_narrow else TSR_ACCUMULATOR_OVERFLOW,
                    "can reach %s, which %s cannot hold; widen its type or clamp it",
                    escape(node.range, held).text, tsr_dtype_name(node.dtype))
    if graph.profile == 32 and node.op != OP_CONSTANT and not fits_int32(node.partial):
        return fail(error, TSR_ACCUMULATOR_OVERFLOW, "can reach %s, past acc32; build it as acc64",
                    escape(node.partial, span(INT32_MIN, INT32_MAX)).text)
    return TSR_OK


cdef int keep_state(const Node *state, const Node *value, tsr_error *error) noexcept nogil:
    """CERT-6."""
    if value.count and not within(value.range, state.range):
        return fail(error, TSR_STATE_RANGE, 'is declared in [%s, %s], but "%s" can make it %s; '
                    "clamp that", with_commas(state.range.low).text,
                    with_commas(state.range.high).text, value.name,
                    escape(value.range, state.range).text)
    return TSR_OK


cdef int certify_port(const Graph *graph, tsr_port_info *port, tsr_error *error) noexcept nogil:
    cdef const Node *node = &graph.nodes[port.node]
    cdef bint overflow = False
    port.shape, port.rank = node.shape, node.rank
    port.low, port.high = node.range.low, node.range.high
    port.dtype = TSR_FLOAT32 if port.edge else node.dtype
    if port.edge == TSR_EDGE_DEQUANTIZE:
        range_sub(node.range, only(port.zero_point), &overflow)
    if overflow:
        return fail(error, TSR_ACCUMULATOR_OVERFLOW,
                    'output "%s" less its zero point can pass 64 bits', port.name)
    if port.edge == TSR_EDGE_NORMALIZE and node.count and not within(
        node.range, span(0, (<int64_t>1 << 53) // node.shape[port.axis])
    ):
        return fail(error, TSR_OPERAND_RANGE, 'output "%s" is normalised, so its elements must not '
                    "be negative nor sum past 2^53", port.name)
    return TSR_OK


cdef int measure_workspace(
    Graph *graph, uint64_t limit, Arena *arena, tsr_error *error
) noexcept nogil:
    """CERT-7."""
    cdef uint64_t *ending = <uint64_t *>arena_take(arena, graph.node_count + 1, sizeof(uint64_t))
    cdef uint64_t live = 0, peak = 0, resident = 0
    cdef const Node *node
    cdef int index
    if not ending:
        return out_of_memory(error)
    for index in range(graph.node_count):
        node = &graph.nodes[index]
        if not is_source(node) and node.op != OP_APPEND:
            live += node_bytes(node)
            ending[node.last_reader] += node_bytes(node)
        elif node.op != OP_CONSTANT:
            resident += node_bytes(node)
        peak = max(peak, live)
        live -= ending[index]
    peak += resident
    if peak > limit:
        return fail(error, TSR_LIMIT_EXCEEDED, "the graph keeps %s bytes alive at once, past the "
                    "workspace limit of %s", with_commas(peak).text, with_commas(limit).text)
    if peak > graph.workspace:
        return fail(error, TSR_POLICY_MISMATCH, "the graph keeps %s bytes alive at once, but the "
                    "policy declares %s", with_commas(peak).text, with_commas(graph.workspace).text)
    graph.workspace = peak
    return TSR_OK


cdef int size_ports(
    const Graph *graph, tsr_port_info *ports, int count, tsr_error *error
) noexcept nogil:
    """A float edge may be wider than its tensor, so the workspace does not bound it."""
    cdef uint64_t size
    cdef int index
    for index in range(count):
        size = graph.nodes[ports[index].node].count * tsr_dtype_size(ports[index].dtype)
        if check_addressable(size, "its buffer", error):
            return fail_within(error, TSR_LIMIT_EXCEEDED, '"%s": ', ports[index].name)
        ports[index].bytes = <size_t>size
    return TSR_OK


cdef int allot_ranges(Graph *graph, Arena *arena, tsr_error *error) noexcept nogil:
    cdef int64_t total = 0
    cdef int index
    for index in range(graph.node_count):
        graph.nodes[index].channels = channels_of(&graph.nodes[index])
        total += graph.nodes[index].channels
    if total > TSR_MAX_RANGES:
        return fail(error, TSR_LIMIT_EXCEEDED, "the graph has %s channels in all, past "
                    "TSR_MAX_RANGES (%s)", with_commas(total).text,
                    with_commas(TSR_MAX_RANGES).text)
    cdef Range *ranges = <Range *>arena_take(arena, total, sizeof(Range))
    if not ranges:
        return out_of_memory(error)
    for index in range(graph.node_count):
        if graph.nodes[index].channels:
            graph.nodes[index].ranges = ranges
            ranges += graph.nodes[index].channels
    return TSR_OK


cdef int certify(
    Graph *graph, uint64_t max_workspace, Budget *budget, Arena *arena, tsr_error *error
) noexcept nogil:
    cdef int status = allot_ranges(graph, arena, error), profile = 32, index
    cdef Node *node
    for index in range(graph.node_count):
        node = &graph.nodes[index]
        status = status or blame(
            node, bound_node(graph, node, budget, arena, error) or fit_node(graph, node, error),
            error,
        )
        if node.op != OP_CONSTANT and not fits_int32(node.partial):
            profile = 64
    graph.profile = profile
    for index in range(graph.node_count):
        node = &graph.nodes[index]
        if node.op == OP_STATE and not status:
            status = (keep_state(node, operand(graph, node, 0), error)
                      or keep_state(node, &graph.nodes[node.attrs.state.next], error))
            blame(node, status, error)
    for index in range(graph.input_count):
        status = status or certify_port(graph, &graph.inputs[index], error)
    for index in range(graph.output_count):
        status = status or certify_port(graph, &graph.outputs[index], error)
    return (status or measure_workspace(graph, max_workspace, arena, error)
            or check_addressable(graph.workspace, "the graph's workspace", error)
            or size_ports(graph, graph.inputs, graph.input_count, error)
            or size_ports(graph, graph.outputs, graph.output_count, error))
