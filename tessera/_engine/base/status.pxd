# Reporting a failure. In a format, int64_t is %jd, uint64_t is %ju and size_t is %zu.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport tsr_error


cdef extern from "status.h" nogil:
    ctypedef struct Text:
        char text[200]

    # Fills `error`, unless it is NULL, and returns `code`.
    int fail(tsr_error *error, int code, const char *format, ...)
    # Puts text before the message that `error` holds, and returns `code`.
    int fail_within(tsr_error *error, int code, const char *format, ...)
    Text with_commas(int64_t value)
    Text shape_text(const int64_t *shape, int rank)
