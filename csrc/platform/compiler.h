/* Puts right what a compiler does by default on some machines. It comes before all other code. */
#ifndef TESSERA_COMPILER_H
#define TESSERA_COMPILER_H

/* The x87 unit keeps more bits than a float has, and so gives other bytes. */
#if defined(__i386__) && !defined(__SSE2_MATH__) && !defined(__clang__)
#pragma GCC target("sse2", "fpmath=sse")
#elif (defined(__i386__) || defined(__x86_64__)) && !defined(__SSE2_MATH__)
#error "Tessera's bytes need SSE2 arithmetic: compile with -msse2 -mfpmath=sse"
#elif defined(__FLT_EVAL_METHOD__) && __FLT_EVAL_METHOD__ == 2
#error "Tessera's bytes need floats that are computed without excess precision"
#endif

/* On Windows gcc spills wide vectors with aligned moves, to a stack that it aligns to 16 bytes only.
 * The unaligned moves are as fast. */
#if defined(_WIN64) && defined(__x86_64__) && !defined(__clang__)
#define UNALIGNED_MOVE(aligned, unaligned) \
    __asm__(".macro " #aligned " operands:vararg\n" #unaligned " \\operands\n.endm")
UNALIGNED_MOVE(vmovaps, vmovups);
UNALIGNED_MOVE(vmovapd, vmovupd);
UNALIGNED_MOVE(vmovdqa, vmovdqu);
UNALIGNED_MOVE(vmovdqa32, vmovdqu32);
UNALIGNED_MOVE(vmovdqa64, vmovdqu64);
#endif

/* The printf of the older C runtime on Windows has no %j and %z. */
#if defined(__MINGW32__) && !defined(__USE_MINGW_ANSI_STDIO) && !defined(__clang__)
#define __USE_MINGW_ANSI_STDIO 1
#endif

/* Apple's int64_t has the width of intmax_t under another name, so each %jd would draw a warning. */
#if defined(__APPLE__)
#pragma GCC diagnostic ignored "-Wformat"
#endif

#endif
