/* Filling a tsr_error. C, because Cython cannot define a variadic function with a checked format. */
#ifndef TESSERA_STATUS_H
#define TESSERA_STATUS_H

#include "tessera.h"

typedef struct {
    char text[200];
} Text;

/* To gcc on Windows, `printf` is that of a C runtime which has no %j or %z. */
#if defined(__clang__)
#define REPORTS_WITH_FORMAT __attribute__((format(printf, 3, 4)))
#else
#define REPORTS_WITH_FORMAT __attribute__((format(gnu_printf, 3, 4)))
#endif

int fail(tsr_error *error, int code, const char *format, ...) REPORTS_WITH_FORMAT;
int fail_within(tsr_error *error, int code, const char *format, ...) REPORTS_WITH_FORMAT;
Text with_commas(int64_t value);
Text shape_text(const int64_t *shape, int rank);

#endif
