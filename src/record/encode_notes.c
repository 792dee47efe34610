// The encoder's instant events: what the process is, and what was folded or dropped.
#include "record/encoder.h"

#include "base/files.h"
#include "record/encode_args.h"

#include <errno.h>
#include <sys/utsname.h>

enum {
    COMMAND_MAX = 16 * 1024
};

static struct event_writer *open_note(struct encoder *encoder, const char *title)
{
    struct event_writer *events = &encoder->events;
    // Perfetto would draw instants of one time inside each other.
    uint64_t time_ns = max_u64(encoder->clock.latest.ns, encoder->notes.time_ns + 1);
    event_open(events, &encoder->notes, EVENT_INSTANT, time_ns);
    event_set_name(events, label_for(events, LABEL_EVENT, title), NOTE_CATEGORY);
    return events;
}

void encode_note(struct encoder *encoder, const struct note *note)
{
    struct event_writer *events = open_note(encoder, note->title);
    for (size_t i = 0; i < NOTE_MAX_FACTS && note->facts[i].key; i++) {
        const struct fact *fact = &note->facts[i];
        uint32_t key = label_for(events, LABEL_KEY, fact->key);
        if (fact->text)
            event_add_text(events, key, fact->text, strlen(fact->text));
        else
            event_add(events, key, ARG_UNSIGNED, fact->number);
    }
    encoder_close_event(encoder, 0);
}

void encode_process(struct encoder *encoder, const struct settings *settings)
{
    char command[COMMAND_MAX];
    size_t length = file_read_text("/proc/self/cmdline", command, sizeof command);
    if (length == 0) {
        length = strnlen(program_invocation_name, sizeof command - 1);
        memcpy(command, program_invocation_name, length);
    }
    uint64_t process = track_uuid(encoder, TRACK_OF_PROCESS, 0);
    uint64_t notes = track_uuid(encoder, TRACK_OF_PROCESS, 1);
    track_describe_process(&encoder->events, process, encoder->pid,
                           (struct bytes){(const uint8_t *)command, length});
    track_describe_child(&encoder->events, notes, process, "cutrace", MERGE_NEVER);
    sequence_start(&encoder->events, &encoder->notes, notes, encoder->clock.latest.ns);
    sequence_start_unordered(&encoder->events, &encoder->timeline.work);
    sequence_start_unordered(&encoder->events, &encoder->timeline.ranges);
    sequence_start_unordered(&encoder->events, &encoder->memory.counter_sequence);

    while (length > 0 && command[length - 1] == '\0')
        length--;
    command[length] = '\0';
    for (size_t i = 0; i < length; i++)
        if (command[i] == '\0')
            command[i] = ' ';
    struct utsname system = {0};
    uname(&system);
    encode_note(
        encoder,
        &(struct note){
            NOTE_PROCESS,
            {{"command", .text = command},
             {"host", .text = system.nodename},
             {"pid", .number = (uint64_t)encoder->pid},
             {"cutrace_version", .text = CUTRACE_VERSION},
             {"format_version", .number = TRACE_FORMAT_VERSION},
             {"cuda_table_version", .number = (uint64_t)api_table_version},
             {"clock", .text = clock_name()},
             {"calls_mode", .text = setting_keyword("calls", settings->calls).text},
             {"gpu_mode", .text = setting_keyword("gpu", settings->gpu).text},
             {"stacks_mode", .text = setting_keyword("stacks", settings->stacks).text},
             {"tensors_mode", .text = setting_keyword("tensors", settings->tensors).text}}});
}

void encode_folded(struct encoder *encoder, enum api_id function, int tid, uint64_t count)
{
    struct event_writer *events = open_note(encoder, NOTE_FOLDED);
    event_add_word(events, KEY_CALL, api_functions[function].name);
    event_add_number(events, KEY_THREAD, ARG_UNSIGNED, (uint64_t)tid);
    event_add_number(events, KEY_COUNT, ARG_UNSIGNED, count);
    encoder->folded_calls += count;
    encoder_close_event(encoder, count);
}

void encode_dropped(struct encoder *encoder, struct dropped_call call, uint64_t count,
                    uint64_t errors)
{
    struct event_writer *events = open_note(encoder, NOTE_DROPPED);
    const struct api_function *function = &api_functions[call.function];
    bool is_unknown = call.function == API_UNKNOWN;
    const char *symbol = is_unknown && call.name ? names_text(call.name) : function->symbol;
    event_add_number(events, KEY_CALL, ARG_LABEL, call_name_label(events, LABEL_VALUE, symbol));
    event_add_word(events, KEY_CATEGORY, api_category_name(function->category));
    if (call.name && !is_unknown)
        encode_kernel_name(events, call.name);
    if (call.is_captured)
        event_add_number(events, KEY_CAPTURED, ARG_BOOL, true);
    event_add_number(events, KEY_COUNT, ARG_UNSIGNED, count);
    event_add_number(events, KEY_ERRORS, ARG_UNSIGNED, errors);
    encoder->dropped_calls += count;
    encoder_close_event(encoder, count);
}
