#include "sha256.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

/* The first 32 fraction bits of the cube roots of the first 64 primes. */
static const uint32_t ROUND_CONSTANTS[64] = {
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
};

static uint32_t rotate(uint32_t x, int by) { return x >> by | x << (32 - by); }

static void compress(uint32_t *state, const uint8_t *block) {
    uint32_t w[64];
    for (int t = 0; t < 16; t++, block += 4)
        w[t] = (uint32_t)block[0] << 24 | (uint32_t)block[1] << 16 | (uint32_t)block[2] << 8 | block[3];
    for (int t = 16; t < 64; t++) {
        uint32_t early = w[t - 15], late = w[t - 2];
        w[t] = w[t - 16] + (rotate(early, 7) ^ rotate(early, 18) ^ early >> 3) + w[t - 7] +
               (rotate(late, 17) ^ rotate(late, 19) ^ late >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
#pragma GCC unroll 8
    for (int t = 0; t < 64; t++) {
        uint32_t t1 = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) +
                      ROUND_CONSTANTS[t] + w[t];
        uint32_t t2 = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
        h = g, g = f, f = e, e = d + t1, d = c, c = b, b = a, a = t1 + t2;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d;
    state[4] += e, state[5] += f, state[6] += g, state[7] += h;
}

#if defined(__x86_64__)
/* The SHA instructions keep the state as (a, b, e, f) and (c, d, g, h), the first in the top lane. */
__attribute__((target("sha,sse4.1"))) static void compress_x86(uint32_t *s, const uint8_t *blocks,
                                                               size_t count) {
    const __m128i big_endian = _mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203);
    __m128i abef = _mm_set_epi32((int)s[0], (int)s[1], (int)s[4], (int)s[5]);
    __m128i cdgh = _mm_set_epi32((int)s[2], (int)s[3], (int)s[6], (int)s[7]);
    for (; count; count--, blocks += 64) {
        __m128i first = abef, second = cdgh, w[16];
#pragma GCC unroll 16
        for (int q = 0; q < 16; q++) { /* four rounds at a time */
            if (q < 4) {
                w[q] = _mm_shuffle_epi8(_mm_loadu_si128((const void *)(blocks + 16 * q)), big_endian);
            } else {
                __m128i early = _mm_sha256msg1_epu32(w[q - 4], w[q - 3]);
                early = _mm_add_epi32(early, _mm_alignr_epi8(w[q - 1], w[q - 2], 4));
                w[q] = _mm_sha256msg2_epu32(early, w[q - 1]);
            }
            __m128i added = _mm_add_epi32(w[q], _mm_loadu_si128((const void *)&ROUND_CONSTANTS[4 * q]));
            second = _mm_sha256rnds2_epu32(second, first, added);
            first = _mm_sha256rnds2_epu32(first, second, _mm_srli_si128(added, 8));
        }
        abef = _mm_add_epi32(abef, first);
        cdgh = _mm_add_epi32(cdgh, second);
    }
    uint32_t lanes[2][4];
    memcpy(lanes[0], &abef, 16);
    memcpy(lanes[1], &cdgh, 16);
    for (int i = 0; i < 8; i++) s[i] = lanes[i / 2 % 2][3 - i % 2 - i / 4 * 2];
}

static int has_sha_instructions(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_SHA);
}
#endif

static void compress_all(uint32_t *state, const uint8_t *blocks, size_t count) {
#if defined(__x86_64__)
    if (count > 256 && has_sha_instructions()) { /* asking is slow under a hypervisor */
        compress_x86(state, blocks, count);
        return;
    }
#endif
    for (size_t i = 0; i < count; i++) compress(state, blocks + 64 * i);
}

int sha256_unless(const void *data, size_t size, uint8_t *digest, const volatile int32_t *cancel) {
    enum { BLOCKS_AT_ONCE = 1 << 17 };
    uint32_t state[8] = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                         0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19};
    size_t rest = size % 64, padded = rest < 56 ? 64 : 128;
    for (size_t done = 0, blocks = size / 64; done < blocks; done += BLOCKS_AT_ONCE) {
        if (cancel && __atomic_load_n(cancel, __ATOMIC_RELAXED)) return 0;
        size_t count = blocks - done < BLOCKS_AT_ONCE ? blocks - done : BLOCKS_AT_ONCE;
        compress_all(state, (const uint8_t *)data + 64 * done, count);
    }
    uint8_t tail[128] = {0};
    if (rest) memcpy(tail, (const uint8_t *)data + size - rest, rest);
    tail[rest] = 0x80;
    for (size_t i = 0; i < 8; i++) tail[padded - 1 - i] = (uint8_t)((uint64_t)size * 8 >> 8 * i);
    compress_all(state, tail, padded / 64);
    for (int i = 0; i < 32; i++) digest[i] = (uint8_t)(state[i / 4] >> (24 - 8 * (i % 4)));
    return 1;
}

void sha256(const void *data, size_t size, uint8_t *digest) {
    sha256_unless(data, size, digest, NULL);
}
