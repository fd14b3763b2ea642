from libc.string cimport strcmp

from tessera._engine.base.abi cimport (
    TSR_INVALID_ARGUMENT, TSR_OK, tsr_container, tsr_container_options, tsr_error,
)
from tessera._engine.base.arena cimport Arena, arena_open, arena_release, arena_take, out_of_memory
from tessera._engine.base.calls cimport read_options
from tessera._engine.base.container cimport (
    Container, Policy, Section, find_section, open_container,
)
from tessera._engine.base.status cimport fail


cdef struct OpenContainer:
    Container container
    Arena arena


cdef public int tsr_container_open(
    const void *file, size_t size, const tsr_container_options *given, tsr_container **result,
    tsr_error *error,
) noexcept nogil:
    cdef tsr_container_options options
    cdef Container container
    cdef Arena arena
    if not result:
        return fail(error, TSR_INVALID_ARGUMENT, "the place for the container is NULL")
    result[0] = NULL
    cdef int status = (
        read_options(&options, sizeof(options), given, error)
        or arena_open(&arena, options.allocator, error)
        or open_container(&container, file, size, options.digest, options.threads, NULL, error)
    )
    if status:
        return status
    cdef OpenContainer *handle = <OpenContainer *>arena_take(&arena, 1, sizeof(OpenContainer))
    if not handle:
        return out_of_memory(error)
    handle.container, handle.arena = container, arena
    result[0] = <tsr_container *>handle
    return TSR_OK


cdef public void tsr_container_free(tsr_container *handle) noexcept nogil:
    if handle:
        arena_release(&(<OpenContainer *>handle).arena)


cdef public const char *tsr_container_kind(const tsr_container *handle) noexcept nogil:
    return (<OpenContainer *>handle).container.kind


cdef public const char *tsr_container_digest(const tsr_container *handle) noexcept nogil:
    return (<OpenContainer *>handle).container.digest


cdef public const char *tsr_container_policy(
    const tsr_container *handle, const char *attribute
) noexcept nogil:
    cdef const Policy *policy = &(<OpenContainer *>handle).container.policy
    if strcmp(attribute, "opset") == 0:
        return policy.opset
    if strcmp(attribute, "profile") == 0:
        return policy.profile
    if strcmp(attribute, "lowering") == 0:
        return policy.lowering
    if strcmp(attribute, "entry") == 0:
        return policy.entry
    if strcmp(attribute, "workspace") == 0:
        return policy.workspace
    return NULL


cdef public const void *tsr_container_section(
    const tsr_container *handle, const char *name, size_t *size
) noexcept nogil:
    cdef const Section *section = find_section(&(<OpenContainer *>handle).container, name)
    if size:
        size[0] = section.size if section else 0
    return section.data if section else NULL
