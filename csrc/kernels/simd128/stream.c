#include <wasm_simd128.h>

#define SET "simd128"
#define TABLE NARROW_SIMD128
#define VECTOR 16
#define LANE_BITS 32
#define REGISTERS 8
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/partial.h"

INLINE Lanes widen(const char *source, int dtype) {
    switch (dtype) {
    case TSR_INT8: return wasm_i32x4_extend_low_i16x8(wasm_i16x8_load8x8(source));
    case TSR_UINT8: return wasm_u32x4_extend_low_u16x8(wasm_u16x8_load8x8(source));
    case TSR_INT16: return wasm_i32x4_load16x4(source);
    case TSR_UINT16: return wasm_u32x4_load16x4(source);
    default: return fetch(source);
    }
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    if (size == 8) {
        for (int i = 0; i < count; i++) put_element(target, 8, i, lanes[i]);
        return;
    }
    if (size == 2) lanes = wasm_i8x16_swizzle(lanes, wasm_i64x2_const_splat(0x0d0c090805040100));
    if (size == 1) lanes = wasm_i8x16_swizzle(lanes, wasm_i32x4_const_splat(0x0c080400));
    save_bytes(target, (Bytes)lanes, size * count);
}

INLINE Lanes least(Lanes a, Lanes b) { return wasm_i32x4_min(a, b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return wasm_i32x4_max(a, b); }

INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift) {
    v128_t low = wasm_i64x2_add(wasm_i64x2_extmul_low_i32x4(a, b), wasm_i64x2_splat(round));
    v128_t high = wasm_i64x2_add(wasm_i64x2_extmul_high_i32x4(a, b), wasm_i64x2_splat(round));
    low = wasm_u64x2_shr(low, (uint32_t)shift), high = wasm_u64x2_shr(high, (uint32_t)shift);
    return wasm_i32x4_shuffle(low, high, 0, 2, 4, 6);
}

INLINE Lane sum_of(Lanes lanes) {
    Bits bits = (Bits)lanes;
    return (Lane)(bits[0] + bits[1] + bits[2] + bits[3]);
}

INLINE Lane greatest_of(Lanes lanes) {
    Lanes two = greatest(lanes, wasm_i32x4_shuffle(lanes, lanes, 2, 3, 0, 1));
    return greatest(two, wasm_i32x4_shuffle(two, two, 1, 0, 3, 2))[0];
}

INLINE Bytes greatest_bytes(Bytes a, Bytes b) { return (Bytes)wasm_u8x16_max((v128_t)a, (v128_t)b); }

#include "kernels/common/stream/narrow.h"

static void tsr_table_u8_simd128(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    _Pragma("clang loop unroll_count(8)")
    for (size_t i = 0; i < (size_t)count; i++) y[i] = table[x[i]];
}

typedef v128_t Block;

INLINE Block shuffled(const void *source, const void *order) {
    return wasm_i8x16_swizzle(wasm_v128_load(source), wasm_v128_load(order));
}

#include "kernels/common/stream/pick.h"

const ByteKernels BYTES_SIMD128 = {"table_u8_simd128", tsr_table_u8_simd128};
const PickKernel PICK_SIMD128 = {"gather_u8_simd128", pick_lines};
