/* An allocator that counts, and that can be made to fail. */
#ifndef CONFORMANCE_LEDGER_H
#define CONFORMANCE_LEDGER_H

#include <stdatomic.h>

#include "tessera.h"

typedef struct {
    tsr_allocator allocator;
    atomic_long calls, live;
    long fail_at; /* which call fails, from 1; or 0 */
} Ledger;

void open_ledger(Ledger *ledger, long fail_at);
void close_ledger(const Ledger *ledger, const char *where); /* complains of a leak */

/* Makes some calls with this allocator, frees all that they gave, and returns their status. */
typedef int Attempt(const void *context, const tsr_allocator *allocator, tsr_error *error);

/* Fails each allocation of the attempt in turn. Each must give out_of_memory, and leak nothing. */
void starve(const char *where, Attempt *attempt, const void *context);

#endif
