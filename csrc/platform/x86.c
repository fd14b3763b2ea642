#include "platform/x86.h"

#include <stdint.h>

#if defined(__x86_64__)

typedef struct {
    uint32_t a, b, c, d;
} CpuidLeaf;

static CpuidLeaf read_cpuid(uint32_t leaf, uint32_t subleaf) {
    CpuidLeaf it;
    __asm__("cpuid" : "=a"(it.a), "=b"(it.b), "=c"(it.c), "=d"(it.d) : "a"(leaf), "c"(subleaf));
    return it;
}

static int has_bits(uint32_t word, uint32_t bits) { return (word & bits) == bits; }

/* XCR0: the kinds of register that the system saves. */
static uint32_t saved_registers(CpuidLeaf basic) {
    enum { OSXSAVE = 1 << 27 };
    uint32_t low = 0, high;
    if (basic.c & OSXSAVE) __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

int x86_has(X86Feature feature) {
    const uint32_t ymm_state = 0x06, zmm_state = 0xe6;
    const uint32_t fma_avx_f16c = 1u << 12 | 1u << 28 | 1u << 29, avx2_bmi2 = 1u << 5 | 1u << 8;
    const uint32_t f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const uint32_t sha = 1u << 29, avx_vnni = 1u << 4, avx512_vnni = 1u << 11;
    if (read_cpuid(0, 0).a < 7) return 0;
    CpuidLeaf basic = read_cpuid(1, 0), extended = read_cpuid(7, 0);
    switch (feature) {
    case X86_SHA: return has_bits(extended.b, sha);
    case X86_AVX2:
        return has_bits(saved_registers(basic), ymm_state) && has_bits(basic.c, fma_avx_f16c) &&
               has_bits(extended.b, avx2_bmi2);
    case X86_AVX_VNNI: return extended.a >= 1 && has_bits(read_cpuid(7, 1).a, avx_vnni);
    case X86_AVX512_VNNI:
        return has_bits(saved_registers(basic), zmm_state) && has_bits(extended.b, f_dq_bw_vl) &&
               has_bits(extended.c, avx512_vnni);
    }
    return 0;
}

#endif
