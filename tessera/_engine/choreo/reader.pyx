# Words, names and operations of a sealed program.
from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.string cimport memchr, memset

from derived.choreo_codes cimport (
    CHOREO_END, CHOREO_LOOP, CHOREO_PACK_OPAQUE, CHOREO_UNPACK, FOLD_NONE, VAR_COL, VAR_COUNT,
    VAR_K, VAR_LOOP, VAR_ROW, computes, is_compute_op, is_float_node, is_integer_node,
)
from derived.choreo_node cimport BodyNode
from derived.choreo_op cimport Op
from derived.choreo_read cimport admit, read_node_fields, read_op_fields
from derived.choreo_tables cimport (
    CHOREO_FORMAT, ChoreoRow, ChoreoTable, choreo_nodes, choreo_operations, choreo_roundings,
)
from derived.roundings cimport ROUND_DOUBLE, ROUND_FLOOR
from tessera._engine.base.abi cimport (
    TSR_BOOL, TSR_FLOAT32, TSR_LIMIT_EXCEEDED, TSR_MAX_NAME_BYTES, TSR_UINT64, TSR_UNSUPPORTED,
    tsr_dtype_size,
)
from tessera._engine.base.arena cimport arena_take, out_of_memory
from tessera._engine.base.checked cimport checked_add, checked_mul, magnitude
from tessera._engine.base.container cimport next_word
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_CHOREO_MAX_BODY, TSR_CHOREO_MAX_NESTING, TSR_PROGRAM_MALFORMED,
)
from tessera._engine.choreo.body cimport Body
from tessera._engine.choreo.operands cimport (
    Affine, Destination, Indirect, LoopCount, Map, Number, Strides, Term, Tiles,
)
from tessera._engine.choreo.program cimport (
    BLOCK_END, Buffer, Program, Trip, is_float, tile_size, trip_count,
)


cdef enum:
    MAX_TILES = 1 << 21  # a site's memory holds no more, even of one byte each


cdef void choreo_refuse(ProgramReader *reader, int status) noexcept nogil:
    if not reader.status:
        reader.status, reader.error = status, NULL


cdef void *choreo_room(ProgramReader *reader, uint64_t count, uint64_t size) noexcept nogil:
    if reader.status:
        return NULL
    cdef void *room = arena_take(&reader.program.arena, count, size)
    if not room:
        choreo_refuse(reader, out_of_memory(reader.error))
    return room


cdef inline void add_to_hash(ProgramReader *reader, int64_t value) noexcept nogil:
    reader.hash = (reader.hash ^ (reader.hash >> 29) ^ <uint64_t>value) * 0x9E3779B97F4A7C15ULL + 1


cdef int64_t choreo_read(
    ProgramReader *reader, int64_t low, int64_t high, const char *what
) noexcept nogil:
    cdef int64_t value = next_word(&reader.words)
    add_to_hash(reader, value)
    if reader.words.overrun:
        malformed(reader, "the program section ends too soon")
    elif not low <= value <= high:
        choreo_refuse(reader, fail(
            reader.error, TSR_PROGRAM_MALFORMED, "%s is %s; it must be from %s to %s", what,
            with_commas(value).text, with_commas(low).text, with_commas(high).text))
    return low if reader.status else value


cdef int choreo_read_count(
    ProgramReader *reader, int limit, const char *what, const char *name
) noexcept nogil:
    cdef int64_t count = choreo_read(reader, 0, INT64_MAX, what)
    if count > limit:
        choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "%s is %s, past %s (%s)", what,
                                   with_commas(count).text, name, with_commas(limit).text))
    elif <size_t>count > reader.words.left + reader.names_left:
        malformed(reader, "the program section ends too soon")
    return 0 if reader.status else <int>count


cdef void choreo_require_version(ProgramReader *reader, ChoreoRow row) noexcept nogil:
    if row.since > reader.version:
        choreo_refuse(reader, fail(
            reader.error, TSR_PROGRAM_MALFORMED,
            '"%s" came with %s/%d, and the program is in %s/%d',
            row.name, CHOREO_FORMAT, row.since, CHOREO_FORMAT, reader.version))


cdef int choreo_read_code(
    ProgramReader *reader, const ChoreoTable *table, const char *what
) noexcept nogil:
    cdef int code = choreo_read(reader, 0, table.count - 1, what)
    choreo_require_version(reader, table.rows[code])
    return code


cdef const char *choreo_read_name(ProgramReader *reader) noexcept nogil:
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


cdef Number choreo_read_number(ProgramReader *reader) noexcept nogil:
    cdef Number number
    number.floating = choreo_read(reader, 0, 1, "a number's kind")
    number.value.whole = choreo_read(reader, INT64_MIN, INT64_MAX, "a number")
    return number


cdef int choreo_read_dtype(ProgramReader *reader) noexcept nogil:
    cdef int dtype = choreo_read(reader, TSR_BOOL, TSR_FLOAT32, "the type")
    if dtype == TSR_UINT64:
        unsupported(reader, "uint64 is not a tile type; use int64")
    return dtype


cdef Map read_map(ProgramReader *reader, bint in_body) noexcept nogil:
    cdef Map result = Map(Affine(0, reader.terms, 0), 0, 0, 0)
    cdef bint overflow = False
    cdef int64_t factor, reach
    cdef int variable = -1, _
    result.at.base = choreo_read(reader, -LARGEST, LARGEST, "a constant term")
    reach = magnitude(result.at.base)
    for _ in range(choreo_read(reader, 0, VAR_COUNT, "a count of terms")):
        variable = choreo_read(reader, variable + 1, VAR_COUNT - 1, "a variable")
        factor = choreo_read(reader, -LARGEST, LARGEST, "a stride")
        if reader.status:
            break
        if reader.reach[variable] < 0 or not in_body and variable in (VAR_ROW, VAR_COL, VAR_K):
            malformed(reader, "a loop variable is used outside its loop, or row, col or k outside "
                      "a generic body")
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


cdef Affine choreo_read_affine(ProgramReader *reader) noexcept nogil:
    return read_map(reader, False).at


cdef Affine *choreo_read_maybe_affine(ProgramReader *reader) noexcept nogil:
    if not choreo_read(reader, 0, 1, "the count of values"):
        return NULL
    cdef Affine *value = <Affine *>choreo_room(reader, 1, sizeof(Affine))
    if value:
        value[0] = choreo_read_affine(reader)
    return value


cdef Map choreo_read_map(ProgramReader *reader) noexcept nogil:
    return read_map(reader, True)


cdef LoopCount choreo_read_loop_count(ProgramReader *reader) noexcept nogil:
    cdef LoopCount count
    cdef const Trip *trip
    count.trip = choreo_read(reader, -1, reader.program.trip_count - 1, "the trip")
    count.turns = choreo_read(reader, 0, LARGEST if count.trip < 0 else 0, "the loop's count")
    if count.trip >= 0 and not reader.status:
        trip = &reader.program.trips[count.trip]
        count.turns = trip_count(trip, trip.high)
    return count


cdef int choreo_read_buffer(ProgramReader *reader) noexcept nogil:
    return choreo_read(reader, 0, reader.program.buffer_count - 1, "the buffer")


cdef int choreo_read_tensor(ProgramReader *reader) noexcept nogil:
    return choreo_read(reader, 0, reader.program.tensor_count - 1, "the tensor")


cdef int choreo_read_semaphore(ProgramReader *reader) noexcept nogil:
    return choreo_read(reader, 0, reader.program.semaphore_count - 1, "semaphore")


cdef int choreo_read_group(ProgramReader *reader) noexcept nogil:
    return choreo_read(reader, 0, reader.program.group_count - 1, "the group")


cdef int choreo_cut_tiles(
    ProgramReader *reader, int parts, int dtype, const Affine *offset, int size
) noexcept nogil:
    cdef uint64_t whole = tile_size(reader.program, dtype), bits = whole | size | offset.base
    cdef int i
    for i in range(offset.count):
        bits |= offset.terms[i].factor
    cdef uint64_t grain = bits & ~(bits - 1)  # the greatest power of two that divides them all
    if grain < tsr_dtype_size(dtype):
        malformed(reader, "a range of bytes must start and end between elements")
        return parts
    return max(parts, <int>(whole // grain))


cdef inline bint takes_addresses(const Op *op) noexcept nogil:
    return op.code in (CHOREO_UNPACK, CHOREO_PACK_OPAQUE)


cdef void read_address(ProgramReader *reader, Tiles *tiles) noexcept nogil:
    """What the second version adds to a block of tiles."""
    tiles.absolute = choreo_read(reader, 0, 1, "absolute")
    cdef const Affine *offset = choreo_read_maybe_affine(reader)
    cdef int size = choreo_read(reader, -1, MAX_TILES, "the count of bytes")
    if size == 0 or (size < 0 and offset != NULL) or (size > 0 and tiles.rows * tiles.cols > 1):
        malformed(reader, "a range of bytes has a size of 1 or more, and no shape")
    elif tiles.absolute or size > 0:
        if is_compute_op(reader.op.code) and not takes_addresses(reader.op):
            unsupported(reader, "a compute operation takes whole tiles, from an end of their ring")
    else:
        return
    if reader.status:
        return
    cdef Buffer *buffer = &reader.program.buffers[tiles.buffer]
    buffer.pinned |= tiles.absolute
    if offset:
        tiles.offset = offset[0]
    if size > 0:
        tiles.size = size
        buffer.parts = choreo_cut_tiles(reader, buffer.parts, buffer.dtype, &tiles.offset, size)


cdef Tiles read_tiles(ProgramReader *reader, int least) noexcept nogil:
    cdef Tiles tiles
    memset(&tiles, 0, sizeof(tiles))
    tiles.buffer = choreo_read(reader, least, reader.program.buffer_count - 1, "the buffer")
    tiles.first = choreo_read_affine(reader)
    tiles.rows = choreo_read(reader, 1, MAX_TILES, "the count of tile rows")
    tiles.cols = choreo_read(reader, 1, MAX_TILES // tiles.rows, "the count of tile columns")
    tiles.pitch = choreo_read(reader, tiles.cols, MAX_TILES, "the pitch")
    tiles.reserved = choreo_read(reader, 0, 1, "reserved")
    if reader.version >= 2:
        read_address(reader, &tiles)
    return tiles


cdef Tiles choreo_read_source(ProgramReader *reader) noexcept nogil:
    return read_tiles(reader, 0)


cdef Tiles choreo_read_target(ProgramReader *reader) noexcept nogil:
    cdef Tiles tiles = read_tiles(reader, 0)
    cdef Buffer *buffers = reader.program.buffers
    tiles.reserved = True
    if tiles.absolute and not reader.status:
        buffers[buffers[tiles.buffer].root].direct = True
    return tiles


cdef Tiles choreo_read_operand(ProgramReader *reader) noexcept nogil:
    cdef Tiles tiles = read_tiles(reader, -1)
    reader.body.floating |= is_float(dtype_of(reader, &tiles))
    reader.body.reads_accumulator |= tiles.buffer < 0
    return tiles


cdef Strides choreo_read_strides(ProgramReader *reader) noexcept nogil:
    cdef Strides strides
    strides.row = choreo_read(reader, -INT32_MAX, INT32_MAX, "the row stride")
    strides.col = choreo_read(reader, -INT32_MAX, INT32_MAX, "the column stride")
    return strides


cdef Indirect *choreo_read_indirect(ProgramReader *reader) noexcept nogil:
    if not choreo_read(reader, 0, 1, "the count of indirect terms"):
        return NULL
    cdef Indirect *term = <Indirect *>choreo_room(reader, 1, sizeof(Indirect))
    if not term:
        return NULL
    term.index = choreo_read_source(reader)
    term.element = choreo_read_affine(reader)
    term.bound = choreo_read(reader, 1, INT32_MAX, "the index's bound")
    term.per_tile = choreo_read(reader, 1, INT32_MAX, "per_tile")
    term.stride = choreo_read(reader, -INT32_MAX, INT32_MAX, "the index's stride")
    if is_float(dtype_of(reader, &term.index)):
        unsupported(reader, "an index buffer must hold integers")
    if term.index.size:
        unsupported(reader, "an index is an element of whole tiles, not of a range of bytes")
    return term


cdef Destination choreo_read_site(ProgramReader *reader) noexcept nogil:
    cdef Destination to
    cdef int axis
    for axis in range(2):
        to.corners[axis] = to.corners[axis + 2] = choreo_read_affine(reader)
    to.one_site = True
    return to


cdef Destination choreo_read_corners(ProgramReader *reader) noexcept nogil:
    cdef Destination to
    cdef int i
    for i in range(4):
        to.corners[i] = choreo_read_affine(reader)
    to.one_site = False
    return to


cdef int choreo_read_argument(ProgramReader *reader) noexcept nogil:
    return choreo_read(reader, 0, reader.node - 1, "an argument's node")


cdef int choreo_read_gather(ProgramReader *reader, const char *what) noexcept nogil:
    return choreo_read(reader, -1, reader.node - 1, what)


cdef int choreo_read_division_rounding(ProgramReader *reader) noexcept nogil:
    cdef int rounding = choreo_read_code(reader, &choreo_roundings, "the rounding")
    if rounding == ROUND_DOUBLE:
        unsupported(reader, "double rounding is for shifts, not for div")
    return rounding


cdef void read_node(ProgramReader *reader, Body *body, int index) noexcept nogil:
    cdef BodyNode *node = &body.nodes[index]
    cdef int i
    reader.node = index
    node.code = choreo_read_code(reader, &choreo_nodes, "a node's operation")
    node.arguments[0] = node.arguments[1] = node.arguments[2] = node.tiles.buffer = -1
    read_node_fields(reader, node)
    body.floating |= node.constant.floating or is_float_node(node.code)
    body.integral_only |= node.rounding != ROUND_FLOOR or is_integer_node(node.code)
    node.by_col = node.row.col != 0 or node.col.col != 0
    node.by_k = node.row.k != 0 or node.col.k != 0
    for i in range(3):
        if node.arguments[i] >= 0:
            node.by_col |= body.nodes[node.arguments[i]].by_col
            node.by_k |= body.nodes[node.arguments[i]].by_k


cdef void open_axes(ProgramReader *reader, const Op *op) noexcept nogil:
    """Gives a body its variables, and starts its identity from the axes and their folds."""
    reader.reach[<int>VAR_ROW], reader.reach[<int>VAR_COL] = op.rows, op.cols
    reader.reach[<int>VAR_K] = op.depth
    reader.hash = 0
    add_to_hash(reader, op.rows)
    add_to_hash(reader, op.cols)
    add_to_hash(reader, op.depth)
    add_to_hash(reader, op.fold_rows)
    add_to_hash(reader, op.fold_cols)


cdef Body *choreo_read_body(ProgramReader *reader) noexcept nogil:
    cdef Program *program = reader.program
    cdef const Op *op = reader.op
    cdef Body *body = <Body *>choreo_room(reader, 1, sizeof(Body))
    cdef int index
    if not body:
        return NULL
    reader.body = body
    open_axes(reader, op)
    body.count = choreo_read_count(reader, TSR_CHOREO_MAX_BODY, "the count of body nodes",
                                   "TSR_CHOREO_MAX_BODY")
    if body.count == 0:
        malformed(reader, "the body is empty")
    if op.fold_rows == FOLD_NONE and op.rows > program.tile:
        choreo_refuse(reader, fail(reader.error, TSR_UNSUPPORTED, "%d parallel rows are more than "
                                   "a tile's %d; loop over row tiles", op.rows, program.tile))
    body.nodes = <BodyNode *>choreo_room(reader, body.count, sizeof(BodyNode))
    for index in range(body.count):
        if not reader.status:
            read_node(reader, body, index)
    if body.floating and body.integral_only:
        unsupported(reader, "bit operations and roundings other than floor need an integer body")
    body.identity, body.first = reader.hash, program.node_count
    program.node_count += body.count
    program.longest_body = max(program.longest_body, body.count)
    return body


cdef Op *follow_nesting(ProgramReader *reader, Op *op, Op *loop) noexcept nogil:
    """Links `op` to the innermost open loop, and gives the one that is open after it."""
    cdef Op *outer
    op.nesting = loop.nesting + 1 if loop else 0
    if op.code == CHOREO_LOOP:
        if op.nesting == TSR_CHOREO_MAX_NESTING:
            choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "loops nest deeper than "
                                       "TSR_CHOREO_MAX_NESTING (%d)", TSR_CHOREO_MAX_NESTING))
            return NULL
        reader.reach[VAR_LOOP + op.nesting], op.partner = op.count.turns, loop
        return op
    if op.code != CHOREO_END:
        return loop
    if not loop:
        malformed(reader, "no loop is open at this end")
        return NULL
    outer = loop.partner
    op.nesting, op.partner, loop.partner = loop.nesting, loop, op
    reader.reach[VAR_LOOP + op.nesting] = -1
    return outer


cdef void choreo_read_block(
    ProgramReader *reader, Op *ops, int count, int kind, int section
) noexcept nogil:
    cdef Op *loop = NULL
    cdef Op *op
    cdef int index
    for index in range(count):
        op = reader.op = &ops[index]
        op.place = reader.source = choreo_read_name(reader)
        op.code = choreo_read_code(reader, &choreo_operations, "the operation")
        op.section = section
        op.buffer = op.source.buffer = op.other.buffer = op.target.buffer = -1
        read_op_fields(reader, op)
        reader.program.posts |= op.posted
        if is_compute_op(op.code) and not computes(kind):
            unsupported(reader, "only a compute engine has an accumulator")
        if not reader.status:
            admit(reader, op)
        if reader.status:
            return
        loop = follow_nesting(reader, op, loop)
        if reader.status:
            return
    if loop:
        malformed(reader, "a loop has no end")
    ops[count].code, ops[count].place, ops[count].section = BLOCK_END, reader.source, section
