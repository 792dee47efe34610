// The ledger's part in a cut. What came before the window is summed, so that what was live in it
// is still right. Start with all zeros.
#pragma once

#include "rewrite/rewriter.h"

struct cut_window {
    uint64_t from_ns, to_ns;
};

struct cut_ledger {
    struct buffer sites;
    bool has_news;
};

void cut_ledger_take(struct cut_ledger *ledger, struct rewriter *rewriter, struct bytes packet,
                     struct cut_window window);
// Writes the sums that are not written yet.
void cut_ledger_flush(struct cut_ledger *ledger, struct rewriter *rewriter, uint64_t time_ns);
void cut_ledger_free(struct cut_ledger *ledger);
