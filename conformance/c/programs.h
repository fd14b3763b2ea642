/* The choreography that the last `program` loaded, for the commands that run and check it. */
#ifndef CONFORMANCE_PROGRAMS_H
#define CONFORMANCE_PROGRAMS_H

#include "tessera.h"

const tsr_choreo *loaded_program(void); /* complains, and gives NULL, if there is none */
int program_is_large(void);             /* too slow to run many times */

/* Complains of a finding that has no message, or whose trace names what the result lacks. */
void inspect(const char *where, const tsr_choreo_result *result);

#endif
