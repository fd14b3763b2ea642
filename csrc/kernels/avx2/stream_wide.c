#define VECTOR 32
#define LANE_BITS 64
#define REGISTERS 4
#include "kernels/stream/lanes.h"
#include "kernels/stream/plain.h"
#include "kernels/stream/chain.h"

ChainKernel tsr_chain_i64_avx2(void) { return chain_kernel("chain_i64_avx2"); }
