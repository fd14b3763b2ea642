from libc.math cimport fabs, floor, sqrt
from libc.stdint cimport INT64_MIN, int64_t

from tessera._engine.base.abi cimport TSR_OK
from tessera._engine.base.checked cimport (
    bit_length, checked_add, checked_mul, checked_sub, magnitude,
)
from tessera._engine.base.rounding cimport round_div, round_shift
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport (
    TSR_DIVISION_BY_ZERO, TSR_GATHER_OUT_OF_RANGE, TSR_INTEGER_OVERFLOW,
)
from tessera._engine.choreo.numerics cimport choreo_exp, choreo_ln
from tessera._engine.choreo.reader cimport choreo_node_form


cdef inline int64_t whole_value(
    int code, int64_t parameter, int64_t a, int64_t b, int64_t c, bint *bad
) noexcept nogil:
    if code == NODE_ADD:
        return checked_add(a, b, bad)
    elif code == NODE_SUB:
        return checked_sub(a, b, bad)
    elif code == NODE_MUL:
        return checked_mul(a, b, bad)
    elif code == NODE_MIN:
        return min(a, b)
    elif code == NODE_MAX:
        return max(a, b)
    elif code == NODE_DIV:
        bad[0] = b == 0 or (a == INT64_MIN and b == -1)
        return 0 if bad[0] else round_div(a, b, parameter)
    elif code == NODE_SHIFT_LEFT:
        bad[0] = not 0 <= b <= 62
        return 0 if bad[0] else checked_mul(a, <int64_t>1 << b, bad)
    elif code == NODE_SHIFT_RIGHT:
        bad[0] = not 0 <= b <= 62
        return 0 if bad[0] else round_shift(a, b, parameter)
    elif code == NODE_EQUAL:
        return a == b
    elif code == NODE_LESS:
        return a < b
    elif code == NODE_SELECT:
        return b if a else c
    elif code == NODE_ABS:
        return checked_sub(0, a, bad) if a < 0 else a
    elif code == NODE_RELU:
        return max(a, 0)
    elif code == NODE_BOUNDED:
        bad[0] = not 0 <= a < parameter
        return a
    elif code == NODE_AND:
        return a & b
    elif code == NODE_OR:
        return a | b
    elif code == NODE_XOR:
        return a ^ b
    return bit_length(magnitude(a))


cdef int unbounded(Machine *m, const Node *node, double index) noexcept nogil:
    return fail(m.error, TSR_GATHER_OUT_OF_RANGE, "the index %.17g is outside its bound, 0 to %ld",
                index, node.parameter - 1)


cdef int choreo_whole_lanes(
    Machine *m, const Node *node, Cell *values, Cell *out, int count
) noexcept nogil:
    cdef const Cell *a = values + node.arguments[0] * LANES
    cdef const Cell *b = values + max(node.arguments[1], 0) * LANES
    cdef const Cell *c = values + max(node.arguments[2], 0) * LANES
    cdef int64_t parameter = node.parameter
    cdef int code = node.code, i = 0
    cdef bint bad = False
    for i in range(count):
        out[i].whole = whole_value(code, parameter, a[i].whole, b[i].whole, c[i].whole, &bad)
        if bad:
            break
    if not bad:
        return TSR_OK
    if code == NODE_BOUNDED:
        return unbounded(m, node, a[i].whole)
    if code == NODE_DIV and b[i].whole == 0:
        return fail(m.error, TSR_DIVISION_BY_ZERO, "divides %ld by zero", a[i].whole)
    if (code == NODE_SHIFT_LEFT or code == NODE_SHIFT_RIGHT) and not 0 <= b[i].whole <= 62:
        return fail(m.error, TSR_INTEGER_OVERFLOW, "shifts by %ld, outside 0 to 62", b[i].whole)
    return fail(m.error, TSR_INTEGER_OVERFLOW, "%s of %ld and %ld is past 64 bits",
                choreo_node_form(code).name, a[i].whole, a[i].whole if code == NODE_ABS
                else b[i].whole)


cdef inline double real_value(int code, double a, double b, double c) noexcept nogil:
    if code == NODE_ADD:
        return a + b
    elif code == NODE_SUB:
        return a - b
    elif code == NODE_MUL:
        return a * b
    elif code == NODE_MIN:
        return b if b < a else a
    elif code == NODE_MAX:
        return b if b > a else a
    elif code == NODE_DIV:
        return floor(a / b)
    elif code == NODE_SHIFT_LEFT:
        return a * <double>(<int64_t>1 << <int>b)
    elif code == NODE_SHIFT_RIGHT:
        return floor(a / <double>(<int64_t>1 << <int>b))
    elif code == NODE_EQUAL:
        return a == b
    elif code == NODE_LESS:
        return a < b
    elif code == NODE_SELECT:
        return b if a != 0 else c
    elif code == NODE_ABS:
        return fabs(a)
    elif code == NODE_RELU:
        return 0 if a < 0 else a
    elif code == NODE_DIVIDE:
        return a / b
    elif code == NODE_EXP:
        return choreo_exp(a)
    elif code == NODE_LN:
        return choreo_ln(a)
    elif code == NODE_RECIPROCAL:
        return 1 / a
    elif code == NODE_RSQRT:
        return 1 / sqrt(a)
    elif code == NODE_SILU:
        return a / (1 + choreo_exp(-a))
    return a


cdef int choreo_real_lanes(
    Machine *m, const Node *node, Cell *values, Cell *out, int count
) noexcept nogil:
    cdef const Cell *a = values + node.arguments[0] * LANES
    cdef const Cell *b = values + max(node.arguments[1], 0) * LANES
    cdef const Cell *c = values + max(node.arguments[2], 0) * LANES
    cdef int code = node.code, i
    for i in range(count):
        if code == NODE_BOUNDED and not 0 <= a[i].real < node.parameter:
            return unbounded(m, node, a[i].real)
        if (code == NODE_SHIFT_LEFT or code == NODE_SHIFT_RIGHT) and not (
            0 <= b[i].real <= 62 and floor(b[i].real) == b[i].real
        ):
            return fail(m.error, TSR_INTEGER_OVERFLOW, "shifts by %g, not a whole number from 0 to "
                        "62", b[i].real)
        out[i].real = real_value(code, a[i].real, b[i].real, c[i].real)
    return TSR_OK
