/* All the 32-bit kernels of a set, which defines SET, its name, and TABLE, their table's. */
#include "kernels/common/stream/chain.h"
#include "kernels/common/stream/folds.h"

typedef float Floats __attribute__((vector_size(VECTOR)));

INLINE Floats pick_floats(Lanes mask, Floats a, float b) {
    return (Floats)pick(mask, (Lanes)a, (Lanes)(b + (Floats){0}));
}

INLINE Lanes quantize_lanes(const Quantizer *edge, Floats real) {
    Floats ratio = real / edge->scale;
    ratio = pick_floats(ratio > edge->low, ratio, edge->low);
    ratio = pick_floats(ratio < edge->high, ratio, edge->high);
    Lanes whole = __builtin_convertvector(ratio, Lanes), sign = (Lanes)ratio >> TOP;
    /* The bits of a float that is not negative order as it does. */
    Lanes rest = (Lanes)(ratio - __builtin_convertvector(whole, Floats)) & INT32_MAX;
    Lanes most_kept = 0x3f000000 - (edge->half_even ? whole & 1 : repeat(1));
    return whole + (((most_kept - rest) >> TOP) & (sign | 1)) + edge->zero_point;
}

static int quantize(const Quantizer *given, const char *x, char *y, int64_t count) {
    Quantizer edge = *given;
    Lanes widest = {0};
    for (int64_t i = 0; i < count; i += LANES) {
        int part = count - i < LANES ? (int)(count - i) : LANES;
        float rest[LANES] = {0};
        Lanes bits = fetch(part == LANES ? x + 4 * i : memcpy(rest, x + 4 * i, 4 * (size_t)part));
        widest = greatest(widest, bits & INT32_MAX);
        narrow(y + i * edge.target_size, quantize_lanes(&edge, (Floats)bits), edge.target_size, part);
    }
    return greatest_of(widest) <= 0x7f800000;
}

const LaneKernels TABLE = {
    .chain = {.name = "chain_i32_" SET, .shortcut_name = "plane_i32_" SET,
              .resize_name = "resize_i32_" SET, .lane_bytes = sizeof(Lane), .run = run_chain,
              .stage = stage_lanes, .blend = blend},
    .fold = {.name = "fold_i32_" SET, .across = fold_channels, .along = fold_lines},
    .quantize = quantize,
};
