// The writer thread has no stderr. What it has to say waits here for one of the program's threads.
#pragma once

#include "base/common.h"

enum topic {
    ABOUT_RINGS,
    ABOUT_DISK,
    ABOUT_CAP,
    ABOUT_MANIFEST,
    ABOUT_STACKS,
    // Those above are said once. These are said each time that something is lost.
    ABOUT_LOST_FILE,
    ABOUT_LEFTOVERS,
    TOPICS
};

// Any thread may call this.
void trouble_report(enum topic topic, const char *format, ...) PRINTF_LIKE(2);
// What to do about an errno value that means a limit, or else `otherwise`.
const char *trouble_remedy(int error, const char *otherwise);
// For the program's threads.
void trouble_print(void);
// In a forked child.
void trouble_forget(void);
