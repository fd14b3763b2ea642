#define LANES 16
#include "../choreo_matmul.h"

void choreo_matmul_f32_avx512(float *sums, const float *a, const float *b, int size) {
    multiply_tiles(sums, a, b, size);
}
