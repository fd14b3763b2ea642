/* LINEAR-6: from a row's sums with a strip to its results. */

/* Results are clamped this far above their values, which changes none of their low 32 bits. */
#define RAISED ((int64_t)1 << 62)

typedef struct {
    Words scales[STRIP_VECTORS];
    const int64_t *bias[STRIP_PANELS];
    int64_t first[STRIP_PANELS];
    int count[STRIP_PANELS]; /* 0 for a panel that the strip lacks */
    int is_whole;
} Columns;

/* The column that each 64-bit lane of a product stands for. */
INLINE void lane_order(int64_t order[LANES]) {
#define PLACE(i) (i)
    Sums places = add_wide((Sums){{0}, {0}}, EACH_LANE(PLACE), repeated(1));
    memcpy(order, &places, sizeof places);
}

static void arrange_bias(int64_t *bias, int64_t count) {
    int64_t order[LANES], given[LANES];
    lane_order(order);
    for (; count > 0; count -= LANES, bias += LANES) {
        memcpy(given, bias, sizeof given);
        for (int i = 0; i < LANES; i++) bias[i] = given[order[i]];
    }
}

INLINE void find_columns(const Linear *linear, const LinearStrip *strip, Columns *columns) {
    typedef uint16_t Scales __attribute__((vector_size(2 * LANES)));
    static _Alignas(64) const int64_t no_bias[PANEL_COLUMNS];
    for (int p = 0; p < strip->panels; p++) {
        int64_t first = (strip->panel + p * strip->spread) * PANEL_COLUMNS;
        int count = (int)at_most(linear->outputs - first, PANEL_COLUMNS);
        Scales scales[PANEL_VECTORS] = {{0}};
        copy_part((char *)scales, linear->scales + first, sizeof scales, 2 * count);
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++)
            columns->scales[p * PANEL_VECTORS + v] = __builtin_convertvector(scales[v], Words);
        columns->bias[p] = linear->bias ? linear->bias + first : no_bias;
        columns->first[p] = first, columns->count[p] = count;
    }
    columns->is_whole = strip->panels == STRIP_PANELS &&
                        columns->count[STRIP_PANELS - 1] == PANEL_COLUMNS;
}

/* For a shift below 2, whose results may be too large to be RAISED. One past 2^62 saturates, since
 * no bias brings it back. */
static void finish_large(const Linear *linear, const Columns *columns, int panels,
                         const RowHead *head, const Words *sums, char *y) {
    int shift = linear->shift + head->shift, up = (int)at_most(at_least(-shift, 0), 62);
    int64_t order[LANES], most = RAISED >> up;
    lane_order(order);
    for (int i = 0; i < panels * PANEL_COLUMNS; i++) {
        int v = i / LANES, lane = (int)order[i % LANES], p = i / PANEL_COLUMNS;
        int column = v % PANEL_VECTORS * LANES + lane;
        if (column >= columns->count[p]) continue;
        int64_t value = (int64_t)sums[v][lane] * columns->scales[v][lane] * head->inverse;
        if (shift == 1) value = (value + 1) >> 1;
        value = at_most(at_least(value, -most), most) * ((int64_t)1 << up);
        value = at_most(at_least(value + columns->bias[p][i % PANEL_COLUMNS], linear->low),
                        linear->high);
        if (linear->y_size == 4) ((int32_t *)y)[columns->first[p] + column] = (int32_t)value;
        else ((int64_t *)y)[columns->first[p] + column] = value;
    }
}

/* A product is below 2^62 in size. With 2^63 added it takes the logical shift, which AVX2 has. */
typedef struct {
    Words inverse, half;
    UnsignedLongs shift, rise;
    Longs low, high;
} Finisher;

INLINE Words finish_lanes(const Finisher *by, Words products, const int64_t *bias) {
    UnsignedLongs raised = ((UnsignedLongs)products >> by->shift) + by->rise;
    raised += (UnsignedLongs)load_words((const char *)bias);
    return (Words)clamp_longs((Longs)raised, by->low, by->high);
}

INLINE void finish_vector(const Finisher *by, int size, Words sums, Words scales,
                          const int64_t *bias, char *y, int count) {
    Sums wide = add_wide((Sums){by->half, by->half}, sums, scales * by->inverse);
    wide = (Sums){finish_lanes(by, wide.first, bias),
                  finish_lanes(by, wide.second, bias + LANES / 2)};
    if (size == 4) {
        store_some((int32_t *)y, low_words(wide), count);
        return;
    }
    Longs longs[2];
    spill_sums(FORM_WIDE, wide, longs);
    UNROLLED for (int i = 0; i < 2; i++)
        if (2 * count > i * LANES)
            store_some((int32_t *)y + i * LANES, (Words)(longs[i] - RAISED), 2 * count - i * LANES);
}

INLINE void finish_row(const Finisher *by, int size, const Columns *columns, int panels,
                       const Words *sums, char *y) {
    if (columns->is_whole) {
        UNROLLED for (int p = 0; p < STRIP_PANELS; p++)
            UNROLLED for (int i = 0, v = p * PANEL_VECTORS; i < PANEL_COLUMNS; i += LANES, v++)
                finish_vector(by, size, sums[v], columns->scales[v], columns->bias[p] + i,
                              y + (columns->first[p] + i) * size, LANES);
        return;
    }
    for (int p = 0; p < panels; p++)
        _Pragma("GCC unroll 1")
        for (int i = 0, v = p * PANEL_VECTORS; i < columns->count[p]; i += LANES, v++)
            finish_vector(by, size, sums[v], columns->scales[v], columns->bias[p] + i,
                          y + (columns->first[p] + i) * size, columns->count[p] - i);
}

static void finish_rows(const Linear *linear, const Columns *columns, const Work *work, int rows,
                        Words (*sums)[STRIP_VECTORS], char *y) {
    Finisher by = {.low = linear->low + RAISED + (Longs){0},
                   .high = linear->high + RAISED + (Longs){0}};
    for (int r = 0; r < rows; r++, y += linear->outputs * linear->y_size) {
        const RowHead *head = (const RowHead *)(work->rows + r * work->pitch);
        int64_t shift = at_most(linear->shift + head->shift, 63);
        if (shift < 2) {
            finish_large(linear, columns, work->panel_count, head, sums[r], y);
            continue;
        }
        uint64_t sign = (uint64_t)1 << 63;
        by.inverse = repeated(head->inverse);
        by.half = (Words)(sign + ((uint64_t)1 << (shift - 1)) + (UnsignedLongs){0});
        by.shift = (uint64_t)shift + (UnsignedLongs){0};
        by.rise = RAISED - (sign >> shift) + (UnsignedLongs){0};
        if (linear->y_size == 4) finish_row(&by, 4, columns, work->panel_count, sums[r], y);
        else finish_row(&by, 8, columns, work->panel_count, sums[r], y);
    }
}
