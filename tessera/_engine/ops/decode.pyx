from libc.stdint cimport (
    INT32_MAX, INT32_MIN, int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t,
)
from libc.string cimport memchr, memcpy, strcmp

from derived.operator_table cimport operator_of
from derived.operators cimport OPSET_VERSIONS, OP_CONSTANT, OP_INPUT, OP_STATE, Attributes
from tessera._engine.base.abi cimport (
    TSR_BOOL, TSR_EDGE_DEQUANTIZE, TSR_EDGE_NONE, TSR_EDGE_NORMALIZE, TSR_EDGE_QUANTIZE_HALF_AWAY,
    TSR_EDGE_QUANTIZE_HALF_EVEN, TSR_GRAPH_MALFORMED, TSR_INT64, TSR_LIMIT_EXCEEDED,
    TSR_MAX_DERIVED, TSR_MAX_ELEMENTS, TSR_MAX_EXTENTS, TSR_MAX_FACTORS, TSR_MAX_NAME_BYTES,
    TSR_MAX_NODES, TSR_MAX_OPERANDS, TSR_MAX_RANK, TSR_OK, TSR_POLICY_MISMATCH, tsr_derived_info,
    tsr_draft, tsr_dtype_size, tsr_error, tsr_extent_info, tsr_port_info,
)
from tessera._engine.base.arena cimport Arena, arena_copy, arena_take, out_of_memory
from tessera._engine.base.checked cimport floor_div, round_up
from tessera._engine.base.container cimport (
    Container, Section, Words, expect_kind, find_section, next_word, words_of,
)
from tessera._engine.base.host cimport HOST_IS_BIG_ENDIAN
from tessera._engine.base.status cimport fail, fail_within, with_commas
from tessera._engine.ops.drafts cimport take_drafted
from tessera._engine.ops.extents cimport last_factor, least_product, product_at, times_extent
from tessera._engine.ops.graph cimport (
    DTYPE_OPEN, MOST_EXTENTS, Formula, Graph, Node, OpenAxis, Product, is_source, node_bytes,
)
from tessera._engine.ops.operators.operator cimport Operator, check_node, expect_between


cdef enum:
    NODE_WORDS = 6
    PORT_WORDS = 5
    EXTENTS_SINCE = 2
    DERIVED = -2  # in place of the extent that a total sums
    WORD_ALIGNMENT = 8
    LINE_ALIGNMENT = 64  # of the constants in a file, from tessera-ops/2 on
    FLOAT32_INFINITY = 0x7F800000

cdef struct GraphReader:
    Words words
    const char *names
    size_t names_left
    uint8_t *constants
    uint64_t constants_size, constants_used  # in bytes, or for a draft in constants
    int constant_alignment
    const tsr_draft *draft  # may be NULL
    int64_t *attrs  # room for what is left to read
    int32_t *operands


cdef int blame(const Node *node, int status, tsr_error *error) noexcept nogil:
    if status:
        fail_within(error, status, '%s "%.200s" ', operator_of(node.op).name, node.name)
    return status


cdef int within_limit(
    int64_t value, int64_t limit, const char *what, const char *name, tsr_error *error
) noexcept nogil:
    if value > limit:
        return fail(error, TSR_LIMIT_EXCEEDED, "has %s %s, past %s (%s)", with_commas(value).text,
                    what, name, with_commas(limit).text)
    return expect_between(value, 0, limit, what, error)


cdef int read_name(GraphReader *reader, const char **name, tsr_error *error) noexcept nogil:
    cdef const char *end = <const char *>memchr(reader.names, 0, reader.names_left)
    if not end:
        return fail(error, TSR_GRAPH_MALFORMED, "has no name in the names section")
    name[0] = reader.names
    reader.names_left -= end + 1 - reader.names
    reader.names = end + 1
    return within_limit(end - name[0], TSR_MAX_NAME_BYTES, "bytes of name", "TSR_MAX_NAME_BYTES",
                        error)


cdef int read_shape(GraphReader *reader, Node *node, tsr_error *error) noexcept nogil:
    cdef int64_t filled = 1
    cdef int axis, status
    node.count = 1
    for axis in range(node.rank):
        node.shape[axis] = next_word(&reader.words)
        status = within_limit(node.shape[axis], TSR_MAX_ELEMENTS, "elements on one axis",
                              "TSR_MAX_ELEMENTS", error)
        if not status:
            filled *= max(node.shape[axis], 1)
            node.count *= node.shape[axis]
            status = within_limit(filled, TSR_MAX_ELEMENTS, "elements or more", "TSR_MAX_ELEMENTS",
                                  error)
        if status:
            return status
    return TSR_OK


cdef void reverse_elements(uint8_t *data, size_t count, size_t size) noexcept nogil:
    cdef uint8_t *element
    cdef size_t index, i
    for index in range(count):
        element = data + index * size
        for i in range(size // 2):
            element[i], element[size - 1 - i] = element[size - 1 - i], element[i]


cdef int place_constant(GraphReader *reader, Node *node, tsr_error *error) noexcept nogil:
    """Constants follow each other in node order, so no two share a byte."""
    if reader.draft:
        reader.constants_used += 1
        return take_drafted(reader.draft, reader.constants_used - 1, node, error)
    cdef uint64_t start = reader.constants_used
    reader.constants_used += round_up(node_bytes(node), reader.constant_alignment)
    if (<uint64_t>node.attrs.constant.offset != start
            or reader.constants_used > reader.constants_size):
        return fail(error, TSR_GRAPH_MALFORMED,
                    "is not next in the constants section, or not whole")
    node.data = reader.constants + start
    if HOST_IS_BIG_ENDIAN:
        reverse_elements(reader.constants + start, node.count, tsr_dtype_size(node.dtype))
    return TSR_OK


cdef int read_node(GraphReader *reader, Graph *graph, int index, tsr_error *error) noexcept nogil:
    """Reads what follows the operator's code."""
    cdef Node *node = &graph.nodes[index]
    cdef Operator rules = operator_of(node.op)
    cdef int64_t dtype = next_word(&reader.words), named = next_word(&reader.words)
    cdef int64_t rank = next_word(&reader.words), operands = next_word(&reader.words)
    cdef int64_t attributes = next_word(&reader.words), source
    cdef int i, status = (
        expect_between(dtype, TSR_BOOL if is_source(node) else <int>DTYPE_OPEN, TSR_INT64, "type",
                       error)
        or expect_between(named, 0, 1, "the named flag", error)
        or within_limit(rank, TSR_MAX_RANK, "axes", "TSR_MAX_RANK", error)
        or within_limit(operands, TSR_MAX_OPERANDS, "operands", "TSR_MAX_OPERANDS", error)
        or expect_between(operands, rules.least_operands, rules.most_operands,
                          "an operand count of", error)
    )
    if status:
        return status
    node.dtype, node.named, node.rank, node.operand_count = dtype, named, rank, operands
    node.attr_count = rules.attributes + rank * rules.attributes_per_axis
    if attributes != node.attr_count:
        return fail(error, TSR_GRAPH_MALFORMED, "has %jd attributes, not %d", attributes,
                    node.attr_count)
    if reader.words.overrun or <size_t>(rank + operands + attributes) > reader.words.left:
        return fail(error, TSR_GRAPH_MALFORMED, "runs past the graph section")
    status = read_shape(reader, node, error)
    node.operands, node.attrs = reader.operands, <const Attributes *>reader.attrs
    for i in range(node.operand_count):
        source = next_word(&reader.words)
        status = status or expect_between(source, 0, index - 1, "an operand at node", error)
        reader.operands[i] = <int32_t>source
    for i in range(node.attr_count):
        reader.attrs[i] = next_word(&reader.words)
    reader.operands += node.operand_count
    reader.attrs += node.attr_count
    return status or (place_constant(reader, node, error) if node.op == OP_CONSTANT else TSR_OK)


cdef int read_operator(
    GraphReader *reader, const Graph *graph, Node *node, tsr_error *error
) noexcept nogil:
    cdef int64_t code = next_word(&reader.words)
    cdef Operator row = operator_of(code)
    if not row.name or row.since > graph.version:
        return fail(error, TSR_GRAPH_MALFORMED, "has the operator code %s, which is not in "
                    "tessera-ops/%d", with_commas(code).text, graph.version)
    node.op, node.family = <int>code, row.family
    return TSR_OK


cdef int read_nodes(GraphReader *reader, Graph *graph, tsr_error *error) noexcept nogil:
    cdef int index, status
    for index in range(graph.node_count):
        status = (read_operator(reader, graph, &graph.nodes[index], error)
                  or read_name(reader, &graph.nodes[index].name, error))
        if status:
            return fail_within(error, status, "node %d ", index)
        status = blame(&graph.nodes[index], read_node(reader, graph, index, error), error)
        if status:
            return status
    return TSR_OK


cdef bint is_input_edge(int64_t edge) noexcept nogil:
    return edge in (TSR_EDGE_NONE, TSR_EDGE_QUANTIZE_HALF_AWAY, TSR_EDGE_QUANTIZE_HALF_EVEN)


cdef bint is_output_edge(int64_t edge) noexcept nogil:
    return edge in (TSR_EDGE_NONE, TSR_EDGE_DEQUANTIZE, TSR_EDGE_NORMALIZE)


cdef bint needs_scale(int64_t edge) noexcept nogil:
    return edge in (TSR_EDGE_QUANTIZE_HALF_AWAY, TSR_EDGE_QUANTIZE_HALF_EVEN, TSR_EDGE_DEQUANTIZE)


cdef int read_port(
    GraphReader *reader, const Graph *graph, tsr_port_info *port, bint is_input, tsr_error *error
) noexcept nogil:
    cdef int64_t node = next_word(&reader.words), edge = next_word(&reader.words)
    cdef int64_t axis = next_word(&reader.words), bits = next_word(&reader.words)
    cdef int64_t zero_point = next_word(&reader.words)
    cdef int status = read_name(reader, &port.name, error) or expect_between(
        node, 0, graph.node_count - 1, "its tensor at node", error
    )
    if status:
        return status
    if not (is_input_edge(edge) if is_input else is_output_edge(edge)):
        return fail(error, TSR_GRAPH_MALFORMED, "cannot have edge %jd", edge)
    if bits < 0 or bits >= FLOAT32_INFINITY or (bits == 0 and needs_scale(edge)):
        return fail(error, TSR_GRAPH_MALFORMED, "needs a scale that is a finite positive float32")
    cdef uint32_t scale = <uint32_t>bits
    memcpy(&port.scale, &scale, sizeof(scale))
    port.node, port.edge, port.axis, port.zero_point = node, edge, axis, zero_point
    return (
        expect_between(zero_point, INT32_MIN, INT32_MAX, "zero point", error)
        or expect_between(axis, 0, graph.nodes[node].rank - 1 if edge == TSR_EDGE_NORMALIZE else 0,
                          "axis", error)
    )


cdef bint inputs_are_in_order(const Graph *graph) noexcept nogil:
    cdef int index, found = 0
    for index in range(graph.node_count):
        if graph.nodes[index].op == OP_INPUT:
            if found == graph.input_count or graph.inputs[found].node != <size_t>index:
                return False
            found += 1
    return found == graph.input_count


cdef int read_ports(GraphReader *reader, Graph *graph, tsr_error *error) noexcept nogil:
    cdef int i, status
    for i in range(graph.input_count):
        status = read_port(reader, graph, &graph.inputs[i], True, error)
        if status:
            return fail_within(error, status, "input %d ", i)
    for i in range(graph.output_count):
        status = read_port(reader, graph, &graph.outputs[i], False, error)
        if status:
            return fail_within(error, status, "output %d ", i)
    if not inputs_are_in_order(graph):
        return fail(error, TSR_GRAPH_MALFORMED, "the inputs are not the input nodes, in order")
    return TSR_OK


cdef int read_product(
    GraphReader *reader, const Graph *graph, int extents, Product *product, tsr_error *error
) noexcept nogil:
    """How often it has each of the first `extents`. It has one at least, and fits a tensor."""
    cdef int64_t power, most = 1, factors = 0, _
    cdef int extent, status
    for extent in range(extents):
        power = next_word(&reader.words)
        status = (expect_between(power, 0, INT32_MAX, "an extent to the power", error)
                  or within_limit(factors + power, TSR_MAX_FACTORS, "extents in a product",
                                  "TSR_MAX_FACTORS", error))
        if status:
            return status
        factors += power
        for _ in range(power):
            product[0] = times_extent(product[0], extent)
            most *= graph.values[extent]
            if most > TSR_MAX_ELEMENTS:
                return fail(error, TSR_GRAPH_MALFORMED, "has a product that no axis can hold")
    return TSR_OK if factors else fail(error, TSR_GRAPH_MALFORMED, "has no extent")


cdef tsr_derived_info describe_derived(const tsr_extent_info *it, Formula formula) noexcept nogil:
    cdef tsr_derived_info info
    cdef int i
    info.name, info.least, info.most = it.name, it.least, it.most
    info.multiplier, info.offset, info.divisor = formula.multiplier, formula.offset, formula.divisor
    for i in range(TSR_MAX_FACTORS):
        info.factors[i] = last_factor(formula.product >> 8 * i)
    return info


cdef int read_formula(
    GraphReader *reader, Graph *graph, int index, tsr_error *error
) noexcept nogil:
    """EXTENT-6."""
    cdef const tsr_extent_info *it = &graph.extents[index]
    cdef Formula *f = &graph.formulas[index]
    f.multiplier = next_word(&reader.words)
    f.offset = next_word(&reader.words)
    f.divisor = next_word(&reader.words)
    cdef int status = (
        within_limit(graph.derived_count + 1, TSR_MAX_DERIVED, "derived extents with it",
                     "TSR_MAX_DERIVED", error)
        or expect_between(f.multiplier, 1, INT32_MAX, "a multiplier of", error)
        or expect_between(f.offset, -INT32_MAX, INT32_MAX, "an offset of", error)
        or expect_between(f.divisor, 1, INT32_MAX, "a divisor of", error)
        or read_product(reader, graph, index, &f.product, error)
    )
    if status:
        return status
    cdef int64_t least = f.multiplier * least_product(graph, f.product, 0) + f.offset
    cdef int64_t most = f.multiplier * product_at(f.product, graph.values) + f.offset
    if it.least != floor_div(least, f.divisor) or it.most != floor_div(most, f.divisor):
        return fail(error, TSR_GRAPH_MALFORMED, "has another least or most than its formula gives")
    graph.derived[graph.derived_count] = describe_derived(it, f[0])
    graph.derived_count += 1
    return TSR_OK


cdef int read_extent(GraphReader *reader, Graph *graph, int index, tsr_error *error) noexcept nogil:
    """EXTENT-1 and EXTENT-2."""
    cdef tsr_extent_info *it = &graph.extents[index]
    cdef int64_t least = next_word(&reader.words), most = next_word(&reader.words)
    cdef int64_t summed = next_word(&reader.words)
    cdef int earlier, status = (
        read_name(reader, &it.name, error)
        or within_limit(most, TSR_MAX_ELEMENTS, "as its most", "TSR_MAX_ELEMENTS", error)
        or expect_between(most, 2, TSR_MAX_ELEMENTS, "a most of", error)
        or expect_between(least, 0, most, "a least of", error)
        or expect_between(summed, DERIVED, index - 1, "the summed extent at", error)
    )
    if status:
        return status
    it.least, it.most, it.total_of, graph.values[index] = least, most, summed, most
    for earlier in range(index):
        if strcmp(it.name, graph.extents[earlier].name) == 0:
            return fail(error, TSR_GRAPH_MALFORMED, "has the name of extent %d", earlier)
    if summed == DERIVED:
        return read_formula(reader, graph, index, error)
    if graph.derived_count:
        return fail(error, TSR_GRAPH_MALFORMED, "is not derived, but follows one that is")
    if summed >= 0 and (graph.extents[summed].total_of >= 0
                        or graph.extents[summed].least != least):
        return fail(error, TSR_GRAPH_MALFORMED, "must sum an open extent, and share its least")
    graph.extent_count += 1
    return within_limit(graph.extent_count, TSR_MAX_EXTENTS, "extents with it", "TSR_MAX_EXTENTS",
                        error)


cdef int read_open_axis(
    GraphReader *reader, Graph *graph, OpenAxis *it, tsr_error *error
) noexcept nogil:
    """EXTENT-3."""
    cdef int64_t index = next_word(&reader.words), axis = next_word(&reader.words)
    cdef int status = (
        expect_between(index, 0, graph.node_count - 1, "its tensor at node", error)
        or expect_between(axis, 0, graph.nodes[index].rank - 1, "axis", error)
    )
    if status:
        return status
    if it != graph.open_axes and (
        index < (it - 1).node or (index == (it - 1).node and axis <= (it - 1).axis)
    ):
        return fail(error, TSR_GRAPH_MALFORMED, "does not come after the one before it")
    cdef Node *node = &graph.nodes[index]
    status = read_product(reader, graph, graph.extent_count + graph.derived_count,
                          &node.products[axis], error)
    if status:
        return status
    cdef int64_t most = product_at(node.products[axis], graph.values)
    if node.shape[axis] == 0 or node.shape[axis] % most:
        return fail(error, TSR_GRAPH_MALFORMED, "has the size %s, which is no multiple of the most "
                    "of its extents, %s", with_commas(node.shape[axis]).text,
                    with_commas(most).text)
    it[0], node.open = OpenAxis(index, axis, node.shape[axis] // most), True
    return TSR_OK


cdef int read_extents(
    GraphReader *reader, Graph *graph, Arena *arena, tsr_error *error
) noexcept nogil:
    if graph.version < EXTENTS_SINCE or not reader.words.left:
        return TSR_OK
    cdef int64_t extents = next_word(&reader.words), axes = next_word(&reader.words)
    cdef int i, status = (
        within_limit(extents, MOST_EXTENTS, "extents", "TSR_MAX_EXTENTS and TSR_MAX_DERIVED", error)
        or expect_between(extents, 1, MOST_EXTENTS, "an extent count of", error)
        or expect_between(axes, 0, min(reader.words.left, <size_t>graph.node_count * TSR_MAX_RANK),
                          "a count of open axes of", error)
    )
    if status:
        return fail_within(error, status, "the graph ")
    cdef OpenAxis *open_axes = <OpenAxis *>arena_take(arena, axes, sizeof(OpenAxis))
    graph.extents = <tsr_extent_info *>arena_take(arena, extents, sizeof(tsr_extent_info))
    graph.formulas = <Formula *>arena_take(arena, extents, sizeof(Formula))
    graph.derived = <tsr_derived_info *>arena_take(arena, extents, sizeof(tsr_derived_info))
    graph.open_axis_count, graph.open_axes = axes, open_axes
    if not (open_axes and graph.extents and graph.formulas and graph.derived):
        return out_of_memory(error)
    for i in range(extents):
        status = read_extent(reader, graph, i, error)
        if status:
            return fail_within(error, status, "extent %d ", i)
    for i in range(graph.open_axis_count):
        status = read_open_axis(reader, graph, &open_axes[i], error)
        if status:
            return fail_within(error, status, "open axis %d ", i)
    return TSR_OK


cdef int expect_end(const GraphReader *reader, tsr_error *error) noexcept nogil:
    if (reader.words.overrun or reader.words.left or reader.names_left
            or reader.constants_used != reader.constants_size):
        return fail(error, TSR_GRAPH_MALFORMED, "a section does not end where the graph does")
    return TSR_OK


cdef int read_head(
    GraphReader *reader, Graph *graph, const Container *container, tsr_error *error
) noexcept nogil:
    cdef int64_t version = next_word(&reader.words), profile = next_word(&reader.words)
    cdef int64_t workspace = next_word(&reader.words), nodes = next_word(&reader.words)
    cdef int64_t inputs = next_word(&reader.words), outputs = next_word(&reader.words)
    cdef const char *declared = container.policy.profile
    if reader.words.overrun:
        return fail(error, TSR_GRAPH_MALFORMED, "the graph section ends inside its head")
    if (version != graph.version or <uint64_t>workspace != container.workspace
            or profile not in (32, 64)
            or strcmp(declared, <const char *>"acc32" if profile == 32 else <const char *>"acc64")):
        return fail(error, TSR_POLICY_MISMATCH, "the graph has operator set %jd, acc%jd and "
                    "workspace %jd, but the policy declares %s, %s and %s", version, profile,
                    workspace, container.policy.opset, declared, container.policy.workspace)
    cdef int status = (
        within_limit(nodes, TSR_MAX_NODES, "nodes", "TSR_MAX_NODES", error)
        or expect_between(inputs, 0, nodes, "an input count of", error)
        or expect_between(outputs, 1, TSR_MAX_NODES, "an output count of", error)
    )
    if status:
        return fail_within(error, status, "the graph ")
    if <size_t>(nodes * NODE_WORDS + (inputs + outputs) * PORT_WORDS) > reader.words.left:
        return fail(error, TSR_GRAPH_MALFORMED, "the graph section is too short for its counts")
    graph.profile, graph.workspace = profile, workspace
    graph.node_count, graph.input_count, graph.output_count = nodes, inputs, outputs
    return TSR_OK


cdef void *hold(const Section *section, bint borrow, Arena *arena) noexcept nogil:
    if borrow and not HOST_IS_BIG_ENDIAN and <uintptr_t>section.data % WORD_ALIGNMENT == 0:
        return <void *>section.data
    return arena_copy(arena, section.data, section.size)


cdef void note_reader(Graph *graph, int64_t node, int reader) noexcept nogil:
    if graph.nodes[node].readers < INT32_MAX:
        graph.nodes[node].readers += 1
    graph.nodes[node].last_reader = max(graph.nodes[node].last_reader, reader)


cdef int validate(Graph *graph, tsr_error *error) noexcept nogil:
    """Holds each node to its operator's rules, and notes who reads it."""
    cdef Node *node
    cdef int index, source, status
    for index in range(graph.node_count):
        node = &graph.nodes[index]
        status = check_node(operator_of(node.op).definition, graph, node, error)
        if status:
            return blame(node, status, error)
        node.last_reader = max(node.last_reader, index)
        for source in node.operands[:node.operand_count]:
            note_reader(graph, source, index)
        if node.op == OP_STATE:
            graph.state_count += 1
            note_reader(graph, node.attrs.state.next, graph.node_count)
    for index in range(graph.output_count):
        note_reader(graph, graph.outputs[index].node, graph.node_count)
    return TSR_OK


cdef int decode_graph(
    Graph *graph, const Container *container, const tsr_draft *draft, bint borrow, Arena *arena,
    tsr_error *error,
) noexcept nogil:
    cdef const Section *records = find_section(container, "graph")
    cdef const Section *names = find_section(container, "names")
    cdef const Section *constants = find_section(container, "constants")
    cdef int status = expect_kind(
        container, "graph", "tessera-ops", OPSET_VERSIONS, &graph.version, error
    )
    if status:
        return status
    if not (records and names and constants) or records.size % 8:
        return fail(error, TSR_GRAPH_MALFORMED,
                    "a graph has the sections graph, of whole words, names and constants")
    cdef GraphReader reader
    reader.words = words_of(records)
    status = read_head(&reader, graph, container, error)
    if status:
        return status
    reader.names, reader.names_left = <const char *>hold(names, False, arena), names.size
    reader.constants = <uint8_t *>hold(constants, borrow, arena)
    graph.mapped = graph.mapped and reader.constants == constants.data
    reader.draft, reader.constants_used = draft, 0
    reader.constants_size = draft.constant_count if draft else constants.size
    reader.constant_alignment = WORD_ALIGNMENT if graph.version == 1 else LINE_ALIGNMENT
    reader.attrs = <int64_t *>arena_take(arena, reader.words.left, sizeof(int64_t))
    reader.operands = <int32_t *>arena_take(arena, reader.words.left, sizeof(int32_t))
    graph.nodes = <Node *>arena_take(arena, graph.node_count, sizeof(Node))
    graph.inputs = <tsr_port_info *>arena_take(arena, graph.input_count, sizeof(tsr_port_info))
    graph.outputs = <tsr_port_info *>arena_take(arena, graph.output_count, sizeof(tsr_port_info))
    if not (reader.names and reader.constants and reader.attrs and reader.operands and graph.nodes
            and graph.inputs and graph.outputs):
        return out_of_memory(error)
    return (read_nodes(&reader, graph, error) or read_ports(&reader, graph, error)
            or read_extents(&reader, graph, arena, error) or expect_end(&reader, error)
            or validate(graph, error))
