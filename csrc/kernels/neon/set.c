#include "kernels/sets.h"

extern const KernelSet KERNELS_PORTABLE;
extern const struct DenseKernels DENSE_NEON;
extern const struct LinearKernels LINEAR_NEON;
extern const struct RowKernels ROWS_NEON;
extern const struct AttentionKernels ATTENTION_NEON;
extern const struct LaneKernels NARROW_NEON;
extern const struct ByteKernels BYTES_NEON;
extern const struct PickKernel PICK_NEON;
extern const struct StridedKernels STRIDED_NEON;

const KernelSet KERNELS_NEON = {
    .name = "neon",
    .parent = &KERNELS_PORTABLE,
    .dense = &DENSE_NEON,
    .linear = &LINEAR_NEON,
    .rows = &ROWS_NEON,
    .attention = &ATTENTION_NEON,
    .narrow = &NARROW_NEON,
    .bytes = &BYTES_NEON,
    .pick = &PICK_NEON,
    .strided = &STRIDED_NEON,
};
