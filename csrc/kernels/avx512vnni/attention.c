#include "kernels/avx512vnni/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_AVX512VNNI = ATTENTION_KERNELS("attention_avx512vnni");
