/* to = alpha * f(from) + beta * to, a row at a time, as plain loops that the compiler vectorises
 * for the set whose file includes this. docs/strided.md defines the arithmetic. */
#include <string.h>

#include "kernels/strided.h"
#include "reals.h"
#include "tessera.h"

/* Hosts differ in the NaN that an operation yields, so each becomes the positive quiet one. */
STRIDED_INLINE float settle_f32(float x) { return x == x ? x : __builtin_nanf(""); }
STRIDED_INLINE double settle_f64(double x) { return x == x ? x : __builtin_nan(""); }

STRIDED_INLINE uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

STRIDED_INLINE float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* 16-bit floats compute in float32, whose 24 bits make the second rounding harmless. */
STRIDED_INLINE float from_bf16(uint16_t x) { return float_of((uint32_t)x << 16); }

STRIDED_INLINE uint16_t to_bf16(float value) {
    const uint32_t bits = bits_of(value);
    return value == value ? (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16) : 0x7fc0;
}

enum { F16_REBIAS = (127 - 15) << 23, F16_INFINITY = 0x7c00, F16_LEAST_NORMAL = 0x400 };

/* All ones for true. Selecting by mask keeps branches out of the loops. */
STRIDED_INLINE uint32_t mask_of(int condition) { return -(uint32_t)condition; }

STRIDED_INLINE float from_f16(uint16_t x) {
    const int32_t rest = x & 0x7fff;
    const uint32_t normal =
        ((uint32_t)rest << 13) + F16_REBIAS + (mask_of(rest >= F16_INFINITY) & F16_REBIAS);
    const uint32_t tiny = mask_of(rest < F16_LEAST_NORMAL);
    return float_of((tiny & bits_of((float)rest * 0x1p-24f)) | (~tiny & normal) |
                    (uint32_t)(x & 0x8000) << 16);
}

STRIDED_INLINE uint16_t to_f16(float value) {
    const uint32_t rest = bits_of(value) & 0x7fffffff;
    const uint32_t normal = (rest - F16_REBIAS + 0xfff + (rest >> 13 & 1)) >> 13;
    /* The last place of 0.5 is 2**-24, so adding it rounds to a subnormal's steps. */
    const uint32_t subnormal = bits_of(float_of(rest) + 0.5f) - bits_of(0.5f);
    const uint32_t tiny = mask_of(rest < bits_of(0x1p-14f)), nan = mask_of(value != value);
    const uint32_t capped = normal < F16_INFINITY ? normal : F16_INFINITY;
    const uint32_t finite = (tiny & subnormal) | (~tiny & capped);
    return (uint16_t)((nan & 0x7e00) | (~nan & (finite | (bits_of(value) >> 16 & 0x8000))));
}

/* Each computes one element. `plain` and `reads` are constants: both factors are 1 and nothing is
 * conjugated; beta is not 0. `hidden` is reals.h's zero. */
#define REAL_ELEMENT(name, Stored, Wide, widen, narrow, finish)                                  \
    STRIDED_INLINE void name(char *to, const char *from, const StridedFactors *f, int plain,     \
                             int reads, double hidden) {                                         \
        const Wide zero = (Wide)hidden;                                                          \
        Stored x, y, alpha, beta;                                                                \
        memcpy(&alpha, f->alpha, sizeof alpha);                                                  \
        memcpy(&beta, f->beta, sizeof beta);                                                     \
        memcpy(&x, from, sizeof x);                                                              \
        if (!plain) x = (Stored)narrow(widen(alpha) * widen(x) + zero);                          \
        if (reads) {                                                                             \
            memcpy(&y, to, sizeof y);                                                            \
            if (!plain) y = (Stored)narrow(widen(beta) * widen(y) + zero);                       \
            x = (Stored)narrow(widen(x) + widen(y));                                             \
        }                                                                                        \
        x = finish(x);                                                                           \
        memcpy(to, &x, sizeof x);                                                                \
    }

#define DOT(a, x, b, y) ((a * x + zero) + (b * y + zero))

/* The real part adds a product with the negated factor, which has the bits of the difference.
 * Written as a difference, gcc fuses the pair into one fmaddsub despite -ffp-contract=off. */
#define COMPLEX_ELEMENT(name, Real, finish)                                                      \
    STRIDED_INLINE void name(char *to, const char *from, const StridedFactors *f, int plain,     \
                             int reads, double hidden) {                                         \
        const Real zero = (Real)hidden;                                                          \
        Real re, im, old_re, old_im, a[4], b[4];                                                 \
        memcpy(a, f->alpha, 3 * sizeof re);                                                      \
        memcpy(b, f->beta, 3 * sizeof re);                                                       \
        memcpy(&re, from, sizeof re);                                                            \
        memcpy(&im, from + sizeof re, sizeof im);                                                \
        if (!plain) {                                                                            \
            im = f->conjugate ? -im : im;                                                        \
            const Real real = DOT(a[0], re, a[2], im), imaginary = DOT(a[0], im, a[1], re);      \
            re = f->alpha_is_one ? re : real;                                                    \
            im = f->alpha_is_one ? im : imaginary;                                               \
        }                                                                                        \
        if (reads) {                                                                             \
            memcpy(&old_re, to, sizeof re);                                                      \
            memcpy(&old_im, to + sizeof re, sizeof im);                                          \
            re += plain || f->beta_is_one ? old_re : DOT(b[0], old_re, b[2], old_im);            \
            im += plain || f->beta_is_one ? old_im : DOT(b[0], old_im, b[1], old_re);            \
        }                                                                                        \
        re = finish(re);                                                                         \
        im = finish(im);                                                                         \
        memcpy(to, &re, sizeof re);                                                              \
        memcpy(to + sizeof re, &im, sizeof im);                                                  \
    }

REAL_ELEMENT(element_u8, uint8_t, uint32_t, (uint32_t), , )
REAL_ELEMENT(element_u16, uint16_t, uint32_t, (uint32_t), , )
REAL_ELEMENT(element_u32, uint32_t, uint32_t, , , )
REAL_ELEMENT(element_u64, uint64_t, uint64_t, , , )
REAL_ELEMENT(element_f16, uint16_t, float, from_f16, to_f16, )
REAL_ELEMENT(element_bf16, uint16_t, float, from_bf16, to_bf16, )
REAL_ELEMENT(element_f32, float, float, , , settle_f32)
REAL_ELEMENT(element_f64, double, double, , , settle_f64)
COMPLEX_ELEMENT(element_c64, float, settle_f32)
COMPLEX_ELEMENT(element_c128, double, settle_f64)

#define UPDATE_LOOP(element, to_step, from_step, plain, reads)                                   \
    for (int64_t i = 0; i < count; i++)                                                          \
    element((char *)to + i * (to_step), (const char *)from + i * (from_step), &f, plain, reads,  \
            zero)

enum { GATHERED_BYTES = 1024, SHORT_UPDATE = 16 };

/* Lines a scattered or repeated source up in pieces, so that the dense loop can take it. */
STRIDED_INLINE void update_gathered(StridedRow row, void *context, char *to, const char *from,
                                    int64_t from_step, int64_t count, int size) {
    char dense[GATHERED_BYTES];
    for (int64_t done = 0, most = GATHERED_BYTES / size; done < count; done += most) {
        const int64_t piece = count - done < most ? count - done : most;
        if (from_step) {
#pragma GCC unroll 4
            for (int64_t i = 0; i < piece; i++)
                memcpy(dense + i * size, from + (done + i) * from_step, (size_t)size);
        } else if (!done)
            for (int64_t i = 0; i < piece; i++) memcpy(dense + i * size, from, (size_t)size);
        row(context, to + done * size, size, dense, size, piece);
    }
}

#define UPDATE_ROW(name, element, size)                                                          \
    static void name(void *context, void *to, int64_t to_step, const void *from,                 \
                     int64_t from_step, int64_t count) {                                         \
        const StridedFactors f = *(const StridedFactors *)context;                               \
        const double zero = hidden_zero();                                                       \
        const int dense = to_step == size && from_step == size;                                  \
        const int plain = f.alpha_is_one && f.beta_is_one && !f.conjugate;                       \
        if (dense && plain) UPDATE_LOOP(element, size, size, 1, 1);                              \
        else if (dense && f.beta_is_zero) UPDATE_LOOP(element, size, size, 0, 0);                \
        else if (dense) UPDATE_LOOP(element, size, size, 0, 1);                                  \
        else if (to_step == size && count > SHORT_UPDATE)                                        \
            update_gathered(name, context, to, from, from_step, count, size);                    \
        else if (plain) UPDATE_LOOP(element, to_step, from_step, 1, 1);                          \
        else if (f.beta_is_zero) UPDATE_LOOP(element, to_step, from_step, 0, 0);                 \
        else UPDATE_LOOP(element, to_step, from_step, 0, 1);                                     \
    }

UPDATE_ROW(update_u8, element_u8, 1)
UPDATE_ROW(update_u16, element_u16, 2)
UPDATE_ROW(update_u32, element_u32, 4)
UPDATE_ROW(update_u64, element_u64, 8)
UPDATE_ROW(update_f16, element_f16, 2)
UPDATE_ROW(update_bf16, element_bf16, 2)
UPDATE_ROW(update_f32, element_f32, 4)
UPDATE_ROW(update_f64, element_f64, 8)

/* Where Arm has instructions for complex numbers, gcc 12 can crash as it vectorises these. */
#if (defined(__ARM_FEATURE_COMPLEX) || defined(__ARM_FEATURE_SVE)) && !defined(__clang__)
#pragma GCC push_options
#pragma GCC optimize("no-tree-vectorize", "fp-contract=off")
#define COMPLEX_ROWS_ARE_SCALAR
#endif
UPDATE_ROW(update_c64, element_c64, 8)
UPDATE_ROW(update_c128, element_c128, 16)
#if defined(COMPLEX_ROWS_ARE_SCALAR)
#pragma GCC pop_options
#endif

/* Integers wrap, so a signed type shares the loop of its unsigned twin. */
STRIDED_INLINE StridedRow update_row(int dtype) {
    switch (dtype) {
    case TSR_INT8: case TSR_UINT8: return update_u8;
    case TSR_INT16: case TSR_UINT16: return update_u16;
    case TSR_INT32: case TSR_UINT32: return update_u32;
    case TSR_INT64: case TSR_UINT64: return update_u64;
    case TSR_FLOAT16: return update_f16;
    case TSR_BFLOAT16: return update_bf16;
    case TSR_FLOAT32: return update_f32;
    case TSR_FLOAT64: return update_f64;
    case TSR_COMPLEX64: return update_c64;
    case TSR_COMPLEX128: return update_c128;
    default: return NULL;
    }
}
