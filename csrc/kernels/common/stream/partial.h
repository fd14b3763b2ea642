/* save_bytes for a set without masked stores: two overlapping moves of a fixed size. */
INLINE void save_bytes(char *target, Bytes bytes, int count) {
    const char *source = (const char *)&bytes;
    _Pragma("GCC unroll 8") for (int bit = __builtin_ctz(VECTOR); bit >= 0; bit--) {
        int size = 1 << bit;
        if (count < size) continue;
        memcpy(target, source, (size_t)size);
        if (size < VECTOR && count > size) memcpy(target + count - size, source + count - size, (size_t)size);
        return;
    }
}
