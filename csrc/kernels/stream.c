#include "kernels/stream.h"

#include "cpu.h"

StreamKernels stream_kernels(int isa) {
    StreamKernels kernels = {0};
    tsr_stream_portable(&kernels);
#if defined(__x86_64__)
    if (isa >= ISA_AVX2) tsr_stream_avx2(&kernels);
    if (isa >= ISA_AVX512VNNI) tsr_stream_avx512vnni(&kernels);
#elif defined(__aarch64__)
    if (isa >= ISA_NEON) tsr_stream_neon(&kernels);
#else
    (void)isa;
#endif
    return kernels;
}
