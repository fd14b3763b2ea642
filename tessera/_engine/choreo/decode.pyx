# Reads a sealed program's declarations and engines, and holds them to the target.
from libc.stdint cimport INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, int64_t, uint8_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp, strlen

from derived.choreo_codes cimport (
    CHOREO_BARRIER, CHOREO_VERSIONS, FILL_CONSTANT, FILL_DATA, FILL_IOTA, FILL_NONE, FILL_RANDOM,
    ITEM_RANK, MAX_RINGS, MAX_SITES, TARGET_COUNT, VAR_COUNT, VAR_ITEM, VAR_X, VAR_Y, is_incoming,
    is_remote, is_writable, starts_filled,
)
from derived.choreo_faults cimport TSR_NOT_SCHEDULED, TSR_REMOTE_BUFFER, TSR_TARGET_LIMIT
from derived.choreo_op cimport Op
from derived.choreo_tables cimport (
    CHOREO_FORMAT, CHOREO_TARGET_NAMES, ChoreoRow, ChoreoTarget, choreo_fills, choreo_kinds,
    choreo_roles, choreo_targets,
)
from tessera._engine.base.abi cimport (
    TSR_LIMIT_EXCEEDED, TSR_MAX_ELEMENTS, TSR_MAX_RANK, TSR_POLICY_MISMATCH, tsr_dtype_size,
    tsr_error,
)
from tessera._engine.base.arena cimport check_addressable
from tessera._engine.base.checked cimport ceil_div, round_up
from tessera._engine.base.container cimport Container, Section, expect_kind, find_section, words_of
from tessera._engine.base.host cimport HOST_IS_BIG_ENDIAN
from tessera._engine.base.status cimport fail, fail_within, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_CHOREO_MAX_DECLARATIONS, TSR_CHOREO_MAX_ENGINES, TSR_CHOREO_MAX_OPERATIONS,
    TSR_CHOREO_MAX_TILE, TSR_PROGRAM_MALFORMED, tsr_choreo_engine, tsr_choreo_place,
    tsr_choreo_tensor,
)
from tessera._engine.choreo.operands cimport Term
from tessera._engine.choreo.program cimport (
    BLOCK_END, BarrierGroup, Buffer, EngineCode, Part, Placed, Program, Semaphore, Tensor, Trip,
)
from tessera._engine.choreo.reader cimport (
    LARGEST, ProgramReader, choreo_read, choreo_read_block, choreo_read_code, choreo_read_count,
    choreo_read_dtype, choreo_read_name, choreo_read_number, choreo_refuse, choreo_require_version,
    choreo_room, unsupported,
)


cdef struct Usage:  # of one site
    int rings, scripts
    EngineCode script[TSR_CHOREO_MAX_ENGINES]


cdef const ChoreoTarget *target_named(const char *name) noexcept nogil:
    cdef int i
    for i in range(TARGET_COUNT):
        if strcmp(name, choreo_targets[i].name) == 0:
            return &choreo_targets[i]
    return NULL


cdef void *declare(ProgramReader *reader, int *count, size_t size, const char *what) noexcept nogil:
    if not reader.status:
        reader.source = ""
    count[0] = choreo_read_count(reader, TSR_CHOREO_MAX_DECLARATIONS, what,
                                 "TSR_CHOREO_MAX_DECLARATIONS")
    cdef void *room = choreo_room(reader, count[0], size)
    if not room:
        count[0] = 0
    return room


cdef const char *read_source(ProgramReader *reader) noexcept nogil:
    if not reader.status:
        reader.source = choreo_read_name(reader)
    return reader.source


cdef int read_site(ProgramReader *reader) noexcept nogil:
    cdef const ChoreoTarget *target = &reader.program.target
    cdef int64_t x = choreo_read(reader, INT64_MIN, INT64_MAX, "x")
    cdef int64_t y = choreo_read(reader, INT64_MIN, INT64_MAX, "y")
    if not (0 <= x < target.width and 0 <= y < target.height):
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, "site (%jd, %jd) is outside "
                                   "%s's grid of %d x %d", x, y, target.name, target.width,
                                   target.height))
    return 0 if reader.status else <int>(y * target.width + x)


cdef void read_shape(ProgramReader *reader, Tensor *tensor) noexcept nogil:
    cdef int64_t count = 1, filled = 1
    cdef int axis, tile = reader.program.tile
    tensor.info.rank = choreo_read(reader, 0, TSR_MAX_RANK, "the rank")
    for axis in range(tensor.info.rank):
        tensor.shape[axis] = choreo_read(reader, 0, TSR_MAX_ELEMENTS, "an extent")
        count, filled = count * tensor.shape[axis], filled * max(tensor.shape[axis], 1)
        if filled > TSR_MAX_ELEMENTS:
            choreo_refuse(reader, fail(reader.error, TSR_LIMIT_EXCEEDED, "the tensor is past "
                                       "TSR_MAX_ELEMENTS (%s)", with_commas(TSR_MAX_ELEMENTS).text))
            return
    tensor.rows = choreo_read(reader, 0, TSR_MAX_ELEMENTS, "the plane's rows")
    tensor.cols = choreo_read(reader, 0, TSR_MAX_ELEMENTS, "the plane's columns")
    if tensor.rows * tensor.cols != count:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "a plane of %jd x %jd does "
                                   "not hold %jd elements", tensor.rows, tensor.cols, count))
    tensor.info.tile_cols = tensor.tile_cols = ceil_div(tensor.cols, tile)
    tensor.info.tile_rows = ceil_div(tensor.rows, tile)
    tensor.tiles = tensor.info.tile_rows * tensor.tile_cols
    cdef uint64_t size = count * tsr_dtype_size(tensor.info.dtype)
    if not reader.status and check_addressable(size, "it", reader.error):
        choreo_refuse(reader, TSR_LIMIT_EXCEEDED)
    tensor.info.shape, tensor.info.bytes = tensor.shape, <size_t>size


cdef void read_data(ProgramReader *reader, Tensor *tensor, Section *constants) noexcept nogil:
    cdef size_t size = tensor.info.bytes, step = tsr_dtype_size(tensor.info.dtype), at
    if <size_t>round_up(size, 8) > constants.size:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED,
                                   "the constants section ends too soon"))
    tensor.data = choreo_room(reader, size, 1)
    if not tensor.data:
        return
    if HOST_IS_BIG_ENDIAN:
        for at in range(size):
            (<uint8_t *>tensor.data)[at] = constants.data[at ^ (step - 1)]
    else:
        memcpy(tensor.data, constants.data, size)
    constants.data += round_up(size, 8)
    constants.size -= round_up(size, 8)


cdef void read_tensor(ProgramReader *reader, Tensor *tensor, Section *constants) noexcept nogil:
    cdef tsr_choreo_tensor *info = tensor.info
    tensor.source, tensor.parts = read_source(reader), 1
    info.name = choreo_read_name(reader)
    info.dtype = choreo_read_dtype(reader)
    info.role = choreo_read_code(reader, &choreo_roles, "the role")
    read_shape(reader, tensor)
    tensor.fill = choreo_read_code(reader, &choreo_fills, "the kind of fill")
    info.required = not is_writable(info.role) and tensor.fill == FILL_NONE
    if tensor.fill != FILL_NONE and not starts_filled(info.role):
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED,
                                   "an output or an activation starts empty, so it has no fill"))
    elif tensor.fill == FILL_DATA:
        read_data(reader, tensor, constants)
    elif tensor.fill == FILL_CONSTANT:
        tensor.constant = choreo_read_number(reader)
    elif tensor.fill == FILL_RANDOM:
        tensor.seed = choreo_read(reader, 0, INT64_MAX, "the seed")
        tensor.low = choreo_read(reader, INT32_MIN, INT32_MAX, "the fill's low end")
        tensor.high = choreo_read(reader, tensor.low, INT32_MAX, "the fill's high end")
    elif tensor.fill not in (FILL_NONE, FILL_IOTA):
        unsupported(reader, "this kind of fill has no reader")


cdef int64_t buffer_bytes(const Program *program, const Buffer *buffer) noexcept nogil:
    return (<int64_t>buffer.pages * buffer.page_tiles * program.tile * program.tile
            * <int64_t>tsr_dtype_size(buffer.dtype))


cdef int64_t site_bytes(const Program *program, int site) noexcept nogil:
    """Buffers that share memory count once, as the largest of them."""
    cdef int64_t sizes[MAX_RINGS]
    cdef int64_t total = 0, size
    cdef const Buffer *buffer
    cdef int ring, local
    memset(sizes, 0, sizeof(sizes))
    for ring in range(program.ring_count):
        if program.rings[ring].site == site:
            buffer = &program.buffers[program.rings[ring].buffer]
            local = program.rings[program.buffers[buffer.root].rings[site]].local
            size = max(sizes[local], buffer_bytes(program, buffer))
            total, sizes[local] = total + size - sizes[local], size
    return total


cdef void place_buffer(ProgramReader *reader, int index, int site, Usage *usage) noexcept nogil:
    cdef Program *program = reader.program
    cdef const ChoreoTarget *target = &program.target
    cdef Buffer *buffer = &program.buffers[index]
    reader.site = site
    if buffer.rings[site] >= 0:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "the site is named twice"))
    elif buffer.root != index and program.buffers[buffer.root].rings[site] < 0:
        choreo_refuse(reader, fail(reader.error, TSR_REMOTE_BUFFER, 'it aliases "%.80s", which is '
                                   "not on this site", program.buffers[buffer.root].name))
    elif usage.rings == target.rings:
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, '"%.80s" is one more than '
                                   "%s's %d buffers a site", buffer.name, target.name,
                                   target.rings))
    if reader.status:
        return
    buffer.rings[site] = program.ring_count
    program.rings[program.ring_count] = Placed(index, site, usage.rings, 0)
    program.ring_count += 1
    usage.rings += 1
    cdef int64_t size = site_bytes(program, site)
    if size > target.memory:
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, 'with "%.80s" the buffers take '
                                   "%s bytes, past %s's %s", buffer.name, with_commas(size).text,
                                   target.name, with_commas(target.memory).text))
    else:
        reader.site = -1


cdef void read_host_fill(ProgramReader *reader, Buffer *buffer, int first_ring) noexcept nogil:
    cdef Program *program = reader.program
    cdef int ring
    buffer.tensor = choreo_read(reader, -1, program.tensor_count - 1, "the buffer's tensor")
    if buffer.tensor < 0:
        return
    cdef const Tensor *tensor = &program.tensors[buffer.tensor]
    if is_writable(tensor.info.role):
        unsupported(reader, "the host fills a buffer from an input or a param")
    buffer.pinned = program.buffers[buffer.root].direct = True
    for ring in range(first_ring, program.ring_count):
        program.rings[ring].first = choreo_read(reader, 0, tensor.tiles - 1, "a site's first tile")


cdef void read_buffer(ProgramReader *reader, int index, Usage *usage) noexcept nogil:
    cdef Buffer *buffer = &reader.program.buffers[index]
    cdef int first_ring = reader.program.ring_count, site, _
    buffer.source, buffer.parts, buffer.tensor = read_source(reader), 1, -1
    buffer.name = choreo_read_name(reader)
    buffer.dtype = choreo_read_dtype(reader)
    buffer.pages = choreo_read(reader, 1, INT32_MAX, "the count of pages")
    buffer.page_tiles = choreo_read(reader, 1, INT32_MAX, "the count of tiles in a page")
    if <int64_t>buffer.pages * buffer.page_tiles > INT32_MAX:
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, "no site has the memory for it"))
    buffer.root = choreo_read(reader, -1, index - 1, "the aliased buffer")
    buffer.root = index if buffer.root < 0 else reader.program.buffers[buffer.root].root
    memset(buffer.rings, 0xFF, sizeof(buffer.rings))
    for _ in range(choreo_read(reader, 1, INT32_MAX, "the count of sites")):
        site = read_site(reader)
        if reader.status:
            return
        place_buffer(reader, index, site, &usage[site])
    if reader.version >= 2:
        read_host_fill(reader, buffer, first_ring)


cdef void read_semaphore(ProgramReader *reader, int index) noexcept nogil:
    cdef Semaphore *semaphore = &reader.program.semaphores[index]
    semaphore.source = read_source(reader)
    semaphore.name = choreo_read_name(reader)
    semaphore.initial = choreo_read(reader, -LARGEST, LARGEST, "the initial value")
    if index == reader.program.target.semaphores:
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, '"%.80s" is one more than '
                                   "%s's %d semaphores", semaphore.name, reader.program.target.name,
                                   index))


cdef void read_trip(ProgramReader *reader, Trip *trip) noexcept nogil:
    trip.source = read_source(reader)
    trip.tensor = choreo_read(reader, 0, reader.program.tensor_count - 1, "the tensor")
    if reader.status:
        return
    cdef const Tensor *tensor = &reader.program.tensors[trip.tensor]
    if not starts_filled(tensor.info.role):
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "a trip is read before "
                                   "anything runs, so from an input, a param or a state"))
    trip.element = choreo_read(reader, 0, tensor.rows * tensor.cols - 1, "the element")
    trip.low = choreo_read(reader, -LARGEST, LARGEST, "the range's low end")
    trip.high = choreo_read(reader, trip.low, LARGEST, "the range's high end")
    trip.bias = choreo_read(reader, -LARGEST, LARGEST, "the bias")
    trip.per = choreo_read(reader, 1, LARGEST, "per")


cdef void require_local(ProgramReader *reader, int buffer, int site) noexcept nogil:
    if buffer >= 0 and reader.program.buffers[buffer].rings[site] < 0:
        choreo_refuse(reader, fail(
            reader.error, TSR_REMOTE_BUFFER, 'buffer "%.80s" is not on this site; only send, '
            "multicast and fetch reach another site's", reader.program.buffers[buffer].name))


cdef void check_locality(ProgramReader *reader, const Op *op, int site) noexcept nogil:
    cdef int i
    while op.code != BLOCK_END and not reader.status:
        reader.source = op.place
        require_local(reader, op.buffer, site)
        if not is_incoming(op.code):
            require_local(reader, op.source.buffer, site)
        require_local(reader, op.other.buffer, site)
        if not is_remote(op.code):
            require_local(reader, op.target.buffer, site)
        if op.indirect:
            require_local(reader, op.indirect.index.buffer, site)
        if op.body:
            for i in range(op.body.count):
                require_local(reader, op.body.nodes[i].tiles.buffer, site)
        op += 1


cdef void append_part(ProgramReader *reader, Usage *usage, EngineCode given) noexcept nogil:
    """Adds given.first to the site's engine of that name, which may be new."""
    cdef EngineCode *script = usage.script
    while script < usage.script + usage.scripts and strcmp(script.name, given.name):
        script += 1
    if script == usage.script + reader.program.target.engines:
        choreo_refuse(reader, fail(reader.error, TSR_TARGET_LIMIT, "a site runs at most %d engines",
                                   reader.program.target.engines))
    elif script == usage.script + usage.scripts:
        script[0] = given
        usage.scripts += 1
        reader.program.script_count += 1
    elif script.kind != given.kind or script.section > given.section:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "an engine goes on with "
                                   "the same kind, in the same section or a later one"))
    else:
        script.last.next = given.first
        script.last, script.section = given.first, given.section


cdef void read_engine(ProgramReader *reader, Usage *usage, int room) noexcept nogil:
    cdef Program *program = reader.program
    cdef const char *source = read_source(reader)
    cdef EngineCode script
    cdef int i, _
    script.name = choreo_read_name(reader)
    script.kind = choreo_read_code(reader, &choreo_kinds, "the kind")
    script.section = choreo_read(reader, 0, program.section_count - 1, "the section")
    cdef int count = choreo_read(reader, 0, room - program.op_count - 1, "the count of operations")
    if reader.status:
        return
    cdef Op *ops = program.ops + program.op_count
    reader.engine = script.name
    choreo_read_block(reader, ops, count, script.kind, script.section)
    program.op_count += count + 1
    for _ in range(choreo_read(reader, 1, MAX_SITES, "the count of sites")):
        if not reader.status:
            reader.source = source
        script.site = read_site(reader)
        script.first = script.last = <Part *>choreo_room(reader, 1, sizeof(Part))
        if reader.status:
            return
        reader.site, script.first.ops = script.site, ops
        for i in range(ITEM_RANK):
            script.first.item[i] = choreo_read(reader, -INT32_MAX, INT32_MAX, "a work item")
        append_part(reader, &usage[script.site], script)
        check_locality(reader, ops, script.site)
        if reader.status:
            return
        reader.site = -1
    reader.engine = ""


cdef void count_members(Program *program, int *seen) noexcept nogil:
    """A group's members are the engines that have a barrier on it."""
    cdef const Part *part
    cdef const Op *op
    cdef int index
    for index in range(program.script_count):
        part = program.scripts[index].first
        while part:
            op = part.ops
            while op.code != BLOCK_END:
                if op.code == CHOREO_BARRIER and seen[op.group] <= index:
                    seen[op.group] = index + 1
                    program.groups[op.group].members += 1
                op += 1
            part = part.next


cdef void describe_engines(Program *program, tsr_choreo_engine *shown) noexcept nogil:
    cdef const EngineCode *script
    cdef int i, width = program.target.width
    for i in range(program.script_count):
        script = &program.scripts[i]
        shown[i].name, shown[i].kind = script.name, choreo_kinds.rows[script.kind].name
        shown[i].x, shown[i].y, shown[i].low = script.site % width, script.site // width, 1
    program.info.engines, program.info.engine_count = shown, program.script_count


cdef void read_engines(ProgramReader *reader, Usage *usage) noexcept nogil:
    cdef Program *program = reader.program
    cdef int site, _, used = 0
    if not reader.status:
        reader.source = ""
    cdef int blocks = choreo_read_count(reader, TSR_CHOREO_MAX_OPERATIONS, "the count of engines",
                                        "TSR_CHOREO_MAX_OPERATIONS")
    cdef int room = blocks + choreo_read_count(
        reader, TSR_CHOREO_MAX_OPERATIONS, "the count of operations", "TSR_CHOREO_MAX_OPERATIONS")
    program.ops = <Op *>choreo_room(reader, room, sizeof(Op))
    if blocks == 0:
        choreo_refuse(reader, fail(reader.error, TSR_NOT_SCHEDULED,
                                   "the program has no engine, so nothing is scheduled"))
    for _ in range(blocks):
        read_engine(reader, usage, room)
    program.scripts = <EngineCode *>choreo_room(reader, program.script_count, sizeof(EngineCode))
    cdef int *seen = <int *>choreo_room(reader, program.group_count, sizeof(int))
    cdef tsr_choreo_engine *shown = <tsr_choreo_engine *>choreo_room(
        reader, program.script_count, sizeof(tsr_choreo_engine))
    if reader.status:
        return
    for site in range(MAX_SITES):
        memcpy(program.scripts + used, usage[site].script, usage[site].scripts * sizeof(EngineCode))
        used += usage[site].scripts
    describe_engines(program, shown)
    if program.group_count:
        count_members(program, seen)


cdef void read_declarations(ProgramReader *reader, Usage *usage, Section *constants) noexcept nogil:
    cdef Program *p = reader.program
    cdef int i
    p.tensors = <Tensor *>declare(reader, &p.tensor_count, sizeof(Tensor), "the count of tensors")
    cdef tsr_choreo_tensor *infos = <tsr_choreo_tensor *>choreo_room(
        reader, p.tensor_count, sizeof(tsr_choreo_tensor))
    p.info.tensors, p.info.tensor_count = infos, p.tensor_count
    if infos:
        for i in range(p.tensor_count):
            p.tensors[i].info = &infos[i]
            read_tensor(reader, &p.tensors[i], constants)
    p.buffers = <Buffer *>declare(reader, &p.buffer_count, sizeof(Buffer), "the count of buffers")
    p.rings = <Placed *>choreo_room(reader, min(p.buffer_count, MAX_RINGS) * MAX_SITES,
                                    sizeof(Placed))
    for i in range(p.buffer_count):
        read_buffer(reader, i, usage)
    p.semaphores = <Semaphore *>declare(reader, &p.semaphore_count, sizeof(Semaphore),
                                        "the count of semaphores")
    for i in range(p.semaphore_count):
        read_semaphore(reader, i)
    p.groups = <BarrierGroup *>declare(reader, &p.group_count, sizeof(BarrierGroup),
                                       "the count of groups")
    for i in range(p.group_count):
        p.groups[i].name = choreo_read_name(reader)
    p.trips = <Trip *>declare(reader, &p.trip_count, sizeof(Trip), "the count of trips")
    for i in range(p.trip_count):
        read_trip(reader, &p.trips[i])
    p.sections = <const char **>declare(reader, &p.section_count, sizeof(char *),
                                        "the count of sections")
    for i in range(p.section_count):
        p.sections[i] = choreo_read_name(reader)


cdef void read_program(
    ProgramReader *reader, const Section *names, Section constants
) noexcept nogil:
    cdef Program *program = reader.program
    cdef char *copy = <char *>choreo_room(reader, names.size, 1)
    cdef Usage *usage = <Usage *>choreo_room(reader, MAX_SITES, sizeof(Usage))
    cdef int i
    reader.terms = <Term *>choreo_room(reader, reader.words.left // 2, sizeof(Term))
    if reader.status:
        return
    reader.names, reader.names_left = <char *>memcpy(copy, names.data, names.size), names.size
    for i in range(VAR_COUNT):
        reader.reach[i] = -1
    reader.reach[<int>VAR_X] = reader.reach[<int>VAR_Y] = MAX_SITES
    for i in range(ITEM_RANK):
        reader.reach[VAR_ITEM + i] = INT32_MAX
    program.tile = program.info.tile = choreo_read(reader, 1, TSR_CHOREO_MAX_TILE, "the tile size")
    while 1 << program.tile_bits < program.tile:
        program.tile_bits += 1
    if 1 << program.tile_bits != program.tile:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED,
                                   "the tile size is %d; it must be a power of two", program.tile))
    read_declarations(reader, usage, &constants)
    read_engines(reader, usage)
    if reader.words.left or reader.names_left or constants.size:
        choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED,
                                   "a section goes on after the program's end"))


cdef void choreo_locate(
    const Program *program, tsr_choreo_place *place, const char *source, const char *engine,
    int site, tsr_error *error,
) noexcept nogil:
    cdef size_t size = strlen(source), room = sizeof(place.source) - 1
    memcpy(place.source, source + (size - min(size, room)), min(size, room) + 1)
    snprintf(place.engine, sizeof(place.engine), "%.63s", engine)
    place.x = site % program.target.width if site >= 0 else -1
    place.y = site // program.target.width if site >= 0 else -1
    if error and site >= 0:
        fail_within(error, error.code, "%.63s at (%d, %d): ",
                    engine if engine[0] else <const char *>"the site", place.x, place.y)
    elif error and engine[0]:
        fail_within(error, error.code, "%.63s: ", engine)
    if error and source[0]:
        fail_within(error, error.code, "%s: ", place.source)


cdef int choreo_decode(
    Program *program, const Container *container, tsr_choreo_place *place, tsr_error *error
) noexcept nogil:
    cdef const Section *words = find_section(container, "program")
    cdef const Section *names = find_section(container, "names")
    cdef const Section *constants = find_section(container, "constants")
    cdef ProgramReader reader
    cdef int version = 0
    cdef int status = expect_kind(
        container, "choreography", CHOREO_FORMAT, CHOREO_VERSIONS, &version, error
    )
    if status:
        return status
    if not words or not names or not constants or container.section_count != 3 or words.size % 8:
        return fail(error, TSR_PROGRAM_MALFORMED,
                    "a choreography has the sections program, names and constants")
    cdef const ChoreoTarget *target = target_named(container.policy.profile)
    if not target:
        return fail(error, TSR_POLICY_MISMATCH, "the policy names the target %s, not %s",
                    container.policy.profile, CHOREO_TARGET_NAMES)
    program.target, program.version = target[0], version
    program.digest = container.digest
    program.info.digest, program.info.target = program.digest, program.target.name
    memset(&reader, 0, sizeof(reader))
    reader.program, reader.words, reader.error = program, words_of(words), error
    reader.source = reader.engine = ""
    reader.site, reader.version = -1, version
    choreo_require_version(&reader, ChoreoRow(target.name, target.since))
    read_program(&reader, names, constants[0])
    if reader.status:
        choreo_locate(program, place, reader.source, reader.engine, reader.site, error)
    return reader.status
