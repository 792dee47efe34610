// The built page, and the single file that holds it with its data.
#include "output/json.h"
#include "server/view.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <stdlib.h>

#define DATA_MARK "<!--data-->"
#define MOST_BYTES 4800000
// Each level halves the windows of the one before.
enum {
    LEVELS = 6
};

#ifdef PAGE_FILE
#define PAGE_BYTES ".incbin \"" PAGE_FILE "\"\n"
#else
#define PAGE_BYTES
#endif
__asm__(".pushsection .rodata\npage_start:\n" PAGE_BYTES "page_end:\n.byte 0\n.popsection");
extern const uint8_t page_start[] __attribute__((visibility("hidden"))),
    page_end[] __attribute__((visibility("hidden")));

struct bytes view_page(void)
{
    return (struct bytes){page_start, (size_t)((uintptr_t)page_end - (uintptr_t)page_start)};
}

// In JSON a < can only be inside a string, and escaped there it can end no element.
static ssize_t write_escaped(void *buffer, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_append(buffer, bytes[i] == '<' ? "\\u003c" : &bytes[i],
                      bytes[i] == '<' ? strlen("\\u003c") : 1);
    return (ssize_t)size;
}

// It takes the piece back if the file would be too large with it.
static bool keep_if_it_fits(FILE *file, struct buffer *data, size_t size_before)
{
    fflush(file);
    bool fits = view_page().size + data->size < MOST_BYTES;
    data->size = fits ? data->size : size_before;
    return fits;
}

static bool add_level(struct json *json, struct buffer *data, const struct view *view,
                      size_t position, unsigned level)
{
    const struct viewed_process *process = view_process(view, position);
    size_t size_before = data->size;
    json_object(json, NULL);
    json_number(json, "process", position);
    json_raw(json, "names", level ? NULL : process->names);
    json_array(json, "windows");
    for (uint64_t i = 0, count = UINT64_C(1) << level; i < count; i++)
        view_print_window(json_delegate(json, NULL), process, process->duration_ns / count * i,
                          i + 1 < count ? process->duration_ns / count * (i + 1) : UINT64_MAX);
    json_end(json);
    json_end(json);
    return keep_if_it_fits(json->file, data, size_before);
}

// The reader of the page gets them all, so the terminal says which they are.
static void add_sources(struct json *json, struct buffer *data, const struct sources *sources)
{
    for (size_t i = 0; i < sources_count(sources); i++) {
        size_t size_before = data->size;
        json_object(json, NULL);
        json_number(json, "file", i);
        json_array(json, "text");
        char *path = sources_print(json, sources, i);
        json_end(json);
        json_end(json);
        bool fits = keep_if_it_fits(json->file, data, size_before);
        if (path)
            diagnostic(fits ? "the page holds %s" : "%s does not fit in the page", path);
        free(path);
    }
}

// The file has no server to ask, so it carries the answers for as many windows as fit.
void view_write_html(FILE *out, const struct view *view, bool with_source)
{
    struct buffer data = {0};
    FILE *file =
        must_have(fopencookie(&data, "w", (cookie_io_functions_t){.write = write_escaped}));
    struct json *json = &(struct json){.file = file, .is_compact = true};
    json_rows(json, NULL);
    view_print_run(json_delegate(json, NULL), view);
    fflush(file);
    if (with_source)
        add_sources(json, &data, &view->sources);
    // The run that is compared with needs no windows.
    size_t own = view_process_count(view), all = own + view_process_count(view->base);
    bool fits = true;
    for (unsigned level = 0; level < LEVELS; level++)
        for (size_t i = 0; i < (level ? own : all) && fits; i++)
            if (!(fits = add_level(json, &data, view, i, level)) && !level)
                diagnostic("only the first %zu processes fit in the page with their details", i);
    json_end(json);
    fclose(file);
    const char *page = (const char *)view_page().data, *mark = strstr(page, DATA_MARK);
    fprintf(out, "%.*s<script id=\"data\" type=\"application/json\">", (int)(mark - page), page);
    fwrite(must_have(data.failed ? NULL : data.data), 1, data.size, out);
    fprintf(out, "</script>%s", mark + strlen(DATA_MARK));
    buffer_free(&data);
}
