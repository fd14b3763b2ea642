/* What lanes.h asks of a kernel set, lane by lane. */

#define EACH_LANE for (int i = 0; i < LANES; i++)

INLINE Lanes widen(const char *source, int dtype) {
    Lane lanes[LANES];
    EACH_LANE lanes[i] = (Lane)element(source, dtype, i);
    return fetch(lanes);
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    EACH_LANE if (i < count) put_element(target, size, i, lanes[i]);
}

INLINE Lanes least(Lanes a, Lanes b) { return pick(a < b, a, b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return pick(a > b, a, b); }

INLINE Lane sum_of(Lanes lanes) {
    UnsignedLane total = 0;
    EACH_LANE total += (UnsignedLane)lanes[i];
    return (Lane)total;
}

INLINE Lane greatest_of(Lanes lanes) {
    Lane most = lanes[0];
    EACH_LANE most = lanes[i] > most ? lanes[i] : most;
    return most;
}

#if LANE_BITS == 32
INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift) {
    EACH_LANE a[i] = (Lane)(((uint64_t)((int64_t)a[i] * b[i]) + (uint64_t)round) >> shift);
    return a;
}

INLINE Bytes greatest_bytes(Bytes a, Bytes b) { return (Bytes)pick((Lanes)(a > b), (Lanes)a, (Lanes)b); }

INLINE void save_bytes(char *target, Bytes bytes, int count) { memcpy(target, &bytes, (size_t)count); }
#endif
