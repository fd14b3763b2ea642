#include <cpuid.h>

#include "kernels/sets.h"

extern const KernelSet KERNELS_AVX2;
extern const struct DenseKernels DENSE_AVXVNNI;
extern const struct LinearKernels LINEAR_AVXVNNI;
extern const struct AttentionKernels ATTENTION_AVXVNNI;

static int detect(void) {
    unsigned a, b, c, d; /* older compilers have no name for this feature */
    return __get_cpuid_count(7, 1, &a, &b, &c, &d) && (a >> 4 & 1);
}

const KernelSet KERNELS_AVXVNNI = {
    .name = "avxvnni",
    .parent = &KERNELS_AVX2,
    .detect = detect,
    .dense = &DENSE_AVXVNNI,
    .linear = &LINEAR_AVXVNNI,
    .attention = &ATTENTION_AVXVNNI,
};
