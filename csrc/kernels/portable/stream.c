#define SET "portable"
#define TABLE NARROW_PORTABLE
#define VECTOR 16
#define LANE_BITS 32
#define REGISTERS 4
#include "kernels/common/stream/lanes.h"
#include "kernels/common/stream/plain.h"
#include "kernels/common/stream/narrow.h"

static void tsr_table_u8_portable(uint8_t *y, const uint8_t *x, int64_t count, const uint8_t table[256]) {
    for (int64_t i = 0; i < count; i++) y[i] = table[x[i]];
}

const ByteKernels BYTES_PORTABLE = {"table_u8_portable", tsr_table_u8_portable};
