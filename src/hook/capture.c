#include "hook/capture.h"

#include "hook/driver.h"

#include <errno.h>

enum {
    STREAM_DEFAULT,
    STREAM_LEGACY,
    STREAM_PER_THREAD
};
enum {
    NOT_CAPTURING = 0
};

_Atomic bool capture_was_ever_begun;

void capture_notice_begin(void)
{
    atomic_store(&capture_was_ever_begun, true);
}

bool capture_ask_driver(const struct finished_call *call)
{
    uint64_t stream = place_read(call, call->function->stream, STREAM_LEGACY);
    if (stream == STREAM_DEFAULT)
        stream = call->function->per_thread_stream ? STREAM_PER_THREAD : STREAM_LEGACY;
    // The legacy stream cannot be captured, and asking about it fails while another one is.
    int (*is_capturing)(uint64_t, int *) = driver_function(API_cuStreamIsCapturing);
    if (stream == STREAM_LEGACY || !is_capturing)
        return false;
    int saved_errno = errno;
    int status = NOT_CAPTURING;
    is_capturing(stream, &status);
    errno = saved_errno;
    return status != NOT_CAPTURING;
}
