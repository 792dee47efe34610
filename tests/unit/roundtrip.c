// Seeded properties of the writer against the reader. One generator makes the events, and later
// runs again from the same seed to say what the reader must find.
#include "../programs/scenario.h"
#include "format/event_reader.h"
#include "format/event_writer.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    SEEDS = 24,
    THREADS = 5,
    WORDS = 300,
    MAX_ARGS = 20,
    TEXT_POOL = 70000
};

struct generator {
    uint64_t state;
    uint64_t times[THREADS];
};

struct planned_event {
    unsigned thread;
    bool restarts_sequence;
    bool flushes;
    enum event_type type;
    uint64_t time_ns;
    const char *name;
    unsigned arg_count;
    struct trace_arg args[MAX_ARGS];
};

static char words[WORDS][200];
static char text_pool[TEXT_POOL];

static uint64_t draw(struct generator *generator)
{
    return hash_integer(hash_integer(++generator->state));
}

// Of any width, so that every length of varint comes up.
static uint64_t draw_number(struct generator *generator)
{
    uint64_t shift = draw(generator) % 64;
    return draw(generator) >> shift;
}

static struct generator start_generator(uint64_t seed)
{
    struct generator generator = {.state = seed << 32};
    for (size_t i = 0; i < WORDS; i++)
        snprintf(words[i], sizeof words[i], "%0*zu", (int)(draw(&generator) % 190), i);
    for (size_t i = 0; i < TEXT_POOL; i++)
        text_pool[i] = (char)draw(&generator);
    return generator;
}

static struct trace_arg plan_arg(struct generator *generator)
{
    static const enum arg_type types[] = {ARG_BOOL, ARG_UNSIGNED, ARG_SIGNED, ARG_DOUBLE,
                                          ARG_TEXT, ARG_ADDRESS,  ARG_LABEL};
    struct trace_arg arg = {words[draw(generator) % WORDS], .text = ""};
    arg.type = types[draw(generator) % COUNT_OF(types)];
    if (arg.type == ARG_LABEL) {
        arg.text = words[draw(generator) % WORDS];
        arg.length = strlen(arg.text);
    } else if (arg.type == ARG_TEXT) {
        size_t longest = draw(generator) % 200 ? 300 : 20000;
        arg.length = draw(generator) % longest;
        arg.text = text_pool + draw(generator) % (TEXT_POOL - longest);
    } else {
        arg.value = draw_number(generator);
    }
    return arg;
}

static struct planned_event plan_event(struct generator *generator)
{
    struct planned_event event = {.thread = (unsigned)(draw(generator) % THREADS)};
    event.restarts_sequence = generator->times[event.thread] == 0 || draw(generator) % 200 == 0;
    event.flushes = draw(generator) % 500 == 0;
    event.type = EVENT_BEGIN + (enum event_type)(draw(generator) % 3);
    event.time_ns = generator->times[event.thread] += draw_number(generator) >> 20;
    event.name = words[draw(generator) % WORDS];
    event.arg_count = (unsigned)(draw(generator) % (MAX_ARGS + 1));
    for (unsigned i = 0; i < event.arg_count; i++)
        event.args[i] = plan_arg(generator);
    return event;
}

static void write_event(struct event_writer *writer, struct sequence *sequence,
                        const struct planned_event *event)
{
    if (event->restarts_sequence)
        sequence_start(writer, sequence, 100 + event->thread, event->time_ns);
    event_open(writer, sequence, event->type, event->time_ns);
    event_set_name(writer, label_for(writer, LABEL_EVENT, event->name), "category");
    for (const struct trace_arg *arg = event->args; arg < event->args + event->arg_count; arg++) {
        if (arg->type == ARG_LABEL)
            event_add_word(writer, arg->key, arg->text);
        else if (arg->type == ARG_TEXT)
            event_add_text(writer, label_for(writer, LABEL_KEY, arg->key), arg->text, arg->length);
        else
            event_add_number(writer, arg->key, arg->type, arg->value);
    }
    event_close(writer);
    if (event->flushes)
        packet_writer_flush(&writer->packets);
}

static struct buffer write_trace(uint64_t seed, size_t event_count)
{
    struct generator generator = start_generator(seed);
    struct event_writer writer = {0};
    struct sequence sequences[THREADS] = {{0}};
    packet_writer_start(&writer.packets, (enum compression)(seed % 3), (struct trace_identity){0});
    packet_writer_add_notice(&writer.packets, 1, 0);
    for (unsigned i = 0; i < THREADS; i++) {
        sequences[i].id = UINT32_MAX - i;
        track_describe_thread(&writer, 100 + i, 7, (int)i + 1, "thread");
    }
    for (size_t i = 0; i < event_count; i++) {
        struct planned_event event = plan_event(&generator);
        write_event(&writer, &sequences[event.thread], &event);
    }
    packet_writer_complete(&writer.packets);
    EXPECT(!packet_writer_failed(&writer.packets));
    struct buffer file = writer.packets.output;
    writer.packets.output = (struct buffer){0};
    event_writer_free(&writer);
    for (unsigned i = 0; i < THREADS; i++)
        map_free(&sequences[i].labels);
    return file;
}

static void expect_event(struct event_reader *reader, struct trace_event found,
                         const struct planned_event *planned)
{
    EXPECT(found.type == planned->type && found.time_ns == planned->time_ns);
    EXPECT(found.track->pid == 7 && found.track->tid == (int)planned->thread + 1);
    EXPECT(strcmp(event_title(reader, found.sequence, found.fields).name, planned->name) == 0);
    unsigned count = 0;
    for (struct trace_arg arg; event_next_arg(reader, found.sequence, &found.fields, &arg);
         count++) {
        EXPECT(count < planned->arg_count);
        const struct trace_arg *wanted = &planned->args[count];
        EXPECT(strcmp(arg.key, wanted->key) == 0 && arg.type == wanted->type);
        EXPECT(arg.value == wanted->value && arg.length == wanted->length);
        EXPECT(memcmp(arg.text, wanted->text, arg.length) == 0);
    }
    EXPECT(count == planned->arg_count);
}

// Checks that the events read are the first ones written, and says how many there were.
static size_t read_trace(uint64_t seed, const uint8_t *file, size_t size, enum read_state *state)
{
    int fd = memfd_create("trace", 0);
    EXPECT(pwrite(fd, file, size, 0) == (ssize_t)size);
    struct generator generator = start_generator(seed);
    struct event_reader reader = {0};
    packet_reader_start(&reader.packets, fd);
    size_t count = 0;
    for (struct trace_event found; event_reader_next(&reader, &found); count++) {
        struct planned_event planned = plan_event(&generator);
        expect_event(&reader, found, &planned);
    }
    *state = reader.packets.state;
    event_reader_close(&reader);
    return count;
}

SCENARIO(what_is_written_is_read)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        printf("seed %lu\n", (unsigned long)seed);
        size_t count = seed * seed * 10;
        struct buffer file = write_trace(seed, count);
        enum read_state state;
        EXPECT(read_trace(seed, file.data, file.size, &state) == count && state == READ_COMPLETE);
        buffer_free(&file);
    }
}

SCENARIO(any_cut_gives_a_prefix_and_is_noticed)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        printf("seed %lu\n", (unsigned long)seed);
        struct buffer file = write_trace(seed, 1500);
        struct generator cuts = {.state = seed};
        enum read_state state;
        size_t previous = 0;
        for (size_t size = HEADER_UNSTORED_OFFSET + 8; size < file.size;
             size += 1 + draw(&cuts) % (file.size / 4)) {
            size_t count = read_trace(seed, file.data, size, &state);
            EXPECT(state == READ_CUT && count >= previous);
            previous = count;
        }
        EXPECT(read_trace(seed, file.data, file.size - 1, &state) == 1500 && state == READ_CUT);
        buffer_free(&file);
    }
}

SCENARIO(a_flipped_bit_in_a_chunk_never_gives_a_wrong_event)
{
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        if (seed % 3 == COMPRESSION_NONE)
            continue;
        printf("seed %lu\n", (unsigned long)seed);
        struct buffer file = write_trace(seed, 300);
        struct generator flips = {.state = seed};
        const size_t past_header = 200;
        for (int i = 0; i < 20; i++) {
            uint8_t *byte = &file.data[past_header + draw(&flips) % (file.size - past_header)];
            uint8_t bit = (uint8_t)(1 << draw(&flips) % 8);
            enum read_state state;
            *byte ^= bit;
            size_t count = read_trace(seed, file.data, file.size, &state);
            EXPECT(state != READ_COMPLETE || count == 300);
            *byte ^= bit;
        }
        buffer_free(&file);
    }
}
