// What a trace's notes say about its process.
#pragma once

#include "reader/items.h"

struct device_facts {
    char name[256];
    char compute_capability[16];
    char pci_bus_id[32];
    uint64_t index;
    uint64_t memory_bytes;
    uint64_t multiprocessors;
};

struct process_facts {
    char *path;
    char command[1024];
    char host[128];
    char gpu_mode[16], stacks_mode[16];
    char host_mode[16]; // Empty in a trace from before calls had their stacks sampled.
    uint64_t has_unknown_torch;
    char boot_id[40];
    uint64_t wall_ns; // The real-time clock at its start, or zero.
    char driver_path[512];
    char core_path[1024]; // With CUTRACE_FAULTS=core.
    uint64_t pid;
    int64_t rank;
    char ending[16];           // One of the ENDING_ words, or empty.
    uint64_t recorded_from_ns; // Later than the start if old segments are gone.
    uint64_t format_version;
    uint64_t cuda_version;
    char left_out[256]; // What this driver is too old for.
    uint64_t start_ns;
    uint64_t end_ns;
    uint64_t is_complete;
    struct buffer devices;
};

void process_start(struct process_facts *process, const struct item *note, const char *path);
// `is_whole` if the file ended with a completion mark.
void process_end_file(struct process_facts *process, bool is_whole);
// Free it too.
struct process_facts process_copy(const struct process_facts *process);
void process_free(struct process_facts *process);
// An ENDING_ word, "exited" or "cut".
const char *process_ending(const struct process_facts *process);
// Beside its trace, if that has been moved with it. NULL if no core was asked for. Free it.
char *process_core_path(const struct process_facts *process);
bool process_has_exited(const struct process_facts *process);

// NULL if the trace does not describe it.
static inline const struct device_facts *process_device(const struct process_facts *process,
                                                        size_t ordinal)
{
    return ordinal < BUFFER_COUNT(&process->devices, struct device_facts)
               ? &BUFFER_ITEMS(&process->devices, struct device_facts)[ordinal]
               : NULL;
}

// Zero if it is not known.
static inline unsigned process_multiprocessors(const struct process_facts *process, unsigned device)
{
    const struct device_facts *facts = process_device(process, device);
    return facts ? (unsigned)facts->multiprocessors : 0;
}

static inline void process_see(struct process_facts *process, const struct item *item)
{
    process->end_ns = max_u64(process->end_ns, item->start_ns + item->duration_ns);
}

// Takes any note, and ignores those that are about something else.
void process_take_note(struct process_facts *process, const struct item *note);
