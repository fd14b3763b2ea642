#define LANES 4
#include "kernels/common/tile_matmul.h"

const TileMatmul TILE_MATMUL_SIMD128 = {"simd128", LEAST_SIZE, multiply_tiles};
