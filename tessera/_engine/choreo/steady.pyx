# A loop goes through a tensor's tiles, so its turns are equal only if the tiles are not told apart.
# They are *pooled*: a write adds to one counter for the whole tensor, a second write to a tile sets
# that counter, and a read expects all the writes so far. That asks for more order than the tiles
# do, and never for less.
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from derived.choreo_codes cimport moves_pages, works_at_back
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.arena cimport out_of_memory
from tessera._engine.choreo.abi cimport TSR_ROUND_ROBIN
from tessera._engine.choreo.machine cimport Engine, Machine, Ring, choreo_take, ring_of
from tessera._engine.choreo.schedulers cimport choreo_execute
from tessera._engine.choreo.translate cimport Translation, choreo_translate
from tessera._engine.choreo.witness cimport (
    Checker, Trial, choreo_close_trial, choreo_explore, choreo_open_trial,
)
from tessera._engine.explore.abi cimport (
    TSR_BOUNDED, TSR_FAULTY, TSR_MACHINE_MALFORMED, TSR_OP_ADD, TSR_OP_EXPECT,
    TSR_OP_MARK, TSR_OP_READ, TSR_OP_SET, TSR_PROVED, tsr_exploration, tsr_machine, tsr_op,
)
from tessera._engine.explore.batches cimport DECLINED, NO_MEMORY, Folding
from tessera._engine.explore.folding cimport (
    Fingerprint, folding_add, folding_close, folding_fingerprint, folding_finish, folding_open,
)
from tessera._engine.explore.state cimport is_access, is_on_counter


cdef enum:  # in operations; the longer is for waits that lag by more than a short period
    SHORT_PERIOD = 32
    LONG_PERIOD = 2048

cdef struct Steady:
    Translation translation  # first, as the machine's context
    void (*translate)(Machine *m, Engine *engine, const Op *op) noexcept nogil
    Folding folding
    int32_t cells, counters  # the first of each that belongs to a tensor
    char *written  # for those cells
    int64_t *versions  # the values of those counters
    int64_t *pools  # the writes of each tensor's cells, and then of its counters


cdef bint pool(Steady *s, tsr_op *op, int tensor, bint of_cells, int kind) noexcept nogil:
    """Makes `op` this kind of operation on the pool. False if it is not all within the tensor."""
    cdef const Translation *t = &s.translation
    cdef int last = t.m.program.tensor_count - 1, number = 2 * tensor + (0 if of_cells else 1)
    if not 0 <= tensor <= last:
        return False
    if of_cells:
        if op.object < t.tensors[tensor].cell or (
            tensor < last and op.object + op.value > t.tensors[tensor + 1].cell
        ):
            return False
    elif op.object < t.tensors[tensor].counter or (
        tensor < last and op.object >= t.tensors[tensor + 1].counter
    ):
        return False
    if kind != TSR_OP_EXPECT:
        s.pools[number] += 1
    op.kind, op.object = kind, s.counters + number
    op.value = 1 if kind == TSR_OP_ADD else s.pools[number]
    op.extra = op.value if kind == TSR_OP_EXPECT else 0
    return True


cdef bint pool_access(Steady *s, tsr_op *op, int tensor) noexcept nogil:
    cdef char *written = s.written + (op.object - s.cells)
    cdef int kind = TSR_OP_EXPECT if op.kind == TSR_OP_READ else TSR_OP_ADD
    cdef int64_t i
    for i in range(op.value):
        if op.kind != TSR_OP_READ:
            kind, written[i] = TSR_OP_SET if written[i] else kind, True
        elif op.extra and not written[i]:
            return False
    return pool(s, op, tensor, True, kind)


cdef bint pool_version(Steady *s, tsr_op *op, const tsr_op *following, int tensor) noexcept nogil:
    """A state's tile has a counter of its writes, which each use expects and a write adds to."""
    cdef int64_t *version = &s.versions[op.object - s.counters]
    if op.kind == TSR_OP_ADD and op.value == 1:
        version[0] += 1
        return pool(s, op, tensor, False, TSR_OP_ADD if version[0] == 1 else TSR_OP_SET)
    if op.kind != TSR_OP_EXPECT or not op.value <= version[0] <= op.extra:
        return False
    if following and following.kind == TSR_OP_ADD and following.object == op.object and (
        following.thread == op.thread and version[0] == 0
    ):  # only a second write can come between, and that is ordered with the first
        op.kind, op.object = TSR_OP_MARK, 0
        return True
    return pool(s, op, tensor, False, TSR_OP_EXPECT)


cdef inline int64_t pointer_moved(
    const Machine *m, const Engine *engine, const Op *step
) noexcept nogil:
    """A ring that the host filled may go round with no access to show where it is."""
    if not moves_pages(step.code):
        return 0
    cdef const Ring *ring = ring_of(m, step.buffer, engine.site)
    return ring.back if works_at_back(step.code) else ring.front


cdef void fold_step(Machine *m, Engine *engine, const Op *step) noexcept nogil:
    cdef Steady *s = <Steady *>m.context
    s.translate(m, engine, step)
    cdef tsr_machine *machine = &s.translation.draft.machine
    cdef tsr_op *ops = <tsr_op *>machine.ops
    cdef int32_t count = machine.op_count - s.translation.draft.first, at
    cdef bint pooled = True
    if m.error.code or not count:
        return
    ops[0].tag += pointer_moved(m, engine, step) << 32
    for at in range(count):
        if is_access(&ops[at]) and ops[at].object + ops[at].value > s.cells:
            pooled &= ops[at].object >= s.cells and pool_access(s, &ops[at], step.tensor)
        elif is_on_counter(&ops[at]) and ops[at].object >= s.counters:
            pooled &= pool_version(s, &ops[at], &ops[at + 1] if at + 1 < count else NULL,
                                   step.tensor)
    if not pooled:
        s.folding.stopped = DECLINED
    folding_add(&s.folding, ops, count, machine.thread_count)
    s.translation.draft.first = machine.op_count
    if s.folding.stopped:
        m.observer = NULL


cdef int start_folding(Steady *s, Machine *m, int32_t least_period) noexcept nogil:
    cdef const Translation *t = &s.translation
    cdef tsr_machine shape = t.draft.machine
    cdef int pools = 2 * m.program.tensor_count
    s.cells = t.tensors[0].cell if pools else shape.cell_count
    s.counters = t.tensors[0].counter if pools else shape.counter_count
    s.written = <char *>choreo_take(m, shape.cell_count - s.cells, 1)
    s.versions = <int64_t *>choreo_take(m, shape.counter_count - s.counters, sizeof(int64_t))
    s.pools = <int64_t *>choreo_take(m, pools, sizeof(int64_t))
    cdef int64_t *counters = <int64_t *>choreo_take(m, s.counters + pools, sizeof(int64_t))
    if m.error.code:
        return m.error.code
    memcpy(counters, shape.counters, s.counters * sizeof(int64_t))
    memcpy(s.versions, shape.counters + s.counters,
           (shape.counter_count - s.counters) * sizeof(int64_t))
    shape.counters, shape.counter_count, shape.cell_count = counters, s.counters + pools, s.cells
    m.memory_left //= 2
    folding_open(&s.folding, &shape, least_period, &m.arena.allocator, m.memory_left)
    s.translate = m.observer
    m.observer = fold_step
    return TSR_OK


cdef int prove(Checker *c, Trial *trial, Folding *folding, int *verdict) noexcept nogil:
    cdef tsr_machine machine
    cdef tsr_exploration found
    folding_finish(folding, &machine)
    if folding.stopped:
        return out_of_memory(trial.m.error) if folding.stopped == NO_MEMORY else TSR_OK
    trial.m.memory_left += folding.memory_left
    cdef int status = choreo_explore(c, trial, &machine, folding.reach, 1, &found)
    if not status and found.verdict == TSR_PROVED:
        verdict[0] = TSR_PROVED
    return TSR_OK if status == TSR_MACHINE_MALFORMED else status


cdef int attempt(
    Checker *c, int32_t least_period, SteadyProof *proof, Fingerprint *fingerprint
) noexcept nogil:
    cdef Steady s
    cdef Trial trial
    cdef int verdict = TSR_BOUNDED
    memset(&s, 0, sizeof(s))
    memset(proof, 0, sizeof(SteadyProof))
    cdef int status = (choreo_open_trial(c, &trial, TSR_ROUND_ROBIN, 0, 0)
                       or choreo_translate(&s.translation, &trial.m)
                       or start_folding(&s, &trial.m, least_period)
                       or choreo_execute(&trial.m, NULL, 0)
                       or prove(c, &trial, &s.folding, &verdict))
    if not status:
        proof[0] = SteadyProof(trial.m.result.steps, s.folding.op_count, s.folding.dropped,
                               s.folding.shortest_period, trial.m.undecided)
    if verdict == TSR_PROVED and fingerprint:
        folding_fingerprint(&s.folding, c.budget.cancel, fingerprint)
    folding_close(&s.folding)
    return TSR_FAULTY if choreo_close_trial(c, &trial, status) else verdict


cdef int choreo_prove_steady(
    Checker *c, SteadyProof *proof, Fingerprint *fingerprint
) noexcept nogil:
    cdef int verdict = attempt(c, SHORT_PERIOD, proof, fingerprint)
    if (verdict == TSR_BOUNDED and proof.dropped > 16 * LONG_PERIOD
            and proof.shortest_period < LONG_PERIOD and not c.status):
        return attempt(c, LONG_PERIOD, proof, fingerprint)
    return verdict
