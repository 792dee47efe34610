#include "output/terminal.h"

#include "base/os/clock.h"
#include "output/text.h"
#include "support/heap.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    PAGE_WIDTH = 120,
    PROSE_WIDTH = 100,
    LEAST_WIDTH = 40
};
#define PROGRESS_PERIOD_NS (250 * NS_PER_MS)

size_t terminal_width(FILE *out)
{
    struct winsize screen = {0};
    ioctl(fileno(out), TIOCGWINSZ, &screen);
    size_t width = screen.ws_col ?: strtoul(getenv("COLUMNS") ?: "", NULL, 10) ?: PAGE_WIDTH;
    return max_u64(min_u64(width, UINT16_MAX), LEAST_WIDTH);
}

static bool takes_escapes(int fd)
{
    return isatty(fd) && strcmp(getenv("TERM") ?: "", "dumb") != 0;
}

// A word that is longer than a line is broken, between two characters.
static void print_lines(FILE *out, const char *text, size_t used, size_t indent, size_t width)
{
    for (size_t room = width - min_u64(used, width / 2); strlen(text) > room;
         room = width - min_u64(indent, width / 2)) {
        const char *end = memrchr(text, ' ', room + 1);
        if (!end || end < text + strspn(text, " "))
            for (end = text + room; (*end & 0xc0) == 0x80 && end > text + 1;)
                end--;
        fprintf(out, "%.*s\n%*s", (int)(end - text), text, (int)min_u64(indent, width / 2), "");
        text = end + strspn(end, " ");
    }
    fprintf(out, "%s\n", text);
}

void print_heading(FILE *out, const char *text)
{
    bool is_bold = takes_escapes(fileno(out)) && !*(getenv("NO_COLOR") ?: "");
    fputs(is_bold ? "\033[1m" : "", out);
    print_wrapped(out, "", "%s", text);
    fputs(is_bold ? "\033[0m" : "", out);
}

void print_wrapped(FILE *out, const char *lead, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    struct buffer plain = {0};
    if (length >= 0)
        append_text(&plain, text, (size_t)length, QUOTE_NONE);
    buffer_append(&plain, "", 1);
    if (length < 0 || plain.failed)
        out_of_memory();
    fputs(lead, out);
    print_lines(out, (const char *)plain.data, strlen(lead), strlen(lead),
                min_u64(terminal_width(out), PROSE_WIDTH));
    buffer_free(&plain);
    free(text);
}

static ssize_t write_fitted(void *out, const char *bytes, size_t size)
{
    static struct buffer line;
    for (size_t i = 0; i < size; i++) {
        buffer_append(&line, bytes[i] == '\n' ? "" : &bytes[i], 1);
        if (line.failed)
            return -1;
        if (bytes[i] == '\n') {
            const char *text = (const char *)line.data;
            print_lines(out, text, 0, strspn(text, " ") + 4, terminal_width(out));
            line.size = 0;
        }
    }
    return (ssize_t)size;
}

FILE *terminal_fit(FILE *out)
{
    return (isatty(fileno(out))
                ? fopencookie(out, "w", (cookie_io_functions_t){.write = write_fitted})
                : NULL)
               ?: out;
}

void terminal_unfit(FILE *fitted, FILE *out)
{
    if (fitted != out)
        fclose(fitted);
}

static struct progress {
    _Atomic uint64_t done, due_ns;
    _Atomic bool is_shown;
    uint64_t total;
} * progress;

void progress_start(uint64_t total_bytes)
{
    if (progress || !total_bytes || !takes_escapes(STDERR_FILENO))
        return;
    void *shared =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return;
    progress = shared;
    progress->total = total_bytes;
    atomic_store(&progress->due_ns, clock_now_ns() + 2 * PROGRESS_PERIOD_NS);
}

void progress_add(uint64_t bytes)
{
    if (!progress)
        return;
    uint64_t done = min_u64(atomic_fetch_add(&progress->done, bytes) + bytes, progress->total);
    if (clock_now_ns() < atomic_load(&progress->due_ns))
        return;
    atomic_store(&progress->due_ns, clock_now_ns() + PROGRESS_PERIOD_NS);
    atomic_store(&progress->is_shown, true);
    fprintf(stderr, "\rReading: %.0f%% of %s\033[K", 100 * (double)done / (double)progress->total,
            format_bytes(progress->total).text);
}

void progress_hide(void)
{
    if (progress && atomic_exchange(&progress->is_shown, false))
        fputs("\r\033[K", stderr);
}
