#include "support/heap.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static _Thread_local jmp_buf *innermost_guard;

bool heap_guard(void (*task)(void *context), void *context)
{
    jmp_buf guard, *const outer = innermost_guard;
    if (setjmp(guard)) {
        innermost_guard = outer;
        return false;
    }
    innermost_guard = &guard;
    task(context);
    innermost_guard = outer;
    return true;
}

void out_of_memory(void)
{
    if (!innermost_guard)
        abort();
    longjmp(*innermost_guard, 1);
}

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return must_have(length < 0 ? NULL : text);
}
