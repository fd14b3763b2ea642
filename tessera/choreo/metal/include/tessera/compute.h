// All that a compute kernel may use. Its three threads are recorded as one.
#pragma once
#include "tessera/basics.h"
#include "tessera/arguments.h"
#include "tessera/modes.h"
#include "tessera/rings.h"
#include "tessera/memory.h"

template <uint32_t address, uint32_t... words> struct tensor_accessor::TensorBindingToken {};

// Maths touches no memory, so its code is left out.
#define UNPACK(...) __VA_ARGS__
#define PACK(...) __VA_ARGS__
#define MATH(...)
#define NAMESPACE tsr_compute
#define MAIN kernel_main()
namespace tsr_compute {}
using namespace tsr_compute;
using namespace ckernel;
namespace ckernel {
using ::cb_pop_front, ::cb_push_back, ::cb_reserve_back, ::cb_wait_front;
using ::get_tile_address, ::read_tile_value;
}  // namespace ckernel

constexpr bool APPROX = false, UnpackToDestEn = true;
constexpr MathFidelity MATH_FIDELITY = MathFidelity::HiFi4;

#include "tessera/tiles.h"
#include "tessera/arithmetic.h"
