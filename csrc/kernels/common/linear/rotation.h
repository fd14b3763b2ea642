/* LINEAR-2 and LINEAR-3 for one row, and `embed`, which turns a row of weights back. */
#include "kernels/linear.h"

enum { GROUP = 8, GROUP_WORDS = GROUP * LANES }; /* the vectors that are rotated in registers */

#define LANES_4(f, i) f(i), f(i + 1), f(i + 2), f(i + 3)
#define LANES_16(f, i) LANES_4(f, i), LANES_4(f, i + 4), LANES_4(f, i + 8), LANES_4(f, i + 12)
#define LANES_64(f, i) LANES_16(f, i), LANES_16(f, i + 16), LANES_16(f, i + 32), LANES_16(f, i + 48)
#if LANES == 4
#define EACH_LANE(f) ((Words){LANES_4(f, 0)})
#elif LANES == 8
#define EACH_LANE(f) ((Words){LANES_4(f, 0), LANES_4(f, 4)})
#else
#define EACH_LANE(f) ((Words){LANES_16(f, 0)})
#endif

#define SIGN(j) (__builtin_parity((j) & (j) >> 1) ? -1 : 1)
static _Alignas(64) const int32_t SIGNS[] = {LANES_64(SIGN, 0), LANES_64(SIGN, 64),
                                             LANES_64(SIGN, 128), LANES_64(SIGN, 192)};

/* The signs of the channels from `k` on are at `table + (k & mask)`. */
typedef struct {
    const int32_t *table;
    int mask;
} Signs;

INLINE Signs signs_for(int block, int32_t spare[LANES]) {
    if (block >= LANES) return (Signs){SIGNS, block - 1};
    for (int i = 0; i < LANES; i++) spare[i] = SIGNS[i & (block - 1)];
    return (Signs){spare, 0};
}

INLINE Words signs_at(Signs signs, int64_t k) { return load_all(signs.table + (k & signs.mask)); }

INLINE Words butterfly_within(Words words, int gap) {
#define PARTNER(i) words[(i) ^ gap]
#define SIDE(i) ((i) & gap ? -1 : 1)
    return EACH_LANE(PARTNER) + with_signs(words, EACH_LANE(SIDE));
}

INLINE void butterfly(Words *a, Words *b) {
    Words sum = *a + *b;
    *b = *a - *b;
    *a = sum;
}

INLINE void rotate_group(Words group[GROUP], int block) {
    UNROLLED for (int step = 0; step < __builtin_ctz(LANES); step++) {
        if (block <= 1 << step) return;
        UNROLLED for (int i = 0; i < GROUP; i++) group[i] = butterfly_within(group[i], 1 << step);
    }
    UNROLLED for (int step = 0; step < __builtin_ctz(GROUP); step++) {
        if (block <= LANES << step) return;
        UNROLLED for (int i = 0; i < GROUP; i++)
            if (!(i >> step & 1)) butterfly(&group[i], &group[i + (1 << step)]);
    }
}

/* down(x, shift) for the first `count` elements, then zeros. Each result fits 32 bits. */
INLINE Words load_shifted(const int32_t *x, int size, int64_t count, int shift) {
    if (size == 4) return load_some(x, count) >> shift;
    int wide = (int)at_most(shift, 32);
    UnsignedLongs a = (UnsignedLongs)load_some(x, 2 * count) >> wide;
    UnsignedLongs b = (UnsignedLongs)load_some(x + LANES, 2 * count - LANES) >> wide;
    return truncate_longs((Longs)a, (Longs)b) >> (shift - wide);
}

INLINE void load_group(Words group[GROUP], const int32_t *x, int size, int64_t count, int shift) {
    if (count >= GROUP_WORDS) {
        UNROLLED for (int i = 0; i < GROUP; i++)
            group[i] = load_shifted(x + i * LANES * size / 4, size, LANES, shift);
        return;
    }
    Words some[GROUP];
    _Pragma("GCC unroll 1") for (int i = 0; i < GROUP; i++)
        some[i] = load_shifted(x + i * LANES * size / 4, size, count - i * LANES, shift);
    UNROLLED for (int i = 0; i < GROUP; i++) group[i] = some[i];
}

/* Zeros follow the row up to a whole group. `x` may be `rotated` itself. */
static void rotate(const Linear *linear, const int32_t *x, int size, int shift, Signs signs,
                   int32_t *rotated) {
    int64_t width = linear->width;
    int block = linear->block;
    for (int64_t k = 0; k < width; k += GROUP_WORDS) {
        Words group[GROUP];
        if (size == 4) load_group(group, x + k, 4, width - k, shift);
        else load_group(group, x + 2 * k, 8, width - k, shift);
        UNROLLED for (int i = 0; i < GROUP; i++)
            group[i] = with_signs(group[i], signs_at(signs, k + i * LANES));
        rotate_group(group, block);
        UNROLLED for (int i = 0; i < GROUP; i++)
            store_words((char *)(rotated + k + i * LANES), group[i]);
    }
    for (int gap = GROUP_WORDS; gap < block; gap *= 2)
        for (int32_t *run = rotated; run < rotated + width; run += 2 * gap)
            for (int k = 0; k < gap; k += GROUP_WORDS)
                UNROLLED for (int i = 0; i < GROUP; i++) {
                    Words *low = (Words *)(run + k) + i;
                    butterfly(low, low + gap / LANES);
                }
}

static void embed_row(const Linear *linear, int64_t index, char *y, int32_t *scratch) {
    typedef int8_t FourBytes __attribute__((vector_size(4)));
    typedef int32_t FourWords __attribute__((vector_size(16)));
    int64_t width = linear->width, words = (width + 3) / 4;
    const char *weights =
        linear->weights + index / PANEL_COLUMNS * words * PANEL_WORD + index % PANEL_COLUMNS * 4;
    for (int64_t word = 0; word < words; word++) {
        FourBytes bytes;
        memcpy(&bytes, weights + word * PANEL_WORD, sizeof bytes);
        FourWords four = __builtin_convertvector(bytes, FourWords);
        memcpy(scratch + 4 * word, &four, sizeof four);
    }
    int32_t ones[LANES], spare[LANES];
    store_words((char *)ones, repeated(1));
    rotate(linear, scratch, 4, 0, (Signs){ones, 0}, scratch);
    Signs signs = signs_for(linear->block, spare);
    Rounder rounder = rounder_for(linear->shift);
    Words scale = repeated(linear->scales[index]);
    for (int64_t k = 0; k < width; k += LANES) {
        Words turned = with_signs(load_all(scratch + k), signs_at(signs, k));
        store_near(y + k * linear->y_size, linear->y_size, add_wide(rounder.half, turned, scale),
                   &rounder, (Words){0}, width - k);
    }
}
