/* The tape's words for the explorer's methods and verdicts. */
#ifndef CONFORMANCE_METHODS_H
#define CONFORMANCE_METHODS_H

#include "tessera.h"

static const char *const METHODS[] = {
    [TSR_EXPLORE_AUTO] = "auto",           [TSR_EXPLORE_CLOCKS] = "clocks",
    [TSR_EXPLORE_REDUCED] = "reduced",     [TSR_EXPLORE_UNREDUCED] = "unreduced",
    [TSR_EXPLORE_REPLAY] = "replay",
};
static const char *const VERDICTS[] = {
    [TSR_PROVED] = "proved", [TSR_FAULTY] = "faulty", [TSR_BOUNDED] = "bounded",
};

#endif
