#ifndef TESSERA_SHA256_H
#define TESSERA_SHA256_H

#include <stddef.h>
#include <stdint.h>

/* FIPS 180-4. `digest` takes 32 bytes. */
void sha256(const void *data, size_t size, uint8_t *digest);

/* The same, but false, with no digest, if `cancel` is set on the way. It may be NULL. */
int sha256_unless(const void *data, size_t size, uint8_t *digest, const volatile int32_t *cancel);

#endif
