from libc.stdint cimport uint8_t, uintptr_t
from libc.stdio cimport snprintf
from libc.string cimport memset, strcpy

from tessera._engine.base.abi cimport (
    TSR_GRAPH_MALFORMED, TSR_INVALID_ARGUMENT, TSR_OK, tsr_draft, tsr_error,
)
from tessera._engine.base.container cimport (
    WORD_BYTES, Container, Policy, Section, Words, next_word, words_of,
)
from tessera._engine.base.status cimport fail
from tessera._engine.ops.graph cimport Node, node_bytes


cdef void add_section(
    Container *container, const char *name, const void *data, size_t size
) noexcept nogil:
    cdef Section *section = &container.sections[container.section_count]
    strcpy(section.name, name)
    section.data, section.size = <const uint8_t *>data, size
    container.section_count += 1


cdef int open_draft_container(
    Container *container, const tsr_draft *draft, const char *pinned, tsr_error *error
) noexcept nogil:
    memset(container, 0, sizeof(Container))
    if pinned:
        return fail(error, TSR_INVALID_ARGUMENT, "a draft has no digest to pin")
    if not (draft.graph and draft.names) or (
        draft.constant_count and not (draft.constants and draft.constant_bytes)
    ):
        return fail(error, TSR_INVALID_ARGUMENT, "a part of the draft is NULL")
    add_section(container, "graph", draft.graph, draft.graph_bytes)
    add_section(container, "names", draft.names, draft.names_bytes)
    add_section(container, "constants", draft.graph, 0)
    cdef Policy *policy = &container.policy
    cdef Words head = words_of(&container.sections[0])
    strcpy(container.kind, "graph")
    strcpy(policy.entry, "main")
    snprintf(policy.opset, WORD_BYTES, "tessera-ops/%jd", next_word(&head))
    snprintf(policy.profile, WORD_BYTES, "acc%jd", next_word(&head))
    container.workspace = next_word(&head)
    snprintf(policy.workspace, WORD_BYTES, "%ju", container.workspace)
    return TSR_OK


cdef int take_drafted(
    const tsr_draft *draft, size_t index, Node *node, tsr_error *error
) noexcept nogil:
    if index >= draft.constant_count or draft.constant_bytes[index] != node_bytes(node):
        return fail(error, TSR_GRAPH_MALFORMED, "is not next among the draft's constants")
    node.data = draft.constants[index]
    if not node.data or <uintptr_t>node.data % 8:
        return fail(error, TSR_GRAPH_MALFORMED, "has elements at NULL, or not at a multiple of 8")
    return TSR_OK
