#define SET "avx2"
#define TABLE WIDE_AVX2
#define VECTOR 32
#define LANE_BITS 64
#define REGISTERS 4
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/plain.h"
#include "kernels/common/stream/wide.h"
