#define LANES 8
#include "../choreo_matmul.h"

void choreo_matmul_f32_avx2(float *sums, const float *a, const float *b, int size) {
    multiply_tiles(sums, a, b, size);
}
