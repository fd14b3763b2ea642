#include "kernels/avx2/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_AVX2 = ATTENTION_KERNELS("attention_avx2");
