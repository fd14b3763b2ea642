/* Vectors of lanes. A kernel set defines VECTOR (bytes) and LANE_BITS, includes this file, and then
 * defines the functions declared at its end, or includes plain.h for them. */
#include <string.h>

#include "kernels/common/elements.h"
#include "kernels/stream.h"

#define INLINE static inline __attribute__((always_inline))

#if LANE_BITS == 32
typedef int32_t Lane;
typedef uint32_t UnsignedLane;
#else
typedef int64_t Lane;
typedef uint64_t UnsignedLane;
#endif
typedef Lane Lanes __attribute__((vector_size(VECTOR)));
typedef UnsignedLane Bits __attribute__((vector_size(VECTOR)));
typedef uint8_t Bytes __attribute__((vector_size(VECTOR)));

enum { LANES = VECTOR / sizeof(Lane), TOP = LANE_BITS - 1 };

INLINE Lanes repeat(int64_t value) { return (Lane)value + (Lanes){0}; }
INLINE Lanes plus(Lanes a, Lanes b) { return (Lanes)((Bits)a + (Bits)b); }
INLINE Lanes minus(Lanes a, Lanes b) { return (Lanes)((Bits)a - (Bits)b); }
INLINE Lanes times(Lanes a, Lanes b) { return (Lanes)((Bits)a * (Bits)b); }
INLINE Lanes pick(Lanes mask, Lanes a, Lanes b) { return (mask & a) | (~mask & b); }

INLINE Lanes fetch(const void *source) {
    Lanes lanes;
    memcpy(&lanes, source, sizeof lanes);
    return lanes;
}

INLINE void save(void *target, Lanes lanes) { memcpy(target, &lanes, sizeof lanes); }

INLINE int64_t element(const char *source, int dtype, int64_t index) {
    switch (dtype) {
    case TSR_INT8: return ((const int8_t *)source)[index];
    case TSR_INT16: return ((const int16_t *)source)[index];
    case TSR_UINT16: return ((const uint16_t *)source)[index];
    case TSR_INT32: return ((const int32_t *)source)[index];
    case TSR_UINT32: return ((const uint32_t *)source)[index];
    case TSR_INT64: return ((const int64_t *)source)[index];
    default: return ((const uint8_t *)source)[index]; /* or bool: see elements.h */
    }
}

INLINE void put_element(char *target, int size, int64_t index, int64_t value) {
    if (size == 1) ((uint8_t *)target)[index] = (uint8_t)value;
    else if (size == 2) ((uint16_t *)target)[index] = (uint16_t)value;
    else if (size == 4) ((uint32_t *)target)[index] = (uint32_t)value;
    else ((int64_t *)target)[index] = value;
}

/* Runs `statement` with `dtype` as a constant, so that what it inlines is specialised. A bool is
 * read as a uint8. */
#define FOR_DTYPE(given, statement)                                                   \
    switch (given) {                                                                  \
    case TSR_INT8: { enum { dtype = TSR_INT8 }; statement; } break;                   \
    case TSR_INT16: { enum { dtype = TSR_INT16 }; statement; } break;                 \
    case TSR_UINT16: { enum { dtype = TSR_UINT16 }; statement; } break;               \
    case TSR_INT32: { enum { dtype = TSR_INT32 }; statement; } break;                 \
    case TSR_UINT32: { enum { dtype = LANE_BITS == 32 ? TSR_INT32 : TSR_UINT32 }; statement; } break; \
    case TSR_INT64: { enum { dtype = LANE_BITS == 32 ? TSR_INT32 : TSR_INT64 }; statement; } break;   \
    default: { enum { dtype = TSR_UINT8 }; statement; }                               \
    }

/* LANES elements no wider than a lane, of a type that FOR_DTYPE gives. */
INLINE Lanes widen(const char *source, int dtype);
/* Stores the first `count` lanes, at most LANES, as elements of `size` bytes. */
INLINE void narrow(char *target, Lanes lanes, int size, int count);
INLINE Lanes least(Lanes a, Lanes b);
INLINE Lanes greatest(Lanes a, Lanes b);
INLINE Lane sum_of(Lanes lanes);
INLINE Lane greatest_of(Lanes lanes);
#if LANE_BITS == 32
/* The low 32 bits of (a * b + round) >> shift. */
INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift);
INLINE Bytes greatest_bytes(Bytes a, Bytes b);
/* Stores the first `count` bytes, at most VECTOR. */
INLINE void save_bytes(char *target, Bytes bytes, int count);
#endif
