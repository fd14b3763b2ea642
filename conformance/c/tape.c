#define _POSIX_C_SOURCE 200809L
#include "tape.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#if defined(_WIN32)
#include <malloc.h>
#define getc_unlocked _getc_nolock
#endif

static FILE *tape;
static Word current = {"the tape"};
static long cases, skipped, comparisons, failures;

void give_up(const char *what, const char *detail) {
    fprintf(stderr, "replay: %s: %s %s\n", current.text, what, detail);
    _Exit(2);
}

void open_tape(const char *path) {
    if (!(tape = fopen(path, "rb"))) give_up("cannot open", path);
}

int next_command(Word *word) { return fscanf(tape, "%511s", word->text) == 1; }

Word read_word(void) {
    Word word;
    if (!next_command(&word)) give_up("the tape ends", "inside a command");
    return word;
}

static Word narrow;

void play_narrow(void) { narrow = read_word(); }

Word read_load_status(void) {
    Word wanted = read_word();
    if (narrow.text[0] && sizeof(void *) == 4) wanted = narrow;
    narrow.text[0] = 0;
    return wanted;
}

int64_t read_number(void) {
    Word word = read_word();
    char *end;
    errno = 0;
    int64_t number = strtoll(word.text, &end, 10);
    if (*end || errno) give_up("expected a number, not", word.text);
    return number;
}

size_t read_count(uint64_t most) {
    uint64_t count = (uint64_t)read_number();
    if (count > most || (size_t)count != count) give_up("a count", "is out of range");
    return (size_t)count;
}

size_t read_choice(const char *const *names, size_t count) {
    Word word = read_word();
    for (size_t at = 0; at < count; at++)
        if (!strcmp(word.text, names[at])) return at;
    give_up("this word is unknown here:", word.text);
}

#if defined(_WIN32)
void *aligned(size_t size, size_t alignment) { return _aligned_malloc(size ? size : 1, alignment); }

void give_back(void *block) { _aligned_free(block); }
#else
void *aligned(size_t size, size_t alignment) {
    void *block;
    return posix_memalign(&block, alignment < 8 ? 8 : alignment, size ? size : 1) ? NULL : block;
}

void give_back(void *block) { free(block); }
#endif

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

Blob read_tensor(int32_t *dtype) {
    *dtype = (int32_t)read_count(TSR_COMPLEX128);
    Blob blob = read_blob();
    to_host_order(blob, tsr_dtype_size(*dtype));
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

static int is_among(const char *word, const char *choices) {
    for (;;) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(word) && !memcmp(word, choices, length)) return 1;
        if (!choices[length]) return 0;
        choices += length + 1;
    }
}

int expect_word(const char *where, const char *got, const char *wanted) {
    comparisons++;
    if (is_among(got, wanted)) return 1;
    complain("%s: got %s, want %s", where, got, wanted);
    return 0;
}

int expect_number(const char *where, const char *what, int64_t got, int64_t wanted) {
    comparisons++;
    if (got == wanted) return 1;
    complain("%s: %s: got %lld, want %lld", where, what, (long long)got, (long long)wanted);
    return 0;
}

int expect_status(const char *where, int status, const tsr_error *error, const char *wanted) {
    comparisons++;
    if (is_among(tsr_status_name(status), wanted) && (!status || error->code == status)) return 1;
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
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
