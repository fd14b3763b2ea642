# From a sealed file to a program that is valid for its target.
from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.container cimport Container
from tessera._engine.choreo.abi cimport tsr_choreo_place
from tessera._engine.choreo.program cimport Program


cdef extern int choreo_decode(
    Program *program, const Container *container, tsr_choreo_place *place, tsr_error *error
) noexcept nogil

# Fills `place`, and puts it before the message of `error` unless that is NULL.
cdef extern void choreo_locate(
    const Program *program, tsr_choreo_place *place, const char *source, const char *engine,
    int site, tsr_error *error,
) noexcept nogil
