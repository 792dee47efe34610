// The thread that reads events. It is apart from the writer, which has no descriptors for the
// driver to use, and which must go on flushing while the driver hangs.
#pragma once

#include "base/common.h"

// These are for the program's threads, without the lock.
// False if there can be no thread, or the process is exiting.
bool poller_start(void);
// Starts it again if it stopped along with the last thread that had called CUDA.
void poller_resume(void);
bool poller_is_running(void);
// Waits, but not for long, until everything that the device has finished is recorded.
void poller_catch_up(void);
// Has it catch up and end.
void poller_stop(void);
// In a forked child.
void poller_forget(void);
