# Every entry that computes with floats does so between these two. The header holds the contract.

cdef extern from "platform/float_mode.h" nogil:
    ctypedef struct FloatMode:
        pass

    FloatMode float_mode_enter()
    void float_mode_leave(FloatMode found)
