/* FORM_QUADS: exact sums from vpmaddubsw, in five instructions for two words, where
 * FORM_PAIRS takes eight.
 *
 * A lifted weight is within [0, 255]. A 16-bit lane adds its products with four channels: the same
 * two of each word of a pair. If the positive ones among them add up to at most 128, and so do the
 * negative ones, every partial sum is within 255 * 128 of zero, and nothing saturates or wraps.
 * Most lanes of a rotated row are like that. What the others hold beyond it is their excess, which
 * is taken out of the row and listed after it, to be multiplied a word at a time. */

enum { MOST_IN_LANE = 128, LISTED_AT_ONCE = 64 };

typedef struct {
    uint32_t word;
    int32_t channels;
} Excess;

INLINE Halves two_products(Words weights, Words channels) {
    return (Halves)settled(_mm256_maddubs_epi16((__m256i)weights, (__m256i)channels));
}

INLINE Words add_halves(Words sums, Halves halves) {
    __m256i whole = _mm256_madd_epi16((__m256i)halves, _mm256_set1_epi16(1));
    return settled(_mm256_add_epi32((__m256i)sums, whole));
}

/* Adds a row's two words at `channels` to the sums of a panel. The compilers' own order takes more
 * registers than there are. */
INLINE void add_two_words(Sums sums[2], const Words weights[4], const char *channels) {
    Words a, b, c;
    __asm__("vpbroadcastd %[first], %[a]\n\t"
            "vpbroadcastd %[second], %[c]\n\t"
            "vpmaddubsw %[a], %[w0], %[b]\n\t"
            "vpmaddubsw %[c], %[w2], %[c]\n\t"
            "vpmaddubsw %[a], %[w1], %[a]\n\t"
            "vpaddw %[c], %[b], %[b]\n\t"
            "vpbroadcastd %[second], %[c]\n\t"
            "vpmaddubsw %[c], %[w3], %[c]\n\t"
            "vpaddw %[c], %[a], %[a]\n\t"
            "vpmaddwd %[ones], %[b], %[b]\n\t"
            "vpmaddwd %[ones], %[a], %[a]\n\t"
            "vpaddd %[b], %[low], %[low]\n\t"
            "vpaddd %[a], %[high], %[high]"
            : [low] "+x"(sums[0].first), [high] "+x"(sums[1].first), [a] "=&x"(a), [b] "=&x"(b),
              [c] "=&x"(c)
            : STEP_OPERANDS(weights, channels), [ones] "x"(repeated(0x10001)));
}

/* A pair of words has at most three, so they take at most three bytes a channel. */
INLINE Excess *excesses_of(const char *row, int64_t words) {
    return (Excess *)(row + HEAD_BYTES + (words + LANES - 1) / LANES * VECTOR);
}

/* How much of each magnitude lies past MOST_IN_LANE, as they are added up in order: over the four
 * of a lane, or else over two. */
INLINE __m256i past_most(__m256i sizes, int over_four) {
    __m256i so_far = _mm256_adds_epu8(sizes, _mm256_slli_epi16(sizes, 8));
    /* Picks the first word's two totals for the second word, and zeros for the first. */
    Words first_word = {-1, 0x03030101, -1, 0x0b0b0909, -1, 0x03030101, -1, 0x0b0b0909};
    if (over_four)
        so_far = _mm256_adds_epu8(so_far, _mm256_shuffle_epi8(so_far, (__m256i)first_word));
    return _mm256_min_epu8(sizes, _mm256_subs_epu8(so_far, _mm256_set1_epi8((char)MOST_IN_LANE)));
}

INLINE Bytes excess_of(Bytes channels, int over_four) {
    __m256i positive = _mm256_max_epi8((__m256i)channels, (__m256i){0});
    Bytes negative = (Bytes)positive - channels;
    return (Bytes)past_most(positive, over_four) - (Bytes)past_most((__m256i)negative, over_four);
}

INLINE uint64_t words_in_use(Bytes bytes) {
    return (uint64_t)_mm256_movemask_ps((__m256)((Words)bytes == 0)) ^ 0xff;
}

INLINE Excess *list_words(Excess *list, const Words *words, uint64_t in_use, int64_t first) {
    for (; in_use; in_use &= in_use - 1) {
        int i = __builtin_ctzll(in_use);
        *list = (Excess){.word = (uint32_t)(first + i)};
        memcpy(&list++->channels, (const char *)words + 4 * i, 4);
    }
    return list;
}

/* An excess must not saturate either, so it may have one of its own. */
static void take_excesses(char *row, int64_t words) {
    Excess *start = excesses_of(row, words), *list = start;
    Bytes *channels = (Bytes *)(row + HEAD_BYTES);
    for (int64_t first = 0; first < words; first += LISTED_AT_ONCE) {
        Words once[LISTED_AT_ONCE / LANES], twice[LISTED_AT_ONCE / LANES];
        uint64_t has_once = 0, has_twice = 0;
        for (int i = 0; i < at_most(words - first, LISTED_AT_ONCE); i += LANES, channels++) {
            Bytes excess = excess_of(*channels, 1), second = excess_of(excess, 0);
            *channels -= excess;
            once[i / LANES] = (Words)(excess - second), twice[i / LANES] = (Words)second;
            has_once |= words_in_use(excess) << i, has_twice |= words_in_use(second) << i;
        }
        list = list_words(list_words(list, once, has_once, first), twice, has_twice, first);
    }
    ((RowHead *)row)->excesses = (int32_t)(list - start);
}

INLINE void add_row_excesses(const Work *work, const char *row, Words *target) {
    const Excess *excess = excesses_of(row, work->words);
    const Excess *end = excess + ((const RowHead *)row)->excesses;
    Words sums[STRIP_VECTORS];
    UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) sums[v] = target[v];
    for (; excess < end; excess++) {
        Words channels = repeated(excess->channels);
        const char *word = work->kept + (int64_t)excess->word * PANEL_WORD;
        UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) {
            const char *weights = word + v / 2 * work->kept_pitch + v % 2 * VECTOR;
            sums[v] = add_halves(sums[v], two_products(load_words(weights), channels));
        }
    }
    UNROLLED for (int v = 0; v < STRIP_VECTORS; v++) target[v] = sums[v];
}

static void add_excesses(int rows, const Work *work, Words (*sums)[STRIP_VECTORS]) {
    for (int r = 0; r < rows; r++) add_row_excesses(work, work->rows + r * work->pitch, sums[r]);
}
