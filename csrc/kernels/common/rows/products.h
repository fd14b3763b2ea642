/* Both of attention's matrix products: queries by keys, and weights by values. */

/* Prefetches a line from each of several places `pitch` apart, in turn. Memory serves those about
 * twice as fast as it does one run of lines, and one token's attention waits for little else. */
typedef struct {
    uintptr_t at, end, pitch, back;
} Fetcher;

INLINE Fetcher fetcher_of(const char *start, int64_t offset, int64_t pitch, int places) {
    uintptr_t at = (uintptr_t)start + (uintptr_t)offset, span = (uintptr_t)(pitch * places);
    return (Fetcher){at, at + span, (uintptr_t)pitch, span - LINE};
}

INLINE void fetch_line(Fetcher *it) {
    UNROLLED for (int at = 0; at < LINE; at += 64)
        __builtin_prefetch((const void *)(it->at + at), 0, 2);
    it->at += it->pitch;
    it->at = it->at < it->end ? it->at : it->at - it->back;
}

/* One tile of sums: `rows` rows of digits, by the first `vectors` of each line of a panel. */
INLINE void multiply(int rows, int vectors, const char *digits, const char *panel, int lines,
                     char *target, int64_t pitch, Fetcher *fetcher) {
#ifdef HAS_MULTIPLY_LINES /* the set has its own tile for whole lines */
    if (vectors == 2) {
        multiply_lines(rows, digits, panel, lines, target, (intptr_t)pitch);
        return;
    }
#endif
    Sums sums[TILE_QUERIES][2];
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = (Sums){{0}, {0}};
    const char *end = digits + 4 * lines;
    do {
        Words line[2];
        UNROLLED for (int v = 0; v < vectors; v++) line[v] = load_words(panel + v * VECTOR);
        if (rows < TILE_QUERIES) fetch_line(fetcher);
        UNROLLED for (int r = 0; r < rows; r++) {
            Words pair = repeat_word(digits + r * DIGITS_PITCH);
            UNROLLED for (int v = 0; v < vectors; v++)
                sums[r][v] = add_products(GEMM, FORM_PAIRS, sums[r][v], pair, line[v]);
        }
        digits += 4, panel += LINE;
    } while (digits < end);
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            store_words(target + r * pitch + v * VECTOR, end_sums(FORM_PAIRS, sums[r][v]));
}

/* Rows of digits by a run of panels. The vectors [first, end) are counted through their lines. */
typedef struct {
    const char *digits, *panels;
    char *target;
    int64_t panel_pitch, target_pitch;
    int lines, first, end;
    Fetcher fetcher;
} Product;

INLINE void multiply_panels(int rows, const Product *it) {
    char *target = it->target;
    Fetcher fetcher = it->fetcher;
    for (unsigned v = (unsigned)it->first; v < (unsigned)it->end;) {
        const char *panel = it->panels + v / 2 * it->panel_pitch + v % 2 * VECTOR;
        if (v % 2 || v + 1 == (unsigned)it->end) {
            multiply(rows, 1, it->digits, panel, it->lines, target, it->target_pitch, &fetcher);
            v += 1, target += VECTOR;
        } else {
            multiply(rows, 2, it->digits, panel, it->lines, target, it->target_pitch, &fetcher);
            v += 2, target += LINE;
        }
    }
}

static __attribute__((noinline)) void multiply_tile(int rows, const Product *it) {
    if (rows == 6) multiply_panels(6, it);
    else if (rows == 5) multiply_panels(5, it);
    else if (rows == 4) multiply_panels(4, it);
    else if (rows == 3) multiply_panels(3, it);
    else if (rows == 2) multiply_panels(2, it);
    else multiply_panels(1, it);
}
