# Chooses the narrowest form in which a layer is exact, from the certificate's ranges.
from tessera._engine.ops.dense.layer cimport Problem


# Fills Layer.family and the staging of its operands. Returns why no form serves, or NULL.
cdef extern const char *dense_choose_form(Problem *problem) noexcept nogil
