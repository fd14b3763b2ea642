// All that a reader or a writer may use.
#pragma once
#include "tessera/basics.h"
#include "tessera/arguments.h"
#include "tessera/modes.h"
#include "tessera/rings.h"
#include "tessera/memory.h"
#include "tessera/addresses.h"
#include "tessera/accessors.h"
#include "tessera/transfers.h"
#include "tessera/semaphores.h"
#include "tessera/noc.h"
#include "tessera/ends.h"
#include "tessera/remote.h"
