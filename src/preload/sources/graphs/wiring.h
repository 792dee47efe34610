// Puts stamps between the nodes of a twin's graph.
#pragma once

#include "preload/sources/graphs/stamps.h"
#include "preload/sources/graphs/twin.h"

// It creates the twin's marks: the leading ones, one for each node, and one for each child's start.
enum obstacle wiring_add_stamps(struct twin *twin, const struct stamper *stamper);
