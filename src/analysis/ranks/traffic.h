// What each communicator carried, and where its time went. The member that arrives last has the
// shortest kernel, so that kernel is the transfer, and the rest of the others' is waiting. No two
// clocks are compared.
#pragma once

#include "analysis/ranks/job.h"

// Of one kind. Sends and receives are summed over the members, and the rest are for each member.
struct traffic {
    uint64_t count, bytes, in_graphs;
    uint64_t timed; // On every member. The times are estimates from those, outside graphs.
    uint64_t waiting_ns, transfer_ns, exposed_ns;
    double bus_bytes_per_second;
};

// In a process's steady state.
struct lateness {
    double waited_ns; // For other ranks.
    double caused_ns; // By how much it came after the others.
    double worst_ns;  // Of that, in any one operation.
};

// `lateness` has an element for each of the job's processes, to which it adds, or is NULL.
void traffic_of(const struct communicator *communicator, struct traffic out[COLLECTIVE_KIND_COUNT],
                struct lateness *lateness);
