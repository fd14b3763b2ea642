#define LANES 8
#include "kernels/common/tile_matmul.h"

const TileMatmul TILE_MATMUL_AVX2 = {"avx2", LEAST_SIZE, multiply_tiles};
