/* Reads a tape, and keeps the score. docs/conformance.md gives the grammar. */
#ifndef CONFORMANCE_TAPE_H
#define CONFORMANCE_TAPE_H

#include <stdatomic.h>
#include <stdio.h>

#include "tessera.h"

enum { WORD_BYTES = 256 };

typedef struct {
    char text[WORD_BYTES];
} Word;

typedef struct {
    unsigned char *data; /* exactly `size` bytes at the start of a cache line; free it */
    size_t size;
} Blob;

/* A tape that ends early or is malformed ends the program with status 2. */
void open_tape(const char *path);
int next_command(Word *word); /* 0 at the end */
Word read_word(void);
int64_t read_number(void);
size_t read_count(size_t most);
Blob read_blob(void);
Blob copy_of(Blob blob);
void *take(size_t size);
_Noreturn void give_up(const char *what, const char *detail);

/* Between the tape's little-endian numbers of `unit` bytes and the host's. */
int host_is_big_endian(void);
void to_host_order(Blob blob, size_t unit);

void begin_case(Word name);
void skip_case(void);
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
/* Each complains, and gives 0, unless the result is the wanted one. */
int expect_status(const char *where, int status, const tsr_error *error, const char *wanted);
int expect_bytes(const char *where, const void *got, Blob wanted);
int print_score(void); /* the exit status */

/* An allocator that counts, and fails at its `fail_at`th call unless that is 0. */
typedef struct {
    tsr_allocator allocator;
    atomic_long calls, live;
    long fail_at;
} Ledger;

void open_ledger(Ledger *ledger, long fail_at);

/* The commands. */
void play_option(void);
void play_load(void);
void play_run(void);
void play_strided(void);
void drop_models(void);

#endif
