#include "kernels/sets.h"
#include "platform/host.h"

extern const KernelSet KERNELS_NEON;
extern const struct DenseKernels DENSE_NEONDOT;
extern const struct LinearKernels LINEAR_NEONDOT;

enum { DOT_PRODUCT = 1 << 20 }; /* HWCAP_ASIMDDP */

static int detect(void) { return (host_capabilities(0) & DOT_PRODUCT) != 0; }

const KernelSet KERNELS_NEONDOT = {
    .name = "neondot",
    .parent = &KERNELS_NEON,
    .detect = detect,
    .dense = &DENSE_NEONDOT,
    .linear = &LINEAR_NEONDOT,
};
