/* What the replayer and the fuzzer know of the races of a choreography. */
#ifndef CONFORMANCE_RACES_H
#define CONFORMANCE_RACES_H

#include <string.h>

#include "tessera.h"

/* A race that no transfer has a part in leaves no mark, so its replay may meet no fault. */
static inline int needs_clocks(const tsr_choreo_finding *finding) {
    for (size_t i = 0; i < finding->related_count; i++)
        if (strstr(finding->related[i].message, "in flight")) return 0;
    return finding->error.code == TSR_DATA_RACE;
}

#endif
