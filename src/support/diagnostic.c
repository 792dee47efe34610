#include "support/diagnostic.h"

#include <stdarg.h>
#include <stdio.h>

struct diagnostic_sink diagnostic_sink;

void diagnostic(const char *format, ...)
{
    char line[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (diagnostic_sink.kept)
        buffer_append(diagnostic_sink.kept, line, strlen(line) + 1);
    if (diagnostic_sink.line)
        diagnostic_sink.line(line);
}
