from libc.stdint cimport int32_t, int64_t

from tessera._engine.base.abi cimport TSR_INVALID_ARGUMENT, TSR_LIMIT_EXCEEDED, TSR_OK, tsr_error
from tessera._engine.base.status cimport fail
from tessera._engine.explore.abi cimport (
    TSR_EXPLORE_MAX_ENGINES, TSR_EXPLORE_MAX_OPS, TSR_EXPLORE_MAX_VALUE, TSR_MACHINE_MALFORMED,
    TSR_OP_ADD, TSR_OP_ARRIVE, TSR_OP_EXPECT, TSR_OP_LOAD, TSR_OP_MARK, TSR_OP_SET, TSR_OP_STORE,
    TSR_OP_WAIT, TSR_OP_WAIT_PARITY, tsr_machine, tsr_op,
)
from tessera._engine.explore.state cimport is_access, is_on_barrier, is_on_counter, is_wait


cdef inline bint is_modest(int64_t value) noexcept nogil:
    """Sums of such values over all operations stay below 2**59."""
    return -TSR_EXPLORE_MAX_VALUE <= value <= TSR_EXPLORE_MAX_VALUE


cdef bint follows_its_load(const tsr_machine *machine, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &machine.ops[index]
    if not 0 <= op.value < index or machine.ops[op.value].kind != TSR_OP_LOAD:
        return False
    cdef int32_t thread = machine.ops[op.value].thread
    return thread == op.thread or (op.after >= op.value and machine.ops[op.after].thread == thread)


cdef const char *barrier_flaw(const tsr_machine *machine, const tsr_op *op) noexcept nogil:
    if not 0 <= op.object < machine.barrier_count:
        return "names no barrier"
    if op.value < 0 or not is_modest(op.value):
        return "has a value out of range"
    if op.kind == TSR_OP_WAIT_PARITY and op.value > 1:
        return "has a parity other than 0 or 1"
    if op.kind == TSR_OP_ARRIVE and not (is_modest(op.extra) and (op.value or op.extra)):
        return "needs arrivals, or bytes in range"
    return NULL


cdef const char *op_flaw(const tsr_machine *machine, int32_t index) noexcept nogil:
    cdef const tsr_op *op = &machine.ops[index]
    if not (op.kind == TSR_OP_MARK or is_access(op) or is_on_counter(op) or is_on_barrier(op)):
        return "is of no known kind"
    if not 0 <= op.thread < machine.thread_count:
        return "names no thread"
    if not -1 <= op.after < index:
        return "must come after an earlier operation, or after -1"
    if is_wait(op) and op.thread >= machine.engine_count:
        return "waits in a flow; only an engine may wait"
    if op.kind == TSR_OP_MARK:
        return NULL
    if is_access(op):
        if op.object < 0 or not 0 <= op.value <= <int64_t>machine.cell_count - op.object:
            return "is outside the cells"
        return NULL
    if is_on_barrier(op):
        return barrier_flaw(machine, op)
    if not 0 <= op.object < machine.counter_count:
        return "names no counter"
    if (op.kind == TSR_OP_ADD or op.kind == TSR_OP_SET) and not is_modest(op.value):
        return "has a value out of range"
    if (op.kind == TSR_OP_WAIT or op.kind == TSR_OP_EXPECT) and op.value > op.extra:
        return "has an empty window"
    if op.kind == TSR_OP_STORE and not follows_its_load(machine, index):
        return "does not follow the LOAD that it names"
    return NULL


cdef int validate_counts(const tsr_machine *m, tsr_error *error) noexcept nogil:
    if min(m.op_count, m.counter_count, m.barrier_count, m.cell_count, m.engine_count) < 0:
        return fail(error, TSR_MACHINE_MALFORMED, "the machine has a negative count")
    if m.thread_count < m.engine_count:
        return fail(error, TSR_MACHINE_MALFORMED, "the machine has more engines than threads")
    cdef int most = max(m.op_count, m.counter_count, m.barrier_count, m.cell_count, m.thread_count)
    if m.engine_count > TSR_EXPLORE_MAX_ENGINES or most > TSR_EXPLORE_MAX_OPS:
        return fail(error, TSR_LIMIT_EXCEEDED,
                    "a machine may have %d engines, and %d of anything else",
                    TSR_EXPLORE_MAX_ENGINES, TSR_EXPLORE_MAX_OPS)
    if ((m.op_count and not m.ops) or (m.counter_count and not m.counters)
            or (m.barrier_count and not m.barriers)):
        return fail(error, TSR_INVALID_ARGUMENT, "an array of the machine is NULL")
    return TSR_OK


cdef int validate_machine(const tsr_machine *machine, tsr_error *error) noexcept nogil:
    if not machine:
        return fail(error, TSR_INVALID_ARGUMENT, "the machine is NULL")
    cdef int status = validate_counts(machine, error)
    cdef int32_t i
    cdef const char *flaw
    if status:
        return status
    for i in range(machine.counter_count):
        if not is_modest(machine.counters[i]):
            return fail(error, TSR_MACHINE_MALFORMED, "counter %d starts out of range", i)
    for i in range(machine.barrier_count):
        if not 1 <= machine.barriers[i] <= TSR_EXPLORE_MAX_VALUE:
            return fail(error, TSR_MACHINE_MALFORMED, "barrier %d has a count out of range", i)
    for i in range(machine.op_count):
        flaw = op_flaw(machine, i)
        if flaw:
            return fail(error, TSR_MACHINE_MALFORMED, "operation %d %s", i, flaw)
    return TSR_OK
