/* Float arithmetic that has the same bits under every compiler flag that this file lets pass, and
 * that needs no libm on x86-64, 64-bit Arm or WebAssembly. */
#ifndef TESSERA_REALS_H
#define TESSERA_REALS_H

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__RECIPROCAL_MATH__) || \
    defined(__NO_SIGNED_ZEROS__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "-ffast-math, -Ofast and their parts change Tessera's results: add -fno-fast-math for it"
#endif
_Static_assert(sizeof 0.1 == 8, "-fsingle-precision-constant changes Tessera's results");

#if defined(__clang__)
/* clang has no macro for most parts of -ffast-math, but refuses this pragma under any of them. */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wignored-pragmas"
#pragma float_control(except, on, push) /* an error here is -ffast-math's: add -fno-fast-math */
#pragma float_control(pop)
#pragma clang diagnostic pop
#pragma STDC FP_CONTRACT OFF
#elif !defined(TESSERA_CONTRACTION_IS_OFF)
#pragma GCC optimize("fp-contract=off")
#endif

#include <stdint.h>
#if defined(__x86_64__)
#include <emmintrin.h>
#endif

#define REAL_INLINE static inline __attribute__((always_inline))

/* Under -ffp-contract=fast, clang fuses a product with the sum that takes it, whatever the pragma
 * says. So each such product is written `a * b + zero`, where `zero` is a -0.0 that the compiler
 * cannot see. Fused or not, that is the rounded product, and a loop of them still vectorises. */
REAL_INLINE double hidden_zero(void) {
    union {
        uint64_t bits;
        double real;
    } zero = {.real = -0.0};
#if !defined(TESSERA_CONTRACTION_IS_OFF) /* the build says so where it gives the flag itself */
    __asm__("" : "+r"(zero.bits));
#endif
    return zero.real;
}

REAL_INLINE double rounded_product(double a, double b) { return a * b + hidden_zero(); }

REAL_INLINE double real_floor(double x) {
    if (!(__builtin_fabs(x) < 0x1p52)) return x;
    double toward_zero = (double)(int64_t)x;
    return __builtin_copysign(toward_zero > x ? toward_zero - 1 : toward_zero, x);
}

/* The compiler's own calls libm, to set errno. */
REAL_INLINE double real_square_root(double x) {
#if defined(__x86_64__)
    return _mm_cvtsd_f64(_mm_sqrt_pd(_mm_set_sd(x)));
#elif defined(__aarch64__)
    __asm__("fsqrt %d0, %d0" : "+w"(x));
    return x;
#else
    return __builtin_sqrt(x);
#endif
}

#endif
