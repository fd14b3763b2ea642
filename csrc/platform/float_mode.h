/* A thread's floating-point mode: its rounding, whether it flushes subnormals, and its traps. The
 * host may have set any, as -ffast-math does for a whole process. Tessera computes in IEEE 754's
 * default one, between float_mode_enter and float_mode_leave. A mode that is the default already
 * costs a read of the control register. */
#ifndef TESSERA_FLOAT_MODE_H
#define TESSERA_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__) || defined(__i386__)

/* libc's conversions and long double follow the x87 unit, and all else follows SSE. */
typedef struct {
    uint32_t sse;
    uint16_t x87;
} FloatMode;

enum { SSE_DEFAULT = 0x1f80, SSE_FLAGS = 0x3f, X87_DEFAULT = 0x37f };

static inline void float_mode_switch(FloatMode from, FloatMode to) {
    if ((from.sse ^ to.sse) & ~(uint32_t)SSE_FLAGS)
        __asm__ volatile("ldmxcsr %0" : : "m"(to.sse) : "memory");
    if (from.x87 != to.x87) /* a flag left standing would trap once it is unmasked */
        __asm__ volatile("fnclex; fldcw %0" : : "m"(to.x87) : "memory");
}

static inline FloatMode float_mode_enter(void) {
    FloatMode found;
    __asm__ volatile("stmxcsr %0; fnstcw %1" : "=m"(found.sse), "=m"(found.x87));
    float_mode_switch(found, (FloatMode){SSE_DEFAULT, X87_DEFAULT});
    return found;
}

static inline void float_mode_leave(FloatMode found) {
    float_mode_switch((FloatMode){SSE_DEFAULT, X87_DEFAULT}, found);
}

#elif defined(__aarch64__)

typedef struct {
    uint64_t control; /* FPCR, whose default is 0 */
} FloatMode;

static inline FloatMode float_mode_enter(void) {
    FloatMode found;
    __asm__ volatile("mrs %0, fpcr" : "=r"(found.control));
    if (found.control) __asm__ volatile("msr fpcr, xzr" : : : "memory");
    return found;
}

static inline void float_mode_leave(FloatMode found) {
    if (found.control) __asm__ volatile("msr fpcr, %0" : : "r"(found.control) : "memory");
}

#elif defined(__arm__) && defined(__ARM_FP)

typedef struct {
    uint32_t control; /* FPSCR, whose default is 0 but for its flags */
} FloatMode;

enum { FPSCR_CONTROLS = 0x07ff9f00 };

static inline FloatMode float_mode_enter(void) {
    FloatMode found;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(found.control));
    if (found.control & FPSCR_CONTROLS) __asm__ volatile("vmsr fpscr, %0" : : "r"(0) : "memory");
    return found;
}

static inline void float_mode_leave(FloatMode found) {
    if (found.control & FPSCR_CONTROLS)
        __asm__ volatile("vmsr fpscr, %0" : : "r"(found.control) : "memory");
}

#elif defined(__riscv_flen)

typedef struct {
    uintptr_t rounding; /* frm, whose default is 0; RISC-V neither flushes nor traps */
} FloatMode;

static inline FloatMode float_mode_enter(void) {
    FloatMode found;
    __asm__ volatile("frrm %0" : "=r"(found.rounding));
    if (found.rounding) __asm__ volatile("fsrm zero" : : : "memory");
    return found;
}

static inline void float_mode_leave(FloatMode found) {
    if (found.rounding) __asm__ volatile("fsrm %0" : : "r"(found.rounding) : "memory");
}

#elif defined(__wasm__) || defined(__arm__) || defined(__riscv)

/* WebAssembly has only the default mode, and so has float arithmetic in software. */
typedef struct {
    char nothing;
} FloatMode;

static inline FloatMode float_mode_enter(void) { return (FloatMode){0}; }
static inline void float_mode_leave(FloatMode found) { (void)found; }

#else

#include <fenv.h>

typedef struct {
    fenv_t environment;
} FloatMode;

static inline FloatMode float_mode_enter(void) {
    FloatMode found;
    fegetenv(&found.environment);
    fesetenv(FE_DFL_ENV);
    return found;
}

static inline void float_mode_leave(FloatMode found) { fesetenv(&found.environment); }

#endif
#endif
