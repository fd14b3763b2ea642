/* The one loop nest of every dense kernel. Its Shape is a constant wherever it is inlined, so the
 * loops over rows and vectors unroll and the sums stay in registers. */

enum { MAX_ROWS = 12 };

typedef struct {
    int family, form, rows, width;
} Shape;

INLINE const char *constant_row(const char *constants, int width, int row) {
    return constants + row * width * VECTOR;
}

INLINE Longs choose(Longs mask, Longs a, Longs b) { return (a & mask) | (b & ~mask); }

INLINE void store_longs(char *target, Longs values, int size, int count) {
    typedef int8_t Int8s __attribute__((vector_size(LANES / 2)));
    typedef int16_t Int16s __attribute__((vector_size(LANES)));
    typedef int32_t Int32s __attribute__((vector_size(2 * LANES)));
    if (size == 1) {
        Int8s narrowed = __builtin_convertvector(values, Int8s);
        copy_part(target, &narrowed, sizeof narrowed, count);
    } else if (size == 2) {
        Int16s narrowed = __builtin_convertvector(values, Int16s);
        copy_part(target, &narrowed, sizeof narrowed, 2 * count);
    } else if (size == 4) {
        Int32s narrowed = __builtin_convertvector(values, Int32s);
        copy_part(target, &narrowed, sizeof narrowed, 4 * count);
    } else {
        copy_part(target, &values, sizeof values, 8 * count);
    }
}

/* Equation (3) of dense.h, on `rows` rows of 2 * width vectors. */
static __attribute__((noinline)) void finish_general(
    const Panel *panel, const Longs *sums, int rows, int width, char *target, const Spot *spots) {
    const Finish finish = *panel->finish;
    const Longs low = finish.low + (Longs){0}, high = finish.high + (Longs){0};
    for (int part = 0, left = panel->columns; left > 0; part++, left -= LANES / 2) {
        const UnsignedLongs *constants = (const UnsignedLongs *)panel->constants + part;
        const UnsignedLongs offset = constants[ROW_OFFSET * width];
        const UnsignedLongs factor = constants[ROW_FACTOR * width];
        const UnsignedLongs half = constants[ROW_HALF * width], even = constants[ROW_EVEN * width];
        const UnsignedLongs negative = constants[ROW_NEGATIVE * width];
        const UnsignedLongs places = constants[ROW_PLACES * width];
        for (int row = 0; row < rows; row++) {
            UnsignedLongs n = ((UnsignedLongs)sums[row * 2 * width + part] + offset) * factor;
            n += half + ((UnsignedLongs)((Longs)n < 0) & negative) + (n >> places & even);
            Longs y = (Longs)((UnsignedLongs)((Longs)n >> (Longs)places) + (uint64_t)finish.zero);
            y = choose(y < low, low, choose(y > high, high, y));
            store_longs(target + spots[row].target + part * (LANES / 2) * finish.size, y,
                        finish.size, left);
        }
    }
}

/* Equations (1) and (2) of dense.h, before the clamp. */
INLINE Words scale_sums(int kind, Words sums, const char *constants, int width, int v, Words zero) {
    const char *column = constants + v * VECTOR;
    const char *round = constant_row(column + v * VECTOR, width, ROW_ROUND);
    Words multiplier = load_words(constant_row(column, width, ROW_MULTIPLIER));
    Words shift = load_words(constant_row(column, width, ROW_SHIFT));
    if (kind == FINISH_PLAIN) return multiply_high(sums, multiplier, round) >> shift;
    UnsignedWords lift = (UnsignedWords)load_words(constant_row(column, width, ROW_LIFT));
    Words away = (sums >> 31) & load_words(constant_row(column, width, ROW_AWAY));
    Words high = multiply_high((Words)((UnsignedWords)sums << lift), multiplier, round);
    return wrapping_add(wrapping_add(high, away) >> shift, zero);
}

/* Four vectors narrow into one, so a narrow panel narrows several rows together. */
INLINE void finish_bytes(Shape shape, int kind, const Panel *panel, Sums sums[][MAX_WIDTH],
                         char *target, const Spot *spots) {
    const Finish *finish = panel->finish;
    const Words zero = (int32_t)finish->zero + (Words){0};
    const Bytes low = (uint8_t)finish->low + (Bytes){0};
    const Bytes most = (uint8_t)(finish->high - finish->low) + (Bytes){0};
    const int together = 4 / shape.width, columns = panel->columns;
    Words scaled[MAX_ROWS][MAX_WIDTH];
    UNROLLED for (int v = 0; v < shape.width; v++)
        UNROLLED for (int row = 0; row < shape.rows; row++)
            scaled[row][v] = scale_sums(kind, end_sums(shape.form, sums[row][v]), panel->constants,
                                        shape.width, v, zero);
    UNROLLED for (int row = 0; row < shape.rows; row += together) {
        Words four[4];
        UNROLLED for (int i = 0; i < 4; i++) {
            int from = row + i / shape.width % together;
            four[i] = scaled[from < shape.rows ? from : row][i % shape.width];
        }
        Bytes bytes = narrow(four, most) + low;
        UNROLLED for (int i = 0; i < together; i++)
            if (row + i < shape.rows)
                store_quarters(target + spots[row + i].target, bytes, i * shape.width, shape.width,
                               columns);
    }
}

INLINE void accumulate(Shape shape, const Panel *panel, const char *source, const Spot *spots,
                       Sums sums[][MAX_WIDTH]) {
    const int weight_size = shape.form == FORM_THIN ? VECTOR / 2 : VECTOR;
    const int32_t *offset = panel->offsets, *end = offset + panel->words;
    const char *packed = panel->weights, *cells[MAX_ROWS];
    UNROLLED for (int row = 0; row < shape.rows; row++) {
        cells[row] = source + spots[row].source;
        __asm__("" : "+r"(cells[row])); /* or the compiler adds `source` again for every word */
        UNROLLED for (int v = 0; v < shape.width; v++)
            sums[row][v] = begin_sums(shape.form, load_words(panel->constants + v * VECTOR));
    }
    do {
        Words weights[MAX_WIDTH];
        UNROLLED for (int v = 0; v < shape.width; v++, packed += weight_size)
            weights[v] = shape.form == FORM_THIN ? load_widened(packed) : load_words(packed);
        UNROLLED for (int row = 0; row < shape.rows; row++) {
            const char *word = cells[row] + *offset;
            UNROLLED for (int v = 0; v < shape.width; v++) {
                Words elements =
                    shape.family == DEPTHWISE ? load_words(word + v * VECTOR) : repeat_word(word);
                sums[row][v] =
                    add_products(shape.family, shape.form, sums[row][v], elements, weights[v]);
            }
        }
    } while (++offset < end);
}

INLINE void run_tile(Shape shape, const Panel *panel, const char *source, char *target,
                     const Spot *spots) {
    Sums sums[MAX_ROWS][MAX_WIDTH];
    accumulate(shape, panel, source, spots, sums);
    if (shape.form != FORM_WIDE && panel->finish->kind == FINISH_PLAIN) {
        finish_bytes(shape, FINISH_PLAIN, panel, sums, target, spots);
    } else if (shape.form != FORM_WIDE && panel->finish->kind == FINISH_SIGNED) {
        finish_bytes(shape, FINISH_SIGNED, panel, sums, target, spots);
    } else {
        Longs spilled[2 * shape.rows * shape.width];
        UNROLLED for (int row = 0; row < shape.rows; row++)
            UNROLLED for (int v = 0; v < shape.width; v++)
                spill_sums(shape.form, sums[row][v], spilled + 2 * (row * shape.width + v));
        finish_general(panel, spilled, shape.rows, shape.width, target, spots);
    }
}

/* A last tile that is at least half full steps back to overlap the one before it. */
INLINE void run_tiles(Shape shape, const Panel *panel, const char *source, char *target,
                      const Spot *spots, int64_t count) {
    int64_t done = 0;
    if (shape.rows > 1 && count >= shape.rows)
        for (; 2 * (count - done) >= shape.rows; done += shape.rows) {
            if (done > count - shape.rows) done = count - shape.rows;
            run_tile(shape, panel, source, target, spots + done);
        }
    shape.rows = 1;
    for (; done < count; done++) run_tile(shape, panel, source, target, spots + done);
}

#define TILE_KERNEL(name, family, form, rows, width)                                             \
    static void name(const Panel *panel, const char *source, char *target, const Spot *spots,    \
                     int64_t count) {                                                            \
        run_tiles((Shape){family, form, rows, width}, panel, source, target, spots, count);      \
    }
