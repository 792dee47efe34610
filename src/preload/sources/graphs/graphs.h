// What each executable graph holds, read from its graph when it is instantiated or updated.
#pragma once

#include "base/arena/names.h"

// In the form of a work_record's name. Zero if unknown. This takes the lock.
name_id graphs_nodes_of(uint64_t executable);
