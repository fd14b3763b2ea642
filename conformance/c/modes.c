#include "modes.h"

#include <fenv.h>

#include "tape.h"

#if defined(__wasm__) /* which has the default mode alone */

void take_next_mode(void) {}
void take_present_mode(void) {}
void expect_same_mode(const char *command) { (void)command; }

#else

#if defined(__x86_64__) || defined(__i386__)
enum { FLUSH_TO_ZERO = 0x8040, STICKY_FLAGS = 0x3f };
static unsigned control(void) {
    unsigned word;
    __asm__ volatile("stmxcsr %0" : "=m"(word));
    return word & ~(unsigned)STICKY_FLAGS;
}
static void set_control(unsigned word) { __asm__ volatile("ldmxcsr %0" : : "m"(word)); }
#elif defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24 };
static unsigned control(void) {
    uint64_t word;
    __asm__ volatile("mrs %0, fpcr" : "=r"(word));
    return (unsigned)word;
}
static void set_control(unsigned word) { __asm__ volatile("msr fpcr, %0" : : "r"((uint64_t)word)); }
#elif defined(__arm__)
enum { FLUSH_TO_ZERO = 1 << 24, CONTROLS = 0x07ff9f00 };
static unsigned control(void) {
    unsigned word;
    __asm__ volatile("vmrs %0, fpscr" : "=r"(word));
    return word & CONTROLS;
}
static void set_control(unsigned word) { __asm__ volatile("vmsr fpscr, %0" : : "r"(word)); }
#else
enum { FLUSH_TO_ZERO = 0 };
static unsigned control(void) { return 0; }
static void set_control(unsigned word) { (void)word; }
#endif

static int rounding = FE_TONEAREST;
static unsigned taken, control_word;

void take_present_mode(void) {
    if (fesetround(rounding)) give_up("no rounding mode", "can be set");
    set_control(control() | FLUSH_TO_ZERO);
}

void take_next_mode(void) {
    static const int ROUNDINGS[] = {FE_TOWARDZERO, FE_UPWARD, FE_DOWNWARD};
    rounding = ROUNDINGS[taken++ % COUNT_OF(ROUNDINGS)];
    take_present_mode();
    control_word = control();
}

void expect_same_mode(const char *command) {
    if (fegetround() != rounding || control() != control_word)
        complain("%s changed the caller's floating-point mode", command);
}

#endif
