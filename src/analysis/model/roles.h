// What a call does, as far as the analysis cares.
#pragma once

#include "base/common.h"

enum role {
    ROLE_KERNEL,
    ROLE_GRAPH,
    ROLE_COPY,
    ROLE_FILL,
    ROLE_STREAM_SYNC,
    ROLE_CONTEXT_SYNC,
    ROLE_EVENT_SYNC,
    ROLE_POLL,
    ROLE_ALLOCATE,
    ROLE_FREE,
    ROLE_LOAD,
    ROLE_FIND_FUNCTION,
    ROLE_STREAM_WAIT,
    ROLE_NEW_STREAM,
    ROLE_PROBE, // Programs expect it to fail.
    ROLE_OTHER,
};

#define ROLE_BIT(name) (1U << ROLE_##name)
#define WORK_ROLES (ROLE_BIT(KERNEL) | ROLE_BIT(GRAPH) | ROLE_BIT(COPY) | ROLE_BIT(FILL))
#define SYNC_ROLES (ROLE_BIT(STREAM_SYNC) | ROLE_BIT(CONTEXT_SYNC) | ROLE_BIT(EVENT_SYNC))

// For a call, or for a slice on a device.
enum role role_of(const char *name, const char *category);

static inline bool role_is_among(unsigned role, unsigned roles)
{
    return roles >> role & 1;
}
