/* LINEAR-5: the sums of a few rows with a strip. Sums wrap on their way to one that fits. */

enum { MOST_ROWS = 6 };

/* A tile's place in its operands. */
typedef struct {
    const char *panels[STRIP_PANELS];
    int64_t inside; /* each panel */
    char *kept;
    Words *column_terms;
    const char *row;
    int64_t pitch;
} Cursor;

/* Left to see how a loop's addresses are related, gcc runs out of registers for them. */
#define OPAQUE(value) __asm__("" : "+r"(value))

/* Channels 0 and 2 of each word, or 1 and 3, as int16. */
INLINE Words widened(Words weights, int odd) {
    typedef int16_t Signed __attribute__((vector_size(VECTOR)));
    int is_high = odd == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
    return (Words)((Signed)(is_high ? (Halves)weights : (Halves)weights << 8) >> 8);
}

/* A step of a tile has one or two parts: a word's halves or digits, or two words of FORM_QUADS. */
INLINE Words take_weights(int form, int source, const Cursor *at, int vectors, int v, int part) {
    int kept = (part * vectors + v) * VECTOR, word = form == FORM_QUADS ? part : 0;
    if (source == KEPT) return held(load_words(at->kept + kept));
    Words weights = load_words(at->panels[v / PANEL_VECTORS] + at->inside + word * PANEL_WORD +
                               v % PANEL_VECTORS * VECTOR);
    weights = IS_16_BIT(form) ? widened(weights, part) : lifted(weights);
    if (source == KEEPING) store_words(at->kept + kept, weights);
    return weights;
}

INLINE Sums add_word(int form, int part, Sums sums, Words weights, Words channels) {
    if (form == FORM_DIGITS) {
        Sums digit = {part ? sums.second : sums.first, {0}};
        Words added = add_products(GEMM, FORM_BYTES, digit, weights, channels).first;
        return part ? (Sums){sums.first, added} : (Sums){added, sums.second};
    }
#ifdef HAS_AVX2_FORMS
    if (form == FORM_QUADS)
        return (Sums){add_halves(sums.first, two_products(weights, channels)), {0}};
#endif
    return add_products(GEMM, form, sums, weights, channels);
}

INLINE void add_part(int form, int source, int rows, int vectors, Cursor *at, int part,
                     Sums sums[][STRIP_VECTORS]) {
    Words weights[STRIP_VECTORS];
    UNROLLED for (int r = 0; r < rows; r++) {
        Words channels = held(repeat_word(at->row + r * at->pitch));
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (r == 0) weights[v] = take_weights(form, source, at, vectors, v, part);
            sums[r][v] = add_word(form, part, sums[r][v], weights[v], channels);
        }
    }
    at->row += 4;
    OPAQUE(at->row);
}

INLINE void add_step(int form, int source, int rows, int vectors, Cursor *at,
                     Sums sums[][STRIP_VECTORS]) {
#ifdef HAS_AVX2_FORMS
    if (IS_VARIANT(form)) {
        Words weights[4];
        UNROLLED for (int i = 0; i < 4; i++)
            weights[i] = take_weights(form, source, at, 2, i % 2, i / 2);
        if (form == FORM_CROSSED && source == KEEPING) add_column_terms(at->column_terms, weights);
        UNROLLED for (int r = 0; r < rows; r++) {
            if (form == FORM_QUADS) add_two_words(sums[r], weights, at->row + r * at->pitch);
            else add_crossed(sums[r], weights, at->row + r * at->pitch);
        }
        at->row += 8;
        OPAQUE(at->row);
        return;
    }
#endif
    add_part(form, source, rows, vectors, at, 0, sums);
    if (form != FORM_BYTES) add_part(form, source, rows, vectors, at, 1, sums);
}

INLINE void add_steps(int form, int source, int rows, int panels, const Work *work, Cursor at,
                      Sums sums[][STRIP_VECTORS]) {
    int vectors = panels * PANEL_VECTORS, words = form == FORM_QUADS ? 2 : 1;
    int parts = form == FORM_BYTES ? 1 : 2;
    int64_t ahead = work->ahead, stride = work->stride;
    const char *end = at.row + work->words / words * parts * 4;
    while (at.row != end) {
        UNROLLED for (int i = 0; i < words; i++) {
            UNROLLED for (int p = 0; p < panels; p++) {
                const void *line = (const void *)((uintptr_t)at.panels[p] + (uintptr_t)ahead);
                if (source == IN_PLACE) __builtin_prefetch(line, 0, 3);
                else __builtin_prefetch(line, 0, 2);
            }
            ahead += stride;
            OPAQUE(ahead);
        }
        add_step(form, source, rows, vectors, &at, sums);
        at.inside += words * PANEL_WORD;
        if (source != KEPT) OPAQUE(at.inside);
        if (source != IN_PLACE) at.kept += parts * vectors * VECTOR;
    }
    if (work->words % words) add_part(form, source, rows, vectors, &at, 0, sums);
}

INLINE Words total(int form, Sums sums, const Words *column_term) {
    if (form == FORM_DIGITS)
        return wrapping_add(sums.first, (Words)((UnsignedWords)sums.second << 8));
    return form == FORM_CROSSED ? wrapping_sub(sums.first, *column_term) : end_sums(form, sums);
}

/* Keeps `rows` by `panels` in registers, from panel `first` of the strip on. */
INLINE void run_tile(int form, int source, int rows, int panels, const Work *work, int first,
                     Words (*target)[STRIP_VECTORS]) {
    int vectors = panels * PANEL_VECTORS;
    Cursor at = {.row = work->rows + HEAD_BYTES, .pitch = work->pitch};
    Sums sums[MOST_ROWS][STRIP_VECTORS];
    at.column_terms = work->column_terms + first * PANEL_VECTORS;
    if (form == FORM_CROSSED && source == KEEPING) memset(at.column_terms, 0, vectors * VECTOR);
    if (source != IN_PLACE) at.kept = work->kept + first * work->kept_pitch;
    UNROLLED for (int p = 0; p < panels; p++) at.panels[p] = work->panels[first + p];
    UNROLLED for (int r = 0; r < rows; r++) {
        const RowHead *head = (const RowHead *)(work->rows + r * work->pitch);
        Words start = repeated(form == FORM_PAIRS || form == FORM_DIGITS ? 0 : head->start);
        UNROLLED for (int v = 0; v < vectors; v++) sums[r][v] = begin_sums(form, start);
    }
    add_steps(form, source, rows, panels, work, at, sums);
    UNROLLED for (int r = 0; r < rows; r++)
        UNROLLED for (int v = 0; v < vectors; v++)
            target[r][first * PANEL_VECTORS + v] = total(form, sums[r][v], at.column_terms + v);
}
