/* Exact multiply-adds on registers alone: the ceiling for a kernel set on one core. _peak.py builds
 * this file with that set's flags. The assembly keeps the compiler from folding the loop. */
#include <stdint.h>

#if defined(__AVX512VNNI__)
enum { BYTES = 64, MULTIPLY_ADDS = 64 };
#define STEP(sum) __asm__ volatile("vpdpbusd %1, %1, %0" : "+v"(sum) : "v"(x))
#elif defined(__AVXVNNI__)
enum { BYTES = 32, MULTIPLY_ADDS = 32 };
#define STEP(sum) __asm__ volatile("%{vex%} vpdpbusd %1, %1, %0" : "+x"(sum) : "x"(x))
#elif defined(__AVX2__)
enum { BYTES = 32, MULTIPLY_ADDS = 16 };
#define STEP(sum)                                                                                \
    __asm__ volatile("vpmaddwd %1, %1, %%ymm15; vpaddd %%ymm15, %0, %0"                         \
                     : "+x"(sum) : "x"(x) : "xmm15")
#elif defined(__x86_64__)
enum { BYTES = 16, MULTIPLY_ADDS = 8 };
#define STEP(sum)                                                                                \
    __asm__ volatile("movdqa %1, %%xmm15; pmaddwd %1, %%xmm15; paddd %%xmm15, %0"                \
                     : "+x"(sum) : "x"(x) : "xmm15")
#elif defined(__ARM_FEATURE_DOTPROD)
enum { BYTES = 16, MULTIPLY_ADDS = 16 };
#define STEP(sum) __asm__ volatile("sdot %0.4s, %1.16b, %1.16b" : "+w"(sum) : "w"(x))
#elif defined(__aarch64__)
enum { BYTES = 16, MULTIPLY_ADDS = 4 };
#define STEP(sum) __asm__ volatile("smlal %0.4s, %1.4h, %1.4h" : "+w"(sum) : "w"(x))
#else
#error "no multiply-add loop for this machine"
#endif

enum { SUMS = 12 };

/* Returns how many it did. */
int64_t multiply_add(int64_t turns) {
    typedef int32_t Vector __attribute__((vector_size(BYTES)));
    Vector x = 0x01020304 + (Vector){0}, sums[SUMS] = {0};
    for (int64_t turn = 0; turn < turns; turn++) {
#pragma GCC unroll 12
        for (int i = 0; i < SUMS; i++) STEP(sums[i]);
    }
    return turns * SUMS * MULTIPLY_ADDS;
}
