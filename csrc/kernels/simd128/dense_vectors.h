/* Vectors for WebAssembly. Relaxed SIMD, whose results vary by CPU, is never used. */
#include <wasm_simd128.h>

#define LANES 4
#define HAS_NEAR_SHIFT 1
#include "kernels/common/dense/vectors.h"

INLINE Sums begin_sums(int form, Words start) {
    return (Sums){form == FORM_WIDE ? (Words){0} : start, {0}};
}

/* FORM_WIDE has two columns in each vector. */
INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights) {
    (void)family;
    if (form != FORM_WIDE)
        return (Sums){wasm_i32x4_add(sums.first, wasm_i32x4_dot_i16x8(elements, weights)), {0}};
    /* Left to widen an operand outside a loop, clang takes the far slower i64x2.mul. */
    __asm__ volatile("" : "+r"(elements), "+r"(weights));
    return (Sums){wasm_i64x2_add(sums.first, wasm_i64x2_extmul_low_i32x4(elements, weights)),
                  wasm_i64x2_add(sums.second, wasm_i64x2_extmul_high_i32x4(elements, weights))};
}

INLINE Words end_sums(int form, Sums sums) { return (void)form, sums.first; }

INLINE void spill_sums(int form, Sums sums, Longs *target) {
    target[0] = (Longs)(form == FORM_WIDE ? sums.first : wasm_i64x2_extend_low_i32x4(sums.first));
    target[1] = (Longs)(form == FORM_WIDE ? sums.second : wasm_i64x2_extend_high_i32x4(sums.first));
}

INLINE Words load_widened(const char *source) { return wasm_i16x8_load8x8(source); }

INLINE Words multiply_high(Words a, Words b, const char *round) {
    Sums sums = {load_words(round), load_words(round + VECTOR)};
    sums = add_products(DEPTHWISE, FORM_WIDE, sums, a, b);
    return wasm_i32x4_shuffle(sums.first, sums.second, 1, 3, 5, 7);
}

/* WebAssembly shifts every lane by one count, so floats stand in. A word without its low bits is an
 * exact float. Added to 1.5 * 2^(23 + count), it lies in the low bits of the sum, shifted. */
INLINE Words shift_near_zero(Words words, Words counts) {
    Words exponents = counts << 23, base = exponents + (Words)wasm_f32x4_const_splat(0x1.8p23f);
    Words high_bits = wasm_i32x4_trunc_sat_f32x4(exponents + (Words)wasm_f32x4_const_splat(-1));
    Words sum = wasm_f32x4_add(wasm_f32x4_convert_i32x4(words & high_bits), base);
    return wasm_i32x4_max(sum, (Words){0}) - base;
}

INLINE Words truncate_longs(Longs first, Longs second) {
    return wasm_i32x4_shuffle(first, second, 0, 2, 4, 6);
}

INLINE void store_elements(char *target, Words words, int size, int count) {
    if (size == 2) words = wasm_i16x8_shuffle(words, words, 0, 2, 4, 6, 0, 2, 4, 6);
    if (size == 1) words = wasm_i8x16_swizzle(words, wasm_i32x4_const_splat(0x0c080400));
    if (size == 4) copy_part(target, &words, VECTOR, 4 * count);
    if (size == 2) copy_part(target, &words, 2 * LANES, 2 * count);
    if (size == 1) copy_part(target, &words, LANES, count);
}

INLINE Bytes narrow(const Words words[4], Bytes most) {
    Words low = wasm_i16x8_narrow_i32x4(words[0], words[1]);
    Words high = wasm_i16x8_narrow_i32x4(words[2], words[3]);
    return (Bytes)wasm_u8x16_min(wasm_u8x16_narrow_i16x8(low, high), (Words)most);
}

INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count) {
    copy_part(target, (const char *)&bytes + first * LANES, quarters * LANES, count);
}

/* No form here has words of four bytes. */
INLINE void store_woven_bytes(char *target, const Words rows[4]) {
    for (int i = 0; i < 4 * VECTOR; i++) target[i] = (char)((Bytes)rows[i % 4])[i / 4];
}

INLINE void store_woven_pairs(char *target, const Words rows[2]) {
    store_words(target, wasm_i16x8_shuffle(rows[0], rows[1], 0, 8, 1, 9, 2, 10, 3, 11));
    store_words(target + VECTOR, wasm_i16x8_shuffle(rows[0], rows[1], 4, 12, 5, 13, 6, 14, 7, 15));
}
