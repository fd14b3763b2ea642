/* The functions of common/rows/vectors.h, for WebAssembly. */
#include "kernels/simd128/dense_vectors.h"

#include "kernels/common/rows/vectors.h"

INLINE Words greater(Words a, Words b) { return wasm_i32x4_max(a, b); }

INLINE Words lesser(Words a, Words b) { return wasm_i32x4_min(a, b); }

INLINE Words lesser_unsigned(Words a, Words b) { return wasm_u32x4_min(a, b); }

/* WebAssembly shifts every lane by one count. This is whether the compiler sees that there is one. */
INLINE int is_one_count(Words counts) {
    int same = (counts[0] == counts[1]) & (counts[0] == counts[2]) & (counts[0] == counts[3]);
    return __builtin_constant_p(same) && same;
}

/* Otherwise a shift is a product with 2^(31 - count), whose four bytes come from a table. */
INLINE Words shift_each(Words words, Words counts) {
    Words spread = wasm_i8x16_swizzle(counts, wasm_i32x4_const(0, 0x04040404, 0x08080808, 0x0c0c0c0c));
    Words places = wasm_i8x16_sub(wasm_i32x4_const_splat(0x070f171f), spread);
    Words factors = wasm_i8x16_swizzle(wasm_u64x2_const(0x8040201008040201, 0), places);
    return truncate_longs((Longs)wasm_u64x2_shr(wasm_u64x2_extmul_low_u32x4(words, factors), 31),
                          (Longs)wasm_u64x2_shr(wasm_u64x2_extmul_high_u32x4(words, factors), 31));
}

INLINE Words shift_down(Words words, Words counts) {
    if (is_one_count(counts)) return wasm_i32x4_shr(words, (uint32_t)counts[0]);
    /* Counts that differ are differences of exponents, and those are mostly 0 or 1. */
    if (!wasm_v128_any_true(wasm_u32x4_shr(counts, 1))) return choose(-counts, words >> 1, words);
    Words signs = words >> 31;
    return shift_each(words ^ signs, counts) ^ signs;
}

INLINE Words shift_out(Words words, Words counts) {
    if (!is_one_count(counts)) return shift_each(words, lesser_unsigned(counts, repeated(32)));
    return wasm_u32x4_shr(words, (uint32_t)counts[0]) & ((UnsignedWords)counts < 32);
}

INLINE Words other_pair(Words words) { return wasm_i32x4_shuffle(words, words, 2, 3, 0, 1); }

INLINE Words other_lane(Words words) { return wasm_i32x4_shuffle(words, words, 1, 0, 3, 2); }

INLINE int32_t greatest_of(Words words) {
    Words two = greater(words, other_pair(words));
    return greater(two, other_lane(two))[0];
}

INLINE int32_t sum_of(Words words) {
    Words two = wrapping_add(words, other_pair(words));
    return wrapping_add(two, other_lane(two))[0];
}

INLINE int64_t sum_of_longs(Longs longs) { return longs[0] + longs[1]; }

INLINE Words low_words(Sums sums) { return truncate_longs((Longs)sums.first, (Longs)sums.second); }

INLINE Words pack_halves(Words a, Words b) { return wasm_i16x8_narrow_i32x4(a, b); }

INLINE Halves join_halves(Words low, Words high) {
    return (Halves)((low & 0xffff) | wasm_i32x4_shl(high, 16));
}

INLINE Words scaled_half(Halves halves, int high) {
    return (Words)((high ? (UnsignedWords)halves >> 16 : (UnsignedWords)halves & 0xffff) << 8);
}

INLINE Halves multiply_halves(Halves a, Halves b) {
    Words low = wasm_u32x4_extmul_low_u16x8((Words)a, (Words)b);
    Words high = wasm_u32x4_extmul_high_u16x8((Words)a, (Words)b);
    return (Halves)wasm_i16x8_shuffle(low, high, 1, 3, 5, 7, 9, 11, 13, 15);
}

INLINE Halves multiply_fractions(Halves a, Halves b) {
    return (Halves)wasm_i16x8_q15mulr_sat((Words)a, (Words)b);
}

INLINE Words load_few(const int32_t *source, int count) {
    return (Words){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0};
}
