// Adds up the calls, errors, kernels and copies of any number of traces. Start with all zeros.
#pragma once

#include "analyze/calls.h"
#include "analyze/totals.h"

struct device_facts {
    char name[256];
    char compute_capability[16];
    char pci_bus_id[32];
    uint64_t index;
    uint64_t memory_bytes;
};

struct process_facts {
    char *path;
    char command[1024];
    char host[128];
    char driver_path[512];
    uint64_t pid;
    uint64_t format_version;
    uint64_t cuda_version;
    uint64_t start_ns;
    uint64_t end_ns;
    bool is_complete;
    struct buffer devices;
};

struct summary {
    struct buffer processes;
    struct totals calls;
    struct totals errors;  // By call and result.
    struct totals kernels; // Successful launches.
    struct totals copies;  // Successful ones, by direction.
    struct total all;
    uint64_t unstored; // Counted in all.count and all.dropped, but under no name.
};

// Reads to the end. What came before a cut or damage stays counted.
void summary_add_trace(struct summary *summary, struct call_reader *reader, const char *path);
void summary_sort(struct summary *summary);
void summary_free(struct summary *summary);
