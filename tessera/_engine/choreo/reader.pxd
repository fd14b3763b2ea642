# A cursor over a sealed program. Its first failure stays, and later reads give harmless values.
from libc.stdint cimport int64_t, uint64_t

from tessera._engine.base.abi cimport tsr_error
from tessera._engine.base.container cimport Words
from tessera._engine.choreo.program cimport VAR_COUNT, Number, Op, Program, Term


cdef extern from *:
    const int64_t LARGEST "0x1000000000000000LL"  # 2^60

cdef struct Reader:
    Program *program
    Words words
    const char *names
    size_t names_left
    Term *terms  # room for what is left to read
    int64_t reach[VAR_COUNT]  # each variable's greatest magnitude, or -1 out of its scope
    uint64_t hash  # of the words read since it was last zeroed
    int status
    tsr_error *error  # NULL once `status` is set
    const char *source  # of what is being read, with the engine and site below
    const char *engine
    int site

cdef struct Form:
    const char *name
    const char *fields  # a letter for each field


cdef extern void choreo_refuse(Reader *reader, int status) noexcept nogil
cdef extern void *choreo_room(Reader *reader, size_t count, size_t size) noexcept nogil
cdef extern const char *choreo_read_name(Reader *reader) noexcept nogil
cdef extern Number choreo_read_number(Reader *reader) noexcept nogil
cdef extern int choreo_read_dtype(Reader *reader) noexcept nogil
cdef extern int64_t choreo_read(
    Reader *reader, int64_t low, int64_t high, const char *what
) noexcept nogil
# The same for a count, which the limit `name` bounds.
cdef extern int choreo_read_count(
    Reader *reader, int limit, const char *what, const char *name
) noexcept nogil

cdef extern Form choreo_op_form(int code) noexcept nogil
cdef extern Form choreo_node_form(int code) noexcept nogil
# Reads `count` operations into `ops`, and ends them with OP_LEAVE.
cdef extern void choreo_read_block(
    Reader *reader, Op *ops, int count, int kind, int section
) noexcept nogil
