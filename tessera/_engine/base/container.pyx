from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcmp, memset, strcmp, strlen, strncmp, strspn

from tessera._engine.base.abi cimport (
    TSR_CONTAINER_MALFORMED, TSR_DIGEST_MISMATCH, TSR_HASH_MISMATCH, TSR_INVALID_ARGUMENT,
    TSR_LIMIT_EXCEEDED, TSR_MAX_FILE_BYTES, TSR_MAX_LARGE_FILE_BYTES, TSR_MAX_SECTIONS,
    TSR_MAX_THREADS, TSR_NEWER_VERSION, TSR_NOT_A_CONTAINER, TSR_OK, TSR_POLICY_MISMATCH,
    TSR_TRUNCATED, TSR_WRONG_KIND, tsr_error,
)
from tessera._engine.base.calls cimport cancelled
from tessera._engine.base.checked cimport bit_length, round_up
from tessera._engine.base.host cimport hash_chunks, sha256_unless, usable_cpus
from tessera._engine.base.status cimport fail, with_commas


cdef enum:
    VERSIONS = 1 << 1 | 1 << 2  # of the container itself, with bit v for version v
    HEADER_BYTES = 64
    SECTION_ALIGNMENT = 64
    HEX_DIGITS = 64
    LOWER_CASE = 32  # the bit that a digit has already

cdef struct TextCursor:  # over the policy or the manifest; once it has failed, it stays failed
    const uint8_t *at
    const uint8_t *end
    bint failed

cdef struct Hex:
    char digits[HEX_DIGITS + 1]


cdef Hex hex_of(const uint8_t *digest) noexcept nogil:
    cdef const char *alphabet = "0123456789abcdef"
    cdef Hex result
    cdef int i
    for i in range(HEX_DIGITS):
        result.digits[i] = alphabet[(digest[i // 2] >> (0 if i % 2 else 4)) & 15]
    result.digits[<int>HEX_DIGITS] = 0
    return result


cdef bint hashes_to(const uint8_t *data, size_t size, Hex expected) noexcept nogil:
    cdef uint8_t digest[32]
    sha256_unless(data, size, digest, NULL)
    return is_digest(digest, expected)


cdef bint is_digest(const uint8_t *digest, Hex expected) noexcept nogil:
    cdef Hex found = hex_of(digest)
    return strcmp(found.digits, expected.digits) == 0


cdef TextCursor cursor_over(const uint8_t *text, size_t size) noexcept nogil:
    cdef TextCursor cursor
    cursor.at, cursor.end, cursor.failed = text, text + size, False
    return cursor


cdef void expect(TextCursor *cursor, const char *literal) noexcept nogil:
    cdef size_t size = strlen(literal)
    if size > <size_t>(cursor.end - cursor.at) or memcmp(cursor.at, literal, size):
        cursor.failed = True
    else:
        cursor.at += size


cdef void read_word(TextCursor *cursor, const char *before, char *word, int room) noexcept nogil:
    """`before`, then visible ASCII characters."""
    cdef int size = 0
    expect(cursor, before)
    while size + 1 < room and cursor.at < cursor.end and c' ' < cursor.at[0] <= c'~':
        word[size] = cursor.at[0]
        size += 1
        cursor.at += 1
    word[size] = 0
    cursor.failed |= size == 0


cdef uint64_t number_in(TextCursor *cursor, const char *word) noexcept nogil:
    """A decimal number has one spelling, and at most 18 digits."""
    cdef uint64_t value = 0
    cdef size_t size = strlen(word), i
    cursor.failed |= size > 18 or (size > 1 and word[0] == c'0')
    for i in range(size):
        cursor.failed |= not c'0' <= word[i] <= c'9'
        value = value * 10 + (word[i] - c'0')
    return value


cdef int check_header(const uint8_t *file, size_t size, tsr_error *error) noexcept nogil:
    if size and memcmp(file, b"\x89TSR\r\n\x1a\n", min(size, <size_t>8)):
        return fail(error, TSR_NOT_A_CONTAINER, "the file does not begin as a .tsr file does")
    if size < HEADER_BYTES:
        return fail(error, TSR_TRUNCATED, "the file ends after %zu bytes, inside its header", size)
    cdef uint64_t version = little_endian(file + 8, 4), stated = little_endian(file + 16, 8)
    cdef int newest = bit_length(VERSIONS) - 1
    if version > <uint64_t>newest:
        return fail(error, TSR_NEWER_VERSION,
                    "the file has container version %ju, from a newer Tessera; this one reads "
                    "version %d, so upgrade it", version, newest)
    if not VERSIONS >> version & 1:
        return fail(error, TSR_CONTAINER_MALFORMED, "the header has container version %ju", version)
    if version == 1 and stated > TSR_MAX_FILE_BYTES:
        return fail(error, TSR_LIMIT_EXCEEDED, "the header states %ju bytes, past "
                    "TSR_MAX_FILE_BYTES (%ju)", stated, TSR_MAX_FILE_BYTES)
    if stated > TSR_MAX_LARGE_FILE_BYTES:
        return fail(error, TSR_LIMIT_EXCEEDED, "the header states %ju bytes, past "
                    "TSR_MAX_LARGE_FILE_BYTES (%ju)", stated, TSR_MAX_LARGE_FILE_BYTES)
    if size < stated:
        return fail(error, TSR_TRUNCATED, "the file has %s of its %s bytes",
                    with_commas(size).text, with_commas(stated).text)
    if size > stated:
        return fail(error, TSR_CONTAINER_MALFORMED,
                    "%s bytes follow the end that the header states",
                    with_commas(size - stated).text)
    if little_endian(file + 12, 4) > TSR_MAX_SECTIONS:
        return fail(error, TSR_LIMIT_EXCEEDED, "the header states more sections than "
                    "TSR_MAX_SECTIONS (%d)", TSR_MAX_SECTIONS)
    if HEADER_BYTES + little_endian(file + 24, 4) + little_endian(file + 28, 4) > size:
        return fail(error, TSR_CONTAINER_MALFORMED, "the policy and manifest run past the file")
    return TSR_OK


cdef int check_pin(const char *digest, const char *pinned, tsr_error *error) noexcept nogil:
    if strlen(pinned) != HEX_DIGITS or strspn(pinned, "0123456789abcdefABCDEF") != HEX_DIGITS:
        return fail(error, TSR_INVALID_ARGUMENT, "a pinned digest is 64 hexadecimal digits")
    cdef int i
    for i in range(HEX_DIGITS):
        if (pinned[i] | LOWER_CASE) != digest[i]:
            return fail(error, TSR_DIGEST_MISMATCH, "the file's digest is %s, not the pinned %s",
                        digest, pinned)
    return TSR_OK


cdef int read_policy(Container *container, TextCursor text, tsr_error *error) noexcept nogil:
    cdef Policy *policy = &container.policy
    read_word(&text, "tessera-policy/1\nopset ", policy.opset, WORD_BYTES)
    read_word(&text, "\nprofile ", policy.profile, WORD_BYTES)
    read_word(&text, "\nlowering ", policy.lowering, WORD_BYTES)
    read_word(&text, "\nentry ", policy.entry, WORD_BYTES)
    read_word(&text, "\nworkspace ", policy.workspace, WORD_BYTES)
    expect(&text, "\n")
    container.workspace = number_in(&text, policy.workspace)
    if text.failed or text.at != text.end:
        return fail(error, TSR_CONTAINER_MALFORMED, "the policy is not in its canonical form")
    return TSR_OK


cdef bint hash_section(
    const Container *container, const Section *section, uint8_t *digest
) noexcept nogil:
    """False if it was cancelled."""
    if container.version == 1:
        return sha256_unless(section.data, section.size, digest, container.cancel)
    return hash_chunks(section.data, section.size, container.threads or usable_cpus(), digest,
                       container.cancel)


cdef int read_section(
    Container *container, TextCursor *manifest, const uint8_t *file, size_t size, size_t *end,
    tsr_error *error,
) noexcept nogil:
    """Reads the next section's line, and checks its bytes, which start at or after end[0]."""
    cdef Section *section = &container.sections[container.section_count]
    cdef char length[WORD_BYTES]
    cdef uint8_t digest[32]
    cdef Hex expected
    read_word(manifest, "\nsection ", section.name, WORD_BYTES)
    read_word(manifest, " ", length, WORD_BYTES)
    read_word(manifest, " ", expected.digits, HEX_DIGITS + 1)
    cdef uint64_t stated = number_in(manifest, length)
    if manifest.failed or find_section(container, section.name):
        return fail(error, TSR_CONTAINER_MALFORMED,
                    "the manifest's line for section %d is missing, malformed or a repeat",
                    container.section_count)
    cdef uint64_t start = round_up(<int64_t>end[0], SECTION_ALIGNMENT), at
    if start + stated > size:
        return fail(error, TSR_CONTAINER_MALFORMED, 'section "%s" runs past the file', section.name)
    for at in range(end[0], start):
        if file[at]:
            return fail(error, TSR_CONTAINER_MALFORMED,
                        'the padding before section "%s" is not zero', section.name)
    section.data, section.size, end[0] = file + start, <size_t>stated, <size_t>(start + stated)
    if not hash_section(container, section, digest):
        return cancelled(error)
    if not is_digest(digest, expected):
        return fail(error, TSR_HASH_MISMATCH, 'section "%s" does not have the hash that the '
                    "manifest names; the file is corrupt or was edited", section.name)
    container.section_count += 1
    return TSR_OK


cdef int follow_manifest(
    Container *container, TextCursor manifest, const uint8_t *file, size_t size, tsr_error *error
) noexcept nogil:
    cdef TextCursor policy = cursor_over(file + HEADER_BYTES, manifest.at - file - HEADER_BYTES)
    cdef size_t end = manifest.end - file
    cdef Hex expected
    cdef char version[WORD_BYTES]
    read_word(&manifest, "tessera-manifest/", version, WORD_BYTES)
    read_word(&manifest, "\nkind ", container.kind, WORD_BYTES)
    read_word(&manifest, "\npolicy ", expected.digits, HEX_DIGITS + 1)
    if manifest.failed:
        return fail(error, TSR_CONTAINER_MALFORMED, "the manifest names no kind and policy")
    if number_in(&manifest, version) != <uint64_t>container.version or manifest.failed:
        return fail(error, TSR_CONTAINER_MALFORMED, "the manifest is of version %s, but the header "
                    "of version %d", version, container.version)
    if not hashes_to(policy.at, policy.end - policy.at, expected):
        return fail(error, TSR_HASH_MISMATCH, "the policy does not have the hash that the "
                    "manifest names; the file is corrupt or was edited")
    cdef int status = read_policy(container, policy, error)
    while not status and container.section_count < <int>little_endian(file + 12, 4):
        status = read_section(container, &manifest, file, size, &end, error)
    expect(&manifest, "\n")
    if not status and (manifest.failed or manifest.at != manifest.end or end != size):
        return fail(error, TSR_CONTAINER_MALFORMED,
                    "the manifest or the file goes on after the last section")
    return status


cdef int open_container(
    Container *container, const void *file, size_t size, const char *pinned, int threads,
    const volatile int32_t *cancel, tsr_error *error,
) noexcept nogil:
    cdef const uint8_t *data = <const uint8_t *>file
    memset(container, 0, sizeof(Container))
    container.threads, container.cancel = threads, cancel
    if not 0 <= threads <= TSR_MAX_THREADS:
        return fail(error, TSR_INVALID_ARGUMENT, "a load takes from 0 to %d threads, not %d",
                    TSR_MAX_THREADS, threads)
    if size and not data:
        return fail(error, TSR_INVALID_ARGUMENT, "the file's bytes are NULL")
    cdef int status = check_header(data, size, error)
    if status:
        return status
    container.version = <int>little_endian(data + 8, 4)
    cdef TextCursor manifest = cursor_over(
        data + HEADER_BYTES + little_endian(data + 24, 4), little_endian(data + 28, 4)
    )
    cdef Hex digest = hex_of(data + 32)
    if not hashes_to(manifest.at, manifest.end - manifest.at, digest):
        return fail(error, TSR_HASH_MISMATCH, "the manifest does not hash to the file's digest; "
                    "the file is corrupt or was edited")
    container.digest = digest.digits
    if pinned:
        status = check_pin(container.digest, pinned, error)
    return status or follow_manifest(container, manifest, data, size, error)


cdef uint64_t version_in(const char *name, const char *format) noexcept nogil:
    """The 2 of "format/2", or 0 if `name` is no version of `format`."""
    cdef size_t stem = strlen(format)
    if strncmp(name, format, stem) or name[stem] != c'/':
        return 0
    cdef TextCursor number = cursor_over(<const uint8_t *>name, 0)
    cdef uint64_t version = number_in(&number, name + stem + 1)
    return 0 if number.failed else version


cdef int expect_kind(
    const Container *container, const char *kind, const char *format, uint64_t versions,
    int *version, tsr_error *error,
) noexcept nogil:
    cdef const Policy *policy = &container.policy
    cdef uint64_t stated = version_in(policy.opset, format)
    cdef int newest = bit_length(versions) - 1
    if strcmp(container.kind, kind):
        return fail(error, TSR_WRONG_KIND, "the file holds a %s, not a %s", container.kind, kind)
    if stated > <uint64_t>newest:
        return fail(error, TSR_NEWER_VERSION, "the file uses %s, from a newer Tessera; this one "
                    "runs %s/%d, so upgrade it", policy.opset, format, newest)
    if not versions >> stated & 1 or strcmp(policy.entry, "main"):
        return fail(error, TSR_POLICY_MISMATCH, "the policy names entry %s of %s, not main of "
                    "%s/%d", policy.entry, policy.opset, format, newest)
    version[0] = <int>stated
    return TSR_OK


cdef const Section *find_section(const Container *container, const char *name) noexcept nogil:
    cdef int i
    for i in range(container.section_count):
        if strcmp(container.sections[i].name, name) == 0:
            return &container.sections[i]
    return NULL
