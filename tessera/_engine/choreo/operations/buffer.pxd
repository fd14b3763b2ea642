# The operations on a ring's two ends. To the checker a ring is its counters of pages.
from libc.stdint cimport INT64_MAX
from libc.stdio cimport snprintf

from derived.choreo_codes cimport computes, moves_pages, works_at_back
from derived.choreo_faults cimport TSR_BUFFER_OVERFLOW, TSR_POP_BEFORE_WAIT
from derived.choreo_op cimport Op
from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.status cimport Text, fail
from tessera._engine.choreo.machine cimport BLOCKED, Claim, Engine, Machine, Ring, ring_of
from tessera._engine.choreo.rings cimport choreo_own_pointer, choreo_pop, choreo_push
from tessera._engine.choreo.translate cimport (
    POPPED, PUSHED, RESERVED, RingMap, Translation, choreo_hold_end, choreo_own, ring_counter,
)
from tessera._engine.explore.abi cimport TSR_OP_ADD, TSR_OP_EXPECT, TSR_OP_WAIT


cdef inline void unroll_reservation(Translation *t, const Ring *ring) noexcept nogil:
    """A ring that other sites write also counts what is reserved in it."""
    cdef RingMap *known = &t.rings[ring.index]
    if known.received and known.reserved < ring.reserved_to:
        choreo_own(t, TSR_OP_ADD, ring_counter(t, ring, RESERVED),
                   ring.reserved_to - known.reserved, 0)
        known.reserved = ring.reserved_to


cdef inline void explain_pages(
    Machine *m, const Engine *waiter, const char *page, Text *out
) noexcept nogil:
    cdef const Op *op = waiter.op
    cdef const Ring *ring = ring_of(m, op.buffer, waiter.site)
    snprintf(out.text, sizeof(out.text), 'waits for %jd %s%s of "%.60s", which holds %jd of its %d',
             op.pages, page, <const char *>"" if op.pages == 1 else <const char *>"s",
             ring.buffer.name, ring.pushed - ring.popped, ring.pages)


cdef inline bint moves_same_ring(
    const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    return moves_pages(op.code) and other.site == waiter.site and op.buffer == waiter.op.buffer


cdef inline int count_pages(
    Machine *m, const Engine *engine, const Ring *ring, bint back
) noexcept nogil:
    """A compute engine counts from its own copy of the pages pushed, or popped."""
    if m.strict and computes(engine.script.kind):
        return choreo_own_pointer(m, engine, ring, back)
    return TSR_OK


cdef inline int perform_reserve(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef Ring *ring = ring_of(m, op.buffer, engine.site)
    if ring.pushed - ring.popped + op.pages > ring.pages:
        return BLOCKED
    cdef Claim *claim = &engine.claims[ring.local]
    claim.reserved_to = max(claim.reserved_to, ring.pushed + op.pages)
    ring.reserved_to = max(ring.reserved_to, claim.reserved_to)
    return count_pages(m, engine, ring, True)


cdef inline void need_room(
    Translation *t, const Engine *engine, const Op *op, int kind
) noexcept nogil:
    cdef const Ring *ring = ring_of(t.m, op.buffer, engine.site)
    choreo_hold_end(t, ring, True, 0)
    choreo_own(t, kind, ring_counter(t, ring, POPPED),
               max(ring.pushed + op.pages - ring.pages, 0), INT64_MAX)
    unroll_reservation(t, ring)


cdef inline void translate_reserve(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    need_room(t, engine, op, TSR_OP_WAIT)


cdef inline void explain_reserve(Machine *m, const Engine *waiter, Text *out) noexcept nogil:
    explain_pages(m, waiter, "free page", out)


cdef inline bint could_end_reserve(
    Machine *m, const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    return moves_same_ring(waiter, other, op) and not works_at_back(op.code)


cdef inline int perform_push(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_push(m, engine, op)


cdef inline void translate_push(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef const Ring *ring = ring_of(t.m, op.buffer, engine.site)
    choreo_hold_end(t, ring, True, op.pages)
    choreo_own(t, TSR_OP_ADD, ring_counter(t, ring, PUSHED), op.pages, 0)


cdef inline int perform_wait(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef const Ring *ring = ring_of(m, op.buffer, engine.site)
    if ring.pushed - ring.popped < op.pages:
        return BLOCKED
    cdef Claim *claim = &engine.claims[ring.local]
    claim.waited_to, claim.front = max(claim.waited_to, ring.popped + op.pages), ring.popped
    return count_pages(m, engine, ring, False)


cdef inline void need_pages(
    Translation *t, const Engine *engine, const Op *op, int kind
) noexcept nogil:
    cdef const Ring *ring = ring_of(t.m, op.buffer, engine.site)
    choreo_hold_end(t, ring, False, 0)
    choreo_own(t, kind, ring_counter(t, ring, PUSHED), ring.popped + op.pages, INT64_MAX)


cdef inline void translate_wait(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    need_pages(t, engine, op, TSR_OP_WAIT)


cdef inline void explain_wait(Machine *m, const Engine *waiter, Text *out) noexcept nogil:
    explain_pages(m, waiter, "page", out)


cdef inline bint could_end_wait(
    Machine *m, const Engine *waiter, const Engine *other, const Op *op
) noexcept nogil:
    return moves_same_ring(waiter, other, op) and works_at_back(op.code)


cdef inline int perform_pop(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    return choreo_pop(m, engine, op)


cdef inline void translate_pop(Translation *t, const Engine *engine, const Op *op) noexcept nogil:
    cdef const Ring *ring = ring_of(t.m, op.buffer, engine.site)
    choreo_hold_end(t, ring, False, op.pages)
    choreo_own(t, TSR_OP_ADD, ring_counter(t, ring, POPPED), op.pages, 0)


cdef inline int perform_assume_room(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef const Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef int status = perform_reserve(m, engine, op)
    if status != BLOCKED:
        return status
    return fail(m.error, TSR_BUFFER_OVERFLOW, 'takes %jd pages of "%.80s" with no reserve, when '
                "only %jd may be free", op.pages, ring.buffer.name,
                ring.pages - ring.pushed + ring.popped)


cdef inline void translate_assume_room(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    need_room(t, engine, op, TSR_OP_EXPECT)


cdef inline int perform_assume_pages(Machine *m, Engine *engine, const Op *op) noexcept nogil:
    cdef const Ring *ring = ring_of(m, op.buffer, engine.site)
    cdef int status = perform_wait(m, engine, op)
    if status != BLOCKED:
        return status
    return fail(m.error, TSR_POP_BEFORE_WAIT, 'takes %jd pages of "%.80s" with no wait, when only '
                "%jd may be there", op.pages, ring.buffer.name, ring.pushed - ring.popped)


cdef inline void translate_assume_pages(
    Translation *t, const Engine *engine, const Op *op
) noexcept nogil:
    need_pages(t, engine, op, TSR_OP_EXPECT)
