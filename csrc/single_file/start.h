/* Tessera @VERSION@: a tensor runtime with one answer, as one C file. tessera.h is its interface.
 * SPDX-License-Identifier: Apache-2.0
 *
 *     cc -O2 -c tessera.c
 *
 * Compile it by itself, as C11 or later, with gcc or clang. It picks its kernels when it runs.
 * Optimisation, -march and -ffp-contract change no result, and -ffast-math is an error.
 *
 *     -DTESSERA_NO_THREADS   Everything runs on the caller's thread.
 *     -DTESSERA_NO_CHECKERS  Models and strided copies alone. The functions of the explorer and of
 *                            choreographies return TSR_UNSUPPORTED.
 *
 * This file is generated from the Cython and C that its headings name. Edit those instead. */

#if defined(__cplusplus) || !(defined(__GNUC__) || defined(__clang__))
#error "tessera.c needs gcc or clang, compiling C"
#endif

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "tessera.h"

/* Which helpers go unused depends on the machine and on the macros above. */
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-const-variable"
#if !defined(__clang__)
/* gcc gives these for branches that inlining has made dead, and that the flags leave it to see. */
#pragma GCC diagnostic ignored "-Wstringop-overflow"
#pragma GCC diagnostic ignored "-Wstringop-overread"
#endif

/* The kernels are written for -O3, unless the build is for size, a debugger or a sanitizer. */
#if defined(__OPTIMIZE__) && !defined(__OPTIMIZE_SIZE__) && !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)
#define WANTS_O3
#endif
