# A shortcut for chains that are nearly a plane over two bytes, as a residual add is.
#
# The shortcut computes (A a + B b + C) >> s in 32 bits. That is the chain's result unless the bits
# that the shift drops are close to 0, and for a block with such an element the chain itself runs.
# Planning tries all pairs of bytes to find how close that is, so the shortcut is exact by test.
from tessera._engine.ops.plan.steps cimport Planner
from tessera._engine.ops.stream.group cimport ChainGroup
from tessera._engine.ops.stream.program cimport Chain


# Puts the shortcut before the chain's program, if there is one. False for want of memory.
cdef extern bint add_shortcut(
    Planner *planner, const ChainGroup *group, Chain *chain
) noexcept nogil
