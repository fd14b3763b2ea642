/* The accumulator machine of stream.h. A kernel set defines REGISTERS, the vectors in `x`. */

#include "derived/roundings.h"

_Static_assert(ROUNDING_COUNT == 6, "round_once and divide must learn each new rounding");
_Static_assert(REGISTERS * VECTOR <= ACCUMULATOR_BYTES, "a saved accumulator fits its slot");

/* x / 2^shift: the floor, plus 1 where the remainder passes the rounding's threshold. */
INLINE Lanes round_once(Lanes x, Lanes shift, int rounding) {
    shift &= TOP;
    Lanes floor = x >> shift, mask = (Lanes)(((Bits)repeat(1) << (Bits)shift) - 1);
    Lanes threshold = rounding == ROUND_FLOOR       ? mask
                      : rounding == ROUND_TRUNC     ? mask & ~(x >> TOP)
                      : rounding == ROUND_HALF_UP   ? mask >> 1
                      : rounding == ROUND_HALF_AWAY ? (mask >> 1) - (x >> TOP)
                                                    : (mask >> 1) + (~floor & 1);
    return minus(floor, minus(threshold, x & mask) >> TOP);
}

INLINE Lanes round_lanes(Lanes x, Lanes shift, int rounding) {
    if (LANE_BITS == 32 || rounding != ROUND_DOUBLE) return round_once(x, shift, rounding);
    Lanes first = least(shift, repeat(31));
    return round_once(round_once(x, first, ROUND_HALF_UP), minus(shift, first), ROUND_HALF_AWAY);
}

static Lane divide(Lane a, Lane b, int rounding) {
    Lane quotient = a / b, rest = a % b, away = (a < 0) != (b < 0) ? -1 : 1;
    UnsignedLane lost = rest < 0 ? -(UnsignedLane)rest : (UnsignedLane)rest;
    UnsignedLane missing = (b < 0 ? -(UnsignedLane)b : (UnsignedLane)b) - lost;
    if (!lost || rounding == ROUND_TRUNC) return quotient;
    if (rounding == ROUND_FLOOR) return away < 0 ? quotient - 1 : quotient;
    int tie_leaves = rounding == ROUND_HALF_AWAY || (rounding == ROUND_HALF_UP && away > 0) ||
                     (rounding == ROUND_HALF_EVEN && (quotient & 1));
    return lost > missing || (lost == missing && tie_leaves) ? quotient + away : quotient;
}

/* The instructions that have no vector form. They touch only the `count` lanes that are elements. */
static void run_by_lane(const Instruction *at, Lane *x, const Lane *a, int count) {
    const Lane *table = at->table;
    if (at->code == DO_TABLE)
        for (int i = 0; i < count; i++) x[i] = table[x[i]];
    else if (at->code == DO_DIVIDE)
        for (int i = 0; i < count; i++) x[i] = divide(x[i], a ? a[i] : (Lane)at->a.value, at->detail);
    else if (at->code == DO_BIT_LENGTH)
        for (int i = 0; i < count; i++)
            x[i] = x[i] ? 64 - __builtin_clzll(x[i] < 0 ? -(uint64_t)x[i] : (uint64_t)x[i]) : 0;
}

INLINE Lane *place_of(const Argument *argument, void *const *sources, int64_t first) {
    return (Lane *)sources[argument->source] + (first & argument->moving);
}

INLINE Lanes value_of(const Argument *argument, void *const *sources, int64_t first, int r) {
    return argument->source < 0 ? repeat(argument->value)
                                : fetch(place_of(argument, sources, first) + r * LANES);
}

#define EACH_REGISTER _Pragma("GCC unroll 8") for (int r = 0; r < registers; r++)

/* Sets each x[r] to `result`, in which `a` is the instruction's first argument. */
#define WITH_A(result)                                                 \
    if (at->a.source < 0) {                                            \
        Lanes a = repeat(at->a.value);                                 \
        EACH_REGISTER x[r] = (result);                                 \
    } else {                                                           \
        const Lane *place = place_of(&at->a, sources, first);          \
        EACH_REGISTER {                                                \
            Lanes a = fetch(place + r * LANES);                        \
            x[r] = (result);                                           \
        }                                                              \
    }                                                                  \
    break

/* Runs the program on `count` elements from `first`: whole registers, or part of a single one. */
INLINE void run_block(const Instruction *at, void *const *sources, int64_t first, int registers,
                      int count) {
    Lanes x[REGISTERS] = {{0}};
    for (;; at++) {
        int detail = at->detail;
        switch ((enum ChainCode)at->code) { /* no default, so the compiler names a missing case */
        case DO_LOAD: {
            const char *source = sources[at->a.source];
            FOR_DTYPE(detail, EACH_REGISTER x[r] =
                                  widen(source + (first + r * LANES) * element_size(dtype), dtype));
            break;
        }
        case DO_STORE: {
            char *target = (char *)sources[at->a.source] + first * detail;
            int each = registers == 1 ? count : LANES;
            if (detail == 1) EACH_REGISTER narrow(target + r * LANES, x[r], 1, each);
            else if (detail == 2) EACH_REGISTER narrow(target + r * LANES * 2, x[r], 2, each);
            else if (detail == 4) EACH_REGISTER narrow(target + r * LANES * 4, x[r], 4, each);
            else EACH_REGISTER narrow(target + r * LANES * 8, x[r], 8, each);
            return;
        }
        case DO_SAVE: {
            Lane *place = sources[at->a.source];
            EACH_REGISTER save(place + r * LANES, x[r]);
            break;
        }
        case DO_FETCH: WITH_A(a);
        case DO_ADD: WITH_A(plus(x[r], a));
        case DO_SUB: WITH_A(minus(x[r], a));
        case DO_MUL: WITH_A(times(x[r], a));
        case DO_MIN: WITH_A(least(x[r], a));
        case DO_MAX: WITH_A(greatest(x[r], a));
        case DO_AND: WITH_A(x[r] & a);
        case DO_OR: WITH_A(x[r] | a);
        case DO_XOR: WITH_A(x[r] ^ a);
        case DO_SHIFT_LEFT: WITH_A((Lanes)((Bits)x[r] << (Bits)(a & TOP)));
        case DO_EQUAL: WITH_A((x[r] == a) & 1);
        case DO_LESS: WITH_A((x[r] < a) & 1);
        case DO_SELECT: WITH_A(pick(x[r] != 0, a, value_of(&at->b, sources, first, r)));
        case DO_ROUND: WITH_A(round_lanes(x[r], minus(a, repeat(at->b.value)), detail));
        case DO_ABS: EACH_REGISTER x[r] = greatest(x[r], minus(repeat(0), x[r])); break;
        case DO_SHIFT_RIGHT: {
            Lanes a = repeat(at->a.value), b = repeat(at->b.value), shift = repeat(detail);
            if (at->b.value) EACH_REGISTER x[r] = plus(x[r], (x[r] >> TOP) & b);
            EACH_REGISTER x[r] = plus(x[r], a) >> shift;
            break;
        }
#if LANE_BITS == 32
        case DO_ACCUMULATE: {
            const char *source = (const char *)sources[at->a.source] + first;
            Lanes a = repeat(at->a.value);
            if (detail == TSR_INT8)
                EACH_REGISTER x[r] = plus(x[r], times(widen(source + r * LANES, TSR_INT8), a));
            else
                EACH_REGISTER x[r] = plus(x[r], times(widen(source + r * LANES, TSR_UINT8), a));
            break;
        }
        case DO_GUARD: {
            Lanes a = repeat(at->a.value), smallest = a;
            EACH_REGISTER smallest = least(smallest, x[r] & a);
            if (greatest_of(~smallest) == -1) at += detail;
            break;
        }
        case DO_MULTIPLY_SHIFT: WITH_A(multiply_shift(x[r], a, at->b.value, detail));
        case DO_MULTIPLY_STICKY:
            WITH_A(multiply_shift(x[r], a, 0, detail) |
                   (((Bits)times(x[r], a) << (32 - detail) != 0) & 1));
#else
        case DO_ACCUMULATE: /* no program for 64-bit lanes has these */
        case DO_GUARD:
        case DO_MULTIPLY_SHIFT:
        case DO_MULTIPLY_STICKY: break;
#endif
        case DO_TABLE:
        case DO_DIVIDE:
        case DO_BIT_LENGTH: {
            Lane lanes[REGISTERS * LANES];
            EACH_REGISTER save(lanes + r * LANES, x[r]);
            run_by_lane(at, lanes, at->a.source < 0 ? NULL : place_of(&at->a, sources, first), count);
            EACH_REGISTER x[r] = fetch(lanes + r * LANES);
        }
        }
    }
}

static void run_chain(const Instruction *program, void *const *sources, int64_t count) {
    enum { BLOCK = REGISTERS * LANES };
    int64_t first = 0;
    for (; first + BLOCK <= count; first += BLOCK) run_block(program, sources, first, REGISTERS, BLOCK);
    for (; first < count; first += LANES)
        run_block(program, sources, first, 1, count - first < LANES ? (int)(count - first) : LANES);
}

INLINE void stage_runs(Lane *lanes, const char *source, int dtype, int64_t runs, int64_t length,
                       int64_t pitch, int64_t step) {
    for (int64_t run = 0; run < runs; run++, lanes += length) {
        const char *from = source + run * pitch * element_size(dtype);
        if (step)
            for (int64_t i = 0; i < length; i += LANES)
                save(lanes + i, widen(from + i * element_size(dtype), dtype));
        else
            for (int64_t i = 0; i < length; i += LANES) save(lanes + i, repeat(element(from, dtype, 0)));
    }
}

static void stage_lanes(void *lanes, const void *source, int given, int64_t runs, int64_t length,
                        int64_t pitch, int64_t step) {
    FOR_DTYPE(given, stage_runs(lanes, source, dtype, runs, length, pitch, step));
}

static void blend(char *y, const char *a, const char *b, const int64_t weights[2], int64_t offset,
                  int64_t count) {
    Lanes first = repeat(weights[0]), second = repeat(weights[1]), start = repeat(offset);
    for (int64_t i = 0; i < count * (int64_t)sizeof(Lane); i += VECTOR)
        save(y + i, plus(plus(times(fetch(a + i), first), start), times(fetch(b + i), second)));
}
