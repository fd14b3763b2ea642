#include "kernels/portable/row_vectors.h"

#include "kernels/common/rows/activate.h"
#include "kernels/common/rows/norm.h"
#include "kernels/common/rows/rotary.h"

INLINE Words look_up(const int32_t *segments, int segment_count, const int32_t *places) {
    (void)segment_count;
    return (Words){segments[places[0] >> 8], segments[places[1] >> 8], segments[places[2] >> 8],
                   segments[places[3] >> 8]};
}

const RowKernels ROWS_PORTABLE = {
    "norm_portable", "activate_portable", "rotary_portable", norm, activate, rotary,
};
