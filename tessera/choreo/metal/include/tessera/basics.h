// The attributes, constants and small helpers that any kernel may use.
#pragma once
#include "tessera/recorder.h"

#define KERNEL_BUILD 1
#define FORCE_INLINE inline
#define ALWI inline
#define TT_KERNEL static inline
#define tt_l1_ptr
#define tt_reg_ptr

// Of RISC-V's instructions, these do nothing that a recording sees.
asm(".macro fence operands:vararg\n.endm");
inline void invalidate_l1_cache() {}
inline void riscv_wait(uint32_t) {}
inline void tensix_sync() {}
inline void clobber_all_memory() {}
template <bool = true> void set_l1_data_cache() {}

enum class DataFormat : uint8_t {
    Float32 = 0, Float16 = 1, Bfp8 = 2, Bfp4 = 3, Tf32 = 4, Float16_b = 5, Bfp8_b = 6, Bfp4_b = 7,
    Int32 = 8, UInt16 = 9, Lf8 = 10, Bfp2 = 11, Int8 = 14, Bfp2_b = 15, UInt32 = 24,
    Fp8_e4m3 = 26, UInt8 = 30, Invalid = 255,
};
enum class ProgrammableCoreType : uint8_t { TENSIX, ACTIVE_ETH, IDLE_ETH, DRAM };

constexpr uint32_t INVALID = 0, VALID = 1;

namespace tt {
enum CBIndex : uint8_t {
    c_0, c_1, c_2, c_3, c_4, c_5, c_6, c_7, c_8, c_9, c_10, c_11, c_12, c_13, c_14, c_15,
    c_16, c_17, c_18, c_19, c_20, c_21, c_22, c_23, c_24, c_25, c_26, c_27, c_28, c_29, c_30, c_31,
    c_32, c_33, c_34, c_35, c_36, c_37, c_38, c_39, c_40, c_41, c_42, c_43, c_44, c_45, c_46, c_47,
    c_48, c_49, c_50, c_51, c_52, c_53, c_54, c_55, c_56, c_57, c_58, c_59, c_60, c_61, c_62, c_63,
    SIZE,
};
enum CB : uint8_t {
    c_in0, c_in1, c_in2, c_in3, c_in4, c_in5, c_in6, c_in7,
    dataflow0, dataflow1, dataflow2, dataflow3, dataflow4, dataflow5, dataflow6, dataflow7,
    c_out0, c_out1, c_out2, c_out3, c_out4, c_out5, c_out6, c_out7,
    c_intermed0, c_intermed1, c_intermed2, c_intermed3, c_intermed4, c_intermed5, c_intermed6,
    c_intermed7,
};
namespace constants {
constexpr uint32_t TILE_HEIGHT = 32, TILE_WIDTH = 32, TILE_HW = 1024;
constexpr uint32_t FACE_HEIGHT = 16, FACE_WIDTH = 16, FACE_HW = 256;
}  // namespace constants
namespace tt_metal {
enum class BufferType { DRAM, L1, SYSTEM_MEMORY, L1_SMALL, TRACE };
enum class TensorMemoryLayout {
    INTERLEAVED, HEIGHT_SHARDED = 2, WIDTH_SHARDED, BLOCK_SHARDED, ND_SHARDED,
};
enum class ShardOrientation { ROW_MAJOR, COL_MAJOR };
}  // namespace tt_metal
}  // namespace tt

#define L1_ALIGNMENT 16
#define NOC_L1_READ_ALIGNMENT_BYTES 16
#define NOC_L1_WRITE_ALIGNMENT_BYTES 16
#define NOC_DRAM_READ_ALIGNMENT_BYTES DRAM_ALIGNMENT
#define NOC_DRAM_WRITE_ALIGNMENT_BYTES 16
#define NOC_WORD_BYTES DRAM_ALIGNMENT
#define NOC_MAX_BURST_SIZE (256 * NOC_WORD_BYTES)
#define NUM_L1_BANKS NUM_DRAM_BANKS
#define MEM_ZEROS_BASE (tsr::ZEROS)
#define MEM_ZEROS_SIZE 512

constexpr uint32_t align(uint32_t value, uint32_t step) { return (value + step - 1) / step * step; }
constexpr uint32_t align_power_of_2(uint32_t value, uint32_t step) { return align(value, step); }
constexpr bool is_power_of_2(uint32_t value) { return __builtin_popcount(value) == 1; }
constexpr uint32_t mulsi3(uint32_t a, uint32_t b) { return a * b; }
template <uint32_t by> constexpr uint32_t udivsi3_const_divisor(uint32_t n) { return n / by; }
template <uint32_t by> constexpr uint32_t umodsi3_const_divisor(uint32_t n) { return n % by; }

inline uint8_t get_absolute_logical_x() { return tsr::tsr_core_x(); }
inline uint8_t get_absolute_logical_y() { return tsr::tsr_core_y(); }
inline uint8_t get_relative_logical_x() { return tsr::tsr_core_x(); }
inline uint8_t get_relative_logical_y() { return tsr::tsr_core_y(); }
constexpr uint32_t get_my_thread_id() { return 0; }
constexpr uint32_t get_num_threads() { return 1; }

// Debugging and profiling are off, as in a release build.
namespace tsr {
struct Silence {
    template <class T> const Silence &operator<<(const T &) const { return *this; }
    template <class... T> int operator()(const T &...) const { return 0; }
};
// A lock only informs the device's debugger.
struct Unlocked {
    ~Unlocked() {}
};
}  // namespace tsr

struct SliceRange {
    uint8_t h0, h1, hs, w0, w1, ws;
};

#define ASSERT(...) ((void)0)
#define LLK_ASSERT(...) ((void)0)
#define ASSERT_ENABLED 0
#define WAYPOINT(...) ((void)0)
#define PAUSE() ((void)0)
#define WATCHER_RING_BUFFER_PUSH(...) ((void)0)
#define DEBUG_SANITIZE_L1_ADDR(...) ((void)0)
#define DEVICE_PRINT(...) ((void)0)
#define DEVICE_PRINT_UNPACK(...) ((void)0)
#define DEVICE_PRINT_MATH(...) ((void)0)
#define DEVICE_PRINT_PACK(...) ((void)0)
#define DPRINT_UNPACK(...) ((void)0)
#define DPRINT_MATH(...) ((void)0)
#define DPRINT_PACK(...) ((void)0)
#define DPRINT_DATA0(...) ((void)0)
#define DPRINT_DATA1(...) ((void)0)
#define DeviceZoneScopedN(...)
#define DeviceZoneScopedMainN(...)
#define DeviceZoneScopedSumN1(...)
#define DeviceZoneScopedSumN2(...)
#define DeviceTimestampedData(...)
#define DeviceRecordEvent(...)

// DPRINT has been both a stream and a function. Its operands are never evaluated, and the names of
// the stream's formats mean nothing outside it.
#define DPRINT                                                                                   \
    for (tsr::Silence ENDL, HEX, DEC, FIXED, SETW, SETPRECISION, BF16, F32, U32, TSLICE; false;) \
    tsr::Silence()
