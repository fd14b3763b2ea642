/* What the examples share: reading or mapping a file, and writing several whole or not at all.
 * Define PROGRAM, the name in messages, and include this before any other header. */
#ifndef _XOPEN_SOURCE
#define _XOPEN_SOURCE 700
#endif
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    const void *data;
    size_t bytes;
    char *target, *temporary; /* write_files' own: the path behind any links, and the new file */
} output_file;

static void stop(const char *what, const char *why) {
    fprintf(stderr, PROGRAM ": %s: %s\n", what, why);
    exit(2);
}

static void *allocate(size_t count, size_t size) {
    void *block = calloc(count ? count : 1, size);
    if (!block) stop("calloc", "out of memory");
    return block;
}

static inline void *read_file(const char *path, size_t *size) {
    FILE *file = fopen(path, "rb");
    long end = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    if (end < 0 || fseek(file, 0, SEEK_SET)) stop(path, "cannot be read");
    void *data = allocate(*size = (size_t)end, 1);
    if (fread(data, 1, *size, file) != *size) stop(path, "cannot be read");
    fclose(file);
    return data;
}

static void finish_printing(void) {
    if (fflush(stdout) || ferror(stdout)) stop("standard output", "cannot be written");
}

/* Each system's file has these two.
 *
 * map_file     Read-only, for as long as the program runs. An empty file gives NULL.
 * write_files  `outputs` starts zeroed but for paths and data. */
#ifdef _WIN32
#include "files_windows.h"
#else
#include "files_posix.h"
#endif
