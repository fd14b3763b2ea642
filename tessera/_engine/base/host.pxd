# What csrc/ knows of the machine. Its headers hold the contracts.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t


cdef extern from "platform/host.h" nogil:
    enum:
        HOST_IS_BIG_ENDIAN

    void host_drop_pages(const void *data, size_t size)
    uint64_t monotonic_nanoseconds()
    void *host_allocate(void *context, size_t size, size_t alignment) noexcept
    void *host_allocate_sparse(void *context, size_t size, size_t alignment) noexcept
    void host_release(void *context, void *block) noexcept

cdef extern from "pool.h" nogil:
    ctypedef void (*PoolTask)(void *context, int64_t part, int worker) noexcept nogil
    int usable_cpus()
    void pool_reserve(int threads)
    void pool_run(int threads, int64_t parts, PoolTask task, void *context)

cdef extern from "sha256.h" nogil:
    bint sha256_unless(
        const void *data, size_t size, uint8_t *digest, const volatile int32_t *cancel
    )

cdef extern from "chunks.h" nogil:
    bint hash_chunks(
        const void *data, size_t size, int threads, uint8_t *digest, const volatile int32_t *cancel
    )
