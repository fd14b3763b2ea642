from libc.string cimport strlen, strncmp

from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_OK, tsr_attachment, tsr_error, tsr_model,
)
from tessera._engine.base.arena cimport arena_copy, arena_take, out_of_memory
from tessera._engine.base.container cimport Container, Section
from tessera._engine.base.status cimport fail
from tessera._engine.ops.decode cimport GRAPH_SECTIONS
from tessera._engine.ops.model cimport Model


cdef const char *attached_as(const Section *section) noexcept nogil:
    """The NAME of "attachment/NAME", or NULL."""
    cdef const char *prefix = "attachment/"
    cdef size_t size = strlen(prefix)
    if strncmp(section.name, prefix, size) or not section.name[size]:
        return NULL
    return &section.name[size]


cdef int read_attachments(
    Model *model, const Container *container, bint borrow, tsr_error *error
) noexcept nogil:
    cdef size_t others = container.section_count - GRAPH_SECTIONS
    cdef const Section *section
    cdef const char *name
    cdef tsr_attachment *attachment
    if others and model.graph.version == 1:
        return fail(error, TSR_GRAPH_MALFORMED, "a graph in tessera-ops/1 has no further section")
    model.attachments = <tsr_attachment *>arena_take(&model.arena, others, sizeof(tsr_attachment))
    if not model.attachments:
        return out_of_memory(error)
    for section in container.sections[:container.section_count]:
        name = attached_as(section)
        if not name:
            continue
        attachment = &model.attachments[model.attachment_count]
        attachment.name = <const char *>arena_copy(&model.arena, name, strlen(name) + 1)
        attachment.data, attachment.bytes = section.data, section.size
        if not borrow:
            attachment.data = arena_copy(&model.arena, section.data, section.size)
        if not (attachment.name and attachment.data):
            return out_of_memory(error)
        model.attachment_count += 1
    if model.attachment_count != others:
        return fail(error, TSR_GRAPH_MALFORMED,
                    "each further section of a graph is named attachment/NAME")
    return TSR_OK


cdef public const tsr_attachment *tsr_model_attachment(
    const tsr_model *handle, size_t i
) noexcept nogil:
    cdef const Model *model = <const Model *>handle
    return &model.attachments[i] if i < model.attachment_count else NULL
