#define SET "portable"
#define VECTOR 16
#define LANE_BITS 64
#define REGISTERS 4
#include "kernels/stream/lanes.h"
#include "kernels/stream/plain.h"
#include "kernels/stream/wide.h"

void tsr_stream_wide_portable(StreamKernels *kernels) { fill_wide(kernels); }
