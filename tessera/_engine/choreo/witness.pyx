from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memmove, memset, strcmp, strstr

from derived.choreo_codes cimport (
    CHOREO_ASSUME_PAGES, CHOREO_ASSUME_ROOM, CHOREO_BARRIER, MAX_SITES, SCHEDULER_COUNT,
    awaits_semaphore, moves_pages, sets_semaphore,
)
from derived.choreo_faults cimport TSR_DATA_RACE, is_fault
from derived.choreo_op cimport Op
from derived.choreo_tables cimport choreo_operations
from tessera._engine.base.abi cimport TSR_BUDGET_EXHAUSTED, TSR_LIMIT_EXCEEDED, TSR_OK
from tessera._engine.base.arena cimport arena_release, arena_take, out_of_memory
from tessera._engine.base.status cimport Text, fail, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_ROUND_ROBIN, TSR_SEEDED, tsr_choreo_engine, tsr_choreo_event, tsr_choreo_finding,
    tsr_choreo_place, tsr_choreo_remark, tsr_choreo_result, tsr_choreo_run_options,
)
from tessera._engine.choreo.machine cimport (
    READY_WORDS, Engine, Machine, charge, choreo_blame, choreo_event, choreo_relate, choreo_start,
)
from tessera._engine.choreo.numerics cimport mix
from tessera._engine.choreo.program cimport Program
from tessera._engine.choreo.run cimport choreo_open_result
from tessera._engine.choreo.schedulers cimport choreo_execute
from tessera._engine.choreo.translate cimport (
    ARRIVAL, DATA_MOVE, DEPARTURE, ENGINE_STEP, LANDING, Origin, RingMap, Translation,
)
from tessera._engine.explore.abi cimport (
    TSR_BOUNDED, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_DEFAULT_BUDGET, TSR_EXPLORE_MAX_OPS,
    TSR_FOUND_RACE, TSR_FOUND_UNEXPECTED, TSR_FOUND_UNWRITTEN, TSR_OP_EXPECT, TSR_OP_WRITE,
    tsr_exploration, tsr_explore_options, tsr_finding, tsr_machine, tsr_op,
)
from tessera._engine.explore.explorer cimport explore_machine


cdef enum:
    LONGEST_LOG = 20000
    LONGEST_TRACE = 400  # of the plain run, which needs no trace to be replayed
    TAIL = 32
    FEWEST_ATTEMPTS = 32  # at continuing a trace to a fault
    ATTEMPT_WORK = 1000000  # that further ones may spend

cdef struct Tail:  # the last steps of a run, in a circle
    tsr_choreo_event events[TAIL]
    uint64_t count


cdef bint is_listed(
    const tsr_choreo_finding *fault, const tsr_choreo_finding *findings, size_t count
) noexcept nogil:
    cdef size_t i
    for i in range(count):
        if (findings[i].error.code == fault.error.code
                and strcmp(findings[i].place.source, fault.place.source) == 0):
            return True
    return False


cdef bint is_tolerated(Machine *m) noexcept nogil:
    cdef const Checker *c = (<Trial *>m.tolerance).checker
    cdef const tsr_choreo_result *result = &c.result.shown
    return c.unlisted or is_listed(m.finding, result.findings + c.fatal,
                                   result.finding_count - c.fatal)


cdef int choreo_open_trial(
    Checker *c, Trial *trial, int scheduler, uint64_t seed, uint64_t events
) noexcept nogil:
    cdef tsr_choreo_run_options options
    memset(trial, 0, sizeof(Trial))
    memset(&options, 0, sizeof(options))
    options.dry, options.scheduler, options.seed, options.max_events = True, scheduler, seed, events
    options.budget, options.cancel = c.budget.limit, c.budget.cancel
    options.max_memory = c.options.max_memory
    trial.m.budget.spent, trial.m.depths = min(c.budget.spent, c.budget.limit), c.depths
    trial.m.strict = True
    trial.checker, trial.m.tolerates, trial.m.tolerance = c, is_tolerated, trial
    cdef int status = choreo_open_result(&trial.result, c.program, c.options.allocator,
                                         &trial.fault.error)
    if status:
        return status
    trial.m.result = &trial.result.shown
    return (choreo_start(&trial.m, c.program, &trial.result.arena, NULL, c.trips, &options,
                         &trial.fault)
            or charge(&trial.m, (options.max_memory - trial.m.memory_left) >> 7))


cdef void choreo_meet_limit(Checker *c, int limit) noexcept nogil:
    cdef const char *format = "the budget of %.30s steps ran out"
    cdef uint64_t size = c.options.budget or TSR_EXPLORE_DEFAULT_BUDGET
    if limit == MEMORY_LIMIT:
        format, size = "the max_memory of %.30s bytes ran out", c.options.max_memory
    elif limit == SIZE_LIMIT:
        format = "the unrolled program is past TSR_EXPLORE_MAX_OPS, %.30s operations or tiles"
        size = TSR_EXPLORE_MAX_OPS
    snprintf(c.limit.text, sizeof(c.limit.text), format,
             with_commas(min(size, <uint64_t>INT64_MAX)).text)
    c.doubt, c.doubted = c.limit.text, NULL


cdef int choreo_explore(
    Checker *c, Trial *trial, const tsr_machine *machine, const int32_t *reach, int max_findings,
    tsr_exploration *found
) noexcept nogil:
    cdef tsr_explore_options options
    memset(&options, 0, sizeof(options))
    options.budget = max(c.budget.limit - trial.m.budget.spent, <uint64_t>1)
    options.max_memory, options.cancel = max(trial.m.memory_left, <uint64_t>1), c.budget.cancel
    options.method, options.max_findings = c.options.method, max_findings
    cdef int status = explore_machine(machine, reach, &options, trial.m.arena, found, trial.m.error)
    c.budget.spent = trial.m.budget.spent + found.steps
    if not status and found.verdict == TSR_BOUNDED and found.steps >= options.budget:
        choreo_meet_limit(c, BUDGET_LIMIT)
    elif not status and found.verdict == TSR_BOUNDED and options.method == TSR_EXPLORE_CLOCKS:
        c.doubt = "the clocks alone leave a doubt, or need more than max_memory"
    elif not status and found.verdict == TSR_BOUNDED and not reach:
        choreo_meet_limit(c, MEMORY_LIMIT)
    return status


cdef int choreo_close_trial(Checker *c, Trial *trial, int status) noexcept nogil:
    c.budget.spent = max(c.budget.spent, trial.m.budget.spent)
    if status == TSR_BUDGET_EXHAUSTED:
        choreo_meet_limit(c, BUDGET_LIMIT)
        c.budget.spent = c.budget.limit
    elif status == TSR_LIMIT_EXCEEDED:
        choreo_meet_limit(c, SIZE_LIMIT if strstr(trial.fault.error.message, "TSR_EXPLORE_MAX_OPS")
                          else MEMORY_LIMIT)
        c.budget.spent += 1000
    elif status and not is_fault(status):
        c.status, c.error = status, trial.fault.error
    if trial.result:
        arena_release(&trial.result.arena)
    return status if is_fault(status) else TSR_OK


cdef void *keep(Checker *c, const void *items, size_t count, size_t size) noexcept nogil:
    cdef void *copy = arena_take(&c.result.arena, count, size)
    if not copy:
        c.status = out_of_memory(&c.error)
    elif items and count:
        memcpy(copy, items, count * size)
    return copy


cdef void record(Checker *c, const tsr_choreo_finding *fault, Steps trace) noexcept nogil:
    """Copies a finding into the result, unless that has the same fault at the same source."""
    cdef tsr_choreo_result *result = &c.result.shown
    cdef tsr_choreo_finding *finding = <tsr_choreo_finding *>result.findings
    if c.tolerating:
        finding += result.finding_count
    elif c.fatal == MAX_FINDINGS or is_listed(fault, result.findings, c.fatal):
        return
    else:
        finding += c.fatal
        memmove(finding + 1, finding, (result.finding_count - c.fatal) * sizeof(tsr_choreo_finding))
        c.fatal += 1
    finding[0] = fault[0]
    finding.related = <tsr_choreo_remark *>keep(c, fault.related, fault.related_count,
                                                sizeof(tsr_choreo_remark))
    finding.trace = <tsr_choreo_event *>keep(c, trace.events, trace.count, sizeof(tsr_choreo_event))
    finding.trips = <int64_t *>keep(c, c.trips, c.program.trip_count, sizeof(int64_t))
    finding.trace_count, finding.trip_count = trace.count, c.program.trip_count
    result.finding_count += 1


cdef bint reproduces(Checker *c, Steps trace, const tsr_choreo_finding *fault) noexcept nogil:
    cdef Trial trial
    cdef int status = (choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, 0)
                       or choreo_execute(&trial.m, trace.events, trace.count))
    cdef bint same = (status == fault.error.code
                      and strcmp(trial.fault.error.message, fault.error.message) == 0)
    choreo_close_trial(c, &trial, status)
    return same


cdef bint is_named(const tsr_choreo_engine *engine, const tsr_choreo_place *place) noexcept nogil:
    return engine.x == place.x and engine.y == place.y and strcmp(engine.name, place.engine) == 0


cdef inline bint is_a(const tsr_choreo_event *event, const char *operation) noexcept nogil:
    return strcmp(event.operation, operation) == 0


cdef int code_of(const tsr_choreo_event *event) noexcept nogil:
    """Of a run's own event, which points at its row's name. A message's step gives -1."""
    cdef int code
    for code in range(choreo_operations.count):
        if event.operation == choreo_operations.rows[code].name:
            return code
    return -1


cdef Steps slice_log(Trial *trial) noexcept nogil:
    """The steps of the engines that the fault names, and of those that let them get there."""
    cdef const Program *program = trial.m.program
    cdef const tsr_choreo_result *run = trial.m.result
    cdef const tsr_choreo_event *event
    cdef char needed[READY_WORDS * 64]
    cdef char listening[MAX_SITES]
    cdef char *rings = <char *>arena_take(trial.m.arena, program.ring_count, 1)
    cdef tsr_choreo_event *kept = <tsr_choreo_event *>arena_take(trial.m.arena, run.event_count,
                                                                 sizeof(tsr_choreo_event))
    cdef size_t i, at, first = run.event_count
    cdef bint meeting = False
    cdef int code
    if not rings or not kept:
        return Steps(NULL, 0)
    memset(listening, 0, sizeof(listening))
    for i in range(run.engine_count):
        needed[i] = is_named(&run.engines[i], &trial.fault.place)
        for at in range(trial.fault.related_count):
            needed[i] |= is_named(&run.engines[i], &trial.fault.related[at].place)
    for i in range(run.event_count):
        event = &run.events[run.event_count - 1 - i]
        at, code = event.y * program.target.width + event.x, code_of(event)
        if ((moves_pages(code) and rings[event.buffer]) or (meeting and is_a(event, "arrive"))
                or (listening[at] and (is_a(event, "land") or sets_semaphore(code)))):
            needed[event.engine] = True
        if needed[event.engine]:
            first -= 1
            kept[first] = event[0]
            meeting |= code == CHOREO_BARRIER
            listening[at] |= awaits_semaphore(code)
            if event.buffer >= 0:
                rings[event.buffer] = True
    return Steps(kept + first, run.event_count - first)


cdef void remember(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Tail *tail = <Tail *>m.context
    if engine.meeting:
        return
    tail.events[tail.count % TAIL] = choreo_event(m, engine, op, engine.steps, NULL, engine.site)
    tail.count += 1


cdef void record_tail(Checker *c, const Trial *trial) noexcept nogil:
    """A "skip" stands for the steps before the last few, and leaves a replay to round robin."""
    cdef const Tail *tail = <const Tail *>trial.m.context
    cdef tsr_choreo_event events[TAIL + 1]
    cdef uint64_t count = min(tail.count, <uint64_t>TAIL), i
    for i in range(count):
        events[i + 1] = tail.events[(tail.count - count + i) % TAIL]
    events[0] = tsr_choreo_event("skip", "", "", tail.count - count, 0, -1, 0, 0, 0, 0)
    record(c, &trial.fault, Steps(&events[0], count + 1))


cdef void record_run(Checker *c, Trial *trial) noexcept nogil:
    """Records a trial's fault, with the shortest part of its log that leads there."""
    cdef Steps whole = Steps(<tsr_choreo_event *>trial.m.result.events, trial.m.result.event_count)
    cdef Steps part = slice_log(trial)
    c.budget.spent = max(c.budget.spent, trial.m.budget.spent)
    if not part.events:
        c.status = out_of_memory(&c.error)
    elif trial.m.context != NULL and (whole.count == LONGEST_LOG or part.count > LONGEST_TRACE):
        record_tail(c, trial)
    elif reproduces(c, part, &trial.fault):
        record(c, &trial.fault, part)
    elif trial.m.context != NULL and whole.count > LONGEST_TRACE:
        record_tail(c, trial)
    else:
        record(c, &trial.fault, whole)


cdef bint record_and_go_on(Machine *m) noexcept nogil:
    """The runs that shorten its trace cost the check nothing."""
    cdef Trial *trial = <Trial *>m.tolerance
    cdef Checker *c = trial.checker
    cdef size_t count = c.result.shown.finding_count - c.fatal
    cdef uint64_t spent = c.budget.spent
    cdef const char *doubt = c.doubt
    if is_tolerated(m):
        return True
    c.tolerating = True
    if count == MAX_TOLERATED:
        c.unlisted = True
    elif count < MAX_FINDINGS:
        record_run(c, trial)
    else:
        record_tail(c, trial)
    c.tolerating, c.budget.spent, c.doubt = False, spent, doubt
    return True


cdef bint choreo_report_run(Checker *c) noexcept nogil:
    cdef Trial trial
    cdef uint64_t limit = c.budget.limit
    cdef Tail tail
    c.budget.limit = 4 * c.budget.spent + ATTEMPT_WORK  # for the same run again, and its replay
    cdef int status = choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, LONGEST_LOG)
    trial.m.observer, trial.m.context, tail.count = remember, &tail, 0
    trial.m.tolerates = record_and_go_on
    status = status or choreo_execute(&trial.m, NULL, 0)
    if is_fault(status):
        record_run(c, &trial)
    choreo_close_trial(c, &trial, status)
    c.budget.limit = limit
    return not (status or c.status)


cdef void add_step(Translation *t, Steps *trace, int32_t op, uint64_t *taken) noexcept nogil:
    """Several operations of the explorer make one step, and data that moves makes none."""
    cdef const Origin *origin = &t.origins[op]
    cdef const tsr_op *did = &t.draft.machine.ops[op]
    cdef const char *name = NULL
    if (origin.kind == DATA_MOVE
            or origin.kind == ENGINE_STEP and origin.step < taken[did.thread]):
        return
    if origin.kind == ENGINE_STEP:
        taken[did.thread] = origin.step + 1
    elif origin.kind == ARRIVAL:
        name = "arrive"
    elif did.object >= t.ring_counters:
        return
    elif origin.kind == DEPARTURE:
        name = "depart"
    elif origin.kind == LANDING:
        name = "land"
    trace.events[trace.count] = choreo_event(t.m, &t.m.engines[origin.engine], origin.op,
                                             origin.step, name, origin.site)
    trace.events[trace.count].pages = 0
    trace.count += 1


cdef Steps steps_of(Translation *t, const tsr_finding *found) noexcept nogil:
    cdef Steps trace = Steps(<tsr_choreo_event *>arena_take(
        t.m.arena, found.trace_length + 2, sizeof(tsr_choreo_event)), 0)
    cdef uint64_t taken[2 * READY_WORDS * 64]  # by thread
    cdef int32_t op
    if not trace.events:
        return trace
    memset(taken, 0, sizeof(taken))
    for op in found.trace[:found.trace_length]:
        if t.draft.machine.ops[op].kind != TSR_OP_EXPECT:
            add_step(t, &trace, op, taken)
    if found.kind == TSR_FOUND_RACE:
        add_step(t, &trace, found.other, taken)
    if found.kind in (TSR_FOUND_RACE, TSR_FOUND_UNEXPECTED, TSR_FOUND_UNWRITTEN):
        add_step(t, &trace, found.op, taken)
    return trace


cdef Text cell_name(const Translation *t, int64_t cell, int32_t op) noexcept nogil:
    cdef const Machine *m = t.m
    cdef const Op *by = t.origins[op].op
    cdef const RingMap *ring
    cdef Text out
    cdef int i, parts, width = m.program.target.width
    out.text[0] = 0
    for i in range(m.program.tensor_count):
        parts = m.program.tensors[i].parts
        if m.stored[i] and 0 <= cell - t.tensors[i].cell < m.program.tensors[i].tiles * parts:
            snprintf(out.text, sizeof(out.text), 'tile %jd of "%.80s"',
                     (cell - t.tensors[i].cell) // parts, m.program.tensors[i].info.name)
    for i in range(m.program.ring_count):
        ring, parts = &t.rings[i], m.rings[i].parts
        if 0 <= cell - ring.cell < <int64_t>m.rings[i].slot_count * ring.cells_per_slot and (
            not out.text[0] or m.program.rings[i].buffer in (by.source.buffer, by.target.buffer)
        ):
            snprintf(out.text, sizeof(out.text), 'page %jd of "%.80s" at (%d, %d)',
                     (cell - ring.cell) // ring.cells_per_slot // parts // m.rings[i].page_tiles,
                     m.rings[i].buffer.name, m.rings[i].site % width, m.rings[i].site // width)
    return out


cdef void describe_race(Translation *t, const tsr_finding *found) noexcept nogil:
    """Makes the race the fault of the translation's own run."""
    cdef Machine *m = t.m
    cdef const Origin *origin
    cdef const char *verb
    cdef const char *when
    cdef Text text
    cdef int32_t op, i
    m.finding.related_count = 0
    for i in range(2):
        op = found.other if i else found.op
        origin, verb, when = &t.origins[op], "reads", ""
        if t.draft.machine.ops[op].kind == TSR_OP_WRITE:
            verb = "writes"
        if origin.kind == DATA_MOVE:
            when = ", which may still be in flight"
        snprintf(text.text, sizeof(text.text), "%s %.120s in %s%s", verb,
                 cell_name(t, found.value, op).text, choreo_operations.rows[origin.op.code].name,
                 when)
        choreo_relate(m, origin.engine, origin.op, text.text)
    fail(m.error, TSR_DATA_RACE, "nothing orders two accesses to %s, and one is a write",
         cell_name(t, found.value, found.op).text)
    choreo_blame(m, &m.engines[t.origins[found.op].engine], t.origins[found.op].op)


cdef int confirm(
    Checker *c, Translation *t, const tsr_finding *found, Steps trace, int attempt
) noexcept nogil:
    """Replays the trace, goes on in the attempt's own way, and records any fault that comes."""
    cdef int scheduler = attempt if attempt < SCHEDULER_COUNT else TSR_SEEDED
    cdef Trial trial
    cdef int status = (choreo_open_trial(c, &trial, scheduler, attempt,
                                         ~<uint64_t>0 if attempt else 0)
                       or choreo_execute(&trial.m, trace.events, trace.count))
    if status == TSR_DATA_RACE and found.kind == TSR_FOUND_RACE and not attempt:
        describe_race(t, found)
        record(c, t.m.finding, trace)
    elif is_fault(status) and not attempt:
        record(c, &trial.fault, trace)
    elif is_fault(status):
        record_run(c, &trial)
    return choreo_close_trial(c, &trial, status)


cdef void hoist(Steps trace, const Origin *origin) noexcept nogil:
    """Moves the issue of a transfer up to its engine's step before."""
    cdef tsr_choreo_event *events = trace.events
    cdef size_t at = 0
    if origin.kind != DATA_MOVE:
        return
    while at < trace.count and (events[at].engine != origin.engine
                                or events[at].count != origin.step):
        at += 1
    while 0 < at < trace.count and (
        events[at - 1].engine != origin.engine or is_a(&events[at - 1], "land")
        or is_a(&events[at - 1], "depart")
    ):
        events[at - 1], events[at] = events[at], events[at - 1]
        at -= 1


cdef Steps racing_steps(Checker *c, Translation *t, const tsr_finding *found) noexcept nogil:
    """A transfer that is issued late can break another rule before it comes to race."""
    cdef Steps trace = steps_of(t, found)
    cdef Trial trial
    if not trace.events:
        return trace
    hoist(trace, &t.origins[found.op])
    hoist(trace, &t.origins[found.other])
    cdef int status = (choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, 0)
                       or choreo_execute(&trial.m, trace.events, trace.count))
    return trace if choreo_close_trial(c, &trial, status) == TSR_DATA_RACE else steps_of(t, found)


cdef void report_one(
    Checker *c, Translation *t, const tsr_finding *found, bint exact
) noexcept nogil:
    """Past a failed EXPECT the explorer's machine is not `exact`, so only the evaluator counts."""
    cdef bint race = found.kind == TSR_FOUND_RACE
    cdef Steps trace = racing_steps(c, t, found) if race else steps_of(t, found)
    cdef uint64_t length = trace.count, enough = c.budget.spent + ATTEMPT_WORK
    cdef int attempt = 1
    if not trace.events:
        c.status = out_of_memory(&c.error)
    if c.status or confirm(c, t, found, trace, 0):
        return
    if exact and race:
        describe_race(t, found)
        record(c, t.m.finding, trace)
        return
    while attempt < FEWEST_ATTEMPTS or c.budget.spent < enough:
        if attempt >= SCHEDULER_COUNT:
            trace.count = mix(attempt) % (length + 1)
        if c.status or c.fatal or confirm(c, t, found, trace, attempt):
            return
        attempt += 1
    c.doubt = c.doubt or <const char *>(
        "the order of the engines decides which pages or tiles an operation gets, and only some "
        "of those orders were run")
    c.doubted = t.origins[found.op].op.place


cdef bint is_assumption(const Translation *t, int32_t op) noexcept nogil:
    """Whether an EXPECT is that of an assumed wait, whose failure moves no later access."""
    cdef const tsr_op *expect = &t.draft.machine.ops[op]
    cdef int code = t.origins[op].op.code
    return code in (CHOREO_ASSUME_PAGES, CHOREO_ASSUME_ROOM) and expect.extra == INT64_MAX


cdef void choreo_report_found(
    Checker *c, Translation *t, const tsr_exploration *found
) noexcept nogil:
    """Races come first: they are the cause of most else."""
    cdef uint64_t limit = c.budget.limit
    cdef bint exact = True
    cdef int i
    for i in range(found.finding_count):
        exact &= (found.findings[i].kind != TSR_FOUND_UNEXPECTED
                  or is_assumption(t, found.findings[i].op))
    c.budget.limit = ~<uint64_t>0  # a few runs, each as long as one that has fitted the budget
    for i in range(found.finding_count):
        if found.findings[i].kind == TSR_FOUND_RACE and not c.status:
            report_one(c, t, &found.findings[i], exact)
    for i in range(found.finding_count):
        if found.findings[i].kind != TSR_FOUND_RACE and not c.status:
            report_one(c, t, &found.findings[i], exact)
    c.budget.limit = limit
