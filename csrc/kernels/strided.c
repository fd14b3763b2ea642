#include "kernels/strided.h"

#include "cpu.h"

const StridedKernels *strided_kernels(int isa) {
    switch (isa) {
#if defined(__x86_64__)
    case ISA_AVX2:
    case ISA_AVXVNNI: return &tsr_strided_avx2;
    case ISA_AVX512VNNI: return &tsr_strided_avx512;
#elif defined(__aarch64__)
    case ISA_NEON:
    case ISA_NEONDOT: return &tsr_strided_neon;
#endif
    default: return &tsr_strided_portable;
    }
}
