# Sets a machine up: its tensors, trips, rings and engines.
from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp

from derived.choreo_codes cimport (
    CHOREO_READ, FILL_CONSTANT, FILL_IOTA, FILL_NONE, FILL_RANDOM, MAX_ACCUMULATOR_TILES, MAX_SITES,
    VAR_ITEM, VAR_X, VAR_Y, awaits_semaphore, computes, is_incoming, is_writable, sets_semaphore,
    signals, starts_filled,
)
from derived.choreo_faults cimport TSR_MISSING_INPUT, TSR_TRIP_OUT_OF_RANGE
from derived.choreo_op cimport Op
from derived.choreo_tables cimport choreo_fills, choreo_nodes, choreo_operations
from tessera._engine.base.abi cimport (
    TSR_BUDGET_EXHAUSTED, TSR_DEFAULT_WORKSPACE, TSR_DTYPE_MISMATCH, TSR_FLOAT32, TSR_INT64,
    TSR_KERNELS_UNAVAILABLE, TSR_LIMIT_EXCEEDED, TSR_OK, TSR_SHAPE_MISMATCH, TSR_UNSUPPORTED,
    tsr_buffer, tsr_dtype_name, tsr_dtype_size, tsr_error,
)
from tessera._engine.base.arena cimport Arena, arena_take, out_of_memory
from tessera._engine.base.calls cimport check_cancel
from tessera._engine.base.checked cimport span
from tessera._engine.base.kernel_sets cimport KernelSet, find_kernel_set
from tessera._engine.base.reals cimport floor, rounded_product
from tessera._engine.base.status cimport fail, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_CHOREO_DEFAULT_BUDGET, TSR_COMPUTE_FIRST, TSR_MOVEMENT_FIRST, tsr_choreo_buffer,
    tsr_choreo_engine, tsr_choreo_event, tsr_choreo_finding, tsr_choreo_node, tsr_choreo_reads,
    tsr_choreo_remark, tsr_choreo_result, tsr_choreo_run_options, tsr_choreo_signal,
    tsr_choreo_tensor,
)
from tessera._engine.choreo.decode cimport choreo_locate
from tessera._engine.choreo.numerics cimport (
    choreo_convert, choreo_spread, held_size, mix, tile_matmul_for,
)
from tessera._engine.choreo.operands cimport Number, Scalar, value_of
from tessera._engine.choreo.program cimport (
    EngineCode, Placed, Program, Semaphore, Tensor, Trip, is_float, tile_size, trip_count,
)


cdef enum:
    FUEL = 16384  # work between looks at the cancel flag


cdef void *choreo_take(Machine *m, uint64_t count, uint64_t size) noexcept nogil:
    if m.error.code:
        return NULL
    if size and count > m.memory_left // size:
        fail(m.error, TSR_LIMIT_EXCEEDED, "the run needs more memory than max_memory allows")
        return NULL
    m.memory_left -= count * size
    cdef void *room = arena_take(m.arena, count, size)
    if not room:
        out_of_memory(m.error)
    return room


cdef int choreo_refuel(Machine *m) noexcept nogil:
    cdef uint64_t owed = -m.fuel, left = m.budget.limit - m.budget.spent
    if owed > left:
        return fail(m.error, TSR_BUDGET_EXHAUSTED, "the run is past its budget of %ju steps; pass "
                    "a larger one", m.budget.limit)
    m.fuel = min(left - owed, <uint64_t>FUEL)
    m.budget.spent += owed + m.fuel
    return check_cancel(m.budget.cancel, m.error)


cdef int choreo_blame(Machine *m, const Engine *engine, const Op *op) noexcept nogil:
    cdef const char *source = ""
    cdef const char *name = ""
    if op:
        source = op.place
    if engine:
        name = engine.script.name
    choreo_locate(m.program, &m.finding.place, source, name, engine.site if engine else -1, m.error)
    return m.error.code


cdef int choreo_tolerate(Machine *m, const Engine *engine, const Op *op) noexcept nogil:
    cdef tsr_error unplaced = m.error[0]  # the scheduler places a fault that ends the run
    cdef size_t logged = m.result.event_count
    if logging(m):  # the finding's trace ends with this step, which the scheduler has yet to log
        m.error.code = TSR_OK
        choreo_log(m, choreo_event(m, engine, op, engine.steps, NULL, engine.site))
        if m.error.code:
            return m.error.code
        m.error.code = unplaced.code
    choreo_blame(m, engine, op)
    if go_past(m):
        m.error[0] = unplaced
    m.result.event_count = logged
    return m.error.code


cdef void choreo_relate(Machine *m, int engine, const Op *op, const char *text) noexcept nogil:
    cdef const EngineCode *script = &m.program.scripts[engine]
    if not op or m.finding.related_count == MAX_REMARKS:
        return
    cdef tsr_choreo_remark *remark = <tsr_choreo_remark *>m.finding.related
    remark += m.finding.related_count
    m.finding.related_count += 1
    choreo_locate(m.program, &remark.place, op.place, script.name, script.site, NULL)
    snprintf(remark.message, sizeof(remark.message), "%.40s at (%d, %d) %.180s", script.name,
             remark.place.x, remark.place.y, text)


cdef int choreo_unhandled(Machine *m, const Op *op, const char *how) noexcept nogil:
    return fail(m.error, TSR_UNSUPPORTED, 'the operation "%s" cannot be %s',
                choreo_operations.rows[op.code].name, how)


cdef tsr_choreo_event choreo_event(
    Machine *m, const Engine *engine, const Op *op, uint64_t step, const char *name, int site
) noexcept nogil:
    cdef tsr_choreo_event event
    cdef int buffer = op.source.buffer
    if buffer < 0 or is_incoming(op.code):
        buffer = op.target.buffer
    if op.buffer >= 0:
        buffer = op.buffer
    event.operation = name if name else choreo_operations.rows[op.code].name
    event.source = op.place
    event.section, event.count, event.engine = m.program.sections[op.section], step, engine.index
    event.buffer = m.program.buffers[buffer].rings[engine.site] if buffer >= 0 else -1
    event.pages = m.rings[event.buffer].pushed - m.rings[event.buffer].popped if buffer >= 0 else 0
    event.waited = engine.waited and not name
    event.x, event.y = site % m.program.target.width, site // m.program.target.width
    return event


cdef const Op *signalling_op(const Machine *m, const tsr_choreo_event *event) noexcept nogil:
    """Of an event that has just happened, if it uses a semaphore. A landing is still queued."""
    cdef const Engine *engine = &m.engines[event.engine]
    cdef const Op *op = engine.op
    cdef int i
    if strcmp(event.operation, "land") == 0:
        for i in range(engine.queued):
            if engine.queue[i].step == event.count:
                return engine.queue[i].op
    if not op or event.operation != choreo_operations.rows[op.code].name:
        return NULL
    return op if signals(op.code) or sets_semaphore(op.code) or awaits_semaphore(op.code) else NULL


cdef void log_signal(Machine *m, const tsr_choreo_event *event) noexcept nogil:
    cdef const Op *op = signalling_op(m, event)
    cdef SignalLog *log = m.signals
    cdef tsr_choreo_signal *items = log.items
    if not op:
        return
    if log.count == log.room:
        items = <tsr_choreo_signal *>choreo_take(m, 2 * log.count + 16, sizeof(tsr_choreo_signal))
        if not items:
            return
        if log.count:
            memcpy(items, log.items, log.count * sizeof(tsr_choreo_signal))
        log.items, log.room = items, 2 * log.count + 16
    cdef int index = op.signalled if signals(op.code) else op.semaphore
    cdef const Semaphore *semaphore = &m.program.semaphores[index]
    cdef bint issued = event.operation == choreo_operations.rows[op.code].name
    items[log.count] = tsr_choreo_signal(
        semaphore.name, m.result.event_count - 1, semaphore.initial,
        m.sites[event.y * m.program.target.width + event.x].semaphores[index],
        value_of(&op.value, m.engines[event.engine].variables) if issued else 0)
    log.count += 1


cdef void choreo_log(Machine *m, tsr_choreo_event event) noexcept nogil:
    cdef tsr_choreo_event *events = <tsr_choreo_event *>m.result.events
    cdef size_t count = m.result.event_count
    if count == m.event_room:
        events = <tsr_choreo_event *>choreo_take(m, 2 * count + 64, sizeof(tsr_choreo_event))
        if not events:
            return
        if count:
            memcpy(events, m.result.events, count * sizeof(tsr_choreo_event))
        m.result.events, m.event_room = events, 2 * count + 64
    events[count] = event
    m.result.event_count += 1
    if m.signals:
        log_signal(m, &event)


cdef int blame_declaration(Machine *m, const char *source) noexcept nogil:
    choreo_locate(m.program, &m.finding.place, source, "", -1, m.error)
    return m.error.code


cdef int filled_element(
    Machine *m, const Tensor *tensor, int64_t index, void *target
) noexcept nogil:
    cdef uint64_t bits = mix(mix(tensor.seed) + index)
    cdef int64_t width = tensor.high - tensor.low
    cdef Number number
    number.floating = tensor.fill == FILL_RANDOM and is_float(tensor.info.dtype)
    if tensor.fill == FILL_IOTA:
        number.value.whole = index
    elif tensor.fill in (FILL_NONE, FILL_CONSTANT):
        number = tensor.constant
    elif tensor.fill != FILL_RANDOM:
        return fail(m.error, TSR_UNSUPPORTED, 'the fill "%s" cannot be made',
                    choreo_fills.rows[tensor.fill].name)
    elif number.floating:
        number.value.real = tensor.low + rounded_product(width, <double>(bits >> 40) / 16777216.0)
    else:
        number.value.whole = tensor.low + <int64_t>(bits % <uint64_t>(width + 1))
    choreo_spread(target, tensor.info.dtype, False, number, 1)
    return TSR_OK


cdef int check_input(Machine *m, const Tensor *tensor, const tsr_buffer *given) noexcept nogil:
    cdef const tsr_choreo_tensor *info = tensor.info
    if not starts_filled(info.role):
        return fail(m.error, TSR_SHAPE_MISMATCH, '"%.200s" starts empty, so it takes no values',
                    info.name)
    if given.dtype != info.dtype:
        return fail(m.error, TSR_DTYPE_MISMATCH, '"%.200s" takes %s', info.name,
                    tsr_dtype_name(info.dtype))
    if given.bytes != info.bytes:
        return fail(m.error, TSR_SHAPE_MISMATCH, '"%.200s" takes %zu bytes, not %zu', info.name,
                    info.bytes, given.bytes)
    return TSR_OK


cdef int open_tensor(Machine *m, int index, const void *given) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[index]
    cdef const tsr_choreo_tensor *info = tensor.info
    cdef int64_t i, count = tensor.rows * tensor.cols
    if is_writable(info.role):
        m.stored[index] = <Stored *>choreo_take(m, tensor.tiles * tensor.parts, sizeof(Stored))
    if m.dry:
        return m.error.code
    if info.required and not given:
        fail(m.error, TSR_MISSING_INPUT, 'no values were given for "%.200s"', info.name)
        return blame_declaration(m, tensor.source)
    cdef char *data = <char *>choreo_take(m, info.bytes, 1)
    if not data or charge(m, count >> 8):
        return m.error.code
    m.tensors[index].data, m.tensors[index].bytes = data, info.bytes
    m.tensors[index].dtype = info.dtype
    if given or tensor.data:
        memcpy(data, given if given else <const void *>tensor.data, info.bytes)
    elif tensor.fill == FILL_CONSTANT:
        choreo_spread(data, info.dtype, False, tensor.constant, count)
    elif tensor.fill != FILL_NONE:
        for i in range(count):
            if filled_element(m, tensor, i, data + i * tsr_dtype_size(info.dtype)) or charge(m, 1):
                break
    return m.error.code


cdef int read_trip(Machine *m, const Trip *trip, const void *given, int64_t *value) noexcept nogil:
    cdef const Tensor *tensor = &m.program.tensors[trip.tensor]
    cdef const void *data = given if given else <const void *>tensor.data
    cdef size_t size = tsr_dtype_size(tensor.info.dtype)
    cdef int64_t element = 0
    cdef float real = 0
    value[0] = trip.high
    if data:
        memcpy(&element, <const char *>data + trip.element * size, size)
    elif tensor.info.required:
        return TSR_OK
    elif filled_element(m, tensor, trip.element, &element):
        return m.error.code
    choreo_convert(value, TSR_INT64, &element, tensor.info.dtype, 1)
    choreo_convert(&real, TSR_FLOAT32, &element, tensor.info.dtype, 1)
    if floor(real) != real:
        fail(m.error, TSR_TRIP_OUT_OF_RANGE, 'element %jd of "%.200s" is %g, not a whole number',
             trip.element, tensor.info.name, <double>real)
    elif not trip.low <= value[0] <= trip.high:
        fail(m.error, TSR_TRIP_OUT_OF_RANGE, 'element %jd of "%.200s" is %s, outside the admitted '
             "%jd to %jd", trip.element, tensor.info.name, with_commas(value[0]).text, trip.low,
             trip.high)
    return blame_declaration(m, trip.source) if m.error.code else TSR_OK


cdef int open_tensors(Machine *m, const tsr_buffer *inputs, const int64_t *trips) noexcept nogil:
    cdef const Program *program = m.program
    cdef const Trip *trip
    cdef const void *given
    cdef int64_t value = 0
    cdef int i
    for i in range(program.tensor_count):
        given = inputs[i].data if inputs else NULL
        if given and check_input(m, &program.tensors[i], &inputs[i]) or open_tensor(m, i, given):
            return m.error.code
    for i in range(program.trip_count):
        trip = &program.trips[i]
        if trips:
            value = min(max(trips[i], trip.low), trip.high)
        elif read_trip(m, trip, inputs[trip.tensor].data if inputs else NULL, &value):
            return m.error.code
        m.trips[i] = trip_count(trip, value)
    return TSR_OK


cdef int share_memory(Machine *m, Ring *root) noexcept nogil:
    """Pages hold 16-bit floats as 32, so beside them every address is doubled."""
    cdef Ring *ring = root
    cdef int64_t scale = 1, size = 0
    while True:
        if held_size(ring.buffer.dtype) > tsr_dtype_size(ring.buffer.dtype):
            scale = 2
        ring.tile_size = tile_size(m.program, ring.buffer.dtype)
        size, ring = max(size, ring.tile_size * ring.tiles), ring.alias
        if ring == root:
            break
    cdef char *data = NULL if m.dry else <char *>choreo_take(m, size, scale)
    while True:
        ring.data, ring.tile_bytes = data, ring.tile_size * scale
        ring = ring.alias
        if ring == root:
            return m.error.code


cdef int open_rings(Machine *m) noexcept nogil:
    cdef const Program *program = m.program
    cdef const Placed *placed
    cdef tsr_choreo_buffer *shown
    cdef Ring *ring
    cdef Ring *root
    cdef int i
    for i in range(program.ring_count):
        ring, placed = &m.rings[i], &program.rings[i]
        ring.buffer, ring.index = &program.buffers[placed.buffer], i
        ring.site, ring.local, ring.range = placed.site, placed.local, span(INT64_MAX, INT64_MIN)
        ring.pages = m.depths[placed.buffer] if m.depths else ring.buffer.pages
        ring.page_tiles = ring.buffer.page_tiles
        ring.tiles = ring.pages * ring.page_tiles
        ring.parts, ring.slot_count = ring.buffer.parts, ring.tiles * ring.buffer.parts
        ring.slots = <RingSlot *>choreo_take(m, ring.slot_count, sizeof(RingSlot))
        ring.pusher = ring.popper = -1
        root = ring_of(m, ring.buffer.root, ring.site)
        ring.alias = root.alias
        root.alias = ring
        shown = <tsr_choreo_buffer *>&m.result.buffers[i]
        shown.name, shown.pages = ring.buffer.name, ring.pages
        shown.x, shown.y = ring.site % program.target.width, ring.site // program.target.width
    for i in range(program.ring_count):
        if m.rings[i].buffer.root == program.rings[i].buffer:
            share_memory(m, &m.rings[i])
    return m.error.code


cdef int open_engines(Machine *m) noexcept nogil:
    cdef const Program *program = m.program
    cdef tsr_choreo_engine *shown
    cdef Engine *engine
    cdef int i, bit = -1
    for i in range(program.script_count):
        engine, shown = &m.engines[i], <tsr_choreo_engine *>&m.result.engines[i]
        engine.script, engine.index = &program.scripts[i], i
        engine.site, engine.part = engine.script.site, engine.script.first
        bit = (bit | 7) + 1 if i and engine.site != m.engines[i - 1].site else bit + 1
        engine.bit, m.engine_at[bit], m.words = bit, i, bit // 64 + 1
        m.sites[engine.site].word = bit // 64
        m.sites[engine.site].engines |= <uint64_t>1 << (bit % 64)
        m.alive[bit // 64] |= <uint64_t>1 << (bit % 64)
        if m.scheduler == (TSR_COMPUTE_FIRST if computes(engine.script.kind)
                           else TSR_MOVEMENT_FIRST):
            m.favoured[bit // 64] |= <uint64_t>1 << (bit % 64)
        engine.op, engine.accumulator.range = engine.part.ops, span(INT64_MAX, INT64_MIN)
        shown[0] = program.info.engines[i]
        engine.variables[<int>VAR_X], engine.variables[<int>VAR_Y] = shown.x, shown.y
        memcpy(engine.variables + VAR_ITEM, engine.part.item, sizeof(engine.part.item))
        if computes(engine.script.kind) and not m.dry:
            engine.accumulator.data = <char *>choreo_take(m, MAX_ACCUMULATOR_TILES * m.area, 8)
    memcpy(m.ready, m.alive, sizeof(m.ready))
    return m.error.code


cdef void open_trace(Machine *m) noexcept nogil:
    cdef const Program *program = m.program
    cdef tsr_choreo_node *node
    cdef tsr_choreo_reads *reads
    cdef const Op *op
    cdef int index, i
    for index in range(program.op_count):
        op = &program.ops[index]
        if op.code == CHOREO_READ:
            reads = <tsr_choreo_reads *>&m.result.reads[op.read_number]
            reads.tensor = program.tensors[op.tensor].info.name
            reads.section = program.sections[op.section]
        if not op.body:
            continue
        for i in range(op.body.count):
            node = <tsr_choreo_node *>&m.result.nodes[op.body.first + i]
            node.source, node.operation = op.place, choreo_nodes.rows[op.body.nodes[i].code].name
            node.index, node.low, node.high = i, INT64_MAX, INT64_MIN


cdef int take_tables(Machine *m) noexcept nogil:
    cdef const Program *p = m.program
    cdef tsr_choreo_result *result = m.result
    m.finding.related = <tsr_choreo_remark *>choreo_take(m, MAX_REMARKS, sizeof(tsr_choreo_remark))
    m.engines = <Engine *>choreo_take(m, p.script_count, sizeof(Engine))
    m.engine_at = <int *>choreo_take(m, 8 * p.script_count, sizeof(int))
    m.rings = <Ring *>choreo_take(m, p.ring_count, sizeof(Ring))
    m.sites = <Site *>choreo_take(m, MAX_SITES, sizeof(Site))
    m.meetings = <Meeting *>choreo_take(m, p.group_count, sizeof(Meeting))
    m.stored = <Stored **>choreo_take(m, p.tensor_count, sizeof(Stored *))
    m.tensors = <tsr_buffer *>choreo_take(m, p.tensor_count, sizeof(tsr_buffer))
    m.trips = <int64_t *>choreo_take(m, p.trip_count, sizeof(int64_t))
    if not m.dry:
        m.lanes = <Scalar *>choreo_take(m, p.longest_body * LANES, sizeof(Scalar))
        m.scratch = <Scalar *>choreo_take(m, MAX_ACCUMULATOR_TILES * (m.area + 2 * m.tile),
                                          sizeof(Scalar))
    result.buffers = <tsr_choreo_buffer *>choreo_take(m, p.ring_count, sizeof(tsr_choreo_buffer))
    result.engines = <tsr_choreo_engine *>choreo_take(m, p.script_count, sizeof(tsr_choreo_engine))
    result.nodes = <tsr_choreo_node *>choreo_take(m, p.node_count, sizeof(tsr_choreo_node))
    result.reads = <tsr_choreo_reads *>choreo_take(m, p.read_count, sizeof(tsr_choreo_reads))
    result.notes = <tsr_choreo_finding *>choreo_take(m, p.semaphore_count + 1,
                                                     sizeof(tsr_choreo_finding))
    return m.error.code


cdef int choreo_start(
    Machine *m, const Program *program, Arena *arena, const tsr_buffer *inputs,
    const int64_t *trips, const tsr_choreo_run_options *options, tsr_choreo_finding *finding
) noexcept nogil:
    cdef KernelSet kernels
    cdef int site, i
    memset(finding, 0, sizeof(tsr_choreo_finding))
    finding.place.x = finding.place.y = -1
    m.program, m.arena, m.finding, m.error = program, arena, finding, &finding.error
    m.budget.limit, m.budget.cancel = options.budget or TSR_CHOREO_DEFAULT_BUDGET, options.cancel
    m.memory_left = options.max_memory or TSR_DEFAULT_WORKSPACE
    m.scheduler, m.random, m.dry = options.scheduler, mix(options.seed), options.dry != 0
    m.tile, m.area, m.max_events = program.tile, program.tile * program.tile, options.max_events
    if not find_kernel_set(options.kernels, &kernels):
        return fail(m.error, TSR_KERNELS_UNAVAILABLE, 'this CPU has no kernel set "%.60s"',
                    options.kernels)
    m.kernel = tile_matmul_for(&kernels, m.tile)
    m.result.kernel, m.result.scope = m.kernel.name, ""
    m.strict |= program.version > 1 or options.replay != NULL
    if take_tables(m) or open_tensors(m, inputs, trips) or open_rings(m) or open_engines(m):
        return m.error.code
    for site in range(MAX_SITES):
        for i in range(program.semaphore_count):
            m.sites[site].semaphores[i] = program.semaphores[i].initial
    open_trace(m)
    m.result.buffer_count, m.result.engine_count = program.ring_count, program.script_count
    m.result.node_count, m.result.read_count = program.node_count, program.read_count
    return TSR_OK
