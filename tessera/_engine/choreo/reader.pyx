# Words, names and operations of a sealed program.
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memchr, strlen

from tessera._engine.base.abi cimport (
    TSR_BOOL, TSR_FLOAT32, TSR_LIMIT_EXCEEDED, TSR_MAX_NAME_BYTES, TSR_UINT64, TSR_UNSUPPORTED,

)
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport checked_add, checked_mul, magnitude
from tessera._engine.base.container cimport next_word
from tessera._engine.base.rounding cimport ROUND_DOUBLE, ROUND_FLOOR, ROUNDING_COUNT
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_CHOREO_MAX_BODY, TSR_CHOREO_MAX_NESTING, TSR_PROGRAM_MALFORMED, TSR_ROLE_STATE,
)
from tessera._engine.choreo.program cimport *


cdef enum:
    MAX_TILES = 1 << 21  # a site's memory holds no more, even of one byte each


cdef void choreo_refuse(Reader *reader, int status) noexcept nogil:
    if not reader.status:
        reader.status, reader.error = status, NULL


cdef void *choreo_room(Reader *reader, size_t count, size_t size) noexcept nogil:
    if reader.status:
        return NULL
    cdef void *room = arena_take(&reader.program.arena, count, size)
    if not room:
        choreo_refuse(reader, out_of_memory(reader.error))
    return room


cdef void malformed(Reader *reader, const char *message) noexcept nogil:
    choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "%s", message))


cdef void unsupported(Reader *reader, const char *message) noexcept nogil:
    choreo_refuse(reader, fail(reader.error, TSR_UNSUPPORTED, "%s", message))


cdef int64_t choreo_read(
    Reader *reader, int64_t low, int64_t high, const char *what
) noexcept nogil:
    cdef int64_t value = next_word(&reader.words)
    reader.hash = (reader.hash ^ (reader.hash >> 29) ^ <uint64_t>value) * 0x9E3779B97F4A7C15ULL + 1
    if reader.words.overrun:
        malformed(reader, "the program section ends too soon")
    elif not low <= value <= high:
        choreo_refuse(reader, fail(
            reader.error, TSR_PROGRAM_MALFORMED, "%s is %s; it must be from %s to %s", what,
            with_commas(value).text, with_commas(low).text, with_commas(high).text))
    return low if reader.status else value


cdef int choreo_read_count(
    Reader *reader, int limit, const char *what, const char *name
) noexcept nogil:
    cdef int64_t count = choreo_read(reader, 0, INT64_MAX, what)
    if count > limit:
        choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "%s is %s, past %s (%s)", what,
                                   with_commas(count).text, name, with_commas(limit).text))
    elif <size_t>count > reader.words.left + reader.names_left:
        malformed(reader, "the program section ends too soon")
    return 0 if reader.status else <int>count


cdef const char *choreo_read_name(Reader *reader) noexcept nogil:
    cdef const char *name = reader.names
    cdef const char *end = <const char *>memchr(name, 0, reader.names_left)
    if not end:
        malformed(reader, "the names section ends too soon")
    elif end - name > TSR_MAX_NAME_BYTES:
        choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, 'the name "%.40s..." is past '
                                   "TSR_MAX_NAME_BYTES (%d)", name, TSR_MAX_NAME_BYTES))
    if reader.status:
        return ""
    reader.names_left -= end + 1 - name
    reader.names = end + 1
    return name


cdef Number choreo_read_number(Reader *reader) noexcept nogil:
    cdef Number number
    number.floating = choreo_read(reader, 0, 1, "a number's kind")
    number.value.whole = choreo_read(reader, INT64_MIN, INT64_MAX, "a number")
    return number


cdef int choreo_read_dtype(Reader *reader) noexcept nogil:
    cdef int dtype = choreo_read(reader, TSR_BOOL, TSR_FLOAT32, "the type")
    if dtype == TSR_UINT64:
        unsupported(reader, "uint64 is not a tile type; use int64")
    return dtype


cdef Form nth_form(const char *table, int code) noexcept nogil:
    cdef int _
    for _ in range(2 * code):
        table += strlen(table) + 1
    return Form(table, table + strlen(table) + 1)


cdef Form choreo_op_form(int code) noexcept nogil:
    return nth_form(
        "loop\0L\0" "end\0\0" "reserve\0bn\0" "push\0bn\0" "wait\0bn\0" "pop\0bn\0" "fill\0Dx\0"
        "read\0tDch\0" "write\0Stch\0" "send\0SDpch\0" "multicast\0SDrfch\0" "read_barrier\0c\0"
        "write_barrier\0c\0" "flush\0c\0" "atomic_barrier\0c\0" "sem_set\0sv\0" "sem_inc\0spvch\0"
        "sem_wait\0sv\0" "sem_wait_min\0sv\0" "sem_multicast\0surfch\0" "barrier\0g\0"
        "acquire\0af\0" "release\0\0" "pack\0Dvf\0" "copy\0Svf\0" "add\0Sv\0" "bias\0Sv\0"
        "matmul\0SOvf\0" "requantize\0vxw\0" "relu\0v\0" "generic\0vfG\0" "leave\0", code)


cdef Form choreo_node_form(int code) noexcept nogil:
    return nth_form(
        "constant\0x\0" "position\0p\0" "load\0l\0" "add\0nn\0" "sub\0nn\0" "mul\0nn\0" "min\0nn\0"
        "max\0nn\0" "div\0nnr\0" "shift_left\0nn\0" "shift_right\0nnr\0" "equal\0nn\0" "less\0nn\0"
        "select\0nnn\0" "abs\0n\0" "relu\0n\0" "bounded\0nb\0" "bit_and\0nn\0" "bit_or\0nn\0"
        "bit_xor\0nn\0" "bit_length\0n\0" "divide\0nn\0" "exp\0n\0" "ln\0n\0" "reciprocal\0n\0"
        "rsqrt\0n\0" "silu\0n", code)


cdef Map read_map(Reader *reader, int variables) noexcept nogil:
    """An affine value of the first `variables` variables."""
    cdef Map result = Map(Affine(0, reader.terms, 0), 0, 0, 0)
    cdef bint overflow = False
    cdef int64_t factor, reach
    cdef int variable = -1, _
    result.at.base = choreo_read(reader, -LARGEST, LARGEST, "a constant term")
    reach = magnitude(result.at.base)
    for _ in range(choreo_read(reader, 0, VAR_COUNT, "a count of terms")):
        variable = choreo_read(reader, variable + 1, VAR_COUNT - 1, "a variable")
        factor = choreo_read(reader, -LARGEST, LARGEST, "a stride")
        if not reader.status and (variable >= variables or reader.reach[variable] < 0):
            malformed(reader, "a loop variable is used outside its loop, or row, col or k outside "
                      "a generic body")
        if reader.status:
            break
        reach = checked_add(
            reach, checked_mul(magnitude(factor), reader.reach[variable], &overflow), &overflow)
        if variable == VAR_ROW:
            result.row = factor
        elif variable == VAR_COL:
            result.col = factor
        elif variable == VAR_K:
            result.k = factor
        else:
            reader.terms[0] = Term(factor, variable)
            reader.terms += 1
            result.at.count += 1
    if overflow or reach > LARGEST:
        choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "an index can pass 2^60; use "
                                   "smaller strides or loop counts"))
    return result


cdef Affine read_affine(Reader *reader) noexcept nogil:
    return read_map(reader, VAR_ROW).at


cdef void read_tiles(Reader *reader, Tiles *tiles, int least) noexcept nogil:
    tiles.buffer = choreo_read(reader, least, reader.program.buffer_count - 1, "the buffer")
    tiles.first = read_affine(reader)
    tiles.rows = choreo_read(reader, 1, MAX_TILES, "the count of tile rows")
    tiles.cols = choreo_read(reader, 1, MAX_TILES // tiles.rows, "the count of tile columns")
    tiles.pitch = choreo_read(reader, tiles.cols, MAX_TILES, "the pitch")
    tiles.reserved = choreo_read(reader, 0, 1, "reserved")


cdef int dtype_of(const Reader *reader, const Tiles *tiles) noexcept nogil:
    return 0 if reader.status or tiles.buffer < 0 else reader.program.buffers[tiles.buffer].dtype


cdef void read_address(Reader *reader, Op *op) noexcept nogil:
    op.subject = choreo_read(reader, 0, reader.program.tensor_count - 1, "the tensor")
    op.value = read_affine(reader)
    op.row_stride = choreo_read(reader, -INT32_MAX, INT32_MAX, "the row stride")
    op.col_stride = choreo_read(reader, -INT32_MAX, INT32_MAX, "the column stride")
    if choreo_read(reader, 0, 1, "the count of indirect terms"):
        op.indirect = <Indirect *>choreo_room(reader, 1, sizeof(Indirect))
    if not op.indirect:
        return
    read_tiles(reader, &op.indirect.index, 0)
    op.indirect.element = read_affine(reader)
    op.indirect.bound = choreo_read(reader, 1, INT32_MAX, "the index's bound")
    op.indirect.per_tile = choreo_read(reader, 1, INT32_MAX, "per_tile")
    op.indirect.stride = choreo_read(reader, -INT32_MAX, INT32_MAX, "the index's stride")
    if is_float(dtype_of(reader, &op.indirect.index)):
        unsupported(reader, "an index buffer must hold integers")


cdef void read_load(Reader *reader, Body *body, Node *node, int index) noexcept nogil:
    read_tiles(reader, &node.tiles, -1)
    node.parameter = choreo_read(reader, 0, 1, "flat")
    node.row = read_map(reader, VAR_COUNT)
    node.col = read_map(reader, VAR_COUNT)
    node.arguments[0] = choreo_read(reader, -1, index - 1, "the gathered row's node")
    node.arguments[1] = choreo_read(reader, -1, index - 1, "the gathered column's node")
    body.floating |= is_float(dtype_of(reader, &node.tiles))
    body.reads_accumulator |= node.tiles.buffer < 0


cdef void read_node(Reader *reader, Body *body, int index) noexcept nogil:
    cdef Node *node = &body.nodes[index]
    node.code = choreo_read(reader, 0, NODE_COUNT - 1, "a node's operation")
    cdef const char *fields = choreo_node_form(node.code).fields
    cdef int i
    node.arguments[0] = node.arguments[1] = node.arguments[2] = node.tiles.buffer = -1
    for i in range(<int>strlen(fields)):
        if fields[i] == c'n':
            node.arguments[i] = choreo_read(reader, 0, index - 1, "an argument's node")
        elif fields[i] == c'r':
            node.parameter = choreo_read(reader, 0, ROUNDING_COUNT - 1, "the rounding")
            body.integral_only |= node.parameter != ROUND_FLOOR
        elif fields[i] == c'b':
            node.parameter = choreo_read(reader, 1, INT32_MAX, "the bound")
        elif fields[i] == c'x':
            node.constant = choreo_read_number(reader)
        elif fields[i] == c'p':
            node.col = read_map(reader, VAR_COUNT)
        else:
            read_load(reader, body, node, index)
    if node.code == NODE_DIV and node.parameter == ROUND_DOUBLE:
        unsupported(reader, "double rounding is for shifts, not for div")
    body.floating |= node.constant.floating or node.code >= NODE_DIVIDE
    body.integral_only |= NODE_AND <= node.code <= NODE_BIT_LENGTH
    node.by_col = node.row.col != 0 or node.col.col != 0
    node.by_k = node.row.k != 0 or node.col.k != 0
    for i in range(3):
        if node.arguments[i] >= 0:
            node.by_col |= body.nodes[node.arguments[i]].by_col
            node.by_k |= body.nodes[node.arguments[i]].by_k


cdef void read_body(Reader *reader, Body *body) noexcept nogil:
    cdef Program *program = reader.program
    cdef int index
    reader.hash = 0
    body.rows = reader.reach[<int>VAR_ROW] = choreo_read(reader, 1, INT32_MAX, "rows")
    body.cols = reader.reach[<int>VAR_COL] = choreo_read(reader, 1, INT32_MAX, "cols")
    body.depth = reader.reach[<int>VAR_K] = choreo_read(reader, 1, INT32_MAX, "depth")
    body.row_fold = choreo_read(reader, 0, FOLD_ARGMIN, "the rows' fold")
    body.col_fold = choreo_read(reader, 0, FOLD_ARGMIN, "the columns' fold")
    body.count = choreo_read_count(reader, TSR_CHOREO_MAX_BODY, "the count of body nodes",
                                   "TSR_CHOREO_MAX_BODY")
    if body.count == 0:
        malformed(reader, "the body is empty")
    if body.row_fold == FOLD_NONE and body.rows > program.tile:
        choreo_refuse(reader, fail(reader.error, TSR_UNSUPPORTED, "%ld parallel rows are more than "
                                   "a tile's %d; loop over row tiles", body.rows, program.tile))
    body.nodes = <Node *>choreo_room(reader, body.count, sizeof(Node))
    for index in range(body.count):
        if not reader.status:
            read_node(reader, body, index)
    if body.floating and body.integral_only:
        unsupported(reader, "bit operations and roundings other than floor need an integer body")
    body.identity, body.first = reader.hash, program.node_count
    program.node_count += body.count
    program.longest_body = max(program.longest_body, body.count)


cdef void read_field(Reader *reader, Op *op, char field) noexcept nogil:
    cdef Program *program = reader.program
    cdef int i
    if field == c'b':
        op.subject = choreo_read(reader, 0, program.buffer_count - 1, "the buffer")
    elif field == c'n':
        op.count = choreo_read(reader, 1, INT32_MAX, "the count of pages")
    elif field == c'S' or field == c'O':
        read_tiles(reader, &op.source if field == c'S' else &op.other, 0)
    elif field == c'D':
        read_tiles(reader, &op.target, 0)
        op.target.reserved = True
    elif field == c't':
        read_address(reader, op)
    elif field == c's':
        op.subject = op.second = choreo_read(reader, 0, program.semaphore_count - 1, "semaphore")
    elif field == c'u':
        op.second = choreo_read(reader, 0, program.semaphore_count - 1, "semaphore")
    elif field == c'v':
        op.value = read_affine(reader)
    elif field == c'r':
        for i in range(4):
            op.corners[i] = read_affine(reader)
    elif field == c'p':
        for i in range(2):
            op.corners[i] = op.corners[i + 2] = read_affine(reader)
        op.flag = True
    elif field == c'f':
        op.flag = choreo_read(reader, 0, 1, "a flag")
    elif field == c'c':
        op.noc = choreo_read(reader, 0, NOCS - 1, "noc")
    elif field == c'h':
        op.channel = choreo_read(reader, 0, CHANNELS - 1, "channel")
    elif field == c'g':
        op.subject = choreo_read(reader, 0, program.group_count - 1, "the group")
    elif field == c'x':
        op.constant = choreo_read_number(reader)
    elif field == c'w':
        op.count = choreo_read(reader, 0, 63, "the shift")
    elif field == c'a':
        op.subject = choreo_read_dtype(reader)
    elif field == c'L':
        op.subject = choreo_read(reader, -1, program.trip_count - 1, "the trip")
        op.count = choreo_read(reader, 0, LARGEST if op.subject < 0 else 0, "the loop's count")
    else:
        op.body = <Body *>choreo_room(reader, 1, sizeof(Body))
        if op.body:
            read_body(reader, op.body)


cdef void check_operands(Reader *reader, Op *op, int kind) noexcept nogil:
    cdef int dtype = dtype_of(reader, &op.source)
    if op.code >= OP_ACQUIRE and kind != COMPUTE:
        unsupported(reader, "only a compute engine has an accumulator")
    elif op.code == OP_WRITE and reader.program.tensors[op.subject].info.role < TSR_ROLE_STATE:
        unsupported(reader, "an input or a param cannot be written; declare it as state")
    elif op.code == OP_REQUANTIZE and op.constant.floating:
        malformed(reader, "the multiplier must be an integer")
    elif op.code == OP_SEND or op.code == OP_MULTICAST:
        if dtype != dtype_of(reader, &op.target):
            unsupported(reader,
                        "a transfer between sites does not convert; use buffers of one type")
        if op.source.rows != op.target.rows or op.source.cols != op.target.cols:
            malformed(reader, "the source and the target are blocks of different shapes")
    elif op.code == OP_MATMUL:
        if is_float(dtype) != is_float(dtype_of(reader, &op.other)):
            unsupported(reader, "matmul takes two integer or two float operands, not one of each")
        if op.source.cols != (op.other.cols if op.flag else op.other.rows):
            malformed(reader, "the two blocks differ in their count of tiles along K")


cdef Op *follow_nesting(Reader *reader, Op *op, Op *loop) noexcept nogil:
    """Links `op` to the innermost open loop, and gives the one that is open after it."""
    cdef Op *outer
    cdef const Trip *trip
    op.depth = loop.depth + 1 if loop else 0
    if op.code == OP_LOOP:
        if op.depth == TSR_CHOREO_MAX_NESTING:
            choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "loops nest deeper than "
                                       "TSR_CHOREO_MAX_NESTING (%d)", TSR_CHOREO_MAX_NESTING))
            return NULL
        if op.subject >= 0:
            trip = &reader.program.trips[op.subject]
            op.count = trip_count(trip, trip.high)
        reader.reach[VAR_LOOP + op.depth], op.partner = op.count, loop
        return op
    if op.code != OP_END:
        return loop
    if not loop:
        malformed(reader, "no loop is open at this end")
        return NULL
    outer = loop.partner
    op.depth, op.partner, loop.partner = loop.depth, loop, op
    reader.reach[VAR_LOOP + op.depth] = -1
    return outer


cdef void choreo_read_block(
    Reader *reader, Op *ops, int count, int kind, int section
) noexcept nogil:
    cdef Op *loop = NULL
    cdef Op *op
    cdef const char *fields
    cdef int index
    for index in range(count):
        op = &ops[index]
        op.place = reader.source = choreo_read_name(reader)
        op.code = choreo_read(reader, 0, OP_LEAVE - 1, "the operation")
        op.section = section
        op.source.buffer = op.other.buffer = op.target.buffer = -1
        fields = choreo_op_form(op.code).fields
        while fields[0] and not reader.status:
            read_field(reader, op, fields[0])
            fields += 1
        if not reader.status:
            check_operands(reader, op, kind)
        if reader.status:
            return
        loop = follow_nesting(reader, op, loop)
        if reader.status:
            return
        if op.code == OP_READ:
            op.second = reader.program.read_count
            reader.program.read_count += 1
    if loop:
        malformed(reader, "a loop has no end")
    ops[count].code, ops[count].place, ops[count].section = OP_LEAVE, reader.source, section
