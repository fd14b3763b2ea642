/* What every translated module of the engine starts with. */
#ifndef TESSERA_ENGINE_H
#define TESSERA_ENGINE_H

#include "platform/compiler.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "reals.h"
#include "tessera.h"

/* Cython drops `const` from its temporaries. */
#if defined(__clang__)
#pragma clang diagnostic ignored "-Wincompatible-pointer-types-discards-qualifiers"
#else
#pragma GCC diagnostic ignored "-Wdiscarded-qualifiers"
#endif

#endif
