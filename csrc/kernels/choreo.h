/* The inner loops of the choreography evaluator. */
#ifndef TESSERA_CHOREO_KERNELS_H
#define TESSERA_CHOREO_KERNELS_H

#include <stdint.h>

/* sums += a b for square tiles, with K ascending and the multiply and the add rounded apart. */
typedef void (*TileMatmul)(float *sums, const float *a, const float *b, int size);

typedef struct TileKernel {
    const char *name;
    TileMatmul multiply;
} TileKernel;

TileKernel choreo_tile_kernel(int isa, int size);

void choreo_matmul_f32_portable(float *sums, const float *a, const float *b, int size);
void choreo_matmul_f32_avx2(float *sums, const float *a, const float *b, int size);
void choreo_matmul_f32_avx512(float *sums, const float *a, const float *b, int size);
void choreo_matmul_i64(int64_t *sums, const int64_t *a, const int64_t *b, int size); /* wraps */

void choreo_widen_bf16(float *target, const uint16_t *source, int64_t count);
/* To nearest even. A NaN keeps the top of its payload, and stays a NaN. */
void choreo_narrow_bf16(uint16_t *target, const float *source, int64_t count);
void choreo_canonical_nans(float *target, const float *source, int64_t count);

#endif
