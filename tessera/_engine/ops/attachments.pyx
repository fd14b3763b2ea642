from libc.string cimport strlen, strncmp

from tessera._engine.base.abi cimport TSR_GRAPH_MALFORMED, TSR_OK, tsr_attachment, tsr_error
from tessera._engine.base.arena cimport Arena, arena_copy, arena_take, out_of_memory
from tessera._engine.base.container cimport Container, Section
from tessera._engine.base.status cimport fail
from tessera._engine.ops.decode cimport GRAPH_SECTIONS


cdef const char *attached_as(const Section *section) noexcept nogil:
    """The NAME of "attachment/NAME", or NULL."""
    cdef const char *prefix = "attachment/"
    cdef size_t size = strlen(prefix)
    if strncmp(section.name, prefix, size) or not section.name[size]:
        return NULL
    return &section.name[size]


cdef int read_attachments(
    Attachments *found, const Container *container, int version, bint borrow, Arena *arena,
    tsr_error *error,
) noexcept nogil:
    cdef size_t others = container.section_count - GRAPH_SECTIONS
    cdef const Section *section
    cdef const char *name
    cdef tsr_attachment *attachment
    if others and version == 1:
        return fail(error, TSR_GRAPH_MALFORMED, "a graph in tessera-ops/1 has no further section")
    found.items = <tsr_attachment *>arena_take(arena, others, sizeof(tsr_attachment))
    if not found.items:
        return out_of_memory(error)
    for section in container.sections[:container.section_count]:
        name = attached_as(section)
        if not name:
            continue
        attachment = &found.items[found.count]
        attachment.name = <const char *>arena_copy(arena, name, strlen(name) + 1)
        attachment.data, attachment.bytes = section.data, section.size
        if not borrow:
            attachment.data = arena_copy(arena, section.data, section.size)
        if not (attachment.name and attachment.data):
            return out_of_memory(error)
        found.count += 1
    if found.count != others:
        return fail(error, TSR_GRAPH_MALFORMED,
                    "each further section of a graph is named attachment/NAME")
    return TSR_OK
