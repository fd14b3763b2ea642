# What csrc/ knows of the machine. cpu.h, pool.h and sha256.h hold the contracts.
from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "cpu.h" nogil:
    enum:
        ISA_REFERENCE, ISA_PORTABLE, ISA_AVX2, ISA_AVXVNNI, ISA_AVX512VNNI, ISA_NEON, ISA_NEONDOT
        HOST_IS_BIG_ENDIAN

    int find_isa(const char *name)
    const char *isa_name(int isa)
    int usable_cpus()
    uint64_t monotonic_nanoseconds()

cdef extern from "pool.h" nogil:
    ctypedef void (*PoolTask)(void *context, int64_t part, int worker) noexcept nogil
    void pool_reserve(int threads)
    void pool_run(int threads, int64_t parts, PoolTask task, void *context)

cdef extern from "sha256.h" nogil:
    void sha256(const void *data, size_t size, uint8_t *digest)
