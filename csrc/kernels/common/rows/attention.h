/* The kernels of kernels/attention.h. A vector's lanes are keys, or the channels of a value. */
#include "kernels/common/rows/digits.h"
#include "kernels/common/rows/products.h"

enum { DOTS_PITCH = BLOCK_KEYS + PANEL }; /* a block may start and end inside vectors */

/* The queries in the tile from `top` on. Two tiles of about four are faster than a full one and
 * the rest. A full one is too busy to prefetch, so it is never a bundle's only one. */
INLINE int tile_rows(const Bundle *bundle, int top) {
    int left = bundle->count - top;
    if (left > 8 || (left == TILE_QUERIES && top)) return TILE_QUERIES;
    return left < TILE_QUERIES ? left : (left + 1) / 2;
}

INLINE Cell *cell_of(const Bundle *bundle, int block, int query) {
    return (Cell *)(bundle->cells + ((int64_t)block * bundle->count + query) * bundle->cell_bytes);
}

/* The most keys that any of `rows` queries has in a block. */
INLINE int keys_in(const Query *queries, int rows, int block) {
    int64_t most = 0;
    for (int r = 0; r < rows; r++) most = at_least(most, queries[r].count - block * BLOCK_KEYS);
    return (int)at_most(most, BLOCK_KEYS);
}

/* The greatest of `found` and the exponents [first, end). */
INLINE int greatest_exponent(const int32_t *exponents, int first, int end, int found) {
    Words greatest = repeated(found);
    for (int j = first; j < end; j += LANES)
        greatest = greater(greatest, load_all(exponents + j) & first_lanes(end - j));
    return greatest_of(greatest);
}

/* All ones in the lanes of the next `count` keys that MASK-2 keeps. */
INLINE Words kept_lanes(const int32_t *mask, int count) {
    return (load_some(mask, count) > -MOST_MASK) & first_lanes(count);
}

INLINE int greatest_kept(const int32_t *exponents, const Query *query) {
    Words greatest = {0};
    for (int j = 0; j < query->count; j += LANES) {
        Words kept = kept_lanes(query->mask + j, query->count - j);
        greatest = greater(greatest, load_all(exponents + j) & kept);
    }
    return greatest_of(greatest);
}

INLINE void read_queries(Bundle *bundle, int depth, int *exponents) {
    int count = bundle->count;
    char *digits = bundle->digits;
    for (int i = 0; i < count; i++) exponents[i] = exponent_of(bundle->queries[i].q, depth);
    for (int i = 0; i < count; i++, digits += DIGITS_PITCH) {
        const int32_t *q = bundle->queries[i].q;
        int exponent = exponents[i];
        for (int c = 0; c < depth; c += PANEL)
            store_words(digits + 2 * c, paired_digits(q + c, depth - c, exponent));
    }
}

static int begin(Bundle *bundle) {
    const Group *group = &bundle->group;
    int exponents[BUNDLE_QUERIES], seen = 0, keys = 0, values = 0, adjusts = 0;
    if (group->depth == 32) read_queries(bundle, 32, exponents);
    else if (group->depth == 64) read_queries(bundle, 64, exponents);
    else read_queries(bundle, group->depth, exponents);
    for (int i = 0; i < bundle->count; i++) {
        Query *query = &bundle->queries[i];
        if (query->count < seen) seen = keys = values = 0;
        if (query->count > seen) {
            int first = bundle->first + seen, end = bundle->first + query->count;
            keys = greatest_exponent(group->key_exponents, first, end, keys);
            values = greatest_exponent(group->value_exponents, first, end, values);
            seen = query->count;
        }
        query->key_exponent = keys, query->value_exponent = values;
        if (query->mask) {
            query->key_exponent = greatest_kept(group->key_exponents + bundle->first, query);
            query->value_exponent = greatest_kept(group->value_exponents + bundle->first, query);
        }
        query->shift = bundle->shift - exponents[i] - query->key_exponent;
        adjusts |= query->shift < 0 || query->bias || query->mask;
    }
    return adjusts;
}

/* ATTEND-3's d for a vector of keys. */
INLINE Words aligned_dots(const int32_t *dots, const int32_t *exponents, Words greatest) {
    return shift_down(load_all(dots), wrapping_sub(greatest, load_all(exponents)));
}

INLINE void align_dots(Cell *cell, const int32_t *dots, const int32_t *exponents, int greatest,
                       int count) {
    Words peak = repeated(INT32_MIN);
    int j = 0;
    for (; j + PANEL <= count; j += PANEL) {
        Words a = aligned_dots(dots + j, exponents + j, repeated(greatest));
        Words b = aligned_dots(dots + j + LANES, exponents + j + LANES, repeated(greatest));
        store_words((char *)(cell->words + j), a);
        store_words((char *)(cell->words + j + LANES), b);
        peak = greater(peak, greater(a, b));
    }
    for (; j < count; j += LANES) {
        Words d = aligned_dots(dots + j, exponents + j, repeated(greatest));
        store_words((char *)(cell->words + j), d);
        peak = choose(first_lanes(count - j), greater(peak, d), peak);
    }
    cell->peak = greatest_of(peak);
}

/* The peak again, without the keys that a mask leaves out, whose words may be anything. */
static void mask_peak(Cell *cell, const int32_t *mask, int count) {
    Words peak = repeated(INT32_MIN);
    for (int j = 0; j < count; j += LANES) {
        Words kept = kept_lanes(mask + j, count - j);
        peak = choose(kept, greater(peak, load_all(cell->words + j)), peak);
    }
    cell->peak = greatest_of(peak);
}

INLINE Fetcher key_fetcher(const Group *group, int key) {
    int64_t panel = key_panel_bytes(group);
    return fetcher_of(group->keys, key / PANEL * panel, BLOCK_KEYS / PANEL / 4 * panel, 4);
}

INLINE Fetcher value_fetcher(const Group *group, int key) {
    int panels = (group->width + PANEL - 1) / PANEL;
    return fetcher_of(group->values, (int64_t)key / 2 * LINE, group->value_pitch, panels);
}

static void score(const Bundle *bundle, int block) {
    _Alignas(64) int32_t dots[TILE_QUERIES][DOTS_PITCH];
    const Group *group = &bundle->group;
    int key = bundle->first + block * BLOCK_KEYS;
    Product product = {.panels = group->keys, .panel_pitch = key_panel_bytes(group),
                       .target = (char *)dots, .target_pitch = sizeof *dots,
                       .lines = (group->depth + 1) / 2, .first = key / LANES};
    for (int top = 0, rows; top < bundle->count; top += rows) {
        const Query *queries = bundle->queries + top;
        rows = tile_rows(bundle, top);
        int keys = keys_in(queries, rows, block);
        int is_last = !keys_in(queries, rows, block + 1);
        product.fetcher = is_last ? value_fetcher(group, bundle->first)
                                  : key_fetcher(group, key + BLOCK_KEYS);
        product.digits = bundle->digits + top * DIGITS_PITCH;
        product.end = (key + keys + LANES - 1) / LANES;
        if (keys) multiply_tile(rows, &product);
        for (int r = 0; r < rows; r++) {
            Cell *cell = cell_of(bundle, block, top + r);
            int count = keys_in(queries + r, 1, block);
            align_dots(cell, dots[r] + key % LANES, group->key_exponents + key,
                       queries[r].key_exponent, count);
            if (queries[r].mask && count)
                mask_peak(cell, queries[r].mask + block * BLOCK_KEYS, count);
        }
    }
}

/* MASK-3. A key that is left out gets a score so low that its weight is 0. */
INLINE Words masked_scores(Words scores, const int32_t *mask, int count) {
    Words added = lesser(load_some(mask, count), repeated(MOST_MASK));
    return choose(added > -MOST_MASK, wrapping_add(scores, added), repeated(-(1 << 30)));
}

/* ATTEND-3's gap and ATTEND-4. A gap is clamped before a negative shift multiplies it. */
static void adjust(const Bundle *bundle, int block) {
    for (int i = 0; i < bundle->count; i++) {
        const Query query = bundle->queries[i];
        Cell *cell = cell_of(bundle, block, i);
        int count = keys_in(&query, 1, block), up = (int)at_most(at_least(-query.shift, 0), 24);
        int64_t place = query.distance + block * BLOCK_KEYS, last = bundle->last_bias;
        Words down = repeated((int)at_least(query.shift, 0)), peak = repeated(INT32_MIN);
        for (int j = 0; j < count; j += LANES) {
            Words gap = wrapping_sub(repeated(query.peak), load_all(cell->words + j));
            Words scores = -(lesser_unsigned(shift_out(gap, down), repeated(1 << (24 - up))) << up);
            int64_t clamped = at_most(at_least(place + j, -LANES), last);
            if (query.bias) scores += load_all(query.bias + clamped);
            if (query.mask)
                scores = masked_scores(scores, query.mask + block * BLOCK_KEYS + j, count - j);
            store_words((char *)(cell->words + j), scores);
            if (count - j < LANES) scores = choose(first_lanes(count - j), scores, peak);
            peak = greater(peak, scores);
        }
        cell->peak = greatest_of(peak);
    }
}

#ifndef HAS_OWN_WEIGHTS /* a set may have faster ways to these two */
/* No weight passes 2^23. */
INLINE Words shift_weights(Words weights, Words counts) { return shift_out(weights, counts); }

/* ATTEND-5 for two vectors of n. The polynomial takes both at once, in halves. */
INLINE void weights_of(const Words below[2], Words weights[2]) {
    Halves f = join_halves(below[0], below[1]) << 4;
    Halves m = 7576 - multiply_halves(f, 1298 + (Halves){0});
    m = 32768 - multiply_halves(f, 22664 - multiply_halves(f, m));
    UNROLLED for (int i = 0; i < 2; i++)
        weights[i] = shift_weights(scaled_half(m, i), (Words)((UnsignedWords)below[i] >> 12));
}
#endif

typedef struct {
    Words peak, shift, exponent; /* the query's */
    Words weights, shares;       /* sums so far */
} Weighing;

/* Replaces PANEL words by their u. If `count` is less, the others become 0. A gap past 2^24 needs
 * no clamp here: its weight is 0 either way. */
INLINE void weigh_panel(Weighing *it, int32_t *words, const int32_t *exponents, int count) {
    Words below[2], weights[2];
    UNROLLED for (int i = 0; i < 2; i++)
        below[i] = shift_out(wrapping_sub(it->peak, load_all(words + i * LANES)), it->shift);
    weights_of(below, weights);
    UNROLLED for (int i = 0; i < 2; i++) {
        if (count < PANEL) weights[i] &= first_lanes(count - i * LANES);
        Words drop = wrapping_sub(it->exponent, load_all(exponents + i * LANES));
        Words shares = shift_weights(weights[i], drop);
        store_words((char *)(words + i * LANES), shares);
        it->weights += weights[i], it->shares += shares;
    }
}

INLINE void weigh(Cell *cell, const Query *query, const int32_t *exponents, int count) {
    Weighing it = {repeated(query->peak), repeated(query->shift), repeated(query->value_exponent),
                   {0}, {0}};
    int j = 0;
    for (; j + PANEL <= count; j += PANEL) weigh_panel(&it, cell->words + j, exponents + j, PANEL);
    if (j < count) weigh_panel(&it, cell->words + j, exponents + j, count % PANEL);
    cell->weights = sum_of(it.weights), cell->shares = sum_of(it.shares);
    cell->shift = bit_length((uint64_t)cell->shares | 1 << 14) - 15;
}

/* ATTEND-6's factors of the values: `count` of them, then zeros to one past `most`. */
INLINE void round_shares(int16_t *factors, const Cell *cell, int count, int most) {
    Words shift = repeated(cell->shift), half = repeated(1 << cell->shift >> 1);
    int j = 0;
    for (; j < count; j += PANEL) {
        Words a = shift_down(load_all(cell->words + j) + half, shift);
        Words b = shift_down(load_all(cell->words + j + LANES) + half, shift);
        store_words((char *)(factors + j), pack_halves(a, b));
    }
    for (; j < most; j += PANEL) store_words((char *)(factors + j), (Words){0});
    factors[most] = 0;
}

/* A block that starts at an odd key starts one early, with a factor of 0. */
static void mix(const Bundle *bundle, int block) {
    _Alignas(64) int16_t factors[TILE_QUERIES][DIGITS_PITCH / 2];
    const Group *group = &bundle->group;
    int key = bundle->first + block * BLOCK_KEYS, early = key % 2;
    Product product = {.digits = (char *)factors, .panels = group->values + (int64_t)key / 2 * LINE,
                       .panel_pitch = group->value_pitch, .target_pitch = bundle->cell_bytes,
                       .end = (group->width + LANES - 1) / LANES};
    for (int r = 0; r < TILE_QUERIES; r++) factors[r][0] = 0;
    for (int top = 0, rows; top < bundle->count; top += rows) {
        const Query *queries = bundle->queries + top;
        rows = tile_rows(bundle, top);
        int keys = keys_in(queries, rows, block);
        if (!keys) continue;
        for (int r = 0; r < rows; r++)
            weigh(cell_of(bundle, block, top + r), queries + r, group->value_exponents + key,
                  keys_in(queries + r, 1, block));
        for (int r = 0; r < rows; r++)
            round_shares(factors[r] + early, cell_of(bundle, block, top + r),
                         keys_in(queries + r, 1, block), keys);
        product.target = (char *)cell_of(bundle, block, top)->words;
        int is_last = !keys_in(queries, rows, block + 1);
        product.fetcher = value_fetcher(group, is_last ? key : key + BLOCK_KEYS);
        product.lines = (early + keys + 1) / 2;
        multiply_tile(rows, &product);
    }
}

/* ATTEND-7's B, its inverse and its last shift. */
typedef struct {
    int32_t common, inverse, shift;
} Ending;

INLINE Ending ending_of(const Bundle *bundle, int query) {
    uint64_t weights = 0, shares = 0;
    for (int block = 0; block * BLOCK_KEYS < bundle->queries[query].count; block++) {
        const Cell *cell = cell_of(bundle, block, query);
        weights += (uint64_t)cell->weights, shares += (uint64_t)cell->shares;
    }
    if (!weights) return (Ending){0};
    int common = bit_length(shares | 1 << 14) - 15, bits = bit_length(weights);
    int shift = 29 + bits - common - bundle->queries[query].value_exponent;
    /* A * inverse is below 2^61, so any shift from 62 on gives 0. */
    return (Ending){common, (int32_t)(((uint64_t)1 << 53) / (weights >> (bits - 24))),
                    (int32_t)at_most(shift, 62)};
}

/* ATTEND-7's A, in place of the first block's part. */
INLINE void add_parts(const Bundle *bundle, int query, int common) {
    int blocks = (bundle->queries[query].count + BLOCK_KEYS - 1) / BLOCK_KEYS;
    int64_t pitch = bundle->count * bundle->cell_bytes;
    Cell *first = cell_of(bundle, 0, query);
    for (int c = 0, width = bundle->group.width; c < width; c += PANEL) {
        Words sums[2] = {{0}, {0}};
        for (int block = 0; block < blocks; block++) {
            const Cell *cell = (const Cell *)((const char *)first + block * pitch);
            Words drop = repeated(common - cell->shift);
            UNROLLED for (int v = 0; v < 2; v++)
                sums[v] = wrapping_add(sums[v],
                                       shift_down(load_all(cell->words + c + v * LANES), drop));
        }
        UNROLLED for (int v = 0; v < 2; v++)
            store_words((char *)(first->words + c + v * LANES), sums[v]);
    }
}

INLINE void store_results(const Bundle *bundle, const Ending *endings, int width) {
    Words low = repeated(-(1 << 26)), high = repeated(1 << 26);
    for (int i = 0; i < bundle->count; i++) {
        int32_t *y = bundle->queries[i].y;
        if (!bundle->queries[i].count) {
            memset(y, 0, 4 * (size_t)width);
            continue;
        }
        const int32_t *sums = cell_of(bundle, 0, i)->words;
        Rounder rounder = rounder_for(endings[i].shift);
        Words inverse = repeated(endings[i].inverse);
        for (int c = 0; c < width; c += LANES) {
            Words means = near_words(add_wide(rounder.half, inverse, load_all(sums + c)), &rounder);
            store_some(y + c, lesser(greater(means, low), high), width - c);
        }
    }
}

static void finish(const Bundle *bundle) {
    Ending endings[BUNDLE_QUERIES];
    for (int i = 0; i < bundle->count; i++) {
        endings[i] = ending_of(bundle, i);
        if (bundle->queries[i].count > BLOCK_KEYS) add_parts(bundle, i, endings[i].common);
    }
    if (bundle->group.width == 32) store_results(bundle, endings, 32);
    else store_results(bundle, endings, bundle->group.width);
}

#define ATTENTION_KERNELS(name) {name, LANES, pack, begin, score, adjust, mix, finish}
