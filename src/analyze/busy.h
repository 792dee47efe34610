// How long a device had any work running, from intervals that come in no order. Start with zeros.
#pragma once

#include "base/buffer.h"

struct busy {
    struct buffer intervals;
    uint64_t first_ns;
    uint64_t last_ns;
    uint64_t folded_until_ns;
    uint64_t busy_ns;
    uint64_t unmeasured_ns;
};

void busy_add_work(struct busy *busy, uint64_t start_ns, uint64_t end_ns);
void busy_add_gap(struct busy *busy, uint64_t start_ns, uint64_t end_ns);
// Makes busy_ns final, and frees the rest.
void busy_finish(struct busy *busy);
