# What a tsr_session is.
from libc.stdint cimport int64_t

from tessera._engine.base.abi cimport TSR_MAX_EXTENTS, tsr_session_options
from tessera._engine.base.arena cimport Arena
from tessera._engine.base.kernel_sets cimport KernelSet
from tessera._engine.base.stop cimport Stop
from tessera._engine.ops.graph cimport Graph
from tessera._engine.ops.model cimport Model
from tessera._engine.ops.plan.steps cimport Frame, Plan


# What lasts from run to run, but for appended rows, which count only up to their total. A run reads
# one bank and writes the other, and one store then makes that the state. So neither a failure nor a
# fork can leave a mixture.
cdef struct Bank:
    char *tensors
    int64_t totals[TSR_MAX_EXTENTS]  # by extent

cdef struct Session:
    Arena arena  # holds the session itself too
    const Model *model
    tsr_session_options options
    const KernelSet *kernels
    Graph graph  # the model's, with nodes of its own if it has extents
    int64_t chosen[TSR_MAX_EXTENTS]  # by extent: what the caller has set
    Plan plan
    Frame frame
    Stop stop
    Bank banks[2]
    int current  # the bank that holds the state
    int *banked  # the nodes whose tensors lie in a bank, the states among them
    int banked_count


cdef inline Bank *current_bank(const Session *session) noexcept nogil:
    return <Bank *>&session.banks[session.current]


cdef inline Bank *next_bank(const Session *session) noexcept nogil:
    return <Bank *>&session.banks[1 - session.current]
