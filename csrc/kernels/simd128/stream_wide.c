#define SET "simd128"
#define TABLE WIDE_SIMD128
#define VECTOR 16
#define LANE_BITS 64
#define REGISTERS 4
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/plain.h"
#include "kernels/common/stream/wide.h"
