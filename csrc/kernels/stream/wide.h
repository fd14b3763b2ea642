/* All the 64-bit kernels of a set, which defines SET, its name. */
#include "kernels/stream/chain.h"
#include "kernels/stream/folds.h"

static void fill_wide(StreamKernels *kernels) {
    kernels->wide = chain_kernel("chain_i64_" SET, "resize_i64_" SET);
    kernels->wide_fold = fold_kernel("fold_i64_" SET);
}
