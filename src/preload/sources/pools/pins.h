// Why a pool has no room, though it has free bytes.
#pragma once

#include "preload/sources/pools/pools.h"

// Reports the lines whose blocks keep the most free bytes from going back to the driver. Returns
// one more than the largest free block, or zero if that is unknown. Both leave out the blocks that
// are not followed. It takes the ledger's lock.
uint64_t pins_report(uint8_t device);
