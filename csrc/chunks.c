#include "chunks.h"

#include <stdatomic.h>

#include "pool.h"
#include "sha256.h"

/* The chunks whose hashes wait on the stack. Being even, they fill whole blocks of the outer hash. */
enum { BATCH = 256 };

typedef struct {
    const uint8_t *data;
    size_t size;
    const volatile int32_t *cancel;
    atomic_int stopped; /* the caller may clear its flag again */
    uint8_t digests[BATCH][32];
} Batch;

static void hash_two_chunks(void *context, int64_t part, int worker) {
    (void)worker;
    Batch *batch = context;
    if (batch->cancel && __atomic_load_n(batch->cancel, __ATOMIC_RELAXED)) {
        atomic_store(&batch->stopped, 1);
        return;
    }
    size_t chunk = 2 * (size_t)part, left = batch->size - chunk * CHUNK_BYTES;
    const uint8_t *first = batch->data + chunk * CHUNK_BYTES;
    if (left >= 2 * CHUNK_BYTES) {
        sha256_twins(first, CHUNK_BYTES, &batch->digests[chunk]);
    } else if (left > CHUNK_BYTES) {
        sha256(first, CHUNK_BYTES, batch->digests[chunk]);
        sha256(first + CHUNK_BYTES, left - CHUNK_BYTES, batch->digests[chunk + 1]);
    } else {
        sha256(first, left, batch->digests[chunk]);
    }
}

int hash_chunks(const void *data, size_t size, int threads, uint8_t *digest,
                const volatile int32_t *cancel) {
    Sha256 outer = sha256_start();
    Batch batch = {.data = data, .cancel = cancel};
    for (;;) {
        batch.size = size < (size_t)BATCH * CHUNK_BYTES ? size : (size_t)BATCH * CHUNK_BYTES;
        size_t chunks = (batch.size + CHUNK_BYTES - 1) / CHUNK_BYTES;
        pool_run(threads, (int64_t)(chunks + 1) / 2, hash_two_chunks, &batch);
        if (atomic_load(&batch.stopped)) return 0;
        if (batch.size == size) {
            sha256_finish(&outer, batch.digests, 32 * chunks, digest);
            return 1;
        }
        sha256_add(&outer, batch.digests, sizeof batch.digests);
        batch.data += batch.size;
        size -= batch.size;
    }
}
