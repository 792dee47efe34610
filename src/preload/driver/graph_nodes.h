// Lists a graph's nodes, with those of its child graphs in their place. Any calling thread may ask.
#pragma once

#include "base/common.h"

// `type` is a CUgraphNodeType.
typedef void graph_node_visitor(uint64_t node, unsigned type, void *context);
void graph_nodes_visit(uint64_t graph, graph_node_visitor *visit, void *context);
