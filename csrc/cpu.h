/* What this machine can run. */
#ifndef TESSERA_CPU_H
#define TESSERA_CPU_H

#include <stdint.h>

/* The kernel sets. On one architecture, a later set is faster. */
enum { ISA_REFERENCE, ISA_PORTABLE, ISA_AVX2, ISA_AVXVNNI, ISA_AVX512VNNI, ISA_NEON, ISA_NEONDOT };

enum { HOST_IS_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

/* The set of this name, or the fastest for NULL and "auto"; -1 if this CPU cannot run it. */
int find_isa(const char *name);
const char *isa_name(int isa);

/* The CPUs that this process may use, at most TSR_MAX_THREADS. */
int usable_cpus(void);

uint64_t monotonic_nanoseconds(void);

#endif
