#define LANES 16
#include "kernels/common/tile_matmul.h"

const TileMatmul TILE_MATMUL_AVX512VNNI = {"avx512", LEAST_SIZE, multiply_tiles};
