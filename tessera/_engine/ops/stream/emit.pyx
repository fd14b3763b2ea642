from libc.stdint cimport INT32_MAX, INT64_MAX, INT64_MIN, int64_t, uint64_t

from derived cimport operators as g
from derived.operators cimport RescaleAttrs
from derived.roundings cimport (
    ROUND_DOUBLE, ROUND_FLOOR, ROUND_HALF_AWAY, ROUND_HALF_EVEN, ROUND_HALF_UP, ROUND_TRUNC,
)
from tessera._engine.base.checked cimport (
    Range, bit_length, fits_int32, only, range_add, range_magnitude, range_mul, range_sub, span,
)
from tessera._engine.base.rounding cimport round_shift
from tessera._engine.ops.graph cimport Graph, Node, operand
from tessera._engine.ops.stream cimport kernels as k
from tessera._engine.ops.stream.kernels cimport Argument, Instruction


cdef enum:
    NO_INSTRUCTION = -1

cdef struct LaneValue:
    Argument place
    Range range


cdef Instruction *emit(Emitter *out, int code, int detail, Argument a) noexcept nogil:
    cdef Instruction *made = &out.program[out.length]
    made[0] = Instruction(code, detail, a, immediate(0), NULL)
    out.length += 1
    return made


cdef LaneValue known(int64_t value) noexcept nogil:
    return LaneValue(immediate(value), only(value))


cdef bint fits(const Emitter *out, Range values) noexcept nogil:
    return out.lane_bits == 64 or fits_int32(values)


cdef Range demand(Emitter *out, Range values) noexcept nogil:
    out.too_narrow |= not fits(out, values)
    return values


cdef void add_value(Emitter *out, int64_t value) noexcept nogil:
    if value:
        emit(out, k.DO_ADD, 0, immediate(value))


cdef void clamp_to(Emitter *out, Range x, int64_t low, int64_t high) noexcept nogil:
    """Leaves out an end that the certificate shows `x` never to pass."""
    if x.low < low:
        emit(out, k.DO_MAX, 0, immediate(demand(out, only(low)).low))
    if x.high > high:
        emit(out, k.DO_MIN, 0, immediate(demand(out, only(high)).low))


cdef Range rounded(Range x, Range shift, int rounding) noexcept nogil:
    return span(round_shift(x.low, shift.low if x.low < 0 else shift.high, rounding),
                round_shift(x.high, shift.high if x.high < 0 else shift.low, rounding))


cdef void shift_right(
    Emitter *out, Range x, LaneValue shift, int less, int rounding
) noexcept nogil:
    """x / 2**(shift - less). A known shift is an add and a shift, if the add cannot overflow."""
    cdef int by = shift.range.high - less
    if by == 0:
        return
    out.too_narrow |= by >= out.lane_bits
    if rounding == ROUND_DOUBLE and by <= 31:
        rounding = ROUND_HALF_UP
    cdef int64_t half = <int64_t>1 << (by - 1)
    cdef bint overflow = False
    cdef Range raised = range_add(x, span(-1, half), &overflow)
    cdef Instruction *made
    if (shift.place.source >= 0 or rounding == ROUND_HALF_EVEN or rounding == ROUND_DOUBLE
            or overflow or not fits(out, raised)):
        emit(out, k.DO_ROUND, rounding, shift.place).b = immediate(less)
        return
    made = emit(out, k.DO_SHIFT_RIGHT, by, immediate(0))
    if rounding == ROUND_HALF_UP or rounding == ROUND_HALF_AWAY:
        made.a.value = half
    if x.low < 0 and rounding == ROUND_HALF_AWAY:
        made.b.value = -1
    if x.low < 0 and rounding == ROUND_TRUNC:
        made.b.value = 2 * half - 1


cdef void multiply_wide(
    Emitter *out, Range product, LaneValue m, LaneValue shift, int rounding
) noexcept nogil:
    """A product past 32-bit lanes loses its first bits as it is made, and the rest afterwards."""
    cdef int64_t least = shift.range.low, bias = 0
    cdef int first = min(least, 32), code = k.DO_MULTIPLY_SHIFT
    cdef bint single = shift.place.source < 0
    if rounding == ROUND_DOUBLE and least >= 31:
        first, bias, rounding = 31, <int64_t>1 << 30, ROUND_HALF_AWAY
    elif least and single and (rounding == ROUND_HALF_UP or rounding == ROUND_DOUBLE):
        bias, rounding = <int64_t>1 << (least - 1), ROUND_FLOOR
    elif rounding != ROUND_FLOOR:  # a sticky bit below the half keeps what any rounding needs
        first, code = min(least - 2, 32), k.DO_MULTIPLY_STICKY
        out.too_narrow |= rounding == ROUND_DOUBLE and shift.range.high > 31
    cdef bint overflow = False
    cdef Range kept = range_add(product, only(bias), &overflow)
    if first < 1 or overflow:
        out.too_narrow = True
        return
    cdef int64_t sticky = 1 if code == k.DO_MULTIPLY_STICKY else 0
    kept = demand(out, span(kept.low >> first, kept.high >> first | sticky))
    # A known multiplier may be past 32 bits only by factors of two, which cancel against the shift.
    cdef int by = first
    while m.place.source < 0 and by and (m.place.value | bias) % 2 == 0:
        m, bias, by = known(m.place.value // 2), bias // 2, by - 1
    while m.place.source < 0 and by and m.place.value % 2 == 0 and bias == 1:
        m, bias, by = known(m.place.value // 2), 0, by - 1
    demand(out, m.range)
    if by:
        emit(out, code, by, m.place).b = immediate(bias)
    else:
        emit(out, k.DO_MUL, 0, m.place)
        add_value(out, bias)
    shift_right(out, kept, shift, first, rounding)


cdef Range scale(Emitter *out, Range x, LaneValue m, LaneValue shift, int rounding) noexcept nogil:
    """x * m / 2**shift, and its range."""
    cdef bint overflow = False
    cdef Range product = range_mul(x, m.range, &overflow)
    if overflow:  # only the hull of the channels does; the certificate has cleared each of them
        out.too_narrow |= out.lane_bits < 64
        product = span(INT64_MIN, INT64_MAX)
    if fits(out, product) and shift.range.high < out.lane_bits:
        if m.place.source >= 0 or m.place.value != 1:
            emit(out, k.DO_MUL, 0, m.place)
        shift_right(out, product, shift, 0, rounding)
    else:
        multiply_wide(out, product, m, shift, rounding)
    return demand(out, rounded(product, shift.range, rounding))


cdef void rescale(
    Emitter *out, const RescaleAttrs *attrs, Range x, LaneValue m, LaneValue shift
) noexcept nogil:
    cdef bint overflow = False
    add_value(out, <int64_t>-<uint64_t>attrs.x_zero)
    x = demand(out, range_sub(x, only(attrs.x_zero), &overflow))
    x = range_add(scale(out, x, m, shift, attrs.rounding), only(attrs.y_zero), &overflow)
    add_value(out, attrs.y_zero)
    clamp_to(out, demand(out, span(INT64_MIN, INT64_MAX) if overflow else x), attrs.low, attrs.high)


cdef void divide(Emitter *out, Range x, LaneValue divisor, int rounding) noexcept nogil:
    """By a known d, multiply by just over 2**s / d. With 2**s > 2 d |x| the excess is below
    1 / 2d, so it moves no quotient past a boundary, and it moves each tie away from zero."""
    cdef int64_t d = divisor.place.value
    cdef int s = bit_length(range_magnitude(x)) + bit_length(d) + 1
    cdef bint nearest = rounding == ROUND_HALF_AWAY or (rounding == ROUND_HALF_UP and x.low >= 0)
    cdef bint floor = (rounding == ROUND_FLOOR or rounding == ROUND_TRUNC) and x.low >= 0
    if divisor.place.source >= 0 or not 0 < d <= INT32_MAX:
        emit(out, k.DO_DIVIDE, rounding, divisor.place)
    elif d & (d - 1) == 0:
        shift_right(out, x, known(bit_length(d) - 1), 0, rounding)
    elif (nearest or floor) and range_magnitude(x) < 1 << 27:
        scale(out, x, known((<int64_t>1 << s) // d + 1), known(s),
              ROUND_HALF_UP if nearest else ROUND_FLOOR)
    else:
        emit(out, k.DO_DIVIDE, rounding, divisor.place)


cdef int code_of(int op) noexcept nogil:
    """For an operator that is one instruction; otherwise NO_INSTRUCTION."""
    if op == g.OP_ADD:
        return k.DO_ADD
    elif op == g.OP_SUB:
        return k.DO_SUB
    elif op == g.OP_MUL:
        return k.DO_MUL
    elif op == g.OP_MIN:
        return k.DO_MIN
    elif op == g.OP_MAX:
        return k.DO_MAX
    elif op == g.OP_BIT_AND:
        return k.DO_AND
    elif op == g.OP_BIT_OR:
        return k.DO_OR
    elif op == g.OP_BIT_XOR:
        return k.DO_XOR
    elif op == g.OP_SHIFT_LEFT:
        return k.DO_SHIFT_LEFT
    elif op == g.OP_EQUAL:
        return k.DO_EQUAL
    elif op == g.OP_LESS:
        return k.DO_LESS
    elif op == g.OP_SELECT:
        return k.DO_SELECT
    elif op == g.OP_ABS:
        return k.DO_ABS
    elif op == g.OP_BIT_LENGTH:
        return k.DO_BIT_LENGTH
    return NO_INSTRUCTION


cdef bint can_emit(int op) noexcept nogil:
    return op in (g.OP_RESCALE, g.OP_DIV, g.OP_CLAMP) or code_of(op) != NO_INSTRUCTION


cdef bint commutes(int op) noexcept nogil:
    cdef int code = code_of(op)
    return code in (k.DO_ADD, k.DO_MUL, k.DO_MIN, k.DO_MAX, k.DO_AND, k.DO_OR, k.DO_XOR, k.DO_EQUAL)


cdef void emit_node(
    Emitter *out, const Graph *graph, const Node *node, Argument b, Argument c
) noexcept nogil:
    cdef Range x = demand(out, operand(graph, node, 0).range)
    cdef LaneValue second = known(0), third = known(0)
    if node.operand_count > 1:
        second = LaneValue(b, operand(graph, node, 1).range)
    if node.operand_count > 2:
        third = LaneValue(c, demand(out, operand(graph, node, 2).range))
    if node.op != g.OP_RESCALE or b.source >= 0:
        demand(out, second.range)
    demand(out, node.range)
    if node.op == g.OP_RESCALE:
        rescale(out, &node.attrs.rescale, x, second, third)
    elif node.op == g.OP_DIV:
        divide(out, x, second, node.attrs.div.rounding)
    elif node.op == g.OP_CLAMP:
        clamp_to(out, x, node.attrs.clamp.low, node.attrs.clamp.high)
    else:
        out.too_narrow |= node.op == g.OP_SHIFT_LEFT and second.range.high >= out.lane_bits
        emit(out, code_of(node.op), 0, b).b = c
