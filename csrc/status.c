#include "status.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Names come from files: control characters and bytes that are not UTF-8 become '?'. */
static void keep_printable(char *message) {
    for (unsigned char *at = (unsigned char *)message; *at; at++) {
        int trailing = *at >= 0xf5 ? 0 : *at >= 0xf0 ? 3 : *at >= 0xe0 ? 2 : *at >= 0xc2 ? 1 : 0;
        int found = 0;
        while (found < trailing && (at[found + 1] & 0xc0) == 0x80) found++;
        if (trailing && found == trailing) at += trailing;
        else if (*at < 0x20 || *at >= 0x7f) *at = '?';
    }
}

static int report(tsr_error *error, int code, const char *format, va_list values, int keep) {
    if (!error) return code;
    char message[sizeof error->message];
    vsnprintf(message, sizeof message, format, values);
    size_t used = strlen(message);
    for (const char *rest = error->message; keep && *rest && used + 1 < sizeof message; rest++)
        message[used++] = *rest;
    message[used] = 0;
    keep_printable(message);
    error->code = code;
    memcpy(error->message, message, used + 1);
    return code;
}

int fail(tsr_error *error, int code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    report(error, code, format, values, 0);
    va_end(values);
    return code;
}

int fail_within(tsr_error *error, int code, const char *format, ...) {
    va_list values;
    va_start(values, format);
    report(error, code, format, values, 1);
    va_end(values);
    return code;
}

Text with_commas(int64_t value) {
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRId64, value), used = 0;
    int first_digit = value < 0 ? 1 : 0;
    Text result = {{0}};
    for (int i = 0; i < count; i++) {
        if (i > first_digit && (count - i) % 3 == 0) result.text[used++] = ',';
        result.text[used++] = digits[i];
    }
    return result;
}

Text shape_text(const int64_t *shape, int rank) {
    Text result = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank && used + 24 < sizeof result.text; axis++)
        used += (size_t)snprintf(result.text + used, 24, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    result.text[used] = ']';
    return result;
}

const char *tsr_status_name(int status) {
    switch (status) {
#include "derived/status_names.inc" /* generated from tessera.h */
    default: return "unknown";
    }
}

const char *tsr_version(void) {
    return
#include "derived/version.inc" /* generated from pyproject.toml */
        ;
}
