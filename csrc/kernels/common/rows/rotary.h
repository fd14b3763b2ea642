/* ROTARY-2. */
#include "kernels/rows.h"

INLINE void turn_token(const RotaryJob *job, const int32_t *x, const int32_t *turn, char *y,
                       int size) {
    int64_t pairs = job->pairs, width = job->width, end = job->heads * width;
    Rounder rounder = rounder_for(job->shift);
    for (int64_t j = 0; j < pairs; j += LANES) {
        int64_t count = pairs - j;
        Words cos = load_some(turn + j, count), sin = load_some(turn + pairs + j, count);
        for (int64_t at = j; at < end; at += width) {
            Words a = load_some(x + at, count), b = load_some(x + at + pairs, count);
            Sums first = add_wide(add_wide(rounder.half, a, cos), b, -sin);
            Sums second = add_wide(add_wide(rounder.half, b, cos), a, sin);
            store_near(y + at * size, size, first, &rounder, (Words){0}, count);
            store_near(y + (at + pairs) * size, size, second, &rounder, (Words){0}, count);
        }
    }
    for (int64_t head = 0; head < end; head += width)
        for (int64_t at = head + 2 * pairs; at < head + width; at++) {
            if (size == 4) ((int32_t *)y)[at] = x[at];
            else ((int64_t *)y)[at] = x[at];
        }
}

static void rotary(const RotaryJob *job, const int32_t *x, const int32_t *turn, char *y) {
    if (job->target_size == 4) turn_token(job, x, turn, y, 4);
    else turn_token(job, x, turn, y, 8);
}
