#include "dense.h"

#include "cpu.h"

const DenseKernels *dense_kernels(int isa) {
    switch (isa) {
#if defined(__x86_64__)
    case ISA_AVX2: return &DENSE_AVX2;
    case ISA_AVXVNNI: return &DENSE_AVXVNNI;
    case ISA_AVX512VNNI: return &DENSE_AVX512VNNI;
#elif defined(__aarch64__)
    case ISA_NEON: return &DENSE_NEON;
    case ISA_NEONDOT: return &DENSE_NEONDOT;
#endif
    default: return &DENSE_PORTABLE;
    }
}
