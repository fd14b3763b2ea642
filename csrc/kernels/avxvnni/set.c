#include "kernels/sets.h"
#include "platform/x86.h"

extern const KernelSet KERNELS_AVX2;
extern const struct DenseKernels DENSE_AVXVNNI;
extern const struct LinearKernels LINEAR_AVXVNNI;
extern const struct AttentionKernels ATTENTION_AVXVNNI;

static int detect(void) { return x86_has(X86_AVX_VNNI); }

const KernelSet KERNELS_AVXVNNI = {
    .name = "avxvnni",
    .parent = &KERNELS_AVX2,
    .detect = detect,
    .dense = &DENSE_AVXVNNI,
    .linear = &LINEAR_AVXVNNI,
    .attention = &ATTENTION_AVXVNNI,
};
