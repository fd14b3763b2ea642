/* Winograd's minimal filtering, as kernels/dense.h has it. Include it after tiles.h. */

/* One line of B' d B. */
INLINE void spread_line(Halves *a, Halves *b, Halves *c, Halves *d) {
    Halves first = *a - *c, sum = *b + *c, difference = *c - *b, last = *b - *d;
    *a = first, *b = sum, *c = difference, *d = last;
}

static void spread(char *target, const char *source, int64_t pitch, int64_t channels,
                   int64_t cells) {
    const int64_t pixel = 2 * channels, term = winograd_term_bytes(channels);
    for (; cells > 0; cells--, source += 2 * pixel, target += winograd_cell_bytes(channels))
        for (int64_t at = 0; at < pixel; at += VECTOR) {
            Halves d[4][4];
            UNROLLED for (int y = 0; y < 4; y++) {
                UNROLLED for (int x = 0; x < 4; x++)
                    d[y][x] = (Halves)load_words(source + y * pitch + x * pixel + at);
                spread_line(&d[y][0], &d[y][1], &d[y][2], &d[y][3]);
            }
            UNROLLED for (int x = 0; x < 4; x++) {
                spread_line(&d[0][x], &d[1][x], &d[2][x], &d[3][x]);
                UNROLLED for (int y = 0; y < 4; y++)
                    store_words(target + (4 * y + x) * term + at, (Words)d[y][x]);
            }
        }
}

/* Each term's sums over the channels, by cell, then by vector, then by term. */
INLINE void sum_terms(Shape shape, const Panel *panel, const char *source, const Spot *spots,
                      const char *ahead, UnsignedWords *terms) {
    const char *packed = panel->weights + shape.width * VECTOR, *cells[MAX_ROWS];
    const int32_t pitch = (int32_t)winograd_term_bytes(2 * panel->words);
    UNROLLED for (int row = 0; row < shape.rows; row++) {
        cells[row] = source + spots[WINOGRAD_PIXELS * row].source;
        __asm__("" : "+r"(cells[row]));
    }
    for (int term = 0; term < WINOGRAD_TERMS; term++) {
        Sums sums[MAX_ROWS][MAX_WIDTH];
        UNROLLED for (int row = 0; row < shape.rows; row++)
            UNROLLED for (int v = 0; v < shape.width; v++)
                sums[row][v] = begin_sums(FORM_PAIRS, (Words){0});
        intptr_t offset = term * pitch, end = offset + 4 * (intptr_t)panel->words;
        do {
            if (fetch_step(shape)) {
                __builtin_prefetch(ahead, 0, 2);
                ahead = (const char *)((uintptr_t)ahead + (uintptr_t)fetch_step(shape));
            }
            packed = add_word(shape, packed, cells, offset, sums);
        } while ((offset += 4) < end);
        UNROLLED for (int row = 0; row < shape.rows; row++)
            UNROLLED for (int v = 0; v < shape.width; v++)
                terms[(row * shape.width + v) * WINOGRAD_TERMS + term] =
                    (UnsignedWords)end_sums(FORM_PAIRS, sums[row][v]);
    }
}

/* A' m A for one vector, which gives four times each sum, and the division. */
INLINE void gather_terms(const UnsignedWords *m, Words lift, Words start, Words sums[4]) {
    UnsignedWords left[4], right[4];
    UNROLLED for (int y = 0; y < 4; y++, m += 4) {
        UnsignedWords middle = y == 1 ? m[1] + (UnsignedWords)lift : m[1];
        left[y] = m[0] + middle + m[2], right[y] = middle - m[2] - m[3];
    }
    UnsignedWords fourfold[4] = {right[1] - right[2] - right[3], left[1] - left[2] - left[3],
                                 right[0] + right[1] + right[2], left[0] + left[1] + left[2]};
    UNROLLED for (int i = 0; i < 4; i++) sums[i] = wrapping_add((Words)(fourfold[i] >> 2), start);
}

INLINE void finish_cell(int width, const Panel *panel, const UnsignedWords *terms, char *target,
                        const Spot *spots) {
    Sums sums[MAX_ROWS][MAX_WIDTH];
    UNROLLED for (int v = 0; v < width; v++) {
        Words pixels[WINOGRAD_PIXELS];
        gather_terms(terms + v * WINOGRAD_TERMS, load_words(panel->weights + v * VECTOR),
                     load_words(panel->constants + v * VECTOR), pixels);
        UNROLLED for (int i = 0; i < WINOGRAD_PIXELS; i++)
            sums[i][v] = begin_sums(FORM_PAIRS, pixels[i]);
    }
    finish_tile((Shape){GEMM, FORM_PAIRS, WINOGRAD_PIXELS, width}, panel, sums, target, spots);
}

/* A last tile that is at least half full steps back, as in run_tiles. */
INLINE void run_winograd(Shape shape, const Panel *panel, const char *source, char *target,
                         const Spot *spots, int64_t count, UnsignedWords *terms) {
    const Shape single = {GEMM, FORM_PAIRS, 1, shape.width};
    const int cell_terms = shape.width * WINOGRAD_TERMS;
    for (int64_t done = 0, fetched = 0; done < count;) {
        int64_t first = done, end = done + 1;
        if (count >= shape.rows && 2 * (count - done) >= shape.rows) {
            const char *ahead = fetched < panel->ahead_bytes ? panel->ahead + fetched : source;
            first = done < count - shape.rows ? done : count - shape.rows;
            end = first + shape.rows;
            sum_terms(shape, panel, source, spots + WINOGRAD_PIXELS * first, ahead, terms);
            fetched += WINOGRAD_TERMS * panel->words * fetch_step(shape);
        } else {
            sum_terms(single, panel, source, spots + WINOGRAD_PIXELS * first, NULL, terms);
        }
        for (; done < end; done++)
            finish_cell(shape.width, panel, terms + (done - first) * cell_terms, target,
                        spots + WINOGRAD_PIXELS * done);
    }
}

#define WINOGRAD_KERNEL(name, rows, width)                                                       \
    static void name(const Panel *panel, const char *source, char *target, const Spot *spots,    \
                     int64_t count) {                                                            \
        UnsignedWords terms[rows * width * WINOGRAD_TERMS];                                      \
        run_winograd((Shape){GEMM, FORM_PAIRS, rows, width}, panel, source, target, spots,       \
                     count, terms);                                                              \
    }
