// A thread that `threading` started has Thread._bootstrap as its outermost frame, and its name is
// the attribute _name of that frame's `self`.
#include "preload/sources/host/python_threads.h"

#include <string.h>

enum {
    MOST_ATTRIBUTES = 64,
    TYPE_DICT_OFFSET = 288,
    DICT_KEYS = 32,
    DICT_VALUES = 40,
    // From 3.11 on, these lie before an instance, or in 3.13 just after its header.
    MANAGED_DICT = -24,
    MANAGED_VALUES = -32,
    INLINE_VALUES = 16
};

// The head of a dictionary's keys, which an index and then the entries follow.
union keys_head {
    struct {
        uint64_t references, size, lookup, usable, count;
    } old; // Before 3.11.
    struct {
        uint64_t references;
        uint8_t log_size, log_index_bytes, kind;
        uint64_t usable, count;
    } now;
};

struct attributes {
    uint64_t keys;
    uint64_t values; // Zero if they are in the entries.
};

static struct attributes attributes_of(const struct python_reader *reader, uint64_t object)
{
    const struct python_layout *layout = reader->interpreter->layout;
    const struct copier *copier = &reader->copier;
    uint64_t type = copier_word(copier, object + PYTHON_OBJECT_TYPE);
    uint64_t dict = copier_word(
        copier, object + (layout->type_keys ? (uint64_t)MANAGED_DICT
                                            : copier_word(copier, type + TYPE_DICT_OFFSET)));
    if (dict && dict % 2 == 0)
        return (struct attributes){copier_word(copier, dict + DICT_KEYS),
                                   copier_word(copier, dict + DICT_VALUES)};
    uint64_t values = layout->minor == 11   ? copier_word(copier, object + MANAGED_VALUES)
                      : layout->minor == 12 ? dict + 1
                                            : object + INLINE_VALUES;
    return (struct attributes){
        layout->type_keys ? copier_word(copier, type + layout->type_keys) : 0, values};
}

static bool is_text(const struct python_reader *reader, uint64_t string, const char *wanted)
{
    char text[16];
    size_t size = strlen(wanted) + 1;
    return copier_read(&reader->copier, string + reader->interpreter->layout->ascii_text, text,
                       size) &&
           memcmp(text, wanted, size) == 0;
}

static uint64_t attribute_of(const struct python_reader *reader, uint64_t object, const char *name)
{
    const struct python_layout *layout = reader->interpreter->layout;
    struct attributes attributes = attributes_of(reader, object);
    union keys_head head;
    if (!copier_read(&reader->copier, attributes.keys, &head, sizeof head))
        return 0;
    // An entry is a key and a value, after a hash unless all keys are known to be strings.
    bool is_old = !layout->type_keys, has_hashes = is_old || !head.now.kind;
    uint64_t entry = attributes.keys + has_hashes * sizeof(uint64_t) +
                     (is_old ? sizeof head.old + head.old.size
                             : sizeof head.now + (UINT64_C(1) << head.now.log_index_bytes % 64));
    for (uint64_t i = 0; i < min_u64(is_old ? head.old.count : head.now.count, MOST_ATTRIBUTES);
         i++, entry += (2 + has_hashes) * sizeof(uint64_t))
        if (is_text(reader, copier_word(&reader->copier, entry), name))
            return copier_word(&reader->copier,
                               attributes.values
                                   ? attributes.values + layout->values_start + i * sizeof(uint64_t)
                                   : entry + sizeof(uint64_t));
    return 0;
}

name_id python_thread_name(struct python_reader *reader, uint64_t root)
{
    const struct python_layout *layout = reader->interpreter->layout;
    const uint64_t untagged = ~(uint64_t)PYTHON_REFERENCE_TAGS;
    struct copier *copier = &reader->copier;
    uint64_t code = copier_word(copier, root + layout->frame_code) & untagged;
    uint64_t function = copier_word(copier, code + layout->code_name);
    if (!is_text(reader, function, "_bootstrap"))
        return 0;
    uint64_t name =
        attribute_of(reader, copier_word(copier, root + layout->frame_locals) & untagged, "_name");
    copier->used = 0;
    bool is_string = copier_word(copier, name + PYTHON_OBJECT_TYPE) ==
                     copier_word(copier, function + PYTHON_OBJECT_TYPE);
    return is_string ? python_copy_text(reader->interpreter, copier, name) : 0;
}
