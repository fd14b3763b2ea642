/* The hash of a section in version 2 of the container, which threads can share. */
#ifndef TESSERA_CHUNKS_H
#define TESSERA_CHUNKS_H

#include <stddef.h>
#include <stdint.h>

enum { CHUNK_BYTES = 1 << 20 };

/* The SHA-256 of the SHA-256s of each CHUNK_BYTES of `data` and of the rest, if there is any.
 * False, with no digest, if `cancel` is set on the way. It may be NULL. */
int hash_chunks(const void *data, size_t size, int threads, uint8_t *digest,
                const volatile int32_t *cancel);

#endif
