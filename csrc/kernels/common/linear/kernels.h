/* All the parts of `linear`, and the walk of a piece through its tiles. */
#include "kernels/common/linear/rotation.h"
#include "kernels/common/linear/quantize.h"
#include "kernels/common/linear/tiles.h"
#include "kernels/common/linear/finish.h"

enum { STREAM_AHEAD = 2048 }; /* in bytes, over all its panels, for a tile that has all the rows */

typedef void (*TileFunction)(const Work *work, int first, Words (*sums)[STRIP_VECTORS]);

/* A set's tiles of one form. */
typedef struct {
    LinearKernel kernel;
    int form;
    int panels, lone_panels; /* of a tile, and of one that has a single row in place */
    TileFunction in_place[MOST_ROWS], kept[MOST_ROWS]; /* by their rows less 1 */
    TileFunction keeping;                              /* with all the rows that it can hold */
} Tiling;

/* Fewer rows leave registers for more panels. */
#define PANELS_IN_PLACE(rows, panels, lone_panels)                                               \
    ((lone_panels) >> ((rows) - 1) > (panels) ? (lone_panels) >> ((rows) - 1) : (panels))

INLINE int panels_of(const Tiling *tiling, int source, int rows) {
    if (source != IN_PLACE) return tiling->panels;
    return PANELS_IN_PLACE(rows, tiling->panels, tiling->lone_panels);
}

INLINE Work begin_work(const Tiling *tiling, const Linear *linear, const LinearPiece *piece) {
    const LinearStrip *strip = &piece->strip;
    int64_t words = (linear->width + 3) / 4, panel_bytes = words * PANEL_WORD;
    int tiles = (piece->rows + tiling->kernel.tile_rows - 1) / tiling->kernel.tile_rows;
    Work work = {.panel_count = strip->panels, .words = words, .pitch = linear->pitch,
                 .stride = (PANEL_WORD + tiles - 1) / tiles};
    for (int p = 0; p < STRIP_PANELS; p++) {
        int64_t panel = p < strip->panels ? strip->panel + p * strip->spread : strip->panel;
        work.panels[p] = linear->weights + panel * panel_bytes;
    }
    /* Several tiles share out the prefetches of the next strip. */
    work.ahead = tiles > 1 ? panel_bytes : STREAM_AHEAD / panels_of(tiling, IN_PLACE, piece->rows);
    work.kept = piece->kept, work.kept_pitch = panel_bytes * tiling->kernel.kept_size;
    return work;
}

INLINE void sum_rows(const Tiling *tiling, int source, int rows, const Work *work,
                     Words (*sums)[STRIP_VECTORS]) {
    TileFunction tile = tiling->keeping;
    if (source != KEEPING) tile = (source == KEPT ? tiling->kept : tiling->in_place)[rows - 1];
    for (int first = 0; first < work->panel_count; first += panels_of(tiling, source, rows))
        tile(work, first, sums);
#ifdef HAS_AVX2_FORMS
    if (tiling->form == FORM_QUADS) add_excesses(rows, work, sums);
#endif
}

static void multiply(const Tiling *tiling, const Linear *linear, const LinearPiece *piece) {
    const LinearKernel *kernel = &tiling->kernel;
    Work work = begin_work(tiling, linear, piece);
    Words sums[MOST_ROWS][STRIP_VECTORS], column_terms[STRIP_VECTORS];
    Columns columns;
    int64_t y_pitch = linear->outputs * linear->y_size;
    work.column_terms = column_terms;
    find_columns(linear, &piece->strip, &columns);
    for (int row = 0; row < piece->rows; row += kernel->tile_rows) {
        int rows = (int)at_most(piece->rows - row, kernel->tile_rows);
        char *y = piece->y + row * y_pitch;
        work.rows = piece->quantized + row * work.pitch;
        for (int r = 0; r < rows; r++)
            for (int p = 0; p < work.panel_count; p++)
                __builtin_prefetch(y + r * y_pitch + columns.first[p] * linear->y_size, 1);
        sum_rows(tiling, !work.kept ? IN_PLACE : row == 0 ? KEEPING : KEPT, rows, &work, sums);
        finish_rows(linear, &columns, &work, rows, sums, y);
        work.ahead += work.words * work.stride;
    }
}

/* Each tile is a function of its own, so that it has all the registers. One that the tiling never
 * calls is empty. */
#define TILE(name, form, source, count, rows, panels, kept_size)                                 \
    static void name(const Work *work, int first, Words (*sums)[STRIP_VECTORS]) {                \
        if (count <= rows && (source == IN_PLACE ? !IS_VARIANT(form) : kept_size))               \
            run_tile(form, source, count, panels, work, first, sums);                            \
    }

#define SIX_TILES(name, form, source, rows, panels, lone_panels, kept_size)                      \
    TILE(name##1, form, source, 1, rows, lone_panels, kept_size)                                 \
    TILE(name##2, form, source, 2, rows, PANELS_IN_PLACE(2, panels, lone_panels), kept_size)     \
    TILE(name##3, form, source, 3, rows, panels, kept_size)                                      \
    TILE(name##4, form, source, 4, rows, panels, kept_size)                                      \
    TILE(name##5, form, source, 5, rows, panels, kept_size)                                      \
    TILE(name##6, form, source, 6, rows, panels, kept_size)

#define SIX_NAMES(name) {name##1, name##2, name##3, name##4, name##5, name##6}
#define ROW_SIZE(form) ((int)form == FORM_QUADS ? 4 : (int)form == FORM_BYTES ? 1 : 2)

/* Defines the Tiling `record`, and its kernel's function `name`. */
#define TILING(record, name, quantize, form, most_limit, rows, panels, lone_panels, kept_size)   \
    SIX_TILES(name##_in_place_, form, IN_PLACE, rows, panels, lone_panels, kept_size)            \
    SIX_TILES(name##_kept_, form, KEPT, rows, panels, panels, kept_size)                         \
    TILE(name##_keeping, form, KEEPING, rows, rows, panels, kept_size)                           \
    static const Tiling record;                                                                  \
    static void name(const Linear *linear, const LinearPiece *piece) {                           \
        multiply(&record, linear, piece);                                                        \
    }                                                                                            \
    static const Tiling record = {                                                               \
        {#name, most_limit, rows, ROW_SIZE(form), kept_size, IS_VARIANT(form), quantize, name},  \
        form, panels, lone_panels,                                                               \
        SIX_NAMES(name##_in_place_), SIX_NAMES(name##_kept_), name##_keeping,                    \
    };
