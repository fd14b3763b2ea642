# The sealed container of docs/container.md. Opening one allocates nothing.
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from tessera._engine.base.abi cimport TSR_MAX_SECTIONS, tsr_error


cdef enum:
    WORD_BYTES = 64  # a word of the policy or manifest, with its NUL

cdef struct Section:
    char name[WORD_BYTES]
    const uint8_t *data  # inside the file, at a multiple of 64 from its start
    size_t size

cdef struct Policy:
    char opset[WORD_BYTES]
    char profile[WORD_BYTES]
    char lowering[WORD_BYTES]
    char entry[WORD_BYTES]
    char workspace[WORD_BYTES]

cdef struct Container:
    char kind[WORD_BYTES]
    char digest[65]
    Policy policy
    uint64_t workspace  # policy.workspace as a number
    int version  # of the container itself
    int threads  # that may check hashes
    const volatile int32_t *cancel  # while it is opened; may be NULL
    int section_count
    Section sections[TSR_MAX_SECTIONS]

cdef struct Words:  # a cursor over little-endian 64-bit words
    const uint8_t *data
    size_t left  # whole words
    bint overrun  # a read went past the end, and gave 0


# Checks every link of the chain, and the digest against `pinned` unless that is NULL.
# `threads` is as in the ABI's options.
cdef extern int open_container(
    Container *container, const void *file, size_t size, const char *pinned, int threads,
    const volatile int32_t *cancel, tsr_error *error,
) noexcept nogil

# Refuses a container that is not of this kind, or not the entry "main" of a version of `format`,
# such as "tessera-ops", that is among `versions`, where bit v stands for version v. Gives the
# file's in `version`.
cdef extern int expect_kind(
    const Container *container, const char *kind, const char *format, uint64_t versions,
    int *version, tsr_error *error,
) noexcept nogil

cdef extern const Section *find_section(const Container *container, const char *name) noexcept nogil


cdef inline uint64_t little_endian(const uint8_t *data, int size) noexcept nogil:
    cdef uint64_t value = 0
    cdef int i
    for i in range(size):
        value |= <uint64_t>data[i] << (8 * i)
    return value


cdef inline Words words_of(const Section *section) noexcept nogil:
    cdef Words words
    words.data, words.left, words.overrun = section.data, section.size // 8, False
    return words


cdef inline int64_t next_word(Words *words) noexcept nogil:
    if words.left == 0:
        words.overrun = True
        return 0
    words.left -= 1
    words.data += 8
    return <int64_t>little_endian(words.data - 8, 8)
