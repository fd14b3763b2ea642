# The nodes that make a body compute in floats.
from tessera._engine.base.reals cimport sqrt
from tessera._engine.choreo.lanes cimport Lane
from tessera._engine.choreo.numerics cimport choreo_exp, choreo_ln


cdef inline double real_divide(Lane *lane, double a, double b) noexcept nogil:
    return a / b


cdef inline double real_exp(Lane *lane, double a) noexcept nogil:
    return choreo_exp(a)


cdef inline double real_ln(Lane *lane, double a) noexcept nogil:
    return choreo_ln(a)


cdef inline double real_reciprocal(Lane *lane, double a) noexcept nogil:
    return 1 / a


cdef inline double real_rsqrt(Lane *lane, double a) noexcept nogil:
    return 1 / sqrt(a)


cdef inline double real_silu(Lane *lane, double a) noexcept nogil:
    return a / (1 + choreo_exp(-a))
