/* Vectors for 32 registers of 128 bits: NEON, with or without the dot product. */
#include <arm_neon.h>

#define LANES 4
#include "kernels/common/dense/vectors.h"

/* FORM_PAIRS has a lane for each half of a word, and FORM_WIDE two columns in each vector. */
INLINE Sums begin_sums(int form, Words start) {
    if (form == FORM_WIDE) return (Sums){{0}, {0}};
    if (form == FORM_BYTES) return (Sums){start, {0}};
    int32x4_t words = (int32x4_t)start, zeros = vdupq_n_s32(0);
    return (Sums){(Words)vzip1q_s32(words, zeros), (Words)vzip2q_s32(words, zeros)};
}

#if defined(HAS_DOT_PRODUCT)
/* Before version 16, clang declares the intrinsic only where a flag enables it for the whole file. */
INLINE Words add_dots(Words sums, Words a, Words b) {
#if defined(__ARM_FEATURE_DOTPROD)
    return (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
#else
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(a), "w"(b));
    return sums;
#endif
}
#endif

INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights) {
    (void)family;
#if defined(HAS_DOT_PRODUCT)
    if (form == FORM_BYTES) return (Sums){add_dots(sums.first, elements, weights), {0}};
#endif
    if (form == FORM_WIDE) {
        int32x4_t a = (int32x4_t)elements, b = (int32x4_t)weights;
        return (Sums){(Words)vmlal_s32((int64x2_t)sums.first, vget_low_s32(a), vget_low_s32(b)),
                      (Words)vmlal_high_s32((int64x2_t)sums.second, a, b)};
    }
    int16x8_t a = (int16x8_t)elements, b = (int16x8_t)weights;
    return (Sums){(Words)vmlal_s16((int32x4_t)sums.first, vget_low_s16(a), vget_low_s16(b)),
                  (Words)vmlal_high_s16((int32x4_t)sums.second, a, b)};
}

INLINE Words end_sums(int form, Sums sums) {
    if (form == FORM_BYTES) return sums.first;
    return (Words)vpaddq_s32((int32x4_t)sums.first, (int32x4_t)sums.second);
}

INLINE void spill_sums(int form, Sums sums, Longs *target) {
    int32x4_t words = (int32x4_t)end_sums(form, sums);
    target[0] = form == FORM_WIDE ? (Longs)sums.first : (Longs)vmovl_s32(vget_low_s32(words));
    target[1] = form == FORM_WIDE ? (Longs)sums.second : (Longs)vmovl_high_s32(words);
}

INLINE Words load_widened(const char *source) {
    return (Words)vmovl_s8(vld1_s8((const int8_t *)source));
}

INLINE Words multiply_high(Words a, Words b, const char *round) {
    int32x4_t x = (int32x4_t)a, y = (int32x4_t)b;
    int64x2_t low = vmlal_s32((int64x2_t)load_words(round), vget_low_s32(x), vget_low_s32(y));
    int64x2_t high = vmlal_high_s32((int64x2_t)load_words(round + VECTOR), x, y);
    return (Words)vuzp2q_s32((int32x4_t)low, (int32x4_t)high);
}

INLINE Words truncate_longs(Longs first, Longs second) {
    return (Words)vuzp1q_s32((int32x4_t)first, (int32x4_t)second);
}

INLINE void store_elements(char *target, Words words, int size, int count) {
    int16x4_t halves = vmovn_s32((int32x4_t)words);
    int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    if (size == 4) copy_part(target, &words, VECTOR, 4 * count);
    if (size == 2) copy_part(target, &halves, 2 * LANES, 2 * count);
    if (size == 1) copy_part(target, &bytes, LANES, count);
}

INLINE Bytes narrow(const Words words[4], Bytes most) {
    int16x8_t low = vqmovn_high_s32(vqmovn_s32((int32x4_t)words[0]), (int32x4_t)words[1]);
    int16x8_t high = vqmovn_high_s32(vqmovn_s32((int32x4_t)words[2]), (int32x4_t)words[3]);
    return (Bytes)vminq_u8(vqmovun_high_s16(vqmovun_s16(low), high), (uint8x16_t)most);
}

INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count) {
    copy_part(target, (const char *)&bytes + first * LANES, quarters * LANES, count);
}

INLINE void store_woven_bytes(char *target, const Words rows[4]) {
    vst4q_u8((uint8_t *)target, ((uint8x16x4_t){{(uint8x16_t)rows[0], (uint8x16_t)rows[1],
                                                 (uint8x16_t)rows[2], (uint8x16_t)rows[3]}}));
}

INLINE void store_woven_pairs(char *target, const Words rows[2]) {
    store_words(target, (Words)vzip1q_s16((int16x8_t)rows[0], (int16x8_t)rows[1]));
    store_words(target + VECTOR, (Words)vzip2q_s16((int16x8_t)rows[0], (int16x8_t)rows[1]));
}
