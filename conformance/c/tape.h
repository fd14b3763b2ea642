/* Reads a tape, and keeps the score. docs/conformance.md gives the grammar. */
#ifndef CONFORMANCE_TAPE_H
#define CONFORMANCE_TAPE_H

#include <stdio.h>

#include "tessera.h"

enum { WORD_BYTES = 512 };

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct {
    char text[WORD_BYTES];
} Word;

typedef struct {
    unsigned char *data; /* exactly `size` bytes at the start of a cache line; give it back */
    size_t size;
} Blob;

/* A tape that ends early or is malformed ends the program with status 2. */
void open_tape(const char *path);
int next_command(Word *word); /* 0 at the end */
Word read_word(void);
int64_t read_number(void);
size_t read_count(uint64_t most);
size_t read_choice(const char *const *names, size_t count); /* the word's place among the names */
/* The status that a load must give: the next word, or on 32 bits that of a `narrow` before it. */
Word read_load_status(void);
void play_narrow(void);
Blob read_blob(void);
Blob read_tensor(int32_t *dtype); /* in the host's order */
Blob copy_of(Blob blob);
void *aligned(size_t size, size_t alignment); /* NULL for want of memory */
void *take(size_t size);                      /* zeroed, and never NULL */
void give_back(void *block);                  /* what either gave */
_Noreturn void give_up(const char *what, const char *detail);

/* Between the tape's little-endian numbers of `unit` bytes and the host's. */
int host_is_big_endian(void);
void to_host_order(Blob blob, size_t unit);

void begin_case(Word name);
void skip_case(void);
#if defined(__MINGW32__) && !defined(__clang__) /* whose `printf` has no %zu */
void complain(const char *format, ...) __attribute__((format(gnu_printf, 1, 2)));
#else
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));
#endif
/* Each complains, and gives 0, unless the result is the wanted one. A wanted word may
 * offer a choice, as "deadlock|data_race". */
int expect_word(const char *where, const char *got, const char *wanted);
int expect_number(const char *where, const char *what, int64_t got, int64_t wanted);
int expect_status(const char *where, int status, const tsr_error *error, const char *wanted);
int expect_bytes(const char *where, const void *got, Blob wanted);
int print_score(void); /* the exit status */

#endif
