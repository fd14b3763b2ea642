/* The inner loop of most tiles: rows of adjacent words, by two vectors of weights for each word.
 *
 * An engine loads all of a block's operands before it multiplies any, and has 15 registers on x86-64.
 * So a tile has at most RUN_ROWS, and the test after each word makes that word a block of its own.
 * The rows move on only after TURN_WORDS, since a constant offset costs no instruction. */

enum { RUN_ROWS = 4, RUN_LINE = 2 * VECTOR, TURN_WORDS = 4 };

/* The compiler then derives no other address from it, and keeps the offsets in the loads. */
INLINE const char *opaque(const char *address) {
    __asm__("" : "+r"(address));
    return address;
}

INLINE Words add_pairs(Words sums, Words a, Words b) {
    return wasm_i32x4_add(sums, wasm_i32x4_dot_i16x8(a, b));
}

INLINE void add_run_word(int rows, int word, const char *runs[], const char *line, Words sums[][2]) {
    Words weights[2] = {load_words(line), load_words(line + VECTOR)};
    UNROLLED for (int r = 0; r < rows; r++) {
        Words pair = repeat_word(runs[r] + 4 * word);
        UNROLLED for (int v = 0; v < 2; v++) sums[r][v] = add_pairs(sums[r][v], pair, weights[v]);
        if (word == TURN_WORDS - 1) runs[r] = opaque(runs[r] + 4 * TURN_WORDS);
    }
}

INLINE void add_runs(int rows, const char *runs[], const char *line, const char *end,
                     Words sums[][2]) {
    while (line != end)
        UNROLLED for (int word = 0; word < TURN_WORDS; word++) {
            if (word > 0 && line == end) return;
            add_run_word(rows, word, runs, line, sums);
            line = opaque(line + RUN_LINE);
        }
}

INLINE void store_runs(int rows, Words sums[][2], char *target, intptr_t pitch) {
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < 2; v++) store_words(target + r * pitch + v * VECTOR, sums[r][v]);
}
