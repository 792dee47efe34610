// The lists of `cutrace leaks`, with their stacks as positions among the page's frames.
#include "analysis/memory/lacks.h"
#include "server/holdings.h"

enum {
    MOST_ROWS = 300
};

static void open_row(struct names *names, const struct leak *leak)
{
    struct json *json = &names->json;
    json_object(json, NULL);
    json_text(json, "kind", kind_name(leak->kind));
    json_flag(json, "handle", kind_class(leak->kind) == CLASS_HANDLE);
    json_number(json, "bytes", leak->amount.all.bytes);
    json_number(json, "count", leak->is_rest ? 0 : leak->amount.all.count);
    json_text_if_any(json, "owner", leak->owner.name);
    json_flag(json, "kept", leak->is_kept && !leak->is_pooled && !leak->is_growing);
    json_flag(json, "sampled", leak->unsampled_bytes);
    json_flag(json, "rest", leak->is_rest);
    json_flag(json, "growing", leak->is_growing);
    names_print_stack(names, leak->stack);
}

// Tensors stand for the pool that they lie in.
static void print_rows(struct names *names, const char *key, const struct buffer *rows,
                       bool has_tensors)
{
    size_t shown = 0;
    json_array(&names->json, key);
    BUFFER_FOR_EACH(const struct leak, leak, rows) {
        bool holds = kind_class(leak->kind) == CLASS_MEMORY || leak->kind == KIND_tensor;
        if (holds && !(leak->is_cache && has_tensors) && shown++ < MOST_ROWS) {
            open_row(names, leak);
            json_end(&names->json);
        }
    }
    json_end(&names->json);
}

void leaks_name(struct names *names, const struct leaks *leaks)
{
    struct json *json = &names->json;
    const struct process_memory *process = BUFFER_ITEMS(&leaks->processes, struct process_memory);
    struct buffer text = {0};
    print_rows(names, "leaks", &leaks->rows, process->tensors.peak_bytes);
    json_array(json, "risings");
    BUFFER_FOR_EACH(const struct rising, rising, &leaks->risings) {
        open_row(names, &rising->leak);
        json_real(json, "per_second", rising->growth.per_second, 6);
        json_real(json, "per_step", rising->per_step, 6);
        json_flag(json, "estimated", rising_is_estimate(rising));
        names_print_time(names, "since_ns", rising->growth.since_ns);
        json_end(json);
    }
    json_end(json);
    json_array(json, "incidents");
    BUFFER_FOR_EACH(const struct incident, incident, &leaks->incidents) {
        open_row(names, &incident->leak);
        names_print_time(names, "at_ns", incident->latest.time_ns);
        json_number(json, "asked_bytes", incident->latest.bytes);
        print_rows(names, "holders", &incident->holders, false);
        if (incident->leak.kind == KIND_out_of_memory)
            lack_explain(incident, &text);
        print_text(json, "text", &text);
        json_end(json);
    }
    json_end(json);
}
