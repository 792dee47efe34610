// The user's source files that stacks name. Start with all zeros.
#pragma once

#include "output/json.h"
#include "support/set.h"

struct sources {
    struct buffer folders; // Further places to look in: an array of names.
    struct buffer paths;
    struct set texts;
    struct map known;
};

void sources_add(struct sources *sources, const char *path);
// Its text, or null. It returns the path of the file that was read, or NULL. Free that.
char *sources_print(struct json *json, const struct sources *sources, size_t position);
void sources_free(struct sources *sources);

static inline size_t sources_count(const struct sources *sources)
{
    return BUFFER_COUNT(&sources->paths, const char *);
}
