/* Stands in for the compiler's header, so that the AVX-512 kernels run on any little-endian CPU.
 * SIMDe supplies most intrinsics. Those that version 0.7 lacks follow Intel's descriptions here. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <fenv.h>
#include <math.h>
#include <simde/x86/avx512.h>
#include <string.h>

#define EMULATED static __attribute__((noinline, unused))

typedef uint16_t __mmask16;
typedef uint32_t __mmask32;
typedef int32_t Int32x16 __attribute__((vector_size(64)));
typedef int32_t Int32x8 __attribute__((vector_size(32)));
typedef int64_t Int64x8 __attribute__((vector_size(64)));
typedef int16_t Int16x16 __attribute__((vector_size(32)));
typedef uint16_t UInt16x32 __attribute__((vector_size(64)));
typedef int8_t Int8x16 __attribute__((vector_size(16)));

EMULATED void store_masked(char *target, uint64_t mask, const void *source, int count, int size) {
    for (int i = 0; i < count; i++)
        if (mask >> i & 1) memcpy(target + i * size, (const char *)source + i * size, size);
}

EMULATED __m512i shuffle_masked(__m512i others, int mask, __m512i words, int order) {
    Int32x16 result = (Int32x16)others;
    for (int i = 0; i < 16; i++)
        if (mask >> i & 1) result[i] = ((Int32x16)words)[i / 4 * 4 + (order >> i % 4 * 2 & 3)];
    return (__m512i)result;
}

/* The kernels round only downward. Volatile keeps the arithmetic between the changes of mode. */
EMULATED __m512 multiply_add_down(__m512 a, __m512 b, __m512 c) {
    volatile __m512 x = a, result = c;
    fesetround(FE_DOWNWARD);
    for (int i = 0; i < 16; i++) result[i] = fmaf(x[i], b[i], c[i]);
    fesetround(FE_TONEAREST);
    return result;
}

EMULATED __m512 to_floats_down(__m512i words) {
    __m512 result;
    for (int i = 0; i < 16; i++) {
        int32_t word = ((Int32x16)words)[i];
        float nearest = (float)word;
        result[i] = (double)nearest > word ? nextafterf(nearest, -INFINITY) : nearest;
    }
    return result;
}

EMULATED __m512i to_words_down(__m512 floats) {
    Int32x16 result;
    for (int i = 0; i < 16; i++)
        result[i] = fabsf(floats[i]) < 0x1p31f ? (int32_t)floorf(floats[i]) : INT32_MIN;
    return (__m512i)result;
}

#undef _mm512_mask_storeu_epi8
#undef _mm512_mask_storeu_epi32
#undef _mm256_mask_storeu_epi8
#undef _mm256_mask_storeu_epi16
#undef _mm_mask_storeu_epi8
#undef _mm512_shuffle_epi32
#undef _mm512_mask_shuffle_epi32
#undef _mm512_cvtepi32_epi64
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_epi8
#define _mm512_mask_storeu_epi8(to, mask, v) store_masked(to, mask, (__m512i[]){v}, 64, 1)
#define _mm512_mask_storeu_epi32(to, mask, v) store_masked(to, mask, (__m512i[]){v}, 16, 4)
#define _mm256_mask_storeu_epi8(to, mask, v) store_masked(to, mask, (__m256i[]){v}, 32, 1)
#define _mm256_mask_storeu_epi16(to, mask, v) store_masked(to, mask, (__m256i[]){v}, 16, 2)
#define _mm_mask_storeu_epi8(to, mask, v) store_masked(to, mask, (__m128i[]){v}, 16, 1)
#define _mm512_shuffle_epi32(v, order) shuffle_masked(v, 0xffff, v, order)
#define _mm512_mask_shuffle_epi32 shuffle_masked
#define _mm512_cvtepi32_epi64(v) ((__m512i)__builtin_convertvector((Int32x8)(v), Int64x8))
#define _mm512_cvtepi32_epi16(v) ((__m256i)__builtin_convertvector((Int32x16)(v), Int16x16))
#define _mm512_cvtepi32_epi8(v) ((__m128i)__builtin_convertvector((Int32x16)(v), Int8x16))
#define _mm512_cvt_roundepi32_ps(v, down) to_floats_down(v)
#define _mm512_cvt_roundps_epi32(v, down) to_words_down(v)
#define _mm512_fmadd_round_ps(a, b, c, down) multiply_add_down(a, b, c)
#define _bzhi_u32(value, count) (((count) & 0xff) < 32 ? (value) & ((1u << (count)) - 1) : (value))
#ifndef _MM_FROUND_NO_EXC
#define _MM_FROUND_NO_EXC 8
#endif

EMULATED __m512i load_masked(int mask, const int32_t *source) {
    Int32x16 words = {0};
    store_masked((char *)&words, mask, source, 16, 4);
    return (__m512i)words;
}

EMULATED __m512i gather_words(__m512i indices, const char *table, int scale) {
    Int32x16 words;
    for (int i = 0; i < 16; i++) words[i] = *(int32_t *)(table + ((Int32x16)indices)[i] * scale);
    return (__m512i)words;
}

EMULATED int32_t greatest_word(Int32x16 words) {
    for (int i = 1; i < 16; i++) words[0] = words[i] > words[0] ? words[i] : words[0];
    return words[0];
}

EMULATED int64_t add_all_longs(Int64x8 longs) {
    uint64_t sum = 0;
    for (int i = 0; i < 8; i++) sum += longs[i];
    return sum;
}

EMULATED __m512i shift_signed(Int32x16 words, Int32x16 counts) {
    for (int i = 0; i < 16; i++) words[i] >>= (uint32_t)counts[i] < 32 ? counts[i] : 31;
    return (__m512i)words;
}

EMULATED __m512i high_products(UInt16x32 a, UInt16x32 b) {
    for (int i = 0; i < 32; i++) a[i] = (uint32_t)a[i] * b[i] >> 16;
    return (__m512i)a;
}

#undef _mm512_maskz_loadu_epi32
#undef _mm512_i32gather_epi32
#undef _mm512_reduce_max_epi32
#undef _mm512_reduce_add_epi64
#undef _mm512_srav_epi32
#undef _mm512_mulhi_epu16
#define _mm512_maskz_loadu_epi32 load_masked
#define _mm512_i32gather_epi32(indices, table, scale) gather_words(indices, (char *)(table), scale)
#define _mm512_reduce_max_epi32(v) greatest_word((Int32x16)(v))
#define _mm512_reduce_add_epi64(v) add_all_longs((Int64x8)(v))
#define _mm512_srav_epi32(v, counts) shift_signed((Int32x16)(v), (Int32x16)(counts))
#define _mm512_mulhi_epu16(a, b) high_products((UInt16x32)(a), (UInt16x32)(b))

/* Inlined into every tile, these would take minutes to compile. */
EMULATED __m512i dot_bytes(__m512i s, __m512i a, __m512i b) { return _mm512_dpbusd_epi32(s, a, b); }
EMULATED __m512i dot_pairs(__m512i s, __m512i a, __m512i b) { return _mm512_dpwssd_epi32(s, a, b); }
#undef _mm512_dpbusd_epi32
#undef _mm512_dpwssd_epi32
#define _mm512_dpbusd_epi32 dot_bytes
#define _mm512_dpwssd_epi32 dot_pairs
