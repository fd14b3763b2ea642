#include <arm_neon.h>

#define SET "neon"
#define TABLE NARROW_NEON
#define VECTOR 16
#define LANE_BITS 32
#define REGISTERS 8
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/partial.h"

INLINE Lanes widen(const char *source, int dtype) {
    const void *at = source;
    switch (dtype) {
    case TSR_INT8: return (Lanes)vmovl_s16(vget_low_s16(vmovl_s8(vld1_s8(at))));
    case TSR_UINT8: return (Lanes)vmovl_u16(vget_low_u16(vmovl_u8(vld1_u8(at))));
    case TSR_INT16: return (Lanes)vmovl_s16(vld1_s16(at));
    case TSR_UINT16: return (Lanes)vmovl_u16(vld1_u16(at));
    default: return fetch(source);
    }
}

INLINE void narrow(char *target, Lanes lanes, int size, int count) {
    if (size == 8) {
        for (int i = 0; i < count; i++) put_element(target, 8, i, lanes[i]);
        return;
    }
    if (size <= 2) lanes = (Lanes)vuzp1q_u16((uint16x8_t)lanes, (uint16x8_t)lanes);
    if (size == 1) lanes = (Lanes)vuzp1q_u8((uint8x16_t)lanes, (uint8x16_t)lanes);
    save_bytes(target, (Bytes)lanes, size * count);
}

INLINE Lanes least(Lanes a, Lanes b) { return (Lanes)vminq_s32((int32x4_t)a, (int32x4_t)b); }
INLINE Lanes greatest(Lanes a, Lanes b) { return (Lanes)vmaxq_s32((int32x4_t)a, (int32x4_t)b); }

INLINE Lanes multiply_shift(Lanes a, Lanes b, int64_t round, int shift) {
    int32x4_t x = (int32x4_t)a, y = (int32x4_t)b;
    int64x2_t bias = vdupq_n_s64(round), right = vdupq_n_s64(-shift);
    int64x2_t low = vshlq_s64(vmlal_s32(bias, vget_low_s32(x), vget_low_s32(y)), right);
    int64x2_t high = vshlq_s64(vmlal_high_s32(bias, x, y), right);
    return (Lanes)vuzp1q_s32((int32x4_t)low, (int32x4_t)high);
}

INLINE Lane sum_of(Lanes lanes) { return vaddvq_s32((int32x4_t)lanes); }
INLINE Lane greatest_of(Lanes lanes) { return vmaxvq_s32((int32x4_t)lanes); }
INLINE Bytes greatest_bytes(Bytes a, Bytes b) { return (Bytes)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b); }

#include "kernels/common/stream/narrow.h"

static void tsr_table_u8_neon(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    uint8x16x4_t first = vld1q_u8_x4(table), second = vld1q_u8_x4(table + 64);
    uint8x16x4_t third = vld1q_u8_x4(table + 128), fourth = vld1q_u8_x4(table + 192);
    for (int64_t i = 0; i < count; i += 16) {
        uint8x16_t index = vld1q_u8(x + i);
        uint8x16_t found = vqtbl4q_u8(first, index) | vqtbl4q_u8(second, index ^ 64) |
                           vqtbl4q_u8(third, index ^ 128) | vqtbl4q_u8(fourth, index ^ 192);
        save_bytes((char *)y + i, (Bytes)found, count - i < 16 ? (int)(count - i) : 16);
    }
}

typedef uint8x16_t Block;

INLINE Block shuffled(const void *source, const void *order) {
    return vqtbl1q_u8(vld1q_u8(source), vld1q_u8(order));
}

#include "kernels/common/stream/pick.h"

const ByteKernels BYTES_NEON = {"table_u8_neon", tsr_table_u8_neon};
const PickKernel PICK_NEON = {"gather_u8_neon", pick_lines};
