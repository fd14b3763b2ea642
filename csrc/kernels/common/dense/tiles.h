/* The one loop nest of every dense kernel. Its Shape is a constant wherever it is inlined, so the
 * loops over rows and vectors unroll and the sums stay in registers. */

enum { MAX_ROWS = 8 };

typedef struct {
    int family, form, rows, width;
} Shape;

INLINE Words constant_at(const char *column, int width, int row) {
    return load_words(column + row * width * VECTOR);
}

/* Loops, since C has no vector minimum, and compilers find the instruction in one. */
INLINE Words clamp_words(Words values, int32_t low, int32_t high) {
    for (int i = 0; i < LANES; i++) values[i] = values[i] < low ? low : values[i];
    for (int i = 0; i < LANES; i++) values[i] = values[i] > high ? high : values[i];
    return values;
}

/* Equation (5) of dense.h, on half a vector of columns. */
INLINE Longs scale_longs(Longs sums, const UnsignedLongs *constants, int width, Finish finish) {
    const UnsignedLongs places = constants[ROW_PLACES * width];
    UnsignedLongs n = (UnsignedLongs)sums + constants[ROW_OFFSET * width];
    if (finish.multiplies) n *= constants[ROW_FACTOR * width];
    if (finish.looks_at_ties)
        n += ((UnsignedLongs)((Longs)n < 0) & constants[ROW_NEGATIVE * width]) +
             (n >> places & constants[ROW_EVEN * width]);
    n += constants[ROW_HALF * width];
    Longs y = (Longs)((UnsignedLongs)((Longs)n >> (Longs)places) + (uint64_t)finish.zero);
    Longs below = y < finish.low, above = y > finish.high;
    return (y & ~(below | above)) | (finish.low & below) | (finish.high & above);
}

/* `sums` holds `rows` rows of 2 * width vectors. */
static __attribute__((noinline)) void finish_general(
    const Panel *panel, const Longs *sums, int rows, int width, char *target, const Spot *spots) {
    const Finish finish = *panel->finish;
    const UnsignedLongs *constants = (const UnsignedLongs *)panel->constants;
    for (int left = panel->columns; left > 0; left -= LANES, constants += 2, sums += 2) {
        for (int row = 0; row < rows; row++) {
            Longs first = scale_longs(sums[2 * row * width], constants, width, finish);
            Longs second = scale_longs(sums[2 * row * width + 1], constants + 1, width, finish);
            char *to = target + spots[row].target;
            if (finish.size == 8)
                copy_part(to, (Longs[]){first, second}, 2 * VECTOR, 8 * left);
            else
                store_elements(to, truncate_longs(first, second), finish.size, left);
        }
        target += LANES * finish.size;
    }
}

INLINE Words shift_result(int is_byte, Words words, Words counts) {
#if HAS_NEAR_SHIFT
    if (is_byte) return shift_near_zero(words, counts);
#endif
    return (void)is_byte, words >> counts;
}

/* Equations (1) to (4) of dense.h, before the clamp. */
INLINE Words scale_sums(int kind, int is_byte, Words sums, const char *constants, int width, int v,
                        Words zero) {
    const char *column = constants + v * VECTOR;
#if HAS_FLOATS
    if (kind == FINISH_FLOAT || kind == FINISH_FLOAT_SIGNED) {
        Words base = constant_at(column, width, ROW_BASE);
        if (kind == FINISH_FLOAT_SIGNED)
            base ^= (base ^ constant_at(column, width, ROW_BELOW)) & (sums >> 31);
        Words y = scale_in_floats(sums, constant_at(column, width, ROW_FINE),
                                  constant_at(column, width, ROW_COARSE), base);
        return kind == FINISH_FLOAT ? y : wrapping_add(y, zero);
    }
#endif
    const char *round = column + (ROW_ROUND * width + v) * VECTOR;
    Words multiplier = constant_at(column, width, ROW_MULTIPLIER);
    Words shift = constant_at(column, width, ROW_SHIFT);
    if (kind == FINISH_PLAIN)
        return shift_result(is_byte, multiply_high(sums, multiplier, round), shift);
    UnsignedWords lift = (UnsignedWords)constant_at(column, width, ROW_LIFT);
    Words away = (sums >> 31) & constant_at(column, width, ROW_AWAY);
    Words high = multiply_high((Words)((UnsignedWords)sums << lift), multiplier, round);
    return wrapping_add(shift_result(is_byte, wrapping_add(high, away), shift), zero);
}

/* Equation (2) of dense.h for results of 2 or 4 bytes. `sums` holds `rows` rows of `width`. */
static __attribute__((noinline)) void finish_words(
    const Panel *panel, const Words *sums, int rows, int width, char *target, const Spot *spots) {
    const Finish finish = *panel->finish;
    const Words zero = (int32_t)finish.zero + (Words){0};
    const char *constants = panel->constants;
    for (int v = 0, left = panel->columns; left > 0; v++, left -= LANES)
        for (int row = 0; row < rows; row++) {
            Words y = scale_sums(FINISH_SIGNED, 0, sums[row * width + v], constants, width, v, zero);
            store_elements(target + spots[row].target + v * LANES * finish.size,
                           clamp_words(y, (int32_t)finish.low, (int32_t)finish.high), finish.size,
                           left);
        }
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
            scaled[row][v] = scale_sums(kind, 1, end_sums(shape.form, sums[row][v]),
                                        panel->constants, shape.width, v, zero);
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

/* A GEMM tile fetches this many bytes ahead for each word: a quarter of a word's weights. */
INLINE int fetch_step(Shape shape) {
    return shape.family == GEMM && shape.rows > 1 ? shape.width * VECTOR / 4 : 0;
}

INLINE int weight_bytes(Shape shape) { return shape.form == FORM_THIN ? VECTOR / 2 : VECTOR; }

/* Adds the products of the word at `offset` in each cell. Returns the next word's weights. */
INLINE const char *add_word(Shape shape, const char *packed, const char *const *cells,
                            intptr_t offset, Sums sums[][MAX_WIDTH]) {
    Words weights[MAX_WIDTH];
    UNROLLED for (int v = 0; v < shape.width; v++, packed += weight_bytes(shape))
        weights[v] = shape.form == FORM_THIN ? load_widened(packed) : load_words(packed);
    UNROLLED for (int row = 0; row < shape.rows; row++) {
        const char *word = cells[row] + offset;
        UNROLLED for (int v = 0; v < shape.width; v++) {
            Words elements = shape.family == DEPTHWISE   ? load_words(word + v * VECTOR)
                             : shape.form == FORM_OCTETS ? repeat_two_words(word)
                                                         : repeat_word(word);
            sums[row][v] =
                add_products(shape.family, shape.form, sums[row][v], elements, weights[v]);
        }
    }
    return packed;
}

INLINE void accumulate(Shape shape, const Panel *panel, const char *source, const Spot *spots,
                       const char *ahead, Sums sums[][MAX_WIDTH]) {
    const int32_t *offset = panel->offsets, *end = offset + panel->words;
    const char *packed = panel->weights, *cells[MAX_ROWS];
    UNROLLED for (int row = 0; row < shape.rows; row++) {
        cells[row] = source + spots[row].source;
        __asm__("" : "+r"(cells[row])); /* or the compiler adds `source` again for every word */
        UNROLLED for (int v = 0; v < shape.width; v++)
            sums[row][v] = shape.form == FORM_OCTETS
                               ? (Sums){{0}, {0}}
                               : begin_sums(shape.form, load_words(panel->constants + v * VECTOR));
    }
    /* With one cell, the loop's own instructions would be a quarter of all. */
    if (shape.rows == 1 && shape.form == FORM_THIN)
        for (; end - offset > 4; offset += 4)
            UNROLLED for (int i = 0; i < 4; i++)
                packed = add_word(shape, packed, cells, offset[i], sums);
    do {
        if (fetch_step(shape) >= 32) {
            __builtin_prefetch(ahead, 0, 2);
            ahead = (const char *)((uintptr_t)ahead + (uintptr_t)fetch_step(shape));
        }
        packed = add_word(shape, packed, cells, *offset, sums);
    } while (++offset < end);
}

#if HAS_OCTETS
/* Turns sums of FORM_OCTETS into those of FORM_BYTES, and returns their shape. */
INLINE Shape join_octets(Shape shape, const Panel *panel, Sums sums[][MAX_WIDTH]) {
    UNROLLED for (int row = 0; row < shape.rows; row++)
        UNROLLED for (int v = 0; v < shape.width; v += 2) {
            Words second = sums[row][v + 1 < shape.width ? v + 1 : v].first;
            sums[row][v / 2].first = wrapping_add(add_neighbours(sums[row][v].first, second),
                                                  load_words(panel->constants + v / 2 * VECTOR));
        }
    return (Shape){GEMM, FORM_BYTES, shape.rows, (shape.width + 1) / 2};
}
#endif

/* The rarer finishes are shared by all tiles, and take the sums from memory. */
INLINE void finish_apart(Shape shape, const Panel *panel, Sums sums[][MAX_WIDTH], char *target,
                         const Spot *spots) {
    if (shape.form != FORM_WIDE && panel->finish->kind == FINISH_SIGNED) {
        Words spilled[MAX_ROWS * MAX_WIDTH];
        UNROLLED for (int row = 0; row < shape.rows; row++)
            UNROLLED for (int v = 0; v < shape.width; v++)
                spilled[row * shape.width + v] = end_sums(shape.form, sums[row][v]);
        finish_words(panel, spilled, shape.rows, shape.width, target, spots);
    } else {
        Longs spilled[2 * MAX_ROWS * MAX_WIDTH];
        UNROLLED for (int row = 0; row < shape.rows; row++)
            UNROLLED for (int v = 0; v < shape.width; v++)
                spill_sums(shape.form, sums[row][v], spilled + 2 * (row * shape.width + v));
        finish_general(panel, spilled, shape.rows, shape.width, target, spots);
    }
}

INLINE void finish_tile(Shape shape, const Panel *panel, Sums sums[][MAX_WIDTH], char *target,
                        const Spot *spots) {
    int kind = shape.form == FORM_WIDE ? FINISH_GENERAL : panel->finish->kind;
    if (HAS_FLOATS && kind == FINISH_FLOAT)
        finish_bytes(shape, FINISH_FLOAT, panel, sums, target, spots);
    else if (HAS_FLOATS && kind == FINISH_FLOAT_SIGNED)
        finish_bytes(shape, FINISH_FLOAT_SIGNED, panel, sums, target, spots);
    else if (kind == FINISH_PLAIN)
        finish_bytes(shape, FINISH_PLAIN, panel, sums, target, spots);
    else if (kind == FINISH_SIGNED && panel->finish->size == 1)
        finish_bytes(shape, FINISH_SIGNED, panel, sums, target, spots);
    else
        finish_apart(shape, panel, sums, target, spots);
}

INLINE void run_tile(Shape shape, const Panel *panel, const char *source, char *target,
                     const Spot *spots, const char *ahead) {
    Sums sums[MAX_ROWS][MAX_WIDTH];
    accumulate(shape, panel, source, spots, ahead, sums);
#if HAS_OCTETS
    if (shape.form == FORM_OCTETS) shape = join_octets(shape, panel, sums);
#endif
    finish_tile(shape, panel, sums, target, spots);
}

/* A last tile that is at least half full steps back to overlap the one before it. */
INLINE void run_tiles(Shape shape, const Panel *panel, const char *source, char *target,
                      const Spot *spots, int64_t count) {
    int64_t done = 0, fetched = 0;
    if (shape.rows > 1 && count >= shape.rows)
        for (; 2 * (count - done) >= shape.rows; done += shape.rows) {
            if (done > count - shape.rows) done = count - shape.rows;
            const char *ahead = fetched < panel->ahead_bytes ? panel->ahead + fetched : source;
            run_tile(shape, panel, source, target, spots + done, ahead);
            fetched += panel->words * fetch_step(shape);
        }
    shape.rows = 1;
    for (; done < count; done++) run_tile(shape, panel, source, target, spots + done, NULL);
}

#define TILE_KERNEL(name, family, form, rows, width)                                             \
    static void name(const Panel *panel, const char *source, char *target, const Spot *spots,    \
                     int64_t count) {                                                            \
        run_tiles((Shape){family, form, rows, width}, panel, source, target, spots, count);      \
    }
