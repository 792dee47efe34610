// Graphs, and the memory that their nodes allocate and free at each launch. What one launch both
// allocates and frees is the driver's scratch space, and stays out of the ledger.
#pragma once

#include "preload/ledger/objects.h"
#include "preload/sources/source.h"

// False until some graph's launch changes the ledger.
extern _Atomic bool graph_memory_is_used;

// For an allocation that became a node. Launches charge it to this call's stack.
void graph_memory_expect(struct observed_call *observed, struct object allocation);

void graph_memory_after_adding_node(struct observed_call *observed);
void graph_memory_after_instantiate(struct observed_call *observed);
void graph_memory_after_update(struct observed_call *observed);
void graph_memory_after_launch(struct observed_call *observed);
void graph_memory_before_destroy(struct observed_call *observed);
void graph_memory_after_lending_graph(struct observed_call *observed);
void graph_memory_after_capture(struct observed_call *observed);
