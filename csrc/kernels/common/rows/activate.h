/* ACTIVATE-2 and ACTIVATE-3. A set defines `look_up`. */
#include "kernels/rows.h"

enum { RUN = 256 }; /* elements whose places are stored together, for scalar loads to pick up */

/* The segments at a vector of ACTIVATE-2's p. */
INLINE Words look_up(const int32_t *segments, int segment_count, const int32_t *places);

/* Writes p for whole vectors. The clamp comes before the addition, which could overflow. */
INLINE void find_places(const ActivateJob *job, const int32_t *x, int32_t *places, int count) {
    int middle = 128 * job->segment_count;
    Words step = repeated(job->step), low = repeated(-middle), high = repeated(middle - 1);
    _Pragma("GCC unroll 2") for (int c = 0; c < count; c += LANES) {
        Words clamped = lesser(greater(shift_down(load_all(x + c), step), low), high);
        store_words((char *)(places + c), clamped - low);
    }
}

/* near(x * g, 15), where g = entry + near(slope * f, 8). Split at bit 15, it fits words. */
INLINE Words gated(Words x, Words place, Words segment) {
    Halves rise = multiply_fractions((Halves)segment, (Halves)((place & 255) << 7));
    Halves g = (Halves)((UnsignedWords)segment >> 16) + rise;
    return (x >> 15) * (Words)g + (Words)multiply_fractions((Halves)(x & 32767), g);
}

/* Whole vectors. `size` is 0 where the gated value is the result, and is int32. */
INLINE void finish_run(ActivateJob job, const int32_t *x, const int32_t *places,
                       const int32_t *factor, char *y, int count, int size) {
    Rounder rounder = rounder_for(job.shift);
    for (int c = 0; c < count; c += LANES) {
        Words segment = look_up(job.segments, job.segment_count, places + c);
        Words words = gated(load_all(x + c), load_all(places + c), segment);
        if (size) {
            Words by = factor ? load_all(factor + c) : repeated(1);
            Sums products = add_wide(rounder.half, words, by);
            store_near(y + c * size, size, products, &rounder, (Words){0}, LANES);
        } else {
            store_words(y + 4 * c, words);
        }
    }
}

static __attribute__((noinline)) void activate_run(const ActivateJob *job, const int32_t *x,
                                                   const int32_t *factor, char *y, int count) {
    _Alignas(64) int32_t places[RUN];
    find_places(job, x, places, count);
    if (job->target_size == 8) finish_run(*job, x, places, factor, y, count, 8);
    else if (factor || job->shift) finish_run(*job, x, places, factor, y, count, 4);
    else finish_run(*job, x, places, NULL, y, count, 0);
}

static void activate(const ActivateJob *job, const int32_t *x, const int32_t *factor, char *y,
                     int64_t count) {
    int64_t whole = count / LANES * LANES, size = job->target_size;
    for (int64_t at = 0; at < whole; at += RUN)
        activate_run(job, x + at, factor ? factor + at : NULL, y + at * size,
                     (int)at_most(whole - at, RUN));
    if (whole == count) return;
    int32_t last_x[LANES] = {0}, last_factor[LANES] = {0};
    int64_t last_y[LANES];
    size_t rest = (size_t)(count - whole);
    memcpy(last_x, x + whole, 4 * rest);
    if (factor) memcpy(last_factor, factor + whole, 4 * rest);
    activate_run(job, last_x, factor ? last_factor : NULL, (char *)last_y, LANES);
    memcpy(y + whole * size, last_y, (size_t)size * rest);
}
