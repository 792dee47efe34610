#include "preload/sources/capture/capture.h"

#include "preload/driver/driver.h"
#include "preload/sources/source.h"

#include <errno.h>

enum {
    NOT_CAPTURING = 0
};

HOT_DATA _Atomic uint64_t captures_open;

static void after_begin(struct observed_call *observed)
{
    if (observed->call.succeeded)
        atomic_fetch_add(&captures_open, 1);
}

// After a failure the capture may still be open. And an end with no begin shows that captures begin
// in a way that cutrace does not see, so from then on one may always be open.
static void after_end(struct observed_call *observed)
{
    if (observed->call.succeeded && atomic_fetch_sub(&captures_open, 1) == 0)
        atomic_store(&captures_open, INT64_MAX);
}

uint64_t stream_spelled_out(uint64_t stream, const struct api_function *function)
{
    return stream ?: (function->per_thread_stream ? HANDLE_PER_THREAD : HANDLE_LEGACY);
}

uint64_t call_stream(const struct finished_call *call)
{
    return stream_spelled_out(place_read(call, call->function->stream, 0), call->function);
}

bool stream_is_free_of_capture(uint64_t stream)
{
    int status = NOT_CAPTURING;
    return DRIVER(cuStreamIsCapturing, stream, &status) == CUDA_SUCCESS && status == NOT_CAPTURING;
}

bool capture_ask_driver(const struct finished_call *call)
{
    uint64_t stream = call_stream(call);
    // The legacy stream cannot be captured, and asking about it fails while another one is.
    if (stream == HANDLE_LEGACY)
        return false;
    int saved_errno = errno;
    int status = NOT_CAPTURING;
    DRIVER(cuStreamIsCapturing, stream, &status);
    errno = saved_errno;
    return status != NOT_CAPTURING;
}

static const struct observer *observer_for(const struct api_function *function)
{
    switch (function->base) {
    case API_cuStreamBeginCapture:
    case API_cuStreamBeginCaptureToGraph:
        return OBSERVER(.after = after_begin);
    case API_cuStreamEndCapture:
        return OBSERVER(.after = after_end);
    default:
        return NULL;
    }
}

const struct source capture_source = {.observer_for = observer_for};
