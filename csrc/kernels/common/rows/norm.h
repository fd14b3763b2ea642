/* NORM-2 to NORM-5. A row is first brought to NORM-3's r, in scratch, whatever its type. */
#include "kernels/rows.h"
#include "reals.h"

enum { HALF = LANES / 2 }; /* int64 in a vector */

/* NORM-2 */
INLINE int64_t mean_of(int64_t sum, int channels) {
    int64_t twice = 2 * sum + channels, divisor = 2 * channels;
    return twice / divisor - (twice % divisor < 0);
}

/* NORM-3's s, from any number with the bits of max |d|. */
INLINE int excess_bits(const NormJob *job, int64_t greatest) {
    return bit_length((uint64_t)(greatest | job->epsilon | 1 << 22)) - 23;
}

INLINE int64_t epsilon_squares(const NormJob *job, int s) {
    return job->channels * (job->epsilon >> s) * (job->epsilon >> s);
}

typedef struct {
    Words low, high, sums, tops; /* `sums` wraps, and `tops` sums the high halves */
} Survey;

INLINE void survey_words(Survey *it, Words x, Words or_first) {
    it->low = lesser(it->low, or_first), it->high = greater(it->high, or_first);
    it->sums = wrapping_add(it->sums, x), it->tops += x >> 16;
}

/* Writes r, and returns Q. */
INLINE int64_t reduce_words(const NormJob *job, const int32_t *x, int32_t *r) {
    int channels = job->channels, whole = channels / LANES * LANES;
    Words inside = first_lanes(channels - whole), rest = load_few(x + whole, channels - whole);
    Survey it = {repeated(x[0]), repeated(x[0]), {0}, {0}};
    for (int c = 0; c < whole; c += LANES) survey_words(&it, load_all(x + c), load_all(x + c));
    survey_words(&it, rest, choose(inside, rest, repeated(x[0])));
    int64_t tops = (int64_t)sum_of(it.tops) * 65536, mean = 0;
    if (job->center) mean = mean_of(tops + (uint32_t)(sum_of(it.sums) - tops), channels);
    int64_t greatest = at_least(greatest_of(it.high) - mean, mean - ~greatest_of(~it.low));
    int s = excess_bits(job, greatest);
    int64_t total = epsilon_squares(job, s);
    if (greatest > INT32_MAX) { /* d needs 33 bits */
        for (int c = 0; c < channels; c++) {
            r[c] = (int32_t)((x[c] - mean) >> s);
            total += (int64_t)r[c] * r[c];
        }
        return total;
    }
    Words middle = repeated((int32_t)mean), shift = repeated(s);
    rest = shift_down(wrapping_sub(rest, middle), shift) & inside;
    store_words((char *)(r + whole), rest);
    Sums squares = add_wide((Sums){{0}, {0}}, rest, rest);
    for (int c = 0; c < whole; c += LANES) {
        Words reduced = shift_down(load_all(x + c) - middle, shift);
        store_words((char *)(r + c), reduced);
        squares = add_wide(squares, reduced, reduced);
    }
    return total + total_of(squares);
}

INLINE Longs load_longs(const int64_t *source) { return (Longs)load_words((const char *)source); }

/* The same for int64. Since s <= 26, a logical shift gives the low word of r. */
INLINE int64_t reduce_longs(const NormJob *job, const int64_t *x, int32_t *r) {
    int channels = job->channels, whole = channels / LANES * LANES;
    int64_t mean = 0, greatest = 0;
    if (job->center) {
        Longs sums = {0};
        for (int c = 0; c < whole; c += HALF) sums += load_longs(x + c);
        int64_t sum = sum_of_longs(sums);
        for (int c = whole; c < channels; c++) sum += x[c];
        mean = mean_of(sum, channels);
    }
    Longs bits = {0};
    for (int c = 0; c < whole; c += HALF) {
        Longs d = load_longs(x + c) - mean, negative = d < 0;
        bits |= (d ^ negative) - negative;
    }
    for (int i = 0; i < HALF; i++) greatest |= bits[i];
    for (int c = whole; c < channels; c++) greatest |= at_least(x[c] - mean, mean - x[c]);
    int s = excess_bits(job, greatest);
    Sums squares = {{0}, {0}};
    for (int c = 0; c < whole; c += LANES) {
        UnsignedLongs low = (UnsignedLongs)(load_longs(x + c) - mean);
        UnsignedLongs high = (UnsignedLongs)(load_longs(x + c + HALF) - mean);
        Words reduced = truncate_longs((Longs)(low >> s), (Longs)(high >> s));
        store_words((char *)(r + c), reduced);
        squares = add_wide(squares, reduced, reduced);
    }
    int64_t total = epsilon_squares(job, s) + total_of(squares);
    for (int c = whole; c < channels; c++) {
        r[c] = (int32_t)((x[c] - mean) >> s);
        total += (int64_t)r[c] * r[c];
    }
    return total;
}

/* The estimate is within one of the root in any rounding mode, and the loops settle it. */
INLINE int64_t square_root(int64_t value) {
    int64_t root = (int64_t)real_square_root((double)value);
    while (root * root > value) root--;
    while ((root + 1) * (root + 1) <= value) root++;
    return root;
}

typedef struct {
    Words inverse;
    Rounder unit, result;
    const int32_t *r, *gain, *bias;
} Scaling;

INLINE void scale_vector(const Scaling *it, char *y, int size, int c, int count) {
    Sums products = add_wide(it->unit.half, it->inverse, load_all(it->r + c));
    Words unit = near_low_words(products, &it->unit);
    store_near(y + c * size, size, add_wide(it->result.half, unit, load_some(it->gain + c, count)),
               &it->result, load_some(it->bias + c, count), count);
}

/* NORM-4's u is near(r * inverse, shift). */
typedef struct {
    int32_t inverse, shift;
} Unit;

INLINE Unit unit_of(int64_t squares) {
    if (!squares) return (Unit){0, 0};
    int z = (62 - bit_length((uint64_t)squares)) / 2;
    return (Unit){(int32_t)(((int64_t)1 << 60) / square_root(squares << 2 * z)), 30 - z};
}

/* NORM-5 */
INLINE void scale_row(const NormJob *job, const int32_t *r, Unit unit, char *y, int size) {
    int channels = job->channels, c = 0;
    Scaling it = {repeated(unit.inverse), rounder_for(unit.shift), rounder_for(job->shift),
                  r, job->gain, job->bias};
    for (; c + LANES <= channels; c += LANES) scale_vector(&it, y, size, c, LANES);
    if (c < channels) scale_vector(&it, y, size, c, channels % LANES);
}

/* A row's root and division are one long chain of instructions, so several rows' overlap. */
static void norm(const NormJob *job, const char *x, char *y, int64_t rows, int32_t *scratch) {
    int pitch = (job->channels / LANES + 1) * LANES;
    for (; rows > 0; rows -= NORM_ROWS) {
        int count = (int)at_most(rows, NORM_ROWS);
        int64_t squares[NORM_ROWS];
        Unit units[NORM_ROWS];
        for (int i = 0; i < count; i++, x += job->channels * job->source_size) {
            int32_t *r = scratch + i * pitch;
            squares[i] = job->source_size == 4 ? reduce_words(job, (const int32_t *)x, r)
                                               : reduce_longs(job, (const int64_t *)x, r);
        }
        for (int i = 0; i < count; i++) units[i] = unit_of(squares[i]);
        for (int i = 0; i < count; i++, y += job->channels * job->target_size) {
            if (job->target_size == 4) scale_row(job, scratch + i * pitch, units[i], y, 4);
            else scale_row(job, scratch + i * pitch, units[i], y, 8);
        }
    }
}
