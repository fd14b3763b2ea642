#define HAS_VNNI
#include "kernels/avx2/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_AVXVNNI = ATTENTION_KERNELS("attention_avxvnni");
