# The ABI of loading and running.
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memset, strcmp, strrchr

from derived.choreo_codes cimport SCHEDULER_COUNT
from derived.choreo_faults cimport TSR_SCHEDULERS_DISAGREE, is_fault
from derived.choreo_tables cimport choreo_schedulers
from tessera._engine.base.abi cimport (
    TSR_INPUT_COUNT, TSR_INVALID_ARGUMENT, TSR_OK, tsr_allocator, tsr_buffer, tsr_dtype_size,
    tsr_error,
)
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport read_options
from tessera._engine.base.container cimport Container, open_container
from tessera._engine.base.float_mode cimport FloatMode, float_mode_enter, float_mode_leave
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport (
    TSR_ALL_SCHEDULERS, TSR_ROUND_ROBIN, tsr_choreo, tsr_choreo_finding, tsr_choreo_info,
    tsr_choreo_options, tsr_choreo_place, tsr_choreo_result, tsr_choreo_run_options,
    tsr_choreo_signal,
)
from tessera._engine.choreo.decode cimport choreo_decode, choreo_locate
from tessera._engine.choreo.machine cimport Machine, choreo_start
from tessera._engine.choreo.program cimport Program
from tessera._engine.choreo.schedulers cimport choreo_execute


cdef struct Attempt:
    const tsr_choreo_finding *finding  # the one fault to stop at, or NULL for any
    bint strict
    bint went_past  # another fault
    bint drifted


cdef public int tsr_choreo_load(
    const void *file, size_t size, const tsr_choreo_options *given, tsr_choreo **result,
    tsr_error *error,
) noexcept nogil:
    cdef tsr_choreo_options options
    cdef tsr_choreo_place place
    cdef Container container
    cdef Arena arena
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the program is NULL")
    result[0] = NULL
    cdef int status = read_options(&options, sizeof(options), given, error)
    if not options.place:
        options.place = &place
    memset(options.place, 0, sizeof(place))
    options.place.x = options.place.y = -1
    status = (status or arena_open(&arena, options.allocator, error)
              or open_container(&container, file, size, options.digest, 1, NULL, error))
    if status:
        return status
    cdef Program *program = <Program *>arena_take(&arena, 1, sizeof(Program))
    if not program:
        return out_of_memory(error)
    program.arena = arena
    cdef FloatMode found = float_mode_enter()
    status = choreo_decode(program, &container, options.place, error)
    float_mode_leave(found)
    if status:
        arena_release(&program.arena)
    else:
        result[0] = <tsr_choreo *>program
    return status


cdef public void tsr_choreo_free(tsr_choreo *program) noexcept nogil:
    if program:
        arena_release(&(<Program *>program).arena)


cdef public const tsr_choreo_info *tsr_choreo_describe(const tsr_choreo *program) noexcept nogil:
    return &(<Program *>program).info


cdef int choreo_open_result(
    OwnedResult **result, const Program *program, const tsr_allocator *allocator, tsr_error *error
) noexcept nogil:
    cdef Arena arena
    if not program:
        return fail(error, TSR_INVALID_ARGUMENT, "the program is NULL")
    if not allocator:
        allocator = &program.arena.allocator
    cdef int status = arena_open(&arena, allocator, error)
    if status:
        return status
    result[0] = <OwnedResult *>arena_take(&arena, 1, sizeof(OwnedResult))
    if not result[0]:
        return out_of_memory(error)
    result[0].arena = arena
    return TSR_OK


cdef public void tsr_choreo_result_free(tsr_choreo_result *result) noexcept nogil:
    if result:
        arena_release(&(<OwnedResult *>result).arena)


cdef public const tsr_choreo_signal *tsr_choreo_signals(
    const tsr_choreo_result *result, size_t *count
) noexcept nogil:
    count[0] = (<const OwnedResult *>result).signals.count
    return (<const OwnedResult *>result).signals.items


cdef public int tsr_choreo_exhaustive(const tsr_choreo_result *result) noexcept nogil:
    return (<const OwnedResult *>result).exhaustive


cdef const char *path_of(const tsr_choreo_place *place) noexcept nogil:
    cdef const char *space = strrchr(place.source, c' ')
    return space + 1 if space else place.source


cdef bint is_beside_the_point(Machine *m) noexcept nogil:
    """A replay goes on past other faults, as the check that found its finding did."""
    cdef Attempt *replay = <Attempt *>m.tolerance
    cdef bint other = (m.error.code != replay.finding.error.code
                       or strcmp(path_of(&m.finding.place), path_of(&replay.finding.place)) != 0)
    replay.went_past |= other
    return other


cdef int run_once(
    OwnedResult *result, const Program *program, const tsr_buffer *inputs,
    const tsr_choreo_run_options *options, uint64_t *spent, tsr_error *error,
) noexcept nogil:
    """Two cases need a second attempt.

    A replay that goes past a fault and misses its finding runs again, to stop at that fault. A
    plain run of format 1 lands each multicast at its receiver's pointer; if that is not the
    sender's and the run faults, it runs again by the hardware's rules, which a check may prove.
    """
    cdef Attempt first = Attempt(NULL, False, False, False), second = first
    cdef tsr_error failure
    if options.replay != NULL and options.replay.error.code:
        first.finding = options.replay
    cdef int status = run_towards(result, program, inputs, options, spent, &failure, &first)
    second.strict = is_fault(status) and first.drifted
    if second.strict or (first.went_past and not status):
        memset(&result.shown, 0, sizeof(result.shown))
        status = run_towards(result, program, inputs, options, spent, &failure, &second)
    if status and error:
        error[0] = failure
    return status


cdef int run_towards(
    OwnedResult *result, const Program *program, const tsr_buffer *inputs,
    const tsr_choreo_run_options *options, uint64_t *spent, tsr_error *error, Attempt *attempt,
) noexcept nogil:
    cdef tsr_choreo_finding *finding = <tsr_choreo_finding *>arena_take(
        &result.arena, 1, sizeof(tsr_choreo_finding))
    cdef const tsr_choreo_finding *replay = options.replay
    cdef Machine m
    if not finding:
        return out_of_memory(error)
    memset(&m, 0, sizeof(m))
    m.result, m.budget.spent = &result.shown, spent[0]
    m.signals, result.signals.count = &result.signals, 0
    m.strict = attempt.strict
    if attempt.finding:
        m.tolerates, m.tolerance = is_beside_the_point, attempt
    cdef int status = (
        choreo_start(&m, program, &result.arena, inputs, replay.trips if replay else NULL, options,
                     finding)
        or choreo_execute(&m, replay.trace if replay else NULL, replay.trace_count if replay else 0)
    )
    spent[0], attempt.drifted = m.budget.spent, m.drifted and not m.strict
    result.shown.findings, result.shown.finding_count = finding, 1 if status else 0
    if status:
        error[0] = finding.error
    if not status and not m.dry:
        result.shown.tensors = m.tensors
    return status


cdef int compare(
    OwnedResult *first, const OwnedResult *other, const Program *program, int scheduler,
    tsr_error *error,
) noexcept nogil:
    cdef tsr_choreo_finding *finding = <tsr_choreo_finding *>first.shown.findings
    cdef const tsr_buffer *ours
    cdef const char *theirs
    cdef size_t at = 0
    cdef int i
    if not first.shown.tensors:
        return TSR_OK
    for i in range(program.tensor_count):
        ours, theirs = &first.shown.tensors[i], <const char *>other.shown.tensors[i].data
        if memcmp(ours.data, theirs, ours.bytes) == 0:
            continue
        while (<const char *>ours.data)[at] == theirs[at]:
            at += 1
        fail(&finding.error, TSR_SCHEDULERS_DISAGREE, 'element %zu of "%.200s" differs between the '
             "schedulers round_robin and %s", at // tsr_dtype_size(ours.dtype),
             program.tensors[i].info.name, choreo_schedulers.rows[scheduler].name)
        choreo_locate(program, &finding.place, program.tensors[i].source, "", -1, &finding.error)
        first.shown.finding_count, first.shown.tensors = 1, NULL
        return fail(error, TSR_SCHEDULERS_DISAGREE, "%s", finding.error.message)
    return TSR_OK


cdef int run_all(
    OwnedResult **result, const Program *program, const tsr_buffer *inputs,
    tsr_choreo_run_options options, tsr_error *error,
) noexcept nogil:
    """Leaves the first run's result, unless a later one fails."""
    cdef OwnedResult *other = NULL
    cdef uint64_t spent = 0
    cdef int scheduler
    options.scheduler = TSR_ROUND_ROBIN
    cdef int status = run_once(result[0], program, inputs, &options, &spent, error)
    for scheduler in range(SCHEDULER_COUNT):
        if status or scheduler == TSR_ROUND_ROBIN:
            continue
        options.scheduler = scheduler
        status = choreo_open_result(&other, program, options.allocator, error)
        if status:
            break
        status = run_once(other, program, inputs, &options, &spent, error)
        if status:
            result[0], other = other, result[0]
        else:
            status = compare(result[0], other, program, options.scheduler, error)
        arena_release(&other.arena)
    return status


cdef int check_arguments(
    const Program *program, const tsr_buffer *inputs, size_t count,
    const tsr_choreo_run_options *options, tsr_error *error,
) noexcept nogil:
    cdef const tsr_choreo_finding *replay = options.replay
    if count and (count != program.info.tensor_count or not inputs):
        return fail(error, TSR_INPUT_COUNT, "pass no inputs, or one for each of the %d tensors",
                    program.tensor_count)
    if options.scheduler != TSR_ALL_SCHEDULERS and not 0 <= options.scheduler < SCHEDULER_COUNT:
        return fail(error, TSR_INVALID_ARGUMENT, "there is no scheduler %d", options.scheduler)
    if replay != NULL and (replay.trips != NULL and replay.trip_count != <size_t>program.trip_count
                           or replay.trace_count != 0 and replay.trace == NULL):
        return fail(error, TSR_INVALID_ARGUMENT, "the trace to replay is another program's")
    return TSR_OK


cdef public int tsr_choreo_run(
    const tsr_choreo *handle, const tsr_buffer *inputs, size_t input_count,
    const tsr_choreo_run_options *given, tsr_choreo_result **shown, tsr_error *error,
) noexcept nogil:
    cdef const Program *program = <const Program *>handle
    cdef tsr_choreo_run_options options
    cdef OwnedResult *result = NULL
    cdef uint64_t spent = 0
    if not shown:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the result is NULL")
    shown[0] = NULL
    cdef int status = (read_options(&options, sizeof(options), given, error)
                       or choreo_open_result(&result, program, options.allocator, error)
                       or check_arguments(program, inputs, input_count, &options, error))
    if input_count == 0:
        inputs = NULL
    cdef FloatMode found = float_mode_enter()
    if not status and options.scheduler == TSR_ALL_SCHEDULERS:
        status = run_all(&result, program, inputs, options, error)
    elif not status:
        status = run_once(result, program, inputs, &options, &spent, error)
    float_mode_leave(found)
    if not status or is_fault(status):
        shown[0] = &result.shown
    elif result:
        arena_release(&result.arena)
    return status
