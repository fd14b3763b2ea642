#ifndef TESSERA_SHA256_H
#define TESSERA_SHA256_H

#include <stddef.h>
#include <stdint.h>

/* FIPS 180-4. `digest` takes 32 bytes. */
void sha256(const void *data, size_t size, uint8_t *digest);

/* The same, but false, with no digest, if `cancel` is set on the way. It may be NULL. */
int sha256_unless(const void *data, size_t size, uint8_t *digest, const volatile int32_t *cancel);

/* The digests of two messages of `size` bytes each, the second straight after the first. With the
 * CPU's SHA instructions, that takes little longer than one. */
void sha256_twins(const void *data, size_t size, uint8_t digests[2][32]);

/* A message that comes in pieces. The size of each but the last is a multiple of 64. */
typedef struct {
    uint32_t state[8];
    uint64_t size;
} Sha256;

Sha256 sha256_start(void);
void sha256_add(Sha256 *hash, const void *piece, size_t size);
void sha256_finish(Sha256 *hash, const void *piece, size_t size, uint8_t *digest);

#endif
