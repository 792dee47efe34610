#include "preload/session/trouble.h"

#include "base/message.h"
#include "preload/session/session.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

static char texts[TOPICS][MESSAGE_MAX];
static _Atomic bool is_taken[TOPICS], is_waiting[TOPICS];

void trouble_report(enum topic topic, const char *format, ...)
{
    if (atomic_exchange(&is_taken[topic], true))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(texts[topic], MESSAGE_MAX, format, arguments);
    va_end(arguments);
    atomic_store(&is_waiting[topic], true);
    atomic_fetch_or(&session_wants_attention, ATTENTION_TO_TROUBLE);
}

const char *trouble_remedy(int error, const char *otherwise)
{
    switch (error) {
    case EFBIG:
        return "raise the limit that `ulimit -f` shows";
    case ENOMEM:
        return "raise the limit that `ulimit -v` shows";
    case EMFILE:
        return "raise the limit that `ulimit -n` shows";
    default:
        return otherwise;
    }
}

void trouble_print(void)
{
    for (size_t topic = 0; topic < TOPICS; topic++) {
        if (!atomic_exchange(&is_waiting[topic], false))
            continue;
        message_print("%s", texts[topic]);
        atomic_store(&is_taken[topic], topic < ABOUT_LOST_FILE);
    }
}

void trouble_forget(void)
{
    for (size_t topic = 0; topic < TOPICS; topic++)
        is_taken[topic] = is_waiting[topic] = false;
}
