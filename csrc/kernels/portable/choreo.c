#include <string.h>

#define LANES 4
#include "kernels/common/tile_matmul.h"

static void matmul_f32_reference(float *sums, const float *a, const float *b, int size) {
    const float zero = (float)hidden_zero();
    for (int row = 0; row < size; row++)
        for (int col = 0; col < size; col++)
            for (int k = 0; k < size; k++)
                sums[row * size + col] += a[row * size + k] * b[k * size + col] + zero;
}

const TileMatmul TILE_MATMUL_REFERENCE = {"reference", 0, matmul_f32_reference};
const TileMatmul TILE_MATMUL_PORTABLE = {"portable", LEAST_SIZE, multiply_tiles};

void choreo_matmul_i64(int64_t *sums, const int64_t *a, const int64_t *b, int size) {
    for (int row = 0; row < size; row++)
        for (int k = 0; k < size; k++) {
            uint64_t factor = (uint64_t)a[row * size + k], *wrapping = (uint64_t *)sums + row * size;
            for (int col = 0; factor && col < size; col++)
                wrapping[col] += factor * (uint64_t)b[k * size + col];
        }
}

void choreo_widen_bf16(float *target, const uint16_t *source, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits = (uint32_t)source[i] << 16;
        memcpy(target + i, &bits, sizeof bits);
    }
}

void choreo_narrow_bf16(uint16_t *target, const float *source, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, source + i, sizeof bits);
        uint32_t rounded = (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
        uint32_t nan = bits >> 16 | (bits & 0x7f0000 ? 0 : 0x40);
        target[i] = (uint16_t)((bits & 0x7fffffff) > 0x7f800000 ? nan : rounded);
    }
}

void choreo_canonical_nans(float *target, const float *source, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, source + i, sizeof bits);
        bits = (bits & 0x7fffffff) > 0x7f800000 ? 0x7fc00000 : bits;
        memcpy(target + i, &bits, sizeof bits);
    }
}
