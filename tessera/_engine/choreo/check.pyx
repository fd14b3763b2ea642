# The ABI of checking: every admitted trip count, and then the depths of the buffers.
from libc.stdint cimport int64_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp, strlen

from derived.choreo_codes cimport MAX_SITES, is_buffer_op
from derived.choreo_faults cimport TSR_DEADLOCK, TSR_RING_STRADDLED
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_OK, tsr_dtype_size, tsr_error
from tessera._engine.base.arena cimport arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport read_options
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.status cimport Text, fail, with_commas
from tessera._engine.choreo.abi cimport (
    TSR_ROUND_ROBIN, tsr_choreo, tsr_choreo_buffer, tsr_choreo_check_options, tsr_choreo_engine,
    tsr_choreo_finding, tsr_choreo_result,
)
from tessera._engine.choreo.counts cimport (
    Counts, counts_fingerprint, counts_first, counts_greatest, counts_next, counts_open,
)
from tessera._engine.choreo.machine cimport Engine, Machine
from tessera._engine.choreo.program cimport Buffer, Placed, Program
from tessera._engine.choreo.run cimport choreo_open_result
from tessera._engine.choreo.schedulers cimport choreo_execute
from tessera._engine.choreo.steady cimport SteadyProof, choreo_prove_steady
from tessera._engine.choreo.translate cimport Translation, choreo_translate
from tessera._engine.choreo.witness cimport (
    MAX_FINDINGS, MAX_TOLERATED, Checker, Trial, choreo_close_trial, choreo_explore,
    choreo_open_trial, choreo_report_found, choreo_report_run,
)
from tessera._engine.explore.abi cimport (
    TSR_BOUNDED, TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_DEFAULT_BUDGET,
    TSR_EXPLORE_DEFAULT_MEMORY, TSR_EXPLORE_REDUCED, TSR_EXPLORE_UNREDUCED, TSR_FAULTY,
    TSR_FOUND_RACE, TSR_FOUND_UNEXPECTED, TSR_FOUND_UNWRITTEN, TSR_MACHINE_MALFORMED, TSR_PROVED,
    tsr_exploration,
)
from tessera._engine.explore.folding cimport Fingerprint


cdef enum:
    DEPTH_WORK = 20000000  # the least that the search for depths may spend
    GLANCE = 2000000  # what a run may spend on ruling a depth out
    SHORT_RUN = 100  # steps an engine, for up to ten engines, that are not worth folding
    LONG_RUN = 262144  # steps, whose whole machine is the last thing to try
    SCOPE_BYTES = 800

cdef const uint64_t WHOLE = 0x4000000000000000  # operations: no limit

cdef struct Unrolling:
    Translation translation  # first, as the machine's context
    void (*translate)(Machine *m, Engine *engine, const Op *op) noexcept nogil
    uint64_t most  # operations

cdef struct Check:
    Checker c
    bint reporting  # or else only trying other depths
    char *suspects  # by buffer: the plain run's fault may come of its depth
    int *least  # by buffer; 0 if unknown
    Counts counts
    uint64_t longest, states  # of the dry runs, in steps; and of the searches
    uint64_t kept, dropped  # operations of the explorer, in the proofs from a steady state


cdef void keep_notes(Check *check, const Machine *m) noexcept nogil:
    cdef tsr_choreo_result *result = &check.c.result.shown
    cdef size_t i, known
    result.steps += m.result.steps
    for i in range(m.result.note_count):
        known = 0
        while known < result.note_count and strcmp(result.notes[known].place.source,
                                                   m.result.notes[i].place.source):
            known += 1
        if known == result.note_count:
            (<tsr_choreo_finding *>result.notes)[known] = m.result.notes[i]
            result.note_count += 1


cdef void find_suspects(Check *check, const Machine *m) noexcept nogil:
    cdef const Op *op
    cdef int i
    for i in range(m.program.script_count):
        op = m.engines[i].op
        if op != NULL and is_buffer_op(op.code):
            check.suspects[op.buffer] = True


cdef int unless_undecided(Checker *c, bint undecided) noexcept nogil:
    if undecided:
        c.doubt = "the data decides which tiles an indirect write stores"
    return TSR_BOUNDED if undecided else TSR_PROVED


cdef bint counts_when_cut(const Check *check, const tsr_exploration *found) noexcept nogil:
    """A hang may be waiting for the operations that were cut, so it counts only in a report, where
    the evaluator has to confirm it."""
    if found.finding_count == 0:
        return False
    return check.reporting or found.findings[0].kind in (
        TSR_FOUND_RACE, TSR_FOUND_UNEXPECTED, TSR_FOUND_UNWRITTEN)


cdef int explore(Check *check, Trial *trial, Unrolling *unrolling, int *verdict) noexcept nogil:
    cdef Checker *c = &check.c
    cdef Translation *translation = &unrolling.translation
    cdef tsr_exploration found
    cdef int status = choreo_explore(c, trial, &translation.draft.machine, NULL,
                                     MAX_FINDINGS if check.reporting else 1, &found)
    if status == TSR_MACHINE_MALFORMED:
        c.doubt = "a semaphore's value is past the explorer's 2^32"
        return TSR_OK
    if status:
        return status
    verdict[0] = found.verdict
    if check.reporting:
        check.states += found.states
    if trial.m.observer == NULL and not counts_when_cut(check, &found):
        verdict[0] = TSR_BOUNDED
    elif found.verdict == TSR_FAULTY and check.reporting:
        choreo_report_found(c, translation, &found)
    elif found.verdict == TSR_PROVED:
        verdict[0] = unless_undecided(c, trial.m.undecided)
    return TSR_OK


cdef void unroll_step(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Unrolling *unrolling = <Unrolling *>m.context
    unrolling.translate(m, engine, op)
    if <uint64_t>unrolling.translation.draft.machine.op_count >= unrolling.most:
        m.observer = NULL


cdef int unroll(Check *check, uint64_t most) noexcept nogil:
    """The verdict on the run's whole machine. One that is cut at `most` operations proves nothing,
    but may show a fault."""
    cdef Checker *c = &check.c
    cdef Unrolling unrolling
    cdef Trial trial
    cdef int verdict = TSR_BOUNDED
    memset(&unrolling, 0, sizeof(unrolling))
    cdef int status = (choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, 0)
                       or choreo_translate(&unrolling.translation, &trial.m))
    unrolling.translate, unrolling.most = trial.m.observer, most
    trial.m.observer = unroll_step
    status = (status or choreo_execute(&trial.m, NULL, 0)
              or explore(check, &trial, &unrolling, &verdict))
    return TSR_FAULTY if choreo_close_trial(c, &trial, status) else verdict


cdef int run_plainly(Check *check) noexcept nogil:
    """The verdict on one dry run, apart from the faults that the check has gone past."""
    cdef Checker *c = &check.c
    cdef Trial trial
    cdef int status = (choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, 0)
                       or choreo_execute(&trial.m, NULL, 0))
    if check.reporting and not status:
        keep_notes(check, &trial.m)
        check.longest = max(check.longest, trial.m.result.steps)
    elif check.reporting and (status == TSR_DEADLOCK or status == TSR_RING_STRADDLED):
        find_suspects(check, &trial.m)
    if choreo_close_trial(c, &trial, status):
        return TSR_FAULTY
    return TSR_BOUNDED if status else TSR_PROVED


cdef int check_counts(Check *check) noexcept nogil:
    """The verdict for the present trip counts. A plain run comes first, as it needs no memory; the
    steady state next; and the whole machine last."""
    cdef Checker *c = &check.c
    cdef Fingerprint *fingerprint = counts_fingerprint(&check.counts)
    cdef SteadyProof proof
    cdef int verdict = TSR_PROVED
    if check.reporting or not check.dropped:
        verdict = run_plainly(check)
    if verdict == TSR_FAULTY and check.reporting and choreo_report_run(c):
        verdict = run_plainly(check)
    if verdict != TSR_PROVED:
        return verdict
    cdef bint is_short = check.longest < <uint64_t>SHORT_RUN * min(c.program.script_count, 10)
    if c.options.method != TSR_EXPLORE_AUTO or (is_short and not fingerprint):
        return unroll(check, WHOLE)
    verdict = choreo_prove_steady(c, &proof, fingerprint)
    if verdict == TSR_PROVED and check.reporting:
        check.kept, check.dropped = check.kept + proof.kept, check.dropped + proof.dropped
    if verdict == TSR_PROVED:
        return unless_undecided(c, proof.undecided)
    if verdict == TSR_FAULTY or c.status or c.budget.spent >= c.budget.limit:
        return verdict
    if proof.steps > LONG_RUN:
        verdict = unroll(check, max(2 * proof.kept, <uint64_t>LONG_RUN))
        if c.fatal or c.status or verdict == TSR_PROVED or not check.reporting:
            return verdict
    return unroll(check, WHOLE)


cdef int check_trips(Check *check) noexcept nogil:
    cdef Checker *c = &check.c
    cdef int verdict = TSR_PROVED, found
    if not counts_first(&check.counts, c):
        return TSR_BOUNDED
    while True:
        found = check_counts(check)
        if c.fatal and check.reporting:
            return TSR_FAULTY
        if found != TSR_PROVED and not check.reporting:
            return found
        if found != TSR_PROVED:
            verdict = TSR_BOUNDED
        if c.status or found != TSR_PROVED and c.budget.spent >= c.budget.limit:
            return TSR_BOUNDED
        if not counts_next(&check.counts, c, found == TSR_PROVED):
            return verdict


cdef void find_floors(const Program *program, int *floors) noexcept nogil:
    """No buffer is shallower than a batch, and one whose depth has a meaning keeps it."""
    cdef const Op *op
    cdef int i
    for i in range(program.buffer_count):
        floors[i] = program.buffers[i].pages if program.buffers[i].pinned else 1
    for i in range(program.op_count):
        op = &program.ops[i]
        if is_buffer_op(op.code):
            floors[op.buffer] = max(floors[op.buffer], op.pages)
        elif op.accumulate and op.target.buffer >= 0:
            floors[op.target.buffer] = max(floors[op.target.buffer],
                                           program.buffers[op.target.buffer].pages)


cdef bint fails_early(Check *check) noexcept nogil:
    cdef Checker *c = &check.c
    cdef uint64_t limit = c.budget.limit
    c.budget.limit = min(limit, c.budget.spent + GLANCE)
    cdef int verdict = run_plainly(check)
    c.budget.limit = limit
    return verdict == TSR_FAULTY


cdef bint guess_depths(Check *check, const int *floors) noexcept nogil:
    """For a long program: the start of a run rules depths out, and one proof serves the rest."""
    cdef Checker *c = &check.c
    cdef const Buffer *buffers = c.program.buffers
    cdef int i
    for i in range(c.program.buffer_count):
        c.depths[i] = buffers[i].pages
    counts_greatest(c)
    for i in range(c.program.buffer_count):
        c.depths[i] = min(floors[i], buffers[i].pages)
        while c.depths[i] < buffers[i].pages and fails_early(check):
            c.depths[i] += 1
    return check_trips(check) == TSR_PROVED


cdef void find_depths(Check *check, const int *floors) noexcept nogil:
    """Lowers each buffer in turn, and keeps the program proved with all of them together."""
    cdef Checker *c = &check.c
    cdef const Buffer *buffers = c.program.buffers
    cdef int count = c.program.buffer_count, verdict, i
    cdef bint lowered = False
    for i in range(count):
        c.depths[i] = min(floors[i], buffers[i].pages)
        lowered |= c.depths[i] < buffers[i].pages
    if (not lowered or check_trips(check) == TSR_PROVED
            or check.longest > LONG_RUN and guess_depths(check, floors)):
        memcpy(check.least, c.depths, count * sizeof(int))
        return
    for i in range(count):
        c.depths[i] = buffers[i].pages
    for i in range(count):
        c.depths[i], verdict = min(floors[i], buffers[i].pages), TSR_FAULTY
        while c.depths[i] < buffers[i].pages and verdict == TSR_FAULTY:
            verdict = check_trips(check)
            if verdict == TSR_FAULTY:
                c.depths[i] += 1
        if verdict == TSR_BOUNDED:
            c.depths[i] = buffers[i].pages
        else:
            check.least[i] = c.depths[i]


cdef bint fits_memory(const Checker *c) noexcept nogil:
    cdef const Program *program = c.program
    cdef const Buffer *buffer
    cdef int64_t sizes[MAX_SITES]
    cdef int i
    memset(sizes, 0, sizeof(sizes))
    for i in range(program.ring_count):
        buffer = &program.buffers[program.rings[i].buffer]
        sizes[program.rings[i].site] += (
            <int64_t>c.depths[program.rings[i].buffer] * buffer.page_tiles
            * program.tile * program.tile * <int64_t>tsr_dtype_size(buffer.dtype))
        if sizes[program.rings[i].site] > program.target.memory:
            return False
    return True


cdef void find_repair(Check *check, const int *floors) noexcept nogil:
    cdef Checker *c = &check.c
    cdef tsr_choreo_finding *finding = <tsr_choreo_finding *>c.result.shown.findings
    cdef const Buffer *buffer
    cdef int i, first, extra
    for i in range(c.program.buffer_count):
        if not check.suspects[i] or c.program.buffers[i].pinned:
            continue
        buffer = &c.program.buffers[i]
        first = min(max(floors[i], buffer.pages + 1), c.program.target.memory + 1)
        for extra in range(first + 32):
            c.depths[i] = first + extra
            if c.status or c.budget.spent >= c.budget.limit or not fits_memory(c):
                break
            if check_trips(check) == TSR_PROVED:
                check.least[i] = c.depths[i]
                snprintf(finding.repair, sizeof(finding.repair), 'give "%.100s" %d pages',
                         buffer.name, c.depths[i])
                return
        c.depths[i] = buffer.pages


cdef void write_scope(const Check *check, char *scope, int verdict) noexcept nogil:
    cdef const Checker *c = &check.c
    cdef const tsr_choreo_result *result = &c.result.shown
    cdef const char *other = <const char *>"other " if result.finding_count else <const char *>""
    cdef Text trips, steady
    trips.text[0] = steady.text[0] = 0
    if verdict == TSR_FAULTY:
        if c.program.trip_count:
            snprintf(scope, SCOPE_BYTES, 'with element %jd of "%.200s" at %jd',
                     c.program.trips[0].element,
                     c.program.tensors[c.program.trips[0].tensor].info.name, c.trips[0])
        return
    if c.program.trip_count:
        snprintf(trips.text, sizeof(trips.text), "; trip counts proved: %.30s",
                 with_commas(check.counts.proved).text)
    if check.dropped:
        snprintf(steady.text, sizeof(steady.text),
                 "; a steady state of %.30s operations stood for %.30s",
                 with_commas(check.kept).text, with_commas(check.kept + check.dropped).text)
    if check.counts.skipped:
        snprintf(steady.text + strlen(steady.text), sizeof(steady.text) - strlen(steady.text),
                 ", and for %.30s further counts", with_commas(check.counts.skipped).text)
    if verdict == TSR_PROVED:
        snprintf(scope, SCOPE_BYTES, "%s interleaving of %d engines and %.30s steps%.60s%s",
                 <const char *>"no other fault in any" if other[0] else <const char *>"every",
                 c.program.script_count, with_commas(result.steps).text, trips.text, steady.text)
    else:
        snprintf(scope, SCOPE_BYTES,
                 "no %sfault in %.30s steps of dry runs and %.30s searched states%.60s; "
                 "but %s%s%.200s", other, with_commas(result.steps).text,
                 with_commas(check.states).text, trips.text, c.doubt,
                 <const char *>": " if c.doubted else <const char *>"",
                 c.doubted or <const char *>"")


cdef void *take(Checker *c, uint64_t count, uint64_t size) noexcept nogil:
    cdef void *room = arena_take(&c.result.arena, count, size)
    if not room:
        c.status = out_of_memory(&c.error)
    return room


cdef void show_buffers(const Check *check, tsr_choreo_buffer *shown) noexcept nogil:
    cdef const Program *program = check.c.program
    cdef const Placed *ring
    cdef int i, width = program.target.width
    for i in range(program.ring_count):
        ring = &program.rings[i]
        shown[i] = tsr_choreo_buffer(program.buffers[ring.buffer].name, 1, 0, ring.site % width,
                                     ring.site // width, program.buffers[ring.buffer].pages,
                                     check.least[ring.buffer])


cdef int run_check(Check *check) noexcept nogil:
    cdef Checker *c = &check.c
    cdef const Program *p = c.program
    cdef tsr_choreo_result *result = &c.result.shown
    cdef char *scope = <char *>take(c, SCOPE_BYTES, 1)
    cdef int *floors = <int *>take(c, p.buffer_count, sizeof(int))
    cdef int i
    c.trips = <int64_t *>take(c, p.trip_count, sizeof(int64_t))
    c.depths = <int *>take(c, p.buffer_count, sizeof(int))
    check.least = <int *>take(c, p.buffer_count, sizeof(int))
    check.suspects = <char *>take(c, p.buffer_count, 1)
    result.findings = <tsr_choreo_finding *>take(c, MAX_FINDINGS + MAX_TOLERATED,
                                                 sizeof(tsr_choreo_finding))
    result.notes = <tsr_choreo_finding *>take(c, p.semaphore_count, sizeof(tsr_choreo_finding))
    result.buffers = <tsr_choreo_buffer *>take(c, p.ring_count, sizeof(tsr_choreo_buffer))
    counts_open(&check.counts, c)
    if c.status:
        return c.status
    for i in range(p.buffer_count):
        c.depths[i] = p.buffers[i].pages
    check.reporting = True
    cdef int verdict = check_trips(check)
    if c.status:
        return c.status
    if verdict == TSR_PROVED and c.unlisted:
        verdict, c.doubt = TSR_BOUNDED, "there are more findings than a report holds"
    write_scope(check, scope, verdict)
    check.reporting = False
    c.budget.limit = min(c.budget.limit, c.budget.spent + max(4 * c.budget.spent,
                                                              <uint64_t>DEPTH_WORK))
    find_floors(p, floors)
    if verdict == TSR_PROVED:
        find_depths(check, floors)
    elif verdict == TSR_FAULTY:
        find_repair(check, floors)
    show_buffers(check, <tsr_choreo_buffer *>result.buffers)
    result.engines, result.engine_count = <tsr_choreo_engine *>p.info.engines, p.script_count
    result.buffer_count, result.complete = p.ring_count, verdict != TSR_BOUNDED
    result.scope, result.kernel, c.result.exhaustive = scope, "", verdict == TSR_PROVED
    return c.status


cdef public int tsr_choreo_check(
    const tsr_choreo *program, const tsr_choreo_check_options *given, tsr_choreo_result **result,
    tsr_error *error,
) noexcept nogil:
    cdef Check check
    cdef Checker *c = &check.c
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the result is NULL")
    result[0] = NULL
    memset(&check, 0, sizeof(check))
    c.program = <const Program *>program
    cdef int status = read_options(&c.options, sizeof(c.options), given, error)
    if not status and c.options.method not in (
        TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_REDUCED, TSR_EXPLORE_UNREDUCED
    ):
        return fail(error, TSR_INVALID_ARGUMENT, "a check has no method %d", c.options.method)
    status = status or choreo_open_result(&c.result, c.program, c.options.allocator, error)
    if status:
        return status
    c.options.max_memory = c.options.max_memory or TSR_EXPLORE_DEFAULT_MEMORY
    c.budget.limit = c.options.budget or TSR_EXPLORE_DEFAULT_BUDGET
    c.budget.cancel = c.options.cancel
    cdef FloatMode found = float_mode_enter()
    status = run_check(&check)
    float_mode_leave(found)
    if status:
        arena_release(&c.result.arena)
        return fail(error, c.status, "%s", c.error.message)
    result[0] = &c.result.shown
    return TSR_OK
