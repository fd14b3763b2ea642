#include "kernels/sets.h"
#include "platform/host.h"

extern const KernelSet KERNELS_NEON;
extern const struct DenseKernels DENSE_NEONDOT;
extern const struct LinearKernels LINEAR_NEONDOT;

static int detect(void) { return arm_has(ARM_DOT_PRODUCT); }

const KernelSet KERNELS_NEONDOT = {
    .name = "neondot",
    .parent = &KERNELS_NEON,
    .detect = detect,
    .dense = &DENSE_NEONDOT,
    .linear = &LINEAR_NEONDOT,
};
