#define _POSIX_C_SOURCE 200809L
#include "tape.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static FILE *tape;
static Word current = {"the tape"};
static long cases, skipped, comparisons, failures;

void give_up(const char *what, const char *detail) {
    fprintf(stderr, "replay: %s: %s %s\n", current.text, what, detail);
    _Exit(2);
}

void open_tape(const char *path) {
    if (!(tape = fopen(path, "r"))) give_up("cannot open", path);
}

int next_command(Word *word) { return fscanf(tape, "%255s", word->text) == 1; }

Word read_word(void) {
    Word word;
    if (!next_command(&word)) give_up("the tape ends", "inside a command");
    return word;
}

int64_t read_number(void) {
    Word word = read_word();
    char *end;
    errno = 0;
    int64_t number = strtoll(word.text, &end, 10);
    if (*end || errno) give_up("expected a number, not", word.text);
    return number;
}

size_t read_count(size_t most) {
    uint64_t count = (uint64_t)read_number();
    if (count > most) give_up("a count", "is out of range");
    return count;
}

static void *aligned(size_t size, size_t alignment) {
    void *block;
    return posix_memalign(&block, alignment < 8 ? 8 : alignment, size ? size : 1) ? NULL : block;
}

void *take(size_t size) {
    void *block = aligned(size, 64);
    if (!block) give_up("there is", "no more memory");
    return memset(block, 0, size);
}

static int read_digit(void) {
    int c = getc_unlocked(tape);
    if (c >= '0' && c <= '9') return c - '0';
    if (c < 'a' || c > 'f') give_up("a blob", "has too few hexadecimal digits");
    return c - 'a' + 10;
}

Blob read_blob(void) {
    size_t size = read_count(TSR_MAX_FILE_BYTES);
    Blob blob = {take(size), size};
    if (size) getc_unlocked(tape);
    for (size_t i = 0; i < size; i++) {
        int high = read_digit();
        blob.data[i] = (unsigned char)(high << 4 | read_digit());
    }
    return blob;
}

Blob copy_of(Blob blob) { return (Blob){memcpy(take(blob.size), blob.data, blob.size), blob.size}; }

int host_is_big_endian(void) { return *(const unsigned char *)&(const int){1} == 0; }

void to_host_order(Blob blob, size_t unit) {
    if (!host_is_big_endian() || unit < 2) return;
    for (size_t at = 0; at + unit <= blob.size; at += unit)
        for (unsigned char *a = blob.data + at, *b = a + unit - 1; a < b; a++, b--) {
            unsigned char held = *a;
            *a = *b;
            *b = held;
        }
}

void begin_case(Word name) {
    current = name;
    cases++;
    if (getenv("REPLAY_VERBOSE")) fprintf(stderr, "%s\n", name.text);
}

void skip_case(void) { skipped++; }

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("FAILED %s: ", current.text);
    vprintf(format, arguments);
    printf("\n");
    fflush(stdout);
    va_end(arguments);
    failures++;
}

int expect_status(const char *where, int status, const tsr_error *error, const char *wanted) {
    comparisons++;
    if (!strcmp(tsr_status_name(status), wanted) && (!status || error->code == status)) return 1;
    complain("%s: got %s, want %s. %s", where, tsr_status_name(status), wanted,
             status ? error->message : "");
    return 0;
}

int expect_bytes(const char *where, const void *got, Blob wanted) {
    const unsigned char *bytes = got;
    comparisons++;
    for (size_t at = 0; at < wanted.size; at++)
        if (bytes[at] != wanted.data[at]) {
            complain("%s: byte %zu: got %d, want %d", where, at, bytes[at], wanted.data[at]);
            return 0;
        }
    return 1;
}

int print_score(void) {
    fclose(tape);
    if (!comparisons) complain("it holds nothing to compare");
    printf("%ld cases, %ld skipped, %ld comparisons, %ld failed\n", cases, skipped, comparisons,
           failures);
    return failures != 0;
}

static void *allocate(void *context, size_t size, size_t alignment) {
    Ledger *ledger = context;
    void *block = ++ledger->calls == ledger->fail_at ? NULL : aligned(size, alignment);
    ledger->live += block != NULL;
    return block;
}

static void release(void *context, void *block) {
    ((Ledger *)context)->live--;
    free(block);
}

void open_ledger(Ledger *ledger, long fail_at) {
    *ledger = (Ledger){.allocator = {allocate, release, ledger}, .fail_at = fail_at};
}
