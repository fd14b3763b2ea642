/* Sets and reads a thread's floating-point mode, for test_float_mode.py. */
#include <fenv.h>
#include <float.h>

static void flush_to_zero(void) {
#if defined(__x86_64__)
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#elif defined(__aarch64__)
    unsigned long control;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | 1 << 24));
#endif
}

/* 0 is the default. */
void set_mode(int mode) {
    fesetenv(FE_DFL_ENV);
    if (mode) flush_to_zero();
    if (mode) fesetround(mode == 1 ? FE_TOWARDZERO : FE_UPWARD);
}

/* By what arithmetic does. */
int mode_seen(void) {
    volatile float least = FLT_MIN, one = 1, half = least / 2;
    return (half == 0) + 2 * (one + least > one) + 4 * (one - least < one) + 8 * fegetround();
}
