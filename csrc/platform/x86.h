/* What an x86-64 CPU can run. The compilers' own test needs a part of their runtime library that
 * some toolchains lack, and older ones have no name for AVX-VNNI. */
#ifndef TESSERA_X86_H
#define TESSERA_X86_H

#if defined(__x86_64__)

typedef enum {
    X86_SHA,
    X86_AVX2,       /* with FMA, F16C and BMI2 */
    X86_AVX_VNNI,   /* on a CPU that has X86_AVX2 */
    X86_AVX512_VNNI /* with F, DQ, BW and VL, on a CPU that has X86_AVX2 */
} X86Feature;

/* Whether the CPU has it, and the system saves its registers. It is slow under a hypervisor. */
int x86_has(X86Feature feature);

#endif
#endif
