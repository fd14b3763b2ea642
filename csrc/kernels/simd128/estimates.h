/* Equations (1) and (2) of dense.h for bytes, from an estimate in float32 that knows when it is in
 * doubt. It takes half the instructions. docs/kernels.md shows why it is exact.
 *
 * A result is floor(v), where v = sum * scale + base. The estimate is (256 + v) / 512, whose mantissa
 * for v in [0, 256) is the result, and then 15 bits of fraction. */

enum {
    FRACTION_BITS = 15,
    RAISED_BY = 8,          /* in those bits: more than the estimate can be off */
    SURE_BITS = 0x7ff0,     /* with one of these set, the fraction is at least twice that */
    LOWEST_BYTE = 126 << 8, /* the bits of 0.5, less the fraction */
    MOST_BASE = 256,
};

typedef float Floats __attribute__((vector_size(VECTOR)));

/* For a panel of two vectors. */
typedef struct {
    Floats scale[2], base[2], below[2]; /* `below` is the base where the sum is negative */
    Words low, most;
} Estimator;

INLINE Floats power_of_two(Words exponents) { return (Floats)((exponents + 127) << 23); }

INLINE Floats floats_of(Words words) { return __builtin_convertvector(words, Floats); }

INLINE Floats raised(Floats base) {
    return (base + (256 + (float)RAISED_BY / (1 << FRACTION_BITS))) * (1.0f / 512);
}

INLINE int is_small(Floats bases) {
    return wasm_i32x4_all_true((Floats)wasm_f32x4_abs((Words)bases) <= (float)MOST_BASE);
}

/* False if a base of vector `v` is too large for the bound on the error. */
INLINE int plan_vector(const Panel *panel, int kind, int v, Estimator *it) {
    const char *column = panel->constants + v * VECTOR;
    const Longs *round = (const Longs *)(column + (2 * ROW_ROUND + v) * VECTOR);
    const Words multiplier = constant_at(column, 2, ROW_MULTIPLIER);
    const Words shift = constant_at(column, 2, ROW_SHIFT);
    const int is_signed = kind == FINISH_SIGNED;
    const Words lift = is_signed ? constant_at(column, 2, ROW_LIFT) : (Words){0};
    const Words away = is_signed ? constant_at(column, 2, ROW_AWAY) : (Words){0};
    Floats offset = {(float)round[0][0], (float)round[0][1], (float)round[1][0], (float)round[1][1]};
    offset *= power_of_two(-32 - shift);
    Floats base = offset + (is_signed ? (float)panel->finish->zero : 0);
    /* A column that is one whole number would always be in doubt. */
    Words is_whole = (multiplier | shift | truncate_longs(round[0], round[1])) == 0;
    base += (Floats)(is_whole & wasm_f32x4_const_splat(0.5f));
    it->scale[v] = floats_of(multiplier) * power_of_two(lift - 32 - shift) * (1.0f / 512);
    it->base[v] = raised(base);
    it->below[v] = raised(base + floats_of(away) * power_of_two(-shift));
    return is_small(offset) && is_small(base);
}

/* False unless the panel is whole, gives bytes, and has small bases. */
INLINE int plan_estimates(const Panel *panel, int kind, Estimator *it) {
    const Finish *finish = panel->finish;
    it->low = wasm_i8x16_splat((int8_t)finish->low);
    it->most = wasm_i8x16_splat((int8_t)(finish->high - finish->low));
    return panel->columns == 2 * LANES && finish->size == 1 && plan_vector(panel, kind, 0, it) &&
           plan_vector(panel, kind, 1, it);
}

/* A row's eight results, as int16 that saturate to the right bytes. `sure` loses a lane in doubt. */
INLINE Words estimate_row(int kind, const Estimator *it, const Words sums[2], Words *sure) {
    Words results[2];
    UNROLLED for (int v = 0; v < 2; v++) {
        Words base = (Words)it->base[v];
        if (kind == FINISH_SIGNED) base ^= (base ^ (Words)it->below[v]) & (sums[v] >> 31);
        Words bits = (Words)(floats_of(sums[v]) * it->scale[v] + (Floats)base);
        *sure = wasm_i32x4_min(*sure, bits & SURE_BITS);
        results[v] = bits >> FRACTION_BITS;
    }
    Words halves = wasm_i16x8_narrow_i32x4(results[0], results[1]);
    return wasm_i16x8_sub_sat(halves, wasm_i16x8_const_splat(LOWEST_BYTE));
}

/* False if some result may be wrong. */
INLINE int store_estimates(int kind, int rows, const Estimator *it, Words sums[][2], char *target,
                           const Spot *spots) {
    Words sure = wasm_i32x4_const_splat(SURE_BITS);
    UNROLLED for (int row = 0; row < rows; row += 2) {
        Words first = estimate_row(kind, it, sums[row], &sure);
        Words second = row + 1 < rows ? estimate_row(kind, it, sums[row + 1], &sure) : first;
        Words bytes = wasm_u8x16_min(wasm_u8x16_narrow_i16x8(first, second), it->most);
        bytes = wasm_i8x16_add(bytes, it->low);
        wasm_v128_store64_lane(target + spots[row].target, bytes, 0);
        if (row + 1 < rows) wasm_v128_store64_lane(target + spots[row + 1].target, bytes, 1);
    }
    return wasm_i32x4_all_true(sure);
}
