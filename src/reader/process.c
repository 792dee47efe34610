#include "reader/process.h"

#include "base/settings/ranks.h"
#include "format/memory_schema.h"
#include "support/set.h"

#include <stdlib.h>
#include <unistd.h>

struct fact_field {
    const char *key;
    void *field;
    size_t text_capacity; // Zero for a uint64_t.
};

#define NUMBER(key, field)                                                                         \
    {                                                                                              \
        key, &(field), 0                                                                           \
    }
#define TEXT(key, field)                                                                           \
    {                                                                                              \
        key, field, sizeof(field)                                                                  \
    }

static void read_facts(struct item note, const struct fact_field *fields, size_t count)
{
    for (struct trace_arg arg; item_next_arg(&note, &arg);) {
        for (const struct fact_field *fact = fields; fact < fields + count; fact++) {
            if (strcmp(arg.key, fact->key) != 0)
                continue;
            if (!fact->text_capacity) {
                *(uint64_t *)fact->field = arg.value;
                continue;
            }
            size_t length = min_u64(arg.length, fact->text_capacity - 1);
            memcpy(fact->field, arg.text, length);
            ((char *)fact->field)[length] = '\0';
        }
    }
}

void process_take_note(struct process_facts *process, const struct item *note)
{
    if (strcmp(note->name, NOTE_PROCESS) == 0) {
        const struct fact_field fields[] = {TEXT("command", process->command),
                                            TEXT("host", process->host),
                                            TEXT("gpu_mode", process->gpu_mode),
                                            NUMBER("pid", process->pid),
                                            TEXT("stacks_mode", process->stacks_mode),
                                            TEXT("host_mode", process->host_mode),
                                            TEXT("boot_id", process->boot_id),
                                            NUMBER("wall_ns", process->wall_ns),
                                            NUMBER(KEY_RANK, process->rank),
                                            NUMBER("format_version", process->format_version)};
        read_facts(*note, fields, COUNT_OF(fields));
    } else if (strcmp(note->name, NOTE_ENDING) == 0) {
        read_facts(*note, &(struct fact_field)TEXT(KEY_ENDING, process->ending), 1);
    } else if (strcmp(note->name, NOTE_UNKNOWN_TORCH) == 0) {
        process->has_unknown_torch = true;
    } else if (strcmp(note->name, NOTE_CORE) == 0) {
        uint64_t pid = 0;
        const struct fact_field fields[] = {NUMBER("pid", pid), TEXT("path", process->core_path)};
        read_facts(*note, fields, COUNT_OF(fields));
        // A forked child repeats its parent's note.
        if (pid != process->pid)
            process->core_path[0] = '\0';
    } else if (strcmp(note->name, NOTE_SEGMENT) == 0) {
        process->ending[0] = '\0';
    } else if (strcmp(note->name, NOTE_DRIVER) == 0) {
        const struct fact_field fields[] = {TEXT("path", process->driver_path),
                                            TEXT("left_out", process->left_out),
                                            NUMBER("cuda_version", process->cuda_version)};
        read_facts(*note, fields, COUNT_OF(fields));
    } else if (strcmp(note->name, NOTE_DEVICE) == 0 &&
               BUFFER_COUNT(&process->devices, struct device_facts) < MAX_DEVICES) {
        struct device_facts device = {0};
        const struct fact_field fields[] = {TEXT("name", device.name),
                                            TEXT("compute_capability", device.compute_capability),
                                            TEXT("pci_bus_id", device.pci_bus_id),
                                            NUMBER("index", device.index),
                                            NUMBER("memory_bytes", device.memory_bytes),
                                            NUMBER("multiprocessors", device.multiprocessors)};
        read_facts(*note, fields, COUNT_OF(fields));
        buffer_append(&process->devices, &device, sizeof device);
    }
}

void process_start(struct process_facts *process, const struct item *note, const char *path)
{
    *process =
        (struct process_facts){must_have(strdup(path)), .rank = NO_RANK, .start_ns = note->start_ns,
                               .recorded_from_ns = note->start_ns + note->duration_ns};
    process_see(process, note);
    process_take_note(process, note);
}

void process_end_file(struct process_facts *process, bool is_whole)
{
    process->is_complete =
        is_whole && (!process->ending[0] || strcmp(process->ending, ENDING_RECOVERED) == 0);
}

struct process_facts process_copy(const struct process_facts *process)
{
    struct process_facts copy = *process;
    copy.path = must_have(strdup(process->path));
    copy.devices = (struct buffer){0};
    BUFFER_FOR_EACH(const struct device_facts, device, &process->devices)
        *MUST_PUSH(&copy.devices, struct device_facts) = *device;
    return copy;
}

void process_free(struct process_facts *process)
{
    free(process->path);
    buffer_free(&process->devices);
}

char *process_core_path(const struct process_facts *process)
{
    if (!process->core_path[0])
        return NULL;
    char *beside = must_format("%.*s%s", (int)(basename(process->path) - process->path),
                               process->path, basename(process->core_path));
    if (access(beside, F_OK) == 0)
        return beside;
    free(beside);
    return must_have(strdup(process->core_path));
}

bool process_has_exited(const struct process_facts *process)
{
    return process->is_complete && !process->ending[0];
}

const char *process_ending(const struct process_facts *process)
{
    return process->ending[0] ? process->ending : (process->is_complete ? "exited" : "cut");
}
