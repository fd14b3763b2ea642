#include "kernels/portable/row_vectors.h"

#include "kernels/common/rows/attention.h"

const AttentionKernels ATTENTION_PORTABLE = ATTENTION_KERNELS("attention_portable");
