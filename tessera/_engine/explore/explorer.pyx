from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy, memset

from tessera._engine.base.abi cimport (
    TSR_BUDGET_EXHAUSTED, TSR_INVALID_ARGUMENT, TSR_LIMIT_EXCEEDED, TSR_OK, TSR_OUT_OF_MEMORY,
    tsr_error,
)
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport check_cancel, read_options
from tessera._engine.base.status cimport fail
from tessera._engine.explore.abi cimport (
    TSR_BOUNDED, TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_DEFAULT_BUDGET,
    TSR_EXPLORE_DEFAULT_FINDINGS, TSR_EXPLORE_DEFAULT_MEMORY, TSR_EXPLORE_MAX_OPS,
    TSR_EXPLORE_REDUCED, TSR_EXPLORE_REPLAY, TSR_EXPLORE_UNREDUCED, TSR_FAULTY, TSR_PROVED,
    tsr_exploration, tsr_explore_options, tsr_finding, tsr_machine, tsr_op,
)
from tessera._engine.explore.proof cimport prove_by_clocks, prove_folded
from tessera._engine.explore.runs cimport run_from_trace
from tessera._engine.explore.search cimport prove_by_search
from tessera._engine.explore.state cimport Explorer, explorer_take
from tessera._engine.explore.steps cimport explorer_prepare
from tessera._engine.explore.validate cimport validate_machine


cdef struct OwnedExploration:
    tsr_exploration exploration
    Arena arena


cdef void draft_open(MachineDraft *draft, Arena *arena, int32_t engine_count) noexcept nogil:
    draft.arena = arena
    draft.machine.engine_count = draft.machine.thread_count = engine_count


cdef void grow_draft(MachineDraft *draft) noexcept nogil:
    if draft.capacity == TSR_EXPLORE_MAX_OPS:
        draft.status = TSR_LIMIT_EXCEEDED
        return
    cdef int32_t capacity = max(256, 2 * draft.capacity)
    cdef tsr_op *ops = <tsr_op *>arena_take(draft.arena, capacity, sizeof(tsr_op))
    if not ops:
        draft.status = TSR_OUT_OF_MEMORY
        return
    if draft.capacity:
        memcpy(ops, draft.machine.ops, draft.capacity * sizeof(tsr_op))
    draft.machine.ops, draft.capacity = ops, capacity


cdef int32_t draft_add(
    MachineDraft *draft, int kind, int32_t thread, int32_t after, int32_t target, int64_t value,
    int64_t extra, int64_t tag
) noexcept nogil:
    if draft.machine.op_count == INT32_MAX:
        draft.status = TSR_LIMIT_EXCEEDED
    if not draft.status and draft.machine.op_count - draft.first == draft.capacity:
        grow_draft(draft)
    if draft.status:
        return -1
    cdef tsr_op *op = <tsr_op *>&draft.machine.ops[draft.machine.op_count - draft.first]
    op.kind, op.thread, op.after, op.object = kind, thread, after, target
    op.value, op.extra, op.tag = value, extra, tag
    draft.machine.op_count += 1
    return draft.machine.op_count - 1


cdef int validate_options(const tsr_explore_options *options, tsr_error *error) noexcept nogil:
    if options.method not in (TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS, TSR_EXPLORE_REDUCED,
                              TSR_EXPLORE_UNREDUCED, TSR_EXPLORE_REPLAY):
        return fail(error, TSR_INVALID_ARGUMENT, "there is no method %d", options.method)
    if options.max_findings < 0 or options.trace_length < 0:
        return fail(error, TSR_INVALID_ARGUMENT, "the options have a negative count")
    if options.trace_length and not options.trace:
        return fail(error, TSR_INVALID_ARGUMENT, "the trace is NULL")
    return check_cancel(options.cancel, error)


cdef bint decide(Explorer *x, const tsr_explore_options *options) noexcept nogil:
    """True if the machine is proved."""
    if x.reach:
        return prove_folded(x)
    if options.method == TSR_EXPLORE_REPLAY:
        run_from_trace(x, options.trace, options.trace_length)
        return False
    if options.method in (TSR_EXPLORE_AUTO, TSR_EXPLORE_CLOCKS):
        if prove_by_clocks(x):
            return True
        if x.status or x.result.finding_count or options.method == TSR_EXPLORE_CLOCKS:
            return False
        x.result.method = TSR_EXPLORE_REDUCED
    return prove_by_search(x, x.result.method == TSR_EXPLORE_REDUCED)


cdef int explore_machine(
    const tsr_machine *machine, const int32_t *reach, const tsr_explore_options *options,
    Arena *arena, tsr_exploration *result, tsr_error *error
) noexcept nogil:
    cdef Explorer x
    memset(&x, 0, sizeof(x))
    memset(result, 0, sizeof(tsr_exploration))
    result.verdict = TSR_BOUNDED
    result.method = TSR_EXPLORE_CLOCKS if options.method == TSR_EXPLORE_AUTO else options.method
    x.status = (validate_machine(machine, error) or validate_options(options, error)
                or arena_open(&x.scratch, &arena.allocator, error))
    if x.status:
        return x.status
    x.machine, x.result, x.kept, x.error, x.reach = machine, result, arena, error, reach
    x.budget.limit, x.budget.cancel = options.budget or TSR_EXPLORE_DEFAULT_BUDGET, options.cancel
    x.max_memory = options.max_memory or TSR_EXPLORE_DEFAULT_MEMORY
    x.max_findings = options.max_findings or TSR_EXPLORE_DEFAULT_FINDINGS
    x.findings = <tsr_finding *>explorer_take(&x, arena, x.max_findings, sizeof(tsr_finding))
    if not explorer_prepare(&x) and decide(&x, options):
        result.verdict = TSR_PROVED
    elif result.finding_count:
        result.verdict = TSR_FAULTY
    arena_release(&x.scratch)
    result.findings, result.steps = x.findings, x.budget.spent + x.unpaid
    return TSR_OK if x.status == TSR_BUDGET_EXHAUSTED else x.status


cdef public int tsr_explore(
    const tsr_machine *machine, const tsr_explore_options *given, tsr_exploration **result,
    tsr_error *error,
) noexcept nogil:
    cdef tsr_explore_options options
    cdef Arena arena
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the exploration is NULL")
    result[0] = NULL
    cdef int status = (read_options(&options, sizeof(options), given, error)
                       or arena_open(&arena, options.allocator, error))
    if status:
        return status
    cdef OwnedExploration *handle = <OwnedExploration *>arena_take(
        &arena, 1, sizeof(OwnedExploration))
    if not handle:
        return out_of_memory(error)
    status = explore_machine(machine, NULL, &options, &arena, &handle.exploration, error)
    if status:
        arena_release(&arena)
        return status
    handle.arena, result[0] = arena, &handle.exploration
    return TSR_OK


cdef public void tsr_exploration_free(tsr_exploration *exploration) noexcept nogil:
    if exploration:
        arena_release(&(<OwnedExploration *>exploration).arena)
