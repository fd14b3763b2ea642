#define SET "avx2"
#define VECTOR 32
#define LANE_BITS 64
#define REGISTERS 4
#include "kernels/stream/lanes.h"
#include "kernels/stream/plain.h"
#include "kernels/stream/wide.h"

void tsr_stream_wide_avx2(StreamKernels *kernels) { fill_wide(kernels); }
