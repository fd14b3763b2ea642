# Builds a layer's panels.
from tessera._engine.ops.dense.layer cimport Problem


cdef enum:
    # A weight of FORM_BYTES may pass int8: its word is then listed again with what is left.
    MAX_BYTE_WEIGHT = 255


# Fills Layer.strips. False for want of memory.
cdef extern bint dense_pack(Problem *problem) noexcept nogil
