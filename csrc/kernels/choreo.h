/* The inner loops of the choreography evaluator. */
#ifndef TESSERA_CHOREO_KERNELS_H
#define TESSERA_CHOREO_KERNELS_H

#include <stdint.h>

#include "kernels/sets.h"

typedef struct TileMatmul {
    const char *name;
    int least_size; /* a smaller tile goes to the parent of the set */
    /* sums += a b for square tiles, with K ascending and the multiply and the add rounded apart. */
    void (*multiply)(float *sums, const float *a, const float *b, int size);
} TileMatmul;

static inline const TileMatmul *tile_matmul_for(const KernelSet *set, int size) {
    while (!set->tile_matmul || size < set->tile_matmul->least_size) set = set->parent;
    return set->tile_matmul;
}

void choreo_matmul_i64(int64_t *sums, const int64_t *a, const int64_t *b, int size); /* wraps */

void choreo_widen_bf16(float *target, const uint16_t *source, int64_t count);
/* To nearest even. A NaN keeps the top of its payload, and stays a NaN. */
void choreo_narrow_bf16(uint16_t *target, const float *source, int64_t count);
void choreo_canonical_nans(float *target, const float *source, int64_t count);

#endif
