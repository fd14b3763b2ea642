#include "kernels/neon/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_NEON = ATTENTION_KERNELS("attention_neon");
