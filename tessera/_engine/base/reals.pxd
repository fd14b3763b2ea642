# The engine's whole use of libm, without libm. A product that a sum takes, and that reaches a
# result, is a `rounded_product`: the header says why.

cdef extern from "reals.h" nogil:
    const double INFINITY "__builtin_inf()"
    const double NAN '__builtin_nan("")'
    double fabs "__builtin_fabs"(double x)
    double floor "real_floor"(double x)
    double sqrt "real_square_root"(double x)
    double rounded_product(double a, double b)
