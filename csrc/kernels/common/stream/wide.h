/* All the 64-bit kernels of a set, which defines SET, its name, and TABLE, their table's. */
#include "kernels/common/stream/chain.h"
#include "kernels/common/stream/folds.h"

const LaneKernels TABLE = {
    .chain = {.name = "chain_i64_" SET, .resize_name = "resize_i64_" SET,
              .lane_bytes = sizeof(Lane), .run = run_chain, .stage = stage_lanes, .blend = blend},
    .fold = {.name = "fold_i64_" SET, .across = fold_channels, .along = fold_lines},
};
