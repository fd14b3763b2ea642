/* The tiles of `linear`, by Winograd's inner product as avx2/linear_crossed.h derives it. They take
 * half a panel at a time, which stays in the first-level cache while a block of rows passes it. */

enum {
    MOST_CROSSED = INT16_MAX + INT8_MIN, /* the limit up to which a + w fits 16 bits */
    CROSSED_ROWS = 3,
    TURN_STEPS = 3,
    STEP_BYTES = 2 * RUN_LINE, /* the widened weights of half a panel, for four channels */
    SUMS_PITCH = STRIP_VECTORS * VECTOR,
};

typedef struct {
    Words terms[2]; /* each column's sum of v w */
    const char *weights, *end;
} HalfPanel;

static __attribute__((noinline)) void widen_panel(const char *word, intptr_t words, char *kept,
                                                  HalfPanel halves[2]) {
    const char *end = word + words * PANEL_WORD;
    char *targets[2] = {kept, kept + words * STEP_BYTES};
    Words terms[PANEL_VECTORS] = {{0}};
    UNROLLED for (int i = 0; i < 2; i++)
        halves[i].weights = targets[i], halves[i].end = targets[i] + words * STEP_BYTES;
    for (; word != end; word = opaque(word + PANEL_WORD)) {
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            Words bytes = load_words(word + v * VECTOR);
            Words even = widened(bytes, 0), odd = widened(bytes, 1);
            store_words(targets[v / 2] + v % 2 * VECTOR, even);
            store_words(targets[v / 2] + v % 2 * VECTOR + RUN_LINE, odd);
            terms[v] = add_pairs(terms[v], even, odd);
        }
        UNROLLED for (int i = 0; i < 2; i++) targets[i] = (char *)opaque(targets[i] + STEP_BYTES);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) halves[v / 2].terms[v % 2] = terms[v];
}

/* As in runs.h, but a step's operands fit the registers only if each row is a block of its own. The
 * test that makes it one never holds, since the weights lie apart from the rows. */
INLINE void add_crossed(int rows, const char *runs[], const char *line, const char *end,
                        Words sums[][2]) {
    while (line != end)
        UNROLLED for (int step = 0; step < TURN_STEPS; step++) {
            if (step > 0 && line == end) return;
            const char *start = line;
            Words weights[4];
            UNROLLED for (int i = 0; i < 4; i++) weights[i] = load_words(line + i * VECTOR);
            line = opaque(line + STEP_BYTES);
            UNROLLED for (int r = 0; r < rows; r++) {
                if (r > 0 && start == runs[r]) return;
                Words a = repeat_word(runs[r] + 8 * step), b = repeat_word(runs[r] + 8 * step + 4);
                UNROLLED for (int v = 0; v < 2; v++)
                    sums[r][v] = add_pairs(sums[r][v], wasm_i16x8_add(a, weights[2 + v]),
                                           wasm_i16x8_add(b, weights[v]));
                if (step == TURN_STEPS - 1) runs[r] = opaque(runs[r] + 8 * TURN_STEPS);
            }
        }
}

INLINE void sum_crossed(int rows, const char *row, intptr_t pitch, const HalfPanel *half,
                        char *target) {
    const char *runs[CROSSED_ROWS];
    Words sums[CROSSED_ROWS][2];
    UNROLLED for (int r = 0; r < rows; r++, row += pitch) {
        Words start = repeated(((const RowHead *)row)->start);
        runs[r] = row + HEAD_BYTES;
        UNROLLED for (int v = 0; v < 2; v++) sums[r][v] = wrapping_sub(start, half->terms[v]);
    }
    add_crossed(rows, runs, half->weights, half->end, sums);
    store_runs(rows, sums, target, SUMS_PITCH);
}

static __attribute__((noinline)) void sum_half(const char *row, intptr_t pitch, int left,
                                               const HalfPanel *half, char *sums) {
    for (int rows; left > 0; left -= rows, row += rows * pitch, sums += rows * SUMS_PITCH) {
        rows = left == 4 ? 2 : (int)at_most(left, CROSSED_ROWS); /* a lone row is slow */
        if (rows == CROSSED_ROWS) sum_crossed(CROSSED_ROWS, row, pitch, half, sums);
        else if (rows == 2) sum_crossed(2, row, pitch, half, sums);
        else sum_crossed(1, row, pitch, half, sums);
    }
}
