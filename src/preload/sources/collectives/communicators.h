// The rows of the pool's collective_log. Any thread may call, while there is a recording.
#pragma once

#include "pool/collective_log.h"

// `id` is zero if NCCL has yet to work it out, as inside a group. `group` tells those groups apart.
void communicators_join(uint64_t id, struct membership membership, uint64_t group);
// What a communicator's end says of it.
void communicators_confirm(uint64_t id, int size, int rank);
// NULL if there is no room.
struct series_row *communicators_series(uint64_t id, enum collective_kind kind, int peer);
void communicators_forget(void);
