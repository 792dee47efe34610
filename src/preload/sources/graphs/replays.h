// When an executable graph gets a twin, and when that is launched in its place. All of these take
// one that is claimed.
#pragma once

#include "preload/sources/graphs/executables.h"
#include "preload/sources/source.h"

// After it was instantiated or updated from that graph.
void replays_start(struct executable *executable, uint64_t graph);
// Returns whether this is a launch of the twin.
bool replays_before_launch(struct executable *executable, struct observed_call *observed);
void replays_after_launch(struct executable *executable, struct observed_call *observed);
// Repeats on the twin an update of one node, whose handles are the call's first two arguments.
void replays_mirror(struct executable *executable, const struct node *node,
                    const struct observed_call *observed);
// Destroys the twin. An obstacle of none means that it has served.
void replays_stop(struct executable *executable, enum obstacle obstacle);
// The same before it is destroyed, and before a call that may destroy its context.
void replays_end(struct executable *executable);
void replays_before_teardown(struct executable *executable);
