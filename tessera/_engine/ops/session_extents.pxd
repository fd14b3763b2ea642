# A session's extents: those that the caller sets, and the totals.
from tessera._engine.base.abi cimport tsr_error
from tessera._engine.ops.session_state cimport Session


# Gives the session's graph the shapes of the run that begins, or refuses that run.
cdef extern int size_run(Session *session, tsr_error *error) noexcept nogil
