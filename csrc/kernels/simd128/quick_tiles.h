/* Tiles of two vectors in FORM_PAIRS that finish by estimates.h. They leave to a common tile, `exact`,
 * the panels that they cannot take, and compute with it again the few tiles that are in doubt. */
#include "kernels/simd128/estimates.h"
#include "kernels/simd128/runs.h"

/* Whether each of a panel's words follows the one before. */
INLINE int is_one_run(const Panel *panel) {
    int32_t gaps = 0;
    for (int32_t i = 1; i < panel->words; i++) gaps |= panel->offsets[i] - panel->offsets[i - 1] - 4;
    return !gaps;
}

INLINE void add_listed(int family, int rows, const Panel *panel, const char *cells[], Words sums[][2]) {
    const char *line = panel->weights;
    const int32_t *offset = panel->offsets, *end = offset + panel->words;
    do {
        UNROLLED for (int r = 0; r < rows; r++) {
            const char *word = opaque(cells[r] + *offset);
            UNROLLED for (int v = 0; v < 2; v++) {
                Words elements = family == GEMM ? repeat_word(word) : load_words(word + v * VECTOR);
                sums[r][v] = add_pairs(sums[r][v], elements, load_words(line + v * VECTOR));
            }
        }
        line = opaque(line + RUN_LINE);
    } while (++offset < end);
}

/* Returns how many cells it has done. As in run_tiles, a last tile may step back. */
INLINE int run_estimated(int family, int rows, int kind, TileKernel exact, const Panel *given,
                         const char *source, char *target, const Spot *spots, int count) {
    const Panel panel = *given;
    Estimator estimator;
    if (!plan_estimates(&panel, kind, &estimator)) return 0;
    const int is_run = family == GEMM && is_one_run(&panel);
    const char *first = source + (is_run ? panel.offsets[0] : 0);
    int done = 0;
    for (int doubted = 0; 2 * (count - done) >= rows; done += rows) {
        if (doubted > 2 * rows + done / 4) break; /* `exact` alone is faster */
        const char *cells[RUN_ROWS];
        Words sums[RUN_ROWS][2];
        if (done > count - rows) done = count - rows;
        UNROLLED for (int r = 0; r < rows; r++) {
            cells[r] = opaque(first + spots[done + r].source);
            UNROLLED for (int v = 0; v < 2; v++) sums[r][v] = load_words(panel.constants + v * VECTOR);
        }
        if (is_run) add_runs(rows, cells, panel.weights, panel.weights + panel.words * RUN_LINE, sums);
        else add_listed(family, rows, &panel, cells, sums);
        /* Loaded anew for each tile, its vectors take no registers from the products. */
        const Estimator *in_memory = (const Estimator *)opaque((const char *)&estimator);
        if (store_estimates(kind, rows, in_memory, sums, target, spots + done)) continue;
        exact(given, source, target, spots + done, rows);
        doubted += rows;
    }
    return done;
}

INLINE void run_quick_tiles(int family, int rows, TileKernel exact, const Panel *panel,
                            const char *source, char *target, const Spot *spots, int count) {
    int done = 0, kind = panel->finish->kind;
    if (count >= 2 * rows && kind == FINISH_PLAIN)
        done = run_estimated(family, rows, FINISH_PLAIN, exact, panel, source, target, spots, count);
    else if (count >= 2 * rows && kind == FINISH_SIGNED)
        done = run_estimated(family, rows, FINISH_SIGNED, exact, panel, source, target, spots, count);
    if (done < count) exact(panel, source, target, spots + done, count - done);
}

#define QUICK_KERNEL(name, exact, family, rows)                                                  \
    __attribute__((noinline)) TILE_KERNEL(exact, family, FORM_PAIRS, rows, 2)                    \
    static void name(const Panel *panel, const char *source, char *target, const Spot *spots,    \
                     int64_t count) {                                                            \
        run_quick_tiles(family, rows, exact, panel, source, target, spots, (int)count);          \
    }
