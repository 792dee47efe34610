// The kernels with which a twin times itself. A stamp stores the device's clock in a slot of device
// memory, and a last kernel copies the twin's slots to the host. Any calling thread may ask.
#pragma once

#include "format/obstacles.h"

struct stamper {
    uint64_t context, context_id;
    uint64_t stamp, collect; // Functions.
    uint64_t slots, copies;  // As the device addresses them.
    const uint64_t *copies_on_host;
    bool can_relay; // A stamp lets its programmatic dependents start while it waits.
};

// For the current context, which it loads them into the first time. Loading waits for the device,
// which may be waiting for the program. So it gives OBSTACLE_BUSY unless the device is idle.
enum obstacle stamper_get(struct stamper *stamper);
// These add a node that has no edges yet, and return zero if the driver refuses.
uint64_t stamper_add_stamp(const struct stamper *stamper, uint64_t graph, size_t slot);
uint64_t stamper_add_collector(const struct stamper *stamper, uint64_t graph, size_t first_slot,
                               size_t count);
