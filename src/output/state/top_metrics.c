// Prometheus's text format, in which all the samples of a metric must come together.
#include "base/settings/ranks.h"
#include "output/state/hang.h"
#include "output/state/top.h"
#include "output/text.h"
#include "support/heap.h"

#include <inttypes.h>

enum {
    LABEL_WIDTH = 200
};

enum metric {
    RECORDING,
    CALLS,
    LAUNCHES,
    ERRORS,
    DROPPED,
    IN_FLIGHT,
    OLDEST_CALL,
    DEVICE_BYTES,
    BUSY,
    KERNEL_BUSY,
    STACK_BYTES,
    STACK_GROWTH,
    POOL_BYTES,
    POOL_GROWTH,
    FULL_IN,
    COLLECTIVES,
    COLLECTIVE_BYTES,
    COLLECTIVE_SEQUENCE
};

static const char *const metrics[][3] = {
    {"recording", "gauge", "Whether calls are being recorded, and not only counted."},
    {"calls_total", "counter", "CUDA driver calls."},
    {"launches_total", "counter", "Launches of kernels and graphs."},
    {"call_errors_total", "counter", "Calls that returned an error."},
    {"dropped_calls_total", "counter", "Calls that were counted but could not be recorded."},
    {"calls_in_flight", "gauge", "Calls that have not returned."},
    {"oldest_call_age_seconds", "gauge", "The age of the oldest call in flight."},
    {"device_memory_bytes", "gauge", "Live allocations on devices."},
    {"device_busy_ratio", "gauge",
     "The estimated share of the time that the device ran this process's work."},
    {"kernel_busy_ratio", "gauge", "The same, for each of the costliest kernels."},
    {"stack_memory_bytes", "gauge", "Live memory, by the line that allocated it."},
    {"stack_growth_bytes_per_second", "gauge",
     "How fast that memory changed. For tensors, how fast it rises steadily."},
    {"pool_tensor_bytes", "gauge", "Live tensors inside the pools of PyTorch and JAX."},
    {"pool_growth_bytes_per_second", "gauge", "How fast they rise steadily."},
    {"device_full_in_seconds", "gauge", "The time until that growth fills the device."},
    {"collectives_total", "counter", "NCCL's operations, by communicator."},
    {"collective_bytes_total", "counter", "Their sizes, as NCCL counts them for one rank."},
    {"collective_sequence", "gauge",
     "The last collective that this process entered. The member with the lowest is behind."},
};

// The format has only these two escapes and one for a new line, which the text no longer holds.
static void append_label(struct buffer *labels, const char *name, const char *text)
{
    struct buffer plain = {0};
    append_clipped(&plain, text, LABEL_WIDTH);
    buffer_printf(labels, ",%s=\"", name);
    for (size_t i = 0; i < plain.size; i++) {
        buffer_append(labels, "\\", plain.data[i] == '"' || plain.data[i] == '\\');
        buffer_append(labels, &plain.data[i], 1);
    }
    // Names that are cut alike would otherwise be one series.
    if (strlen(text) > LABEL_WIDTH)
        buffer_printf(labels, " %08" PRIx32, (uint32_t)hash_text(text, strlen(text)));
    buffer_printf(labels, "\"");
    buffer_free(&plain);
}

// Containers may share a pid, so the run's id keeps their series apart.
static void print_sample(FILE *out, enum metric metric, const struct watched *watched,
                         const char *const pairs[4], double value)
{
    const struct process_facts *facts = &status_process(watched->status)->facts;
    struct buffer labels = {0};
    buffer_printf(&labels, "pid=\"%" PRIu64 "\",run=\"%08" PRIx32 "\"", facts->pid,
                  (uint32_t)watched->run_id);
    if (facts->rank != NO_RANK)
        buffer_printf(&labels, ",rank=\"%" PRId64 "\"", facts->rank);
    for (size_t i = 0; pairs && i < 4 && pairs[i]; i += 2)
        append_label(&labels, pairs[i], pairs[i + 1]);
    if (labels.failed)
        out_of_memory();
    fprintf(out, "cutrace_%s{%s} %.15g\n", metrics[metric][0], (const char *)labels.data, value);
    buffer_free(&labels);
}

static void print_collectives(FILE *out, enum metric metric, const struct watched *watched)
{
    const struct rank *rank = &status_process(watched->status)->rank;
    char id[32];
    BUFFER_FOR_EACH(const struct rank_totals, totals, &rank->totals) {
        snprintf(id, sizeof id, "0x%" PRIx64, totals->communicator);
        if (metric != COLLECTIVE_SEQUENCE)
            print_sample(
                out, metric, watched,
                (const char *[4]){"communicator", id, "operation", collective_name(totals->kind)},
                (double)(metric == COLLECTIVES ? totals->count : totals->bytes));
    }
    BUFFER_FOR_EACH(const struct rank_channel, channel, &rank->channels) {
        snprintf(id, sizeof id, "0x%" PRIx64, channel->key.communicator);
        if (metric == COLLECTIVE_SEQUENCE && !channel->key.kind)
            print_sample(out, metric, watched, (const char *[4]){"communicator", id},
                         (double)channel->entered);
    }
}

static void print_pools(FILE *out, enum metric metric, const struct watched *watched)
{
    BUFFER_FOR_EACH(const struct device_memory, device, status_devices(watched->status)) {
        const double values[] = {(double)device->tensor_bytes, device->bytes_per_second,
                                 device->seconds_until_full};
        if ((device->has_cache || device->tensor_bytes) && values[metric - POOL_BYTES] >= 0)
            print_sample(out, metric, watched,
                         (const char *[4]){"device", format_count(device->device).text},
                         values[metric - POOL_BYTES]);
    }
}

static void print_samples(FILE *out, enum metric metric, const struct watched *watched, size_t rows)
{
    const struct status *status = watched->status;
    const struct process_state *process = status_process(status);
    uint64_t oldest_ns = 0;
    BUFFER_FOR_EACH(const struct call_in_flight, call, &process->calls)
        oldest_ns = max_u64(oldest_ns, age_ns(process, call->start_ns));
    size_t in_flight = BUFFER_COUNT(&process->calls, struct call_in_flight);
    const double values[] = {watched->is_recording,    (double)status->calls,
                             (double)status->launches, (double)status->errors,
                             (double)status->dropped,  (double)in_flight,
                             (double)oldest_ns / 1e9,  (double)status->device_bytes};
    if (metric < BUSY)
        print_sample(out, metric, watched, NULL, values[metric]);
    for (size_t i = 0; metric == BUSY && i < MAX_DEVICES; i++)
        if (status->busy[i] >= 0)
            print_sample(out, metric, watched, (const char *[4]){"device", format_count(i).text},
                         status->busy[i]);
    const struct buffer *list = metric == KERNEL_BUSY ? &status->work : &status->holders;
    for (size_t i = 0; metric > BUSY && i < BUFFER_COUNT(list, struct status_row) && i < rows;
         i++) {
        const struct status_row *row = &BUFFER_ITEMS(list, struct status_row)[i];
        if (metric != KERNEL_BUSY)
            print_sample(out, metric, watched,
                         (const char *[4]){"place", row->name, "kind", row->detail},
                         metric == STACK_BYTES ? (double)row->bytes : row->rate);
        else if (row->timed || row->rate > 0)
            print_sample(out, metric, watched, (const char *[4]){"kernel", row->name}, row->rate);
    }
}

void top_print_metrics(FILE *out, const struct buffer *processes, struct top_layout layout)
{
    fprintf(out,
            "# HELP cutrace_processes Traced processes.\n# TYPE cutrace_processes "
            "gauge\ncutrace_processes %zu\n",
            BUFFER_COUNT(processes, struct watched));
    for (enum metric metric = 0; metric < COUNT_OF(metrics) && processes->size; metric++) {
        const char *const *about = metrics[metric];
        fprintf(out, "# HELP cutrace_%s %s\n# TYPE cutrace_%s %s\n", about[0], about[2], about[0],
                about[1]);
        BUFFER_FOR_EACH(const struct watched, watched, processes)
            if (metric >= COLLECTIVES)
                print_collectives(out, metric, watched);
            else if (metric >= POOL_BYTES)
                print_pools(out, metric, watched);
            else
                print_samples(out, metric, watched, layout.rows);
    }
}
