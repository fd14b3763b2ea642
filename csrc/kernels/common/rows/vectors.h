/* What the operators on rows need of a set's vectors, beyond common/dense/vectors.h. A set's
 * row_vectors.h includes its dense_vectors.h and this file, and defines what is declared here. */

INLINE Words greater(Words a, Words b);
INLINE Words lesser(Words a, Words b);
INLINE Words lesser_unsigned(Words a, Words b);
/* Arithmetic. A count outside [0, 31] gives any value. */
INLINE Words shift_down(Words words, Words counts);
/* Logical, with unsigned counts. One of 32 or more gives 0. */
INLINE Words shift_out(Words words, Words counts);
INLINE int32_t greatest_of(Words words);
/* It wraps. */
INLINE int32_t sum_of(Words words);
/* Needs partial sums that fit. */
INLINE int64_t sum_of_longs(Longs longs);
/* The low 32 bits of each sum of FORM_WIDE, in order. */
INLINE Words low_words(Sums sums);
/* Each word of `a` and then of `b`, saturated to int16. */
INLINE Words pack_halves(Words a, Words b);
/* The low 16 bits of `low`, below those of `high`. */
INLINE Halves join_halves(Words low, Words high);
/* 256 times the low or the high half of each word, which is unsigned. */
INLINE Words scaled_half(Halves halves, int high);
/* down(a * b, 16) for unsigned halves. */
INLINE Halves multiply_halves(Halves a, Halves b);
/* near(a * b, 15) for signed halves. Needs b >= 0. */
INLINE Halves multiply_fractions(Halves a, Halves b);
/* The first `count` words, then zeros. Needs 0 <= count < LANES. */
INLINE Words load_few(const int32_t *source, int count);

INLINE Words repeated(int32_t word) { return word + (Words){0}; }

INLINE Words wrapping_sub(Words a, Words b) { return (Words)((UnsignedWords)a - (UnsignedWords)b); }

INLINE int bit_length(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

INLINE int64_t at_least(int64_t value, int64_t least) { return value < least ? least : value; }

INLINE int64_t at_most(int64_t value, int64_t most) { return value > most ? most : value; }

INLINE Words load_all(const int32_t *source) { return load_words((const char *)source); }

/* As many of `count` words as a vector holds, then zeros. */
INLINE Words load_some(const int32_t *source, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) return load_all(source);
    return load_few(source, (int)at_least(count, 0));
}

INLINE void store_some(int32_t *target, Words words, int64_t count) {
    if (__builtin_expect(count >= LANES, 1)) store_words((char *)target, words);
    else store_elements((char *)target, words, 4, (int)count);
}

/* All ones in the lanes below `count`. */
INLINE Words first_lanes(int count) {
    static const int32_t places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_all(places) < count;
}

INLINE Words choose(Words mask, Words chosen, Words others) {
    return (chosen & mask) | (others & ~mask);
}

/* sums + a * b, in 64 bits. */
INLINE Sums add_wide(Sums sums, Words a, Words b) {
    return add_products(DEPTHWISE, FORM_WIDE, sums, a, b);
}

INLINE int64_t total_of(Sums sums) { return sum_of_longs((Longs)sums.first + (Longs)sums.second); }

/* near(sum, shift), for 0 <= shift <= 62. The sum starts from `half`. */
typedef struct {
    Sums half;
    UnsignedLongs shift, wide_shift; /* a result of 32 bits takes up to 32 of the shift in 64 */
    Words narrow_shift;              /* and the rest here */
} Rounder;

INLINE Rounder rounder_for(int shift) {
    Words half = (Words)(((int64_t)1 << shift >> 1) + (Longs){0});
    int wide = (int)at_most(shift, 32);
    UnsignedLongs zeros = {0};
    return (Rounder){{half, half}, zeros + (uint64_t)shift, zeros + (uint64_t)wide,
                     repeated(shift - wide)};
}

/* The low 32 bits of the results, for a shift of up to 32. */
INLINE Words near_low_words(Sums sums, const Rounder *rounder) {
    return low_words((Sums){(Words)((UnsignedLongs)sums.first >> rounder->wide_shift),
                            (Words)((UnsignedLongs)sums.second >> rounder->wide_shift)});
}

/* The low 32 bits of the results. */
INLINE Words near_words(Sums sums, const Rounder *rounder) {
    return shift_down(near_low_words(sums, rounder), rounder->narrow_shift);
}

/* AVX2 shifts only unsigned 64-bit lanes, so the sign is moved out of the way. */
INLINE Words near_longs(Words sums, const Rounder *rounder) {
    UnsignedLongs sign = ((uint64_t)1 << 63) + (UnsignedLongs){0};
    return (Words)((((UnsignedLongs)sums ^ sign) >> rounder->shift) - (sign >> rounder->shift));
}

/* Stores the first `count` results plus `bias`, as elements of `size` bytes, 4 or 8. */
INLINE void store_near(char *target, int size, Sums sums, const Rounder *rounder, Words bias,
                       int64_t count) {
    if (size == 4) {
        store_some((int32_t *)target, wrapping_add(near_words(sums, rounder), bias), count);
        return;
    }
    Longs longs[2], biases[2];
    sums = (Sums){near_longs(sums.first, rounder), near_longs(sums.second, rounder)};
    spill_sums(FORM_WIDE, sums, longs);
    spill_sums(FORM_PAIRS, begin_sums(FORM_PAIRS, bias), biases);
    UNROLLED for (int i = 0; i < 2; i++)
        if (count > i * LANES / 2)
            store_some((int32_t *)target + i * LANES, (Words)(longs[i] + biases[i]),
                       2 * count - i * LANES);
}
