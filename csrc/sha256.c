#include "sha256.h"

#include <stdatomic.h>
#include <string.h>

#if defined(__x86_64__)
#include <immintrin.h>

#include "platform/x86.h"
#define SHA_TARGET "sha,sse4.1"
#elif defined(__aarch64__) && !defined(__AARCH64EB__)
#include "platform/host.h"
#if defined(__clang__)
#define SHA_TARGET "crypto"
#else
#define SHA_TARGET "+crypto"
#endif
#endif

#define WITH_SHA __attribute__((target(SHA_TARGET), always_inline)) static inline

enum { MOST_MESSAGES = 2 }; /* that are compressed together, so that one fills the other's waits */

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
/* Four words. The state is kept as (a, b, e, f) and (c, d, g, h), the first in the top lane. */
typedef __m128i Quad;
static const int STATE_ORDER[8] = {5, 4, 1, 0, 7, 6, 3, 2};

WITH_SHA Quad add_words(Quad a, Quad b) { return _mm_add_epi32(a, b); }

WITH_SHA Quad from_big_endian(Quad bytes) {
    return _mm_shuffle_epi8(bytes, _mm_set_epi32(0x0c0d0e0f, 0x08090a0b, 0x04050607, 0x00010203));
}

WITH_SHA Quad next_words(const Quad *last_four) {
    Quad early = _mm_sha256msg1_epu32(last_four[0], last_four[1]);
    early = _mm_add_epi32(early, _mm_alignr_epi8(last_four[3], last_four[2], 4));
    return _mm_sha256msg2_epu32(early, last_four[3]);
}

WITH_SHA void four_rounds(Quad *state, Quad added) {
    state[1] = _mm_sha256rnds2_epu32(state[1], state[0], added);
    state[0] = _mm_sha256rnds2_epu32(state[0], state[1], _mm_srli_si128(added, 8));
}

static int detect(void) { return x86_has(X86_SHA); }
#elif defined(SHA_TARGET)
/* Four words. Older compilers declare these instructions only if the whole file may use them. */
typedef uint32_t Quad __attribute__((vector_size(16)));
static const int STATE_ORDER[8] = {0, 1, 2, 3, 4, 5, 6, 7};

WITH_SHA Quad add_words(Quad a, Quad b) { return a + b; }

WITH_SHA Quad from_big_endian(Quad bytes) {
    __asm__("rev32 %0.16b, %0.16b" : "+w"(bytes));
    return bytes;
}

WITH_SHA Quad next_words(const Quad *last_four) {
    Quad words = last_four[0];
    __asm__("sha256su0 %0.4s, %1.4s" : "+w"(words) : "w"(last_four[1]));
    __asm__("sha256su1 %0.4s, %1.4s, %2.4s" : "+w"(words) : "w"(last_four[2]), "w"(last_four[3]));
    return words;
}

WITH_SHA void four_rounds(Quad *state, Quad added) {
    Quad abcd = state[0];
    __asm__("sha256h %q0, %q1, %2.4s" : "+w"(state[0]) : "w"(state[1]), "w"(added));
    __asm__("sha256h2 %q0, %q1, %2.4s" : "+w"(state[1]) : "w"(abcd), "w"(added));
}

static int detect(void) { return arm_has(ARM_SHA256); }
#endif

#if defined(SHA_TARGET)
WITH_SHA Quad load_quad(const void *from) {
    Quad quad;
    memcpy(&quad, from, sizeof quad);
    return quad;
}

/* One block of each message. They are `pitch` bytes apart. */
WITH_SHA void compress_quads(Quad states[][2], int messages, const uint8_t *block, size_t pitch) {
    Quad before[MOST_MESSAGES][2], w[MOST_MESSAGES][16];
    for (int m = 0; m < messages; m++) before[m][0] = states[m][0], before[m][1] = states[m][1];
#pragma GCC unroll 16
    for (int q = 0; q < 16; q++)
#pragma GCC unroll 2
        for (int m = 0; m < messages; m++) {
            w[m][q] = q < 4 ? from_big_endian(load_quad(block + m * pitch + 16 * q))
                            : next_words(&w[m][q - 4]);
            four_rounds(states[m], add_words(w[m][q], load_quad(&ROUND_CONSTANTS[4 * q])));
        }
    for (int m = 0; m < messages; m++)
        for (int half = 0; half < 2; half++)
            states[m][half] = add_words(states[m][half], before[m][half]);
}

WITH_SHA void add_quads(Sha256 *hashes, int messages, const uint8_t *data, size_t pitch, size_t size) {
    uint32_t words[MOST_MESSAGES][8];
    Quad states[MOST_MESSAGES][2];
    for (int m = 0; m < messages; m++) {
        for (int i = 0; i < 8; i++) words[m][i] = hashes[m].state[STATE_ORDER[i]];
        states[m][0] = load_quad(words[m]), states[m][1] = load_quad(words[m] + 4);
    }
    for (size_t at = 0; at < size; at += 64) compress_quads(states, messages, data + at, pitch);
    for (int m = 0; m < messages; m++) {
        memcpy(words[m], states[m], sizeof words[m]);
        for (int i = 0; i < 8; i++) hashes[m].state[STATE_ORDER[i]] = words[m][i];
    }
}

__attribute__((target(SHA_TARGET))) static void add_with_instructions(
    Sha256 *hashes, int messages, const uint8_t *data, size_t pitch, size_t size) {
    if (messages == 1) add_quads(hashes, 1, data, pitch, size);
    else add_quads(hashes, MOST_MESSAGES, data, pitch, size);
}

/* Asking the CPU is slow under a hypervisor, so a short message does not, and the answer is kept. */
static int wants_instructions(size_t size) {
    enum { UNKNOWN, ABSENT, PRESENT, SHORT_MESSAGE = 16384 };
    static atomic_int kept;
    if (size <= SHORT_MESSAGE) return 0;
    if (atomic_load(&kept) == UNKNOWN) atomic_store(&kept, detect() ? PRESENT : ABSENT);
    return atomic_load(&kept) == PRESENT;
}
#endif

/* Adds `size` bytes, in whole blocks, to each message. */
static void add_blocks(Sha256 *hashes, int messages, const uint8_t *data, size_t pitch, size_t size) {
    for (int m = 0; m < messages; m++) hashes[m].size += size;
#if defined(SHA_TARGET)
    if (wants_instructions(size)) {
        add_with_instructions(hashes, messages, data, pitch, size);
        return;
    }
#endif
    for (int m = 0; m < messages; m++)
        for (size_t at = 0; at < size; at += 64) compress(hashes[m].state, data + m * pitch + at);
}

Sha256 sha256_start(void) {
    return (Sha256){.state = {0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                              0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19}};
}

void sha256_add(Sha256 *hash, const void *piece, size_t size) { add_blocks(hash, 1, piece, 0, size); }

void sha256_finish(Sha256 *hash, const void *piece, size_t size, uint8_t *digest) {
    uint64_t bits = 8 * (hash->size + size);
    size_t rest = size % 64, padded = rest < 56 ? 64 : 128;
    uint8_t tail[128] = {0};
    sha256_add(hash, piece, size - rest);
    if (rest) memcpy(tail, (const uint8_t *)piece + size - rest, rest);
    tail[rest] = 0x80;
    for (size_t i = 0; i < 8; i++) tail[padded - 1 - i] = (uint8_t)(bits >> 8 * i);
    sha256_add(hash, tail, padded);
    for (int i = 0; i < 32; i++) digest[i] = (uint8_t)(hash->state[i / 4] >> (24 - 8 * (i % 4)));
}

int sha256_unless(const void *data, size_t size, uint8_t *digest, const volatile int32_t *cancel) {
    enum { AT_ONCE = 1 << 23 };
    Sha256 hash = sha256_start();
    const uint8_t *at = data;
    for (;; at += AT_ONCE, size -= AT_ONCE) {
        if (cancel && __atomic_load_n(cancel, __ATOMIC_RELAXED)) return 0;
        if (size <= AT_ONCE) break;
        sha256_add(&hash, at, AT_ONCE);
    }
    sha256_finish(&hash, at, size, digest);
    return 1;
}

void sha256(const void *data, size_t size, uint8_t *digest) {
    sha256_unless(data, size, digest, NULL);
}

void sha256_twins(const void *data, size_t size, uint8_t digests[2][32]) {
    Sha256 hashes[2] = {sha256_start(), sha256_start()};
    size_t rest = size % 64;
    add_blocks(hashes, 2, data, size, size - rest);
    for (size_t m = 0; m < 2; m++)
        sha256_finish(&hashes[m], (const uint8_t *)data + (m + 1) * size - rest, rest, digests[m]);
}
