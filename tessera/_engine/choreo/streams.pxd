# Which transfers of one engine land on one site in the order of their issue.
#
# They must share a route: a NoC and a channel. Under the hardware's rules they must also be both
# unicasts, or both multicasts to one rectangle. Where a target has separate queues they must leave
# by the same queue too, unless the later is a flag and the earlier was flushed before its issue.
from libc.stdint cimport uint64_t

from derived.choreo_codes cimport fans_out, is_atomic, is_incoming, signals
from derived.choreo_op cimport Op
from tessera._engine.choreo.machine cimport (
    DEPARTURES, LANDINGS, POSTED, Engine, Machine, Mark, Message, Order, Rectangle,
)
from tessera._engine.choreo.program cimport CHANNELS, NOCS


cdef enum:
    DATA_QUEUE, SET_QUEUE, ADD_QUEUE
    QUEUES


cdef inline bint takes_tree(const Machine *m, const Op *op) noexcept nogil:
    """Whether it has a multicast's class of channel, and the paths that its rectangle gives."""
    return m.strict and fans_out(op.code)


cdef inline int route_of(const Machine *m, const Op *op) noexcept nogil:
    return ((NOCS if takes_tree(m, op) else 0) + op.noc) * CHANNELS + op.channel


cdef inline int queue_of(const Machine *m, const Op *op) noexcept nogil:
    if not (m.strict and m.program.target.separate_queues and signals(op.code)):
        return DATA_QUEUE
    return ADD_QUEUE if is_atomic(op.code) else SET_QUEUE


cdef inline bint same_paths(
    const Machine *m, const Op *op, Rectangle a, Rectangle b
) noexcept nogil:
    """For two transfers on the route of `op`."""
    return not takes_tree(m, op) or (
        a.left == b.left and a.top == b.top and a.right == b.right and a.bottom == b.bottom)


cdef inline bint follows(const Machine *m, const Mark *later, const Mark *earlier) noexcept nogil:
    """Whether two writes to one place land in the order of their issue."""
    return (later.engine == earlier.engine and later.serial and not is_incoming(later.op.code)
            and not is_incoming(earlier.op.code)
            and route_of(m, later.op) == route_of(m, earlier.op)
            and same_paths(m, later.op, later.to, earlier.to))


cdef inline bint lands_before(
    const Machine *m, const Message *earlier, const Message *later
) noexcept nogil:
    if (earlier.site != later.site or route_of(m, earlier.op) != route_of(m, later.op)
            or not same_paths(m, later.op, earlier.to, later.to)):
        return False
    return (queue_of(m, earlier.op) == queue_of(m, later.op)
            or (not is_atomic(earlier.op.code) and earlier.serial <= later.flushed))


cdef inline uint64_t last_departed(
    const Engine *engine, const Order *order, int noc
) noexcept nogil:
    """Of the sends by one route to one site, in a program that posts."""
    cdef uint64_t last = order.departed
    if order.sent <= engine.done[<int>DEPARTURES][noc]:
        last = max(last, order.sent)
    if order.posted <= engine.done[<int>POSTED][noc]:
        last = max(last, order.posted)
    return last


cdef inline void learn_landing(const Machine *m, Order *order, const Message *it) noexcept nogil:
    cdef uint64_t writes = it.serial if queue_of(m, it.op) == DATA_QUEUE else it.data
    if not same_paths(m, it.op, order.to, it.to):
        order.to, order.earlier = it.to, order.landed
    order.landed = max(order.landed, writes)


cdef inline bint has_landed(const Machine *m, const Mark *mark, int site) noexcept nogil:
    """Whether something later on its route shows that a send or a multicast has reached `site`."""
    cdef const Engine *issuer = &m.engines[mark.engine]
    cdef const Order *order = issuer.orders[route_of(m, mark.op)]
    if not order:
        return False
    order += site
    if mark.serial < order.sent <= issuer.done[<int>LANDINGS][mark.op.noc]:
        return True
    return mark.serial <= (order.landed if same_paths(m, mark.op, order.to, mark.to)
                           else order.earlier)
