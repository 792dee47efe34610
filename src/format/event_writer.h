// Writes tracks and events as Perfetto packets. Owned by one thread.
// event_reader.h is its counterpart.
#pragma once

#include "base/map.h"
#include "format/packet_writer.h"

// Past this, a sequence should start again, which bounds the writer's and the reader's memory.
enum {
    LABELS_PER_SEQUENCE = 1 << 15
};

// Events on one track, whose times never go back, with the labels that they have defined.
struct sequence {
    uint32_t id;
    uint32_t label_count;
    uint64_t time_ns;
    struct map labels;
};

struct event_writer {
    struct packet_writer packets;
    struct buffer new_labels;
    struct sequence *sequence; // Of the open event.
    size_t packet_start;
    size_t event_start;
};

void event_writer_free(struct event_writer *writer);

// `command` holds the arguments, each with its terminator.
void track_describe_process(struct event_writer *writer, uint64_t uuid, int pid, const char *name,
                            struct bytes command);
void track_describe_thread(struct event_writer *writer, uint64_t uuid, int pid, int tid,
                           const char *name);
void track_describe_child(struct event_writer *writer, uint64_t uuid, uint64_t parent,
                          const char *name, enum track_merging merging);

// A counter of bytes.
void track_describe_counter(struct event_writer *writer, uint64_t uuid, uint64_t parent,
                            const char *name);
// One clock of a snapshot.
void clock_put(struct buffer *out, uint32_t id, uint64_t time_ns);

// Starts a sequence, or starts it again and forgets its labels.
void sequence_start(struct event_writer *writer, struct sequence *sequence, uint64_t track,
                    uint64_t time_ns);

// The same for a sequence whose events name their own tracks, and may come in any order.
void sequence_start_unordered(struct event_writer *writer, struct sequence *sequence);

struct track_time {
    uint64_t track;
    uint64_t time_ns;
};

void counter_write(struct event_writer *writer, struct sequence *unordered, struct track_time at,
                   int64_t value);
// An arrow between the slices that hold two moments. The first must be the earlier.
void flow_write(struct event_writer *writer, struct sequence *unordered, uint64_t id,
                struct track_time from, struct track_time to);

// Everything below belongs between an opening and event_close().
void event_open_at(struct event_writer *writer, struct sequence *unordered, enum event_type type,
                   struct track_time at);
void event_open(struct event_writer *writer, struct sequence *sequence, enum event_type type,
                uint64_t time_ns);
void event_close(struct event_writer *writer);

// Labels are found by address, so the owner must never move or change. One owner may have a
// label of each kind for each variant below LABEL_VARIANTS. label_find returns 0 for none.
enum {
    LABEL_VARIANTS = 1 << 11
};
uint32_t label_define(struct event_writer *writer, enum label_kind kind, const void *owner,
                      unsigned variant, const char *text, size_t length);

static inline uint64_t label_key(enum label_kind kind, const void *owner, unsigned variant)
{
    return (uint64_t)(uintptr_t)owner << 16 | variant << 5 | kind;
}

static inline uint32_t label_find(const struct event_writer *writer, enum label_kind kind,
                                  const void *owner, unsigned variant)
{
    return (uint32_t)map_get(&writer->sequence->labels, label_key(kind, owner, variant));
}

static inline uint32_t label_for(struct event_writer *writer, enum label_kind kind,
                                 const char *lasting_text)
{
    return label_find(writer, kind, lasting_text, 0)
               ?: label_define(writer, kind, lasting_text, 0, lasting_text, strlen(lasting_text));
}

void event_set_name(struct event_writer *writer, uint32_t name, const char *lasting_category);
// For a name that may never come again.
void event_set_text_name(struct event_writer *writer, const char *text,
                         const char *lasting_category);
// `value` is a label for ARG_LABEL, and a double's bits for ARG_DOUBLE.
void event_add(struct event_writer *writer, uint32_t key, enum arg_type type, uint64_t value);
void event_add_text(struct event_writer *writer, uint32_t key, const char *text, size_t length);

static inline void event_add_number(struct event_writer *writer, const char *lasting_key,
                                    enum arg_type type, uint64_t value)
{
    event_add(writer, label_for(writer, LABEL_KEY, lasting_key), type, value);
}

static inline void event_add_word(struct event_writer *writer, const char *lasting_key,
                                  const char *lasting_text)
{
    event_add_number(writer, lasting_key, ARG_LABEL, label_for(writer, LABEL_VALUE, lasting_text));
}
