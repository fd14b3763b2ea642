/* Vectors of LANES words, and what each kernel set must supply for them. A set defines LANES,
 * includes this file, defines the functions declared below, and includes tiles.h and staging.h. */
#include <string.h>

#include "kernels/dense.h"

#ifndef HAS_FLOATS /* a set with the FLOAT finishes defines it as 1 */
#define HAS_FLOATS 0
#endif
#ifndef HAS_OCTETS /* likewise for FORM_OCTETS */
#define HAS_OCTETS 0
#endif
#ifndef HAS_NEAR_SHIFT /* likewise for shift_near_zero */
#define HAS_NEAR_SHIFT 0
#endif

#if defined(__has_feature)
#define SANITIZED                                                                                \
    (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer) ||                      \
     __has_feature(memory_sanitizer) || __has_feature(undefined_behavior_sanitizer))
#else
#define SANITIZED 0
#endif

/* With a sanitizer's checks in every copy, unrolled tiles take minutes to compile. */
#if SANITIZED || defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                \
    !defined(__OPTIMIZE__)
#define INLINE static __attribute__((noinline, unused))
#define UNROLLED
#elif defined(__clang__) /* given a count, it unrolls before inlining makes the bounds known */
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

enum { VECTOR = 4 * LANES };

typedef int32_t Words __attribute__((vector_size(VECTOR)));
typedef uint32_t UnsignedWords __attribute__((vector_size(VECTOR)));
typedef uint16_t Halves __attribute__((vector_size(VECTOR)));
typedef uint8_t Bytes __attribute__((vector_size(VECTOR)));
typedef int64_t Longs __attribute__((vector_size(VECTOR)));
typedef uint64_t UnsignedLongs __attribute__((vector_size(VECTOR)));

/* LANES sums in progress, arranged as the set likes. FORM_WIDE ignores `start`. */
typedef struct {
    Words first, second;
} Sums;

INLINE Sums begin_sums(int form, Words start);
INLINE Sums add_products(int family, int form, Sums sums, Words elements, Words weights);
INLINE Words end_sums(int form, Sums sums);
/* Writes LANES int64 in column order. */
INLINE void spill_sums(int form, Sums sums, Longs *target);
/* 2 * LANES int8 from memory, as int16. */
INLINE Words load_widened(const char *source);
/* (a * b + round) >> 32, where `round` is LANES int64 in the order that `by_parity` names. */
INLINE Words multiply_high(Words a, Words b, const char *round);
#if HAS_FLOATS
/* Equation (3) of dense.h. The constants are the bits of floats. */
INLINE Words scale_in_floats(Words sums, Words fine, Words coarse, Words base);
#endif
#if HAS_OCTETS
/* The sums of neighbouring words: those of `a`, then those of `b`. */
INLINE Words add_neighbours(Words a, Words b);
#endif
#if HAS_NEAR_SHIFT
/* words >> counts. A result of 2^22 or more in size may be any other such of its sign, up to 3 * 2^29. */
INLINE Words shift_near_zero(Words words, Words counts);
#endif
/* The low half of each, in order. */
INLINE Words truncate_longs(Longs first, Longs second);
/* Stores the low `size` bytes, 1, 2 or 4, of each of the first `count` words, or of all. */
INLINE void store_elements(char *target, Words words, int size, int count);
/* Each word saturated to [0, 255] and then to `most`, in order. */
INLINE Bytes narrow(const Words words[4], Bytes most);
/* Stores the first `count` bytes of `quarters` quarters of a vector, from quarter `first` on. */
INLINE void store_quarters(char *target, Bytes bytes, int first, int quarters, int count);
/* Stores element 0 of each row, then element 1 of each, and so on. */
INLINE void store_woven_bytes(char *target, const Words rows[4]);
INLINE void store_woven_pairs(char *target, const Words rows[2]);

INLINE Words load_words(const char *source) {
    Words words;
    memcpy(&words, source, sizeof words);
    return words;
}

INLINE void store_words(char *target, Words words) { memcpy(target, &words, sizeof words); }

INLINE Words repeat_word(const char *source) {
    int32_t word;
    memcpy(&word, source, sizeof word);
    return word + (Words){0};
}

INLINE Words repeat_two_words(const char *source) {
    int64_t words;
    memcpy(&words, source, sizeof words);
    return (Words)(words + (Longs){0});
}

INLINE Words wrapping_add(Words a, Words b) { return (Words)((UnsignedWords)a + (UnsignedWords)b); }

/* Copies `count` of `most` bytes, with moves of fixed sizes. */
INLINE void copy_part(char *target, const void *bytes, int most, int count) {
    const char *source = bytes;
    if (__builtin_expect(count >= most, 1)) {
        memcpy(target, source, (size_t)most);
        return;
    }
    UNROLLED for (int bit = 6; bit >= 0; bit--) {
        int size = 1 << bit;
        if (size >= most || count < size) continue;
        memcpy(target, source, (size_t)size);
        memcpy(target + count - size, source + count - size, (size_t)size);
        return;
    }
}
