from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from derived.operators cimport OP_ADD, OP_CLAMP, OP_MUL, OP_RESCALE, OP_SUB, RescaleAttrs
from derived.roundings cimport ROUND_FLOOR
from tessera._engine.base.arena cimport arena_take
from tessera._engine.base.checked cimport Range, bit_length, clamp, range_magnitude
from tessera._engine.ops.graph cimport Node
from tessera._engine.ops.plan.steps cimport SLACK, Planner, node_at
from tessera._engine.ops.stream.emit cimport Emitter, emit, immediate
from tessera._engine.ops.stream.group cimport MAX_MEMBERS, MAX_VALUES, ChainGroup, position_of
from tessera._engine.ops.stream.kernels cimport (
    DO_ACCUMULATE, DO_FETCH, DO_GUARD, DO_MAX, DO_MIN, DO_SHIFT_RIGHT, DO_STORE, Argument,
    Instruction,
)
from tessera._engine.ops.stream.program cimport FEED_WHOLE, Chain, chain_scratch, place_saves


cdef enum:
    FEWEST_ELEMENTS = 1024  # below that, trying all pairs costs more than it is likely to save
    SHORTCUT_LENGTH = 8
    LEAST_SPARE_BITS = 11  # so that at most one element in 2048 is in doubt
    HEADSTART = 16  # covers the chain's own inner roundings, in units of the last bit
    ROW = 256 + SLACK

cdef struct Plane:  # slope[0] * a + slope[1] * b + offset, leaving out roundings and clamps
    double slope[2]
    double offset

cdef struct Shortcut:
    int64_t slope[2]
    int64_t offset
    int shift


cdef Plane scaled(Plane x, double factor, double offset) noexcept nogil:
    x.slope[0], x.slope[1] = x.slope[0] * factor, x.slope[1] * factor
    x.offset = x.offset * factor + offset
    return x


cdef Plane plane_of(
    const Planner *planner, const ChainGroup *group, const Plane *members, int index
) noexcept nogil:
    cdef int member = position_of(group.members, group.count, index)
    cdef Plane plane
    if member >= 0:
        return members[member]
    plane.slope[0] = 1 if index == group.inputs[0] else 0
    plane.slope[1] = 1 if index == group.inputs[1] else 0
    plane.offset = 0 if plane.slope[0] or plane.slope[1] else node_at(planner, index).range.low
    return plane


cdef bint estimate(const Planner *planner, const ChainGroup *group, Plane *result) noexcept nogil:
    """The plane whose floor is likely the group's result. False if an operator is not linear."""
    cdef Plane planes[MAX_MEMBERS]
    cdef Plane x, y
    cdef const Node *node
    cdef const RescaleAttrs *attrs
    cdef double half = 0.5
    cdef int i, shift
    for i in range(group.count):
        node = node_at(planner, group.members[i])
        x = plane_of(planner, group, planes, node.operands[0])
        y = plane_of(planner, group, planes, node.operands[min(1, node.operand_count - 1)])
        if node.op == OP_RESCALE:
            attrs = &node.attrs.rescale
            shift = node_at(planner, node.operands[2]).range.low
            x = scaled(x, 1, -<double>attrs.x_zero)
            x = scaled(x, y.offset / (<int64_t>1 << shift), attrs.y_zero)
            half = 0 if attrs.rounding == ROUND_FLOOR else 0.5
        elif node.op == OP_MUL:
            x = scaled(x, y.offset, 0) if x.slope[0] or x.slope[1] else scaled(y, x.offset, 0)
        elif node.op == OP_ADD or node.op == OP_SUB:
            y = scaled(y, 1 if node.op == OP_ADD else -1, 0)
            x.slope[0], x.slope[1] = x.slope[0] + y.slope[0], x.slope[1] + y.slope[1]
            x.offset += y.offset
        elif node.op != OP_CLAMP:
            return False
        planes[i] = x
    result[0] = scaled(planes[group.count - 1], 1, half)
    return True


cdef bint to_fixed_point(Plane plane, const Range *inputs, Shortcut *shortcut) noexcept nogil:
    """Each rounding is upward, so that the shortcut errs only by passing a whole number early."""
    cdef double reach = max(plane.offset, -plane.offset) + 2
    cdef int i
    for i in range(2):
        reach += max(plane.slope[i], -plane.slope[i]) * range_magnitude(inputs[i])
    if not reach < 1 << 16:
        return False
    shortcut.shift = 31 - bit_length(<int64_t>reach)
    plane = scaled(plane, <int64_t>1 << shortcut.shift, 0)
    for i in range(2):
        if not -(1 << 30) < plane.slope[i] < 1 << 30:
            return False
        shortcut.slope[i] = <int64_t>plane.slope[i]
        if plane.slope[i] > 0:
            shortcut.slope[i] += 1
        plane.offset += (plane.slope[i] - shortcut.slope[i]) * inputs[i].low
    shortcut.offset = <int64_t>plane.offset + HEADSTART
    return True


cdef int64_t widest_error(
    const Chain *chain, const Shortcut *shortcut, const Range *inputs, Range result, char *memory
) noexcept nogil:
    """The most that the shift drops, among the pairs for which the shortcut is wrong."""
    cdef void *sources[MAX_VALUES]
    cdef uint8_t *rows = <uint8_t *>place_saves(chain, sources, memory)
    cdef int64_t count = inputs[1].high - inputs[1].low + 1, widest = 0, a, i, fine
    sources[0], sources[1], sources[2] = rows, rows + ROW, rows + 2 * ROW
    for i in range(count):
        rows[ROW + i] = <uint8_t>(inputs[1].low + i)
    for a in range(inputs[0].low, inputs[0].high + 1):
        memset(rows, <uint8_t>a, count)
        chain.kernel.run(chain.program, sources, count)
        for i in range(count):
            fine = <int32_t>(shortcut.slope[0] * a + shortcut.slope[1] * (inputs[1].low + i)
                             + shortcut.offset)
            if <uint8_t>clamp(fine >> shortcut.shift, result.low, result.high) != rows[2 * ROW + i]:
                widest = max(widest, (fine & ((1 << shortcut.shift) - 1)) + 1)
    return widest


cdef void write_shortcut(
    Emitter *out, const Chain *chain, const Shortcut *shortcut, int doubtful_bits, Range result
) noexcept nogil:
    cdef int i
    emit(out, DO_FETCH, 0, immediate(shortcut.offset))
    for i in range(2):
        emit(out, DO_ACCUMULATE, chain.feeds[i].dtype, Argument(i, -1, shortcut.slope[i]))
    if doubtful_bits:
        emit(out, DO_GUARD, 4, immediate((1 << shortcut.shift) - (1 << doubtful_bits)))
    emit(out, DO_SHIFT_RIGHT, shortcut.shift, immediate(0))
    emit(out, DO_MAX, 0, immediate(result.low))
    emit(out, DO_MIN, 0, immediate(result.high))
    emit(out, DO_STORE, 1, Argument(2, -1, 0))


cdef bint add_shortcut(Planner *planner, const ChainGroup *group, Chain *chain) noexcept nogil:
    cdef Range result = node_at(planner, chain.result).range
    cdef Range inputs[2]
    cdef Shortcut shortcut
    cdef Plane plane
    cdef int i
    if (chain.feed_count != 2 or chain.result_size != 1 or chain.kernel.lane_bytes != 4
            or chain.count < FEWEST_ELEMENTS or chain.length <= SHORTCUT_LENGTH):
        return True
    for i in range(2):
        inputs[i] = node_at(planner, chain.feeds[i].node).range
        if chain.feeds[i].kind != FEED_WHOLE or chain.feeds[i].size != 1:
            return True
    if not estimate(planner, group, &plane) or not to_fixed_point(plane, inputs, &shortcut):
        return True
    cdef char *memory = <char *>arena_take(planner.temporary, chain_scratch(chain) + 3 * ROW, 1)
    cdef Instruction *program = <Instruction *>arena_take(
        planner.arena, SHORTCUT_LENGTH + chain.length, sizeof(Instruction)
    )
    if not memory or not program:
        return False
    cdef int doubtful_bits = bit_length(widest_error(chain, &shortcut, inputs, result, memory))
    if doubtful_bits + LEAST_SPARE_BITS > shortcut.shift:
        return True
    cdef Emitter out = Emitter(program, 0, 32, False)
    write_shortcut(&out, chain, &shortcut, doubtful_bits, result)
    memcpy(program + out.length, chain.program, chain.length * sizeof(Instruction))
    chain.program, chain.length, chain.name = program, out.length, chain.kernel.shortcut_name
    return True
