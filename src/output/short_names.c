#include "output/short_names.h"

#include "output/text.h"
#include "support/set.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>

#define ANONYMOUS "(anonymous namespace)::"
#define HASH_WIDTH (sizeof " #123456" - 1)
#define TILE_PREFIX "tilesize"

enum {
    MAX_WRAPPERS = 4,
    MAX_WORDS = 64,
    LONGEST_WORD = 31
};

static size_t length_without_parameters(const char *name)
{
    size_t length = strlen(name);
    if (!length || name[length - 1] != ')')
        return length;
    for (size_t at = length, depth = 0; at-- > 1;) {
        depth += name[at] == ')';
        if (name[at] == '(' && --depth == 0)
            return at;
    }
    return length;
}

// What tells PyTorch's kernels apart is a functor deep inside, so the qualifiers go first.
static char *without_qualifiers(const char *name)
{
    name += strncmp(name, "void ", strlen("void ")) == 0 ? strlen("void ") : 0;
    const char *end = name + length_without_parameters(name);
    char *text = must_have(calloc((size_t)(end - name) + 1, 1)), *out = text, *word = text;
    while (name < end) {
        if (strncmp(name, ANONYMOUS, strlen(ANONYMOUS)) == 0) {
            name += strlen(ANONYMOUS);
        } else if (name[0] == ':' && name[1] == ':' && word < out) {
            out = word;
            name += 2;
        } else {
            char next = *out++ = *name++;
            word = isalnum((unsigned char)next) || next == '_' ? word : out;
        }
    }
    *out = '\0';
    return text;
}

static bool word_matches(const char *pattern, const char *word, size_t length)
{
    char copy[LONGEST_WORD + 1] = "";
    memcpy(copy, word, min_u64(length, LONGEST_WORD));
    return length <= LONGEST_WORD && fnmatch(pattern, copy, FNM_EXTMATCH) == 0;
}

static bool drop_prefix(char *name, const char *prefix)
{
    size_t length = strlen(prefix);
    if (strncmp(name, prefix, length) != 0 || !name[length])
        return false;
    memmove(name, name + length, strlen(name + length) + 1);
    return true;
}

// CUTLASS launches every kernel through a template whose one argument is the kernel.
static bool unwrap(char *name)
{
    size_t open = strcspn(name, "<"), end = open + 1;
    if (!name[open] || !word_matches("@(Kernel*([0-9])|device_kernel|enable_sm*)", name, open))
        return drop_prefix(name, "kernel_cutlass_kernel_") || drop_prefix(name, "kernel_cutlass_");
    for (size_t depth = 1; name[end]; end++) {
        depth += (size_t)(name[end] == '<') - (name[end] == '>');
        if (!depth || (depth == 1 && name[end] == ','))
            break;
    }
    // An argument such as 256 or true names nothing.
    if (strcmp(name + end, ">") != 0 ||
        word_matches("@(|[-(0-9]*|true|false)", name + open + 1, end - open - 1))
        return false;
    name[end - (name[end - 1] == ' ')] = '\0';
    memmove(name, name + open + 1, strlen(name + open + 1) + 1);
    return true;
}

struct word {
    const char *text;
    size_t length;
    size_t worth;
    bool is_dropped;
};

// What tells one GEMM or convolution from another, least telling first: the type, the operation,
// the alignment, the layout and the tile. The first word of each kind counts.
static const char *const telling_words[] = {
    "@(f16|bf16|f32|tf32|f64|e4m3|e5m2|[isu]8)*", "*@(gemm|gemv|conv|fprop|dgrad|wgrad)*", "align*",
    "@([nt][nt]?([nt])|[NT][NT][NT]|nhwc*|nchw*)", "?(tilesize)[0-9]+([0-9])+(x+([0-9]))"};

// Zero unless it is a plain identifier that names a tile.
static size_t split_tiled_name(const char *name, struct word words[MAX_WORDS])
{
    size_t count = 0;
    for (const char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && *at != '_')
            return 0;
    for (const char *at = name; *at; at += *at == '_') {
        if (count == MAX_WORDS)
            return 0;
        words[count] = (struct word){at, .length = strcspn(at, "_")};
        at += words[count++].length;
    }
    bool has_tile = false;
    for (size_t kind = 0; kind < COUNT_OF(telling_words); kind++) {
        struct word *word = words;
        while (word < words + count && !word_matches(telling_words[kind], word->text, word->length))
            word++;
        if (word < words + count) {
            word->worth = kind + 1;
            has_tile = word->worth == COUNT_OF(telling_words);
        }
    }
    return has_tile ? count : 0;
}

// A star stands for what is left out. An ellipsis in each gap would cost a word.
static void join_words(struct buffer *out, const struct word *words, size_t count)
{
    out->size = 0;
    for (size_t i = 0; i < count; i++) {
        bool follows_gap = i && words[i - 1].is_dropped;
        if (words[i].is_dropped) {
            append_word(out, follows_gap ? "" : "*");
            continue;
        }
        size_t skipped = word_matches(TILE_PREFIX "?*", words[i].text, words[i].length)
                             ? strlen(TILE_PREFIX)
                             : 0;
        if (!follows_gap && (i || skipped))
            append_word(out, skipped ? "*" : "_");
        buffer_append(out, words[i].text + skipped, words[i].length - skipped);
    }
}

// Such a name has its tile, layout and alignment late, where clipping would lose them.
static void drop_words(char *name, size_t width)
{
    struct word words[MAX_WORDS];
    size_t count = split_tiled_name(name, words);
    struct buffer joined = {0};
    bool fits = false;
    for (size_t worth = 0; worth < COUNT_OF(telling_words); worth++) {
        for (size_t i = count; i-- > 0 && !fits;) {
            if (words[i].worth == worth) {
                words[i].is_dropped = true;
                join_words(&joined, words, count);
                fits = joined.size <= width;
            }
        }
    }
    if (joined.failed)
        out_of_memory();
    if (fits && joined.size) {
        memcpy(name, joined.data, joined.size);
        name[joined.size] = '\0';
    }
    buffer_free(&joined);
}

static char *shorten(const char *name, size_t width)
{
    char *text = without_qualifiers(name);
    for (size_t i = 0; i < MAX_WRAPPERS && strlen(text) > width; i++)
        if (!unwrap(text))
            break;
    if (strlen(text) > width)
        drop_words(text, width);
    return text;
}

void append_short_name(struct buffer *out, const char *name, size_t width, bool is_ambiguous)
{
    width -= is_ambiguous ? HASH_WIDTH : 0;
    char *shorter = strlen(name) > width ? shorten(name, width) : NULL;
    // Escapes take room too.
    struct buffer plain = {0};
    append_text(&plain, shorter ?: name, strlen(shorter ?: name), QUOTE_NONE);
    buffer_append(&plain, "", 1);
    append_clipped(out, must_have(plain.data), width);
    if (is_ambiguous)
        buffer_printf(out, " #%06x", (unsigned)(hash_text(name, strlen(name)) >> 40));
    buffer_free(&plain);
    free(shorter);
}

char *short_name(const char *name, size_t width)
{
    struct buffer text = {0};
    append_short_name(&text, name, width, false);
    buffer_append(&text, "", 1);
    char *copy = must_have(strdup(must_have(text.data)));
    buffer_free(&text);
    return copy;
}

void append_markdown_name(struct buffer *out, const char *name, size_t width, bool is_ambiguous)
{
    struct buffer plain = {0};
    append_short_name(&plain, name[0] ? name : " ", width, is_ambiguous);
    append_word(out, "`");
    BUFFER_FOR_EACH(const char, at, &plain) {
        append_word(out, *at == '|' ? "\\" : "");
        buffer_append(out, *at == '`' ? "'" : at, 1);
    }
    append_word(out, "`");
    buffer_free(&plain);
}
