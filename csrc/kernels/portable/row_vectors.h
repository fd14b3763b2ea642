/* The functions of common/rows/vectors.h, for any machine and byte order. */
#include "kernels/portable/dense_vectors.h"

#include "kernels/common/rows/vectors.h"

INLINE Words greater(Words a, Words b) { return choose(a > b, a, b); }

INLINE Words lesser(Words a, Words b) { return choose(a < b, a, b); }

INLINE Words lesser_unsigned(Words a, Words b) {
    return choose((UnsignedWords)a < (UnsignedWords)b, a, b);
}

INLINE Words shift_down(Words words, Words counts) { return words >> (counts & 31); }

INLINE Words shift_out(Words words, Words counts) {
    return (Words)((UnsignedWords)words >> (counts & 31)) & ((UnsignedWords)counts < 32);
}

INLINE int32_t greatest_of(Words words) {
    return (int32_t)at_least(at_least(words[0], words[1]), at_least(words[2], words[3]));
}

INLINE int32_t sum_of(Words words) {
    return (int32_t)((int64_t)words[0] + words[1] + words[2] + words[3]);
}

INLINE int64_t sum_of_longs(Longs longs) {
    return (int64_t)((uint64_t)longs[0] + (uint64_t)longs[1]);
}

INLINE Words low_words(Sums sums) { return truncate_longs((Longs)sums.first, (Longs)sums.second); }

INLINE Words pack_halves(Words a, Words b) {
    Words low = repeated(INT16_MIN), high = repeated(INT16_MAX);
    a = lesser(greater(a, low), high), b = lesser(greater(b, low), high);
    return (Words)(Shorts){a[0], a[1], a[2], a[3], b[0], b[1], b[2], b[3]};
}

INLINE Halves join_halves(Words low, Words high) {
    return (Halves)(((UnsignedWords)low & 0xffff) | (UnsignedWords)high << 16);
}

INLINE Words scaled_half(Halves halves, int high) {
    return (Words)((high ? (UnsignedWords)halves >> 16 : (UnsignedWords)halves & 0xffff) << 8);
}

/* Not a loop over halves: without a vector unit, gcc 12 turns that into one product of whole words. */
INLINE Halves multiply_halves(Halves a, Halves b) {
    UnsignedWords x = (UnsignedWords)a, y = (UnsignedWords)b;
    return (Halves)((x & 0xffff) * (y & 0xffff) >> 16 | ((x >> 16) * (y >> 16) & 0xffff0000));
}

INLINE Halves multiply_fractions(Halves a, Halves b) {
    int16_t products[2 * LANES];
    _Pragma("GCC unroll 1") for (int i = 0; i < 2 * LANES; i++)
        products[i] = (int16_t)((((Shorts)a)[i] * ((Shorts)b)[i] + (1 << 14)) >> 15);
    return (Halves)load_words((char *)products);
}

INLINE Words load_few(const int32_t *source, int count) {
    return (Words){count > 0 ? source[0] : 0, count > 1 ? source[1] : 0, count > 2 ? source[2] : 0};
}
