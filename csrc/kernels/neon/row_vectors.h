/* The functions of common/rows/vectors.h, for NEON. */
#include "kernels/neon/dense_vectors.h"

#include "kernels/common/rows/vectors.h"

INLINE Words greater(Words a, Words b) { return (Words)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }

INLINE Words lesser(Words a, Words b) { return (Words)vminq_s32((int32x4_t)a, (int32x4_t)b); }

INLINE Words lesser_unsigned(Words a, Words b) {
    return (Words)vminq_u32((uint32x4_t)a, (uint32x4_t)b);
}

INLINE Words shift_down(Words words, Words counts) {
    return (Words)vshlq_s32((int32x4_t)words, (int32x4_t)wrapping_sub((Words){0}, counts));
}

/* The instruction reads only a count's low byte. */
INLINE Words shift_out(Words words, Words counts) {
    return (Words)vshlq_u32((uint32x4_t)words, (int32x4_t)-lesser_unsigned(counts, repeated(32)));
}

INLINE int32_t greatest_of(Words words) { return vmaxvq_s32((int32x4_t)words); }

INLINE int32_t sum_of(Words words) { return vaddvq_s32((int32x4_t)words); }

INLINE int64_t sum_of_longs(Longs longs) { return vaddvq_s64((int64x2_t)longs); }

INLINE Words low_words(Sums sums) { return truncate_longs((Longs)sums.first, (Longs)sums.second); }

INLINE Words pack_halves(Words a, Words b) {
    return (Words)vqmovn_high_s32(vqmovn_s32((int32x4_t)a), (int32x4_t)b);
}

INLINE Halves join_halves(Words low, Words high) {
    return (Halves)vtrn1q_u16((uint16x8_t)low, (uint16x8_t)high);
}

INLINE Words scaled_half(Halves halves, int high) {
    UnsignedWords picks = ((UnsignedWords){0, 4, 8, 12} + (high ? 2 : 0)) * 0x00010100 + 0x80010080;
    return (Words)vqtbl1q_u8((uint8x16_t)halves, (uint8x16_t)picks);
}

INLINE Halves multiply_halves(Halves a, Halves b) {
    uint32x4_t low = vmull_u16(vget_low_u16((uint16x8_t)a), vget_low_u16((uint16x8_t)b));
    uint32x4_t high = vmull_high_u16((uint16x8_t)a, (uint16x8_t)b);
    return (Halves)vuzp2q_u16((uint16x8_t)low, (uint16x8_t)high);
}

INLINE Halves multiply_fractions(Halves a, Halves b) {
    return (Halves)vqrdmulhq_s16((int16x8_t)a, (int16x8_t)b);
}

INLINE Words load_few(const int32_t *source, int count) {
    return (Words){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0};
}
