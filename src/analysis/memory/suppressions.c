#include "analysis/memory/suppressions.h"

#include "support/diagnostic.h"
#include "support/heap.h"

#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#define FILE_MAX (16 * MIB)
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum target {
    TARGET_FUNCTION = 1,
    TARGET_FILE = 2,
    TARGET_LIBRARY = 4,
    TARGET_KIND = 8,
    TARGET_ANY_PART = 7
};

static const struct {
    const char *name;
    unsigned targets;
} prefixes[] = {{"function", TARGET_FUNCTION},
                {"file", TARGET_FILE},
                {"library", TARGET_LIBRARY},
                {"kind", TARGET_KIND},
                {"leak", TARGET_ANY_PART}};

// Only * is special, because C++ names and paths are full of brackets and backslashes.
static bool matches(const char *pattern, const char *text)
{
    const char *after_star = NULL, *retry = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            retry = text;
        } else if (*pattern == *text) {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return !pattern[strspn(pattern, "*")];
}

// A path may be given from any of its slashes on.
static bool matches_path(const char *pattern, const char *path)
{
    for (const char *at = path; at && *at; at = strchr(at, '/'), at += at != NULL)
        if (matches(pattern, at))
            return true;
    return false;
}

// With or without its parameters, or its version.
static bool matches_up_to(const char *pattern, const char *text, const char *ending)
{
    const char *end = strstr(text, ending);
    char *start =
        end ? must_format("%.*s", (int)(end - text + (*ending == '.' ? 3 : 0)), text) : NULL;
    bool is_match = start && matches_path(pattern, start);
    free(start);
    return is_match;
}

static bool matches_frame(const struct suppression *rule, const struct source_frame *frame)
{
    const char *pattern = rule->pattern;
    char *place = must_format("%s:%llu", frame->file, (unsigned long long)frame->line);
    bool is_in_file =
        frame->file[0] && (matches_path(pattern, frame->file) || matches_path(pattern, place));
    free(place);
    return (rule->targets & TARGET_FILE && is_in_file) ||
           (rule->targets & TARGET_FUNCTION &&
            (matches(pattern, frame->function) || matches_up_to(pattern, frame->function, "("))) ||
           (rule->targets & TARGET_LIBRARY && (matches_path(pattern, frame->module) ||
                                               matches_up_to(pattern, frame->module, ".so.")));
}

static void apply_to(struct suppressions *suppressions, struct leak *leak)
{
    BUFFER_FOR_EACH(struct suppression, rule, &suppressions->rules) {
        bool is_match =
            (rule->targets == TARGET_KIND && matches(rule->pattern, kind_name(leak->kind))) ||
            (rule->targets == TARGET_LIBRARY && matches(rule->pattern, leak->owner.name));
        for (size_t i = 0; i < leak->stack->count && !is_match; i++)
            is_match = matches_frame(rule, leak->stack->frames[i]);
        rule->matches += is_match;
        if (is_match && !leak->suppressed_by)
            leak->suppressed_by = rule->line;
    }
}

void suppressions_apply(struct suppressions *suppressions, struct leaks *leaks)
{
    BUFFER_FOR_EACH(struct leak, leak, &leaks->rows)
        apply_to(suppressions, leak);
    BUFFER_FOR_EACH(struct rising, rising, &leaks->risings)
        apply_to(suppressions, &rising->leak);
    BUFFER_FOR_EACH(struct incident, incident, &leaks->incidents)
        apply_to(suppressions, &incident->leak);
}

static char *trimmed(char *text)
{
    for (char *space; (space = strstr(text, NO_BREAK_SPACE));)
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    text += strspn(text, " \t\f");
    size_t length = strlen(text);
    while (length > 0 && strchr(" \t\f\x1a", text[length - 1]))
        length--;
    text[length] = '\0';
    return text;
}

static bool is_any_kind(const char *pattern)
{
    for (size_t kind = 0; kind < KIND_COUNT; kind++)
        if (matches(pattern, kind_name(kind)))
            return true;
    return false;
}

// Returns what is wrong with the line, or NULL.
static const char *take_line(struct suppressions *suppressions, char *line)
{
    // Files that were joined have a mark at the start of each part.
    line += strncmp(line, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    for (char *mark = strchr(line, '#'); mark; mark = strchr(mark + 1, '#'))
        if (mark == line || mark[-1] == ' ' || mark[-1] == '\t')
            *mark = '\0';
    line = trimmed(line);
    if (!*line)
        return NULL;
    char *colon = strchr(line, ':');
    if (colon)
        *colon = '\0';
    for (size_t i = 0; colon && i < COUNT_OF(prefixes); i++) {
        if (strcasecmp(trimmed(line), prefixes[i].name) != 0)
            continue;
        const char *pattern = trimmed(colon + 1);
        if (!*pattern)
            return "give a pattern after the colon";
        if (prefixes[i].targets == TARGET_KIND && !is_any_kind(pattern))
            return "give a kind as `cutrace leaks --json` names it, such as pinned or stream";
        const char *star = prefixes[i].targets == TARGET_ANY_PART ? "*" : "";
        *(struct suppression *)must_push(&suppressions->rules, sizeof(struct suppression)) =
            (struct suppression){must_format("%s:%s", prefixes[i].name, pattern),
                                 must_format("%s%s%s", star, pattern, star),
                                 .targets = prefixes[i].targets};
        return NULL;
    }
    return "start it with function:, file:, library:, kind: or leak:, or with # for a comment";
}

// Windows tools often save text as UTF-16.
static void convert_from_utf16(struct buffer *text)
{
    if (text->size < 2 ||
        (memcmp(text->data, "\xff\xfe", 2) != 0 && memcmp(text->data, "\xfe\xff", 2) != 0))
        return;
    struct buffer converted = {0};
    char *in = (char *)text->data, *out = must_have(buffer_reserve(&converted, 2 * text->size));
    size_t in_left = text->size, out_left = 2 * text->size;
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter != -1) {
        iconv(converter, &in, &in_left, &out, &out_left);
        iconv_close(converter);
    }
    converted.size = 2 * text->size - out_left;
    buffer_free(in_left ? &converted : text);
    if (!in_left)
        *text = converted;
}

static bool read_file(const char *path, struct buffer *text)
{
    FILE *file = fopen(path, "re");
    for (size_t size = 1; file && size && text->size <= FILE_MAX; text->size += size)
        size = fread(must_have(buffer_reserve(text, 64 * KIB)), 1, 64 * KIB, file);
    bool is_read = file && !ferror(file);
    if (!is_read)
        diagnostic("%s cannot be read: %s", path, strerror(errno));
    if (file)
        fclose(file);
    convert_from_utf16(text);
    if (is_read && (text->size > FILE_MAX || memchr(text->data, 0, text->size))) {
        diagnostic("%s is not a text file of suppressions: save it as UTF-8", path);
        return false;
    }
    return is_read;
}

bool suppressions_load(struct suppressions *suppressions, const char *path)
{
    struct buffer text = {0};
    bool is_read = read_file(path, &text), is_good = is_read;
    must_push(&text, 1);
    size_t number = 1;
    for (const char *at = (const char *)text.data; is_read && *at; number++) {
        int length = (int)strcspn(at, "\r\n");
        char *line = must_format("%.*s", length, at);
        const char *problem = take_line(suppressions, line);
        if (problem)
            diagnostic("%s, line %zu: \"%.*s\" is not a suppression: %s", path, number,
                       length < 80 ? length : 80, at, problem);
        is_good &= !problem;
        free(line);
        at += length;
        at += strncmp(at, "\r\n", 2) == 0 ? 2 : *at != '\0';
    }
    buffer_free(&text);
    return is_good;
}

void suppressions_free(struct suppressions *suppressions)
{
    BUFFER_FOR_EACH(struct suppression, rule, &suppressions->rules) {
        free(rule->line);
        free(rule->pattern);
    }
    buffer_free(&suppressions->rules);
}
