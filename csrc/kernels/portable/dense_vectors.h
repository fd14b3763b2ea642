/* Vectors in loops that compilers vectorise. Nothing here depends on the byte order. */
#define LANES 4
#include "kernels/common/dense/vectors.h"

typedef int16_t Shorts __attribute__((vector_size(VECTOR)));

/* FORM_PAIRS has a lane for each half of a word, and FORM_WIDE two columns in each vector. */
INLINE Sums begin_sums(int form, Words start) {
    if (form == FORM_WIDE) return (Sums){{0}, {0}};
    return (Sums){{start[0], 0, start[1], 0}, {start[2], 0, start[3], 0}};
}

INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights) {
    (void)family;
    if (form == FORM_WIDE) {
        Longs low = {(int64_t)elements[0] * weights[0], (int64_t)elements[1] * weights[1]};
        Longs high = {(int64_t)elements[2] * weights[2], (int64_t)elements[3] * weights[3]};
        return (Sums){(Words)((UnsignedLongs)sums.first + (UnsignedLongs)low),
                      (Words)((UnsignedLongs)sums.second + (UnsignedLongs)high)};
    }
    int16_t a[2 * LANES], b[2 * LANES];
    int32_t products[2 * LANES];
    memcpy(a, &elements, sizeof a);
    memcpy(b, &weights, sizeof b);
    _Pragma("GCC unroll 1") for (int i = 0; i < 2 * LANES; i++) products[i] = a[i] * b[i];
    return (Sums){wrapping_add(sums.first, load_words((char *)products)),
                  wrapping_add(sums.second, load_words((char *)products + VECTOR))};
}

INLINE Words end_sums(int form, Sums sums) {
    (void)form;
    Words a = sums.first, b = sums.second;
    return wrapping_add((Words){a[0], a[2], b[0], b[2]}, (Words){a[1], a[3], b[1], b[3]});
}

INLINE void spill_sums(int form, Sums sums, Longs *target) {
    Words words = end_sums(form, sums);
    target[0] = form == FORM_WIDE ? (Longs)sums.first : (Longs){words[0], words[1]};
    target[1] = form == FORM_WIDE ? (Longs)sums.second : (Longs){words[2], words[3]};
}

INLINE Words load_widened(const char *source) {
    int8_t bytes __attribute__((vector_size(2 * LANES)));
    memcpy(&bytes, source, sizeof bytes);
    return (Words)__builtin_convertvector(bytes, Shorts);
}

INLINE Words multiply_high(Words a, Words b, const char *round) {
    Words high;
    UNROLLED for (int i = 0; i < LANES; i++)
        high[i] = (int32_t)(((int64_t)a[i] * b[i] + ((const int64_t *)round)[i]) >> 32);
    return high;
}

INLINE Words truncate_longs(Longs first, Longs second) {
    return (Words){(int32_t)first[0], (int32_t)first[1], (int32_t)second[0], (int32_t)second[1]};
}

INLINE void store_elements(char *target, Words words, int size, int count) {
    for (int i = 0; i < LANES && i < count; i++) {
        if (size == 4) ((int32_t *)target)[i] = words[i];
        if (size == 2) ((int16_t *)target)[i] = (int16_t)words[i];
        if (size == 1) target[i] = (char)words[i];
    }
}

INLINE Bytes narrow(const Words words[4], Bytes most) {
    int32_t wide[VECTOR];
    uint8_t bytes[VECTOR];
    memcpy(wide, words, sizeof wide);
    _Pragma("GCC unroll 1") for (int i = 0; i < VECTOR; i++) {
        int32_t positive = wide[i] < 0 ? 0 : wide[i];
        bytes[i] = (uint8_t)(positive > most[0] ? most[0] : positive);
    }
    return (Bytes)load_words((char *)bytes);
}

INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count) {
    copy_part(target, (const char *)&bytes + first * LANES, quarters * LANES, count);
}

INLINE void store_woven_bytes(char *target, const Words rows[4]) {
    for (int i = 0; i < 4 * VECTOR; i++) target[i] = (char)((Bytes)rows[i % 4])[i / 4];
}

INLINE void store_woven_pairs(char *target, const Words rows[2]) {
    Halves a = (Halves)rows[0], b = (Halves)rows[1];
    store_words(target, (Words)(Halves){a[0], b[0], a[1], b[1], a[2], b[2], a[3], b[3]});
    store_words(target + VECTOR, (Words)(Halves){a[4], b[4], a[5], b[5], a[6], b[6], a[7], b[7]});
}
