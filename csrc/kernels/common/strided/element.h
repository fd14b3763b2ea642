/* Moving one element of any size without a call. */
#ifndef TESSERA_KERNELS_STRIDED_ELEMENT_H
#define TESSERA_KERNELS_STRIDED_ELEMENT_H

#include <string.h>

#include "kernels/strided.h"

enum { LONGEST_INLINE_MOVE = 256, PAGE = 4096 };

/* On AMD's Zen 3, the C library's string move is ten times slower where `to` is 1 to 31 bytes
 * further into its page than `from`. Moving backwards keeps loads clear of the latest stores. */
STRIDED_INLINE void move_long(char *to, const char *from, int64_t size) {
    if (((uintptr_t)to - (uintptr_t)from - 1) % PAGE >= 31) {
        memcpy(to, from, (size_t)size);
        return;
    }
    for (int64_t at = size - 32; at > 0; at -= 32) memcpy(to + at, from + at, 32);
    memcpy(to, from, 32);
}

/* `piece` is a constant: `size` itself, a power of two below it, or 0 for the C library. The last
 * piece overlaps the one before, where `size` is no multiple. */
STRIDED_INLINE void move_element(char *to, const char *from, int64_t size, int piece) {
    if (!piece) {
        move_long(to, from, size);
        return;
    }
    memcpy(to, from, (size_t)piece);
    if (piece == 32)
        for (int64_t at = piece; at < size - piece; at += piece) memcpy(to + at, from + at, 32);
    if (size != piece) memcpy(to + size - piece, from + size - piece, (size_t)piece);
}

/* Calls loop(job, size, piece) with constants that suit move_element. */
#define FOR_ELEMENT_SIZE(loop, job, size)                       \
    do {                                                        \
        if (size == 1) loop(job, 1, 1);                         \
        else if (size == 2) loop(job, 2, 2);                    \
        else if (size == 3) loop(job, 3, 2);                    \
        else if (size == 4) loop(job, 4, 4);                    \
        else if (size < 8) loop(job, size, 4);                  \
        else if (size == 8) loop(job, 8, 8);                    \
        else if (size < 16) loop(job, size, 8);                 \
        else if (size == 16) loop(job, 16, 16);                 \
        else if (size <= 32) loop(job, size, 16);               \
        else if (size <= LONGEST_INLINE_MOVE) loop(job, size, 32); \
        else loop(job, size, 0);                                \
    } while (0)

#endif
