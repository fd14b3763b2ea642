from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from tessera._engine.base.arena cimport arena_open, arena_release
from tessera._engine.explore.abi cimport TSR_OP_READ, tsr_op
from tessera._engine.explore.barriers cimport prove_barrier_step, prove_open_phases
from tessera._engine.explore.clocks cimport clocks_before, clocks_link, clocks_open, clocks_stamp
from tessera._engine.explore.counters cimport prove_counter_step
from tessera._engine.explore.ledger cimport ClockProof, ledgers_open, proof_doubt
from tessera._engine.explore.runs cimport run_against, run_freely, run_in_order
from tessera._engine.explore.state cimport (
    NONE, Explorer, charge, explorer_take, is_access, is_on_barrier, is_on_counter,
)


cdef enum:
    MAX_PASSES = 16

cdef struct CellHistory:
    int32_t writer
    int32_t readers  # since that write


cdef void prove_access(ClockProof *p, CellHistory *cell, int32_t op) noexcept nogil:
    cdef int32_t link = cell.readers
    if cell.writer != NONE and not clocks_before(&p.clocks, cell.writer, op):
        proof_doubt(p, cell.writer, op)
    if p.x.ops[op].kind == TSR_OP_READ:
        if link != NONE and clocks_before(&p.clocks, p.clocks.links[link].op, op):
            p.clocks.links[link].op = op
        else:
            cell.readers = clocks_link(&p.clocks, op, link)
        return
    while link != NONE:
        if not clocks_before(&p.clocks, p.clocks.links[link].op, op):
            proof_doubt(p, p.clocks.links[link].op, op)
        link = p.clocks.links[link].next
    cell.writer, cell.readers = op, NONE


cdef void make_pass(ClockProof *p) noexcept nogil:
    cdef Explorer *x = p.x
    cdef CellHistory *cells = <CellHistory *>explorer_take(
        x, &p.clocks.arena, x.machine.cell_count, sizeof(CellHistory))
    cdef const tsr_op *op
    cdef int32_t index
    cdef int64_t cell
    p.weakened, p.doubt_count = False, 0
    if clocks_open(&p.clocks, x) or ledgers_open(p):
        return
    memset(cells, NONE, x.machine.cell_count * sizeof(CellHistory))
    for index in x.order[:x.length]:
        op = &x.ops[index]
        if not charge(x, 1 + op.value if is_access(op) else 1):
            return
        clocks_stamp(&p.clocks, index)
        if is_access(op):
            for cell in range(op.object, op.object + op.value):
                prove_access(p, &cells[cell], index)
        elif is_on_barrier(op):
            prove_barrier_step(p, index)
        elif is_on_counter(op):
            prove_counter_step(p, index)
    prove_open_phases(p)


cdef bint prove_by_clocks(Explorer *x) noexcept nogil:
    cdef ClockProof proof
    cdef int32_t i, _
    memset(&proof, 0, sizeof(proof))
    run_freely(x)
    proof.x = x
    proof.caps = <int32_t **>explorer_take(x, &x.scratch, x.op_count, sizeof(int32_t *))
    cdef uint64_t memory = x.memory
    for _ in range(MAX_PASSES):
        arena_open(&proof.clocks.arena, &x.scratch.allocator, NULL)
        make_pass(&proof)
        arena_release(&proof.clocks.arena)
        x.memory = memory
        if x.status or not proof.weakened:
            break
    for i in range(proof.doubt_count):
        if not x.status and x.result.finding_count < x.max_findings:
            run_against(x, proof.doubts[i].first, proof.doubts[i].second)
    return not (x.status or x.result.finding_count or proof.weakened or proof.doubt_count)


cdef bint prove_folded(Explorer *x) noexcept nogil:
    cdef ClockProof proof
    memset(&proof, 0, sizeof(proof))
    run_in_order(x)
    proof.x = x
    proof.caps = <int32_t **>explorer_take(x, &x.scratch, x.op_count, sizeof(int32_t *))
    if x.status or x.result.finding_count or x.length < x.op_count:
        return False
    arena_open(&proof.clocks.arena, &x.scratch.allocator, NULL)
    make_pass(&proof)
    arena_release(&proof.clocks.arena)
    return not (x.status or proof.weakened or proof.doubt_count)
