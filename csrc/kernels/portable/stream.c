#define SET "portable"
#define VECTOR 16
#define LANE_BITS 32
#define REGISTERS 4
#include "kernels/stream/lanes.h"
#include "kernels/stream/plain.h"
#include "kernels/stream/set.h"

static void tsr_table_u8_portable(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    for (int64_t i = 0; i < count; i++) y[i] = table[x[i]];
}

void tsr_stream_portable(StreamKernels *kernels) {
    fill_set(kernels);
    tsr_stream_wide_portable(kernels);
    kernels->look_up = tsr_table_u8_portable;
}
