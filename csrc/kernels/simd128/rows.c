#include "kernels/simd128/row_vectors.h"

#include "kernels/common/rows/activate.h"
#include "kernels/common/rows/norm.h"
#include "kernels/common/rows/rotary.h"

INLINE Words look_up(const int32_t *segments, int segment_count, const int32_t *places) {
    (void)segment_count;
    return (Words){segments[places[0] >> 8], segments[places[1] >> 8], segments[places[2] >> 8],
                   segments[places[3] >> 8]};
}

const RowKernels ROWS_SIMD128 = {
    "norm_simd128", "activate_simd128", "rotary_simd128", norm, activate, rotary,
};
