# A cursor over a sealed program. Its first failure stays, and later reads give harmless values.
from libc.stdint cimport int64_t, uint64_t

from derived.choreo_codes cimport VAR_COUNT
from derived.choreo_op cimport Op
from derived.choreo_tables cimport ChoreoRow, ChoreoTable
from tessera._engine.base.abi cimport TSR_UNSUPPORTED, tsr_error
from tessera._engine.base.container cimport Words
from tessera._engine.base.status cimport fail
from tessera._engine.choreo.abi cimport TSR_PROGRAM_MALFORMED
from tessera._engine.choreo.body cimport Body
from tessera._engine.choreo.operands cimport (
    Affine, Destination, Indirect, LoopCount, Map, Number, Strides, Term, Tiles,
)
from tessera._engine.choreo.program cimport Program


cdef extern from *:
    const int64_t LARGEST "0x1000000000000000LL"  # 2^60

cdef struct ProgramReader:
    Program *program
    int version  # of the file's format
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
    Op *op  # that is being read
    Body *body  # the same, with the index of its node
    int node


cdef extern void choreo_refuse(ProgramReader *reader, int status) noexcept nogil
cdef extern void *choreo_room(ProgramReader *reader, uint64_t count, uint64_t size) noexcept nogil
cdef extern const char *choreo_read_name(ProgramReader *reader) noexcept nogil
cdef extern int64_t choreo_read(
    ProgramReader *reader, int64_t low, int64_t high, const char *what
) noexcept nogil
# The same for a count, which the limit `name` bounds.
cdef extern int choreo_read_count(
    ProgramReader *reader, int limit, const char *what, const char *name
) noexcept nogil
# A code of `table` that the file's version has.
cdef extern int choreo_read_code(
    ProgramReader *reader, const ChoreoTable *table, const char *what
) noexcept nogil
cdef extern void choreo_require_version(ProgramReader *reader, ChoreoRow row) noexcept nogil
# Reads `count` operations into `ops`, and ends them with BLOCK_END.
cdef extern void choreo_read_block(
    ProgramReader *reader, Op *ops, int count, int kind, int section
) noexcept nogil
# Gives a count of parts, no less than `parts`, that cuts tiles at both ends of this range of bytes.
cdef extern int choreo_cut_tiles(
    ProgramReader *reader, int parts, int dtype, const Affine *offset, int size
) noexcept nogil

# The forms of fields, which tessera/choreo/_vocabulary.py names.
cdef extern Number choreo_read_number(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_dtype(ProgramReader *reader) noexcept nogil
cdef extern Affine choreo_read_affine(ProgramReader *reader) noexcept nogil
cdef extern Affine *choreo_read_maybe_affine(ProgramReader *reader) noexcept nogil
cdef extern Map choreo_read_map(ProgramReader *reader) noexcept nogil
cdef extern LoopCount choreo_read_loop_count(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_buffer(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_tensor(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_semaphore(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_group(ProgramReader *reader) noexcept nogil
cdef extern Tiles choreo_read_source(ProgramReader *reader) noexcept nogil
cdef extern Tiles choreo_read_target(ProgramReader *reader) noexcept nogil
cdef extern Tiles choreo_read_operand(ProgramReader *reader) noexcept nogil
cdef extern Strides choreo_read_strides(ProgramReader *reader) noexcept nogil
cdef extern Indirect *choreo_read_indirect(ProgramReader *reader) noexcept nogil
cdef extern Destination choreo_read_site(ProgramReader *reader) noexcept nogil
cdef extern Destination choreo_read_corners(ProgramReader *reader) noexcept nogil
cdef extern Body *choreo_read_body(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_argument(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_division_rounding(ProgramReader *reader) noexcept nogil
cdef extern int choreo_read_gather(ProgramReader *reader, const char *what) noexcept nogil


cdef inline void malformed(ProgramReader *reader, const char *message) noexcept nogil:
    choreo_refuse(reader, fail(reader.error, TSR_PROGRAM_MALFORMED, "%s", message))


cdef inline void unsupported(ProgramReader *reader, const char *message) noexcept nogil:
    choreo_refuse(reader, fail(reader.error, TSR_UNSUPPORTED, "%s", message))


cdef inline int dtype_of(const ProgramReader *reader, const Tiles *tiles) noexcept nogil:
    return 0 if reader.status or tiles.buffer < 0 else reader.program.buffers[tiles.buffer].dtype
