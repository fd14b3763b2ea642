/* Brings elements into the form that the tiles read. dense.h holds the contracts. */
#include "kernels/common/elements.h"

static void fill(char *target, int64_t bytes, uint32_t word) {
    for (int64_t done = 0; done < bytes; done += VECTOR)
        store_words(target + done, (Words)(word + (UnsignedWords){0}));
}

INLINE int size_in_form(int form) { return form == FORM_BYTES ? 1 : form == FORM_WIDE ? 4 : 2; }

/* One vector of elements of `size` bytes, from elements of `from` bytes, which is not more. */
INLINE Words load_staged(Staging staging, int size, int from, const char *source) {
    /* Widening extends the sign, which the mask takes off an unsigned type again. */
    uint32_t mask = staging.dtype == TSR_UINT8 ? 0xff : staging.dtype == TSR_UINT16 ? 0xffff : ~0u;
    if (size == 1) return (Words)((Bytes)load_words(source) - (uint8_t)staging.center);
    if (size == 2) {
        Halves halves = from == 1 ? (Halves)load_widened(source) & (uint16_t)mask
                                  : (Halves)load_words(source);
        return (Words)(halves - (uint16_t)staging.center);
    }
    int8_t bytes __attribute__((vector_size(LANES)));
    int16_t halves __attribute__((vector_size(2 * LANES)));
    Words words;
    if (from == 1) {
        memcpy(&bytes, source, sizeof bytes);
        words = __builtin_convertvector(bytes, Words);
    } else if (from == 2) {
        memcpy(&halves, source, sizeof halves);
        words = __builtin_convertvector(halves, Words);
    } else {
        words = load_words(source);
    }
    return (Words)(((UnsignedWords)words & mask) - (uint32_t)staging.center);
}

/* Weaves `together` rows. One row alone is simply converted. */
INLINE void stage_rows(Staging staging, int size, int from, int together, char *target,
                       const char *const *sources, WovenRuns stretch) {
    const char *rows[4];
    UNROLLED for (int row = 0; row < together; row++) rows[row] = sources[row];
    for (int64_t run = 0; run < stretch.runs; run++)
        for (int64_t i = 0; i < stretch.count; i += VECTOR / size) {
            Words loaded[4];
            UNROLLED for (int row = 0; row < together; row++)
                loaded[row] = load_staged(staging, size, from,
                                          rows[row] + run * stretch.source_step + i * from);
            char *to = target + run * stretch.target_step + i * size * together;
            if (together == 4) store_woven_bytes(to, loaded);
            if (together == 2) store_woven_pairs(to, loaded);
            if (together == 1) store_words(to, loaded[0]);
        }
}

INLINE void stage(Staging staging, int woven, char *target, const char *const *rows,
                  WovenRuns stretch) {
    int size = size_in_form(staging.form), from = element_size(staging.dtype);
    int pair = woven ? 2 : 1;
    if (size == 1) stage_rows(staging, 1, 1, woven ? 4 : 1, target, rows, stretch);
    else if (size == 2 && from == 1) stage_rows(staging, 2, 1, pair, target, rows, stretch);
    else if (size == 2) stage_rows(staging, 2, 2, pair, target, rows, stretch);
    else if (from == 1) stage_rows(staging, 4, 1, 1, target, rows, stretch);
    else if (from == 2) stage_rows(staging, 4, 2, 1, target, rows, stretch);
    else stage_rows(staging, 4, 4, 1, target, rows, stretch);
}

static void weave(const Staging *staging, char *target, const char *const *rows,
                  const WovenRuns *stretch) {
    stage(*staging, 1, target, rows, *stretch);
}

/* A vector of narrowed elements would read too far past the source, so these loops are exact. */
#define NARROW_EACH(To, From)                                                                    \
    for (int64_t i = 0; i < count; i++) ((To *)target)[i] = (To)(((const From *)source)[i] - center)

static void convert(const Staging *staging, char *target, const char *source, int64_t count) {
    int size = size_in_form(staging->form), from = element_size(staging->dtype);
    uint32_t center = (uint32_t)staging->center;
    if (from <= size) stage(*staging, 0, target, &source, (WovenRuns){1, count, 0, 0});
    else if (size == 1 && from == 2) NARROW_EACH(uint8_t, uint16_t);
    else if (size == 1 && from == 4) NARROW_EACH(uint8_t, uint32_t);
    else if (size == 1) NARROW_EACH(uint8_t, uint64_t);
    else if (size == 2 && from == 4) NARROW_EACH(uint16_t, uint32_t);
    else if (size == 2) NARROW_EACH(uint16_t, uint64_t);
    else NARROW_EACH(uint32_t, uint64_t);
}
