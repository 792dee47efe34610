// The failed calls that may have ended a process, and the notes that explain them. Start with all
// zeros.
#pragma once

#include "analysis/hang/unfinished.h"

enum {
    // A program that has caught an error may still save its state, or print some.
    MOST_LAUNCHES_AFTER = 100
};

enum failure_kind {
    FAILED_ON_DEVICE,
    FAILED_BEFORE_INIT,
    FAILED_WITHOUT_IMAGE,
    FAILED_BY_DRIVER,
    FAILED_IN_CAPTURE,
    FAILURE_KINDS
};

// The first of those that came after the process last got on with its work.
struct failure {
    const char *call, *result; // NULL if there is none. They last as long as the catalog.
    uint32_t stack;
    unsigned device;
    uint64_t time_ns, launches;
};

struct failures {
    struct failure each[FAILURE_KINDS];
    struct buffer queued; // Of struct queued_operation: what was unfinished at the device's fault.
    struct noted_place {
        uint64_t stack, pid;
    } init, loader;
};

void failures_take_note(struct failures *failures, const struct item *note);
void failures_take_call(struct failures *failures, struct unfinished *unfinished,
                        const struct model *model, const struct activity *call);
// NULL unless there was one, and the process did next to no work after it.
const struct failure *failures_fatal(const struct failures *failures, const struct model *model,
                                     enum failure_kind kind);
void failures_free(struct failures *failures);
