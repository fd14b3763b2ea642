/* FORM_CROSSED: Winograd's inner product. With a and b the channels of a word's two halves, and v
 * and w their weights,
 *
 *     a v + b w = (a + w) (b + v) - a b - v w.
 *
 * The last two terms are summed once for a row and once for a column. The instructions are as many
 * as FORM_PAIRS takes, but one in four multiplies and not two, which keeps more of a core busy. */

enum { MOST_CROSSED = INT16_MAX + INT8_MIN }; /* the limit up to which a + w fits 16 bits */

INLINE Words pair_sums(Words a, Words b) {
    return (Words)_mm256_madd_epi16((__m256i)a, (__m256i)b);
}

/* The sum of a b, for a row of whole vectors. */
INLINE int32_t row_term(const char *channels, int64_t width) {
    Words sums = {0};
    for (int64_t k = 0; k < width; k += 2 * LANES) {
        Words both = load_words(channels + 2 * k);
        sums = wrapping_add(sums, pair_sums(both, (Words)((UnsignedLongs)both >> 32)));
    }
    return sum_of(sums);
}

INLINE void add_column_terms(Words terms[2], const Words weights[4]) {
    UNROLLED for (int v = 0; v < 2; v++)
        terms[v] = wrapping_add(terms[v], pair_sums(weights[v], weights[2 + v]));
}

/* Adds a row's word at `channels` to the sums of a panel, in an order that fits the registers. */
INLINE void add_crossed(Sums sums[2], const Words weights[4], const char *channels) {
    Words a, b, c, d;
    __asm__("vpbroadcastd %[first], %[a]\n\t"
            "vpbroadcastd %[second], %[b]\n\t"
            "vpaddw %[a], %[w2], %[c]\n\t"
            "vpaddw %[a], %[w3], %[a]\n\t"
            "vpaddw %[b], %[w0], %[d]\n\t"
            "vpaddw %[b], %[w1], %[b]\n\t"
            "vpmaddwd %[c], %[d], %[c]\n\t"
            "vpaddd %[c], %[low], %[low]\n\t"
            "vpmaddwd %[a], %[b], %[a]\n\t"
            "vpaddd %[a], %[high], %[high]"
            : [low] "+x"(sums[0].first), [high] "+x"(sums[1].first), [a] "=&x"(a), [b] "=&x"(b),
              [c] "=&x"(c), [d] "=&x"(d)
            : STEP_OPERANDS(weights, channels));
}
