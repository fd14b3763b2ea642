// The namespace ckernel: the modes that compute functions take, and what any processor may call.
#pragma once

namespace ckernel {
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_R_DIM = 32, TILE_C_DIM = 32;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_R_DIM = 16, FACE_C_DIM = 16;
constexpr uint32_t FACE_SIZE = 256, TILE_NUM_FACES = 4;

enum class BroadcastType { NONE, COL, ROW, SCALAR };
enum class DataCopyType { A2D, B2D };
enum class DataLayout { TILE, ROW_MAJOR };
enum class DstRoundingMode { Default, NearestEven };
enum class DstSync { SyncHalf, SyncFull };
enum class EltwiseBinaryReuseDestType { NONE, DEST_TO_SRCA, DEST_TO_SRCB };
enum class EltwiseBinaryType { ELWMUL, ELWDIV, ELWADD, ELWSUB, ELWLESS };
enum class p_dim_stride_target { IGNORE, FACE_ROW_MAJOR };
enum class InputClamping { None, ClampToNegative };
enum class MathFidelity { LoFi, HiFi2 = 2, HiFi3, HiFi4 };
enum class PackMode { Default, Untilize, Tilize };
enum class PoolType { SUM, AVG, MAX, MIN };
enum class ReciprocalApproxMode { Default, Precise, Approximate };
enum class ReciprocalDestAcc { BF16, FP32 };
enum class ReduceDim { REDUCE_ROW, REDUCE_COL, REDUCE_SCALAR };
enum class RsqrtMode { Default, Fast };
enum class SrcOrder { Regular, Reverse };
enum class TopkTieOrder { Unset, Ascending, Descending };
enum class TwoPassAccumulation { ShiftedSum, CentredM2 };
enum class TwoPassAnchor { Reuse, Initialise };
enum class VectorMode { None, R, C, RC = 4, RC_custom = 6 };
enum class WelfordInitMode { ClearStats, PreserveStats };
enum DstTileShape { Tile32x32, Tile32x16, Tile16x16 };
enum ReluType { NO_RELU, ZERO_RELU, MIN_THRESHOLD_RELU, MAX_THRESHOLD_RELU };
enum ThreadId { BriscThreadId, UnpackThreadId, MathThreadId, PackThreadId };

struct ReluConfig {
    static constexpr ReluConfig none() { return {}; }
    static constexpr ReluConfig zero() { return {}; }
    static constexpr ReluConfig min_threshold(uint32_t) { return {}; }
    static constexpr ReluConfig max_threshold(uint32_t) { return {}; }
};

constexpr TopkTieOrder topk_tie_order_from_global_direction(bool descending) {
    return descending ? TopkTieOrder::Descending : TopkTieOrder::Ascending;
}

template <DstSync sync, bool wide, DstTileShape shape> constexpr uint32_t get_dest_max_tiles() {
    return (sync == DstSync::SyncFull ? 16 : 8) / (wide ? 2 : 1) << shape;
}

template <class T> T load_blocking(const volatile T *from) { return *from; }

// A compute kernel's threads are recorded as one, so what one of them sends is simply kept.
inline uint32_t mailbox;
inline void mailbox_write(uint8_t, uint32_t value) {
#ifndef COMPILE_FOR_TRISC
    tsr::tsr_unmodelled("a mailbox between processors, whose messages are left out");
#endif
    mailbox = value;
}
inline uint32_t mailbox_read(uint8_t from) {
    if (from != BriscThreadId) return mailbox;
    tsr::tsr_unmodelled("a mailbox between processors, whose messages are taken to be 1");
    return 1;
}
}  // namespace ckernel
