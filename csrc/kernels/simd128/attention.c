#include "kernels/simd128/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_SIMD128 = ATTENTION_KERNELS("attention_simd128");
