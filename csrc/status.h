/* Filling a tsr_error. C, because Cython cannot define a variadic function with a checked format. */
#ifndef TESSERA_STATUS_H
#define TESSERA_STATUS_H

#include "tessera.h"

typedef struct {
    char text[200];
} Text;

int fail(tsr_error *error, int code, const char *format, ...) __attribute__((format(printf, 3, 4)));
int fail_within(tsr_error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
Text with_commas(int64_t value);
Text shape_text(const int64_t *shape, int rank);

#endif
