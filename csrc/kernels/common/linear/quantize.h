/* LINEAR-4: a row as bytes, or as int16 with channels 0 and 2 of each four before 1 and 3. */

/* The greatest magnitude of `count` words. */
INLINE uint32_t peak_of(const int32_t *words, int64_t count) {
    Words most[2] = {{0}}, least[2] = {{0}};
    int64_t k = 0;
    for (; k + 2 * LANES <= count; k += 2 * LANES)
        UNROLLED for (int i = 0; i < 2; i++) {
            Words some = load_all(words + k + i * LANES);
            most[i] = greater(most[i], some), least[i] = lesser(least[i], some);
        }
    for (; k < count; k += LANES) {
        Words some = load_some(words + k, count - k);
        most[0] = greater(most[0], some), least[0] = lesser(least[0], some);
    }
    /* Less 1, the magnitude of INT32_MIN fits too. */
    Words below = greater(greater(most[0], most[1]) - 1, ~lesser(least[0], least[1]));
    return (uint32_t)greatest_of(below) + 1;
}

INLINE int bits_of_longs(const int64_t *longs, int64_t count) {
    uint64_t seen = 0;
    for (int64_t k = 0; k < count; k++) seen |= (uint64_t)(longs[k] < 0 ? -longs[k] : longs[k]);
    return bit_length(seen);
}

typedef struct {
    Words half, fine, multiplier;
} Quantizer;

/* Rotates a row into `scratch`, and fills its head but for the start. */
static Quantizer prepare_row(const Linear *linear, const void *x, RowHead *head, int32_t *scratch) {
    int32_t spare[LANES];
    int bits = linear->x_size == 4 ? bit_length(peak_of(x, linear->width))
                                   : bits_of_longs(x, linear->width);
    int coarse = (int)at_least(bits - 22, 0);
    rotate(linear, x, linear->x_size, coarse, signs_for(linear->block, spare), scratch);
    uint32_t peak = peak_of(scratch, linear->width);
    int fine = (int)at_least(bit_length(peak) - 15, 0);
    uint32_t multiplier = ((uint32_t)linear->limit << 16) / ((peak >> fine) + 1);
    bits = bit_length(multiplier);
    uint64_t inverse = (((uint64_t)1 << (bits + 15)) + multiplier) / (2 * (uint64_t)multiplier);
    *head = (RowHead){.inverse = (int32_t)inverse, .shift = bits - 2 - coarse - fine};
    return (Quantizer){repeated(1 << fine >> 1), repeated(fine), repeated((int32_t)multiplier)};
}

INLINE Words quantized_at(const int32_t *rotated, const Quantizer *by, int lift) {
    Words fine = shift_down(load_all(rotated) + by->half, by->fine);
    return (fine * by->multiplier + ((lift << 16) + (1 << 15))) >> 16;
}

INLINE void quantize_bytes(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    RowHead *head = (RowHead *)row;
    Quantizer by = prepare_row(linear, x, head, scratch);
    Words added = {0};
    int64_t k = 0, width = linear->width;
    for (; k < width; k += VECTOR) {
        Words four[4];
        UNROLLED for (int i = 0; i < 4; i++)
            four[i] = quantized_at(scratch + k + i * LANES, &by, 128);
        added = wrapping_add(added, four[0] + four[1] + four[2] + four[3]);
        store_words(row + HEAD_BYTES + k, (Words)(narrow(four, ~(Bytes){0}) ^ 128));
    }
    head->start = (int32_t)(BYTE_LIFT * (128 * (uint32_t)k - (uint32_t)sum_of(added)));
}

static void quantize_pairs(const Linear *linear, const void *x, char *row, int32_t *scratch) {
    Quantizer by = prepare_row(linear, x, (RowHead *)row, scratch);
    for (int64_t k = 0, width = linear->width; k < width; k += 2 * LANES) {
        Words two[2];
        UNROLLED for (int i = 0; i < 2; i++) {
            Words words = quantized_at(scratch + k + i * LANES, &by, 0);
#define EVENS_FIRST(i) words[((i) & ~3) + ((i) & 1) * 2 + ((i) >> 1 & 1)]
            two[i] = EACH_LANE(EVENS_FIRST);
        }
        store_words(row + HEAD_BYTES + 2 * k, pack_halves(two[0], two[1]));
    }
}
