/* Tiles of four rows by half a panel, for weights that are kept. An engine loads all of a block's
 * operands before it multiplies any, and a step of the common tiles has too many for its registers.
 * Each half is kept on its own: two vectors for each word of a row. */

enum { HALF_ROWS = 4, HALF_BYTES = 2 * VECTOR, TURN_WORDS = 4 };

/* Adds word `word` of a turn. The rows move on only after its last. */
INLINE void add_turn_word(int rows, int word, const char *channels[], const char *kept,
                          Words sums[][2]) {
    UNROLLED for (int r = 0; r < rows; r++) {
        Words pair = repeat_word(channels[r] + 4 * word);
        UNROLLED for (int v = 0; v < 2; v++)
            sums[r][v] = wrapping_add(sums[r][v],
                                      wasm_i32x4_dot_i16x8(pair, load_words(kept + v * VECTOR)));
        if (word < TURN_WORDS - 1) continue;
        channels[r] += 4 * TURN_WORDS;
        OPAQUE(channels[r]);
    }
}

/* The test after each word makes it a block of its own. */
INLINE void add_words(int rows, const char *channels[], const char *kept, const char *end,
                      Words sums[][2]) {
    while (kept != end)
        UNROLLED for (int word = 0; word < TURN_WORDS; word++) {
            if (word > 0 && kept == end) return;
            add_turn_word(rows, word, channels, kept, sums);
            kept += HALF_BYTES;
            OPAQUE(kept);
        }
}

INLINE void sum_half(int rows, const Work *work, const char *kept, int column,
                     Words (*target)[STRIP_VECTORS]) {
    Words sums[HALF_ROWS][2] = {{{0}}};
    const char *channels[HALF_ROWS];
    UNROLLED for (int r = 0; r < rows; r++) channels[r] = work->rows + HEAD_BYTES + r * work->pitch;
    add_words(rows, channels, kept, kept + work->kept_pitch / 2, sums);
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < 2; v++) target[r][column + v] = sums[r][v];
}

INLINE char *half_of(const Work *work, int panel, int half) {
    return work->kept + (2 * panel + half) * (work->kept_pitch / 2);
}

#define KEPT_TILE(rows)                                                                          \
    static void kept_##rows(const Work *work, int panel, Words (*sums)[STRIP_VECTORS]) {         \
        for (int half = 0; half < 2; half++)                                                     \
            sum_half(rows, work, half_of(work, panel, half), panel * PANEL_VECTORS + 2 * half, sums); \
    }

KEPT_TILE(1)
KEPT_TILE(2)
KEPT_TILE(3)
KEPT_TILE(4)

static void keeping(const Work *work, int panel, Words (*sums)[STRIP_VECTORS]) {
    const char *source = work->panels[panel], *end = source + work->words * PANEL_WORD;
    char *halves[2] = {half_of(work, panel, 0), half_of(work, panel, 1)};
    for (; source < end; source += PANEL_WORD, halves[0] += 2 * HALF_BYTES, halves[1] += 2 * HALF_BYTES)
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            Words weights = load_words(source + v * VECTOR);
            UNROLLED for (int part = 0; part < 2; part++)
                store_words(halves[v / 2] + part * HALF_BYTES + v % 2 * VECTOR, widened(weights, part));
        }
    kept_4(work, panel, sums);
}
