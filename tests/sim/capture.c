// Stream capture, and what it forbids. A capture stays on one stream.
#include "sim.h"

_Atomic int sim_active_captures;
static __thread int thread_mode = CAPTURE_GLOBAL;

static int ruin_captures(bool (*forbids)(const struct stream *, const void *), const void *context,
                         int status)
{
    int result = SUCCESS;
    for (struct object *at = sim_active_captures ? sim_objects : NULL; at; at = at->next) {
        struct stream *stream = (struct stream *)at;
        if (at->kind == STREAM && stream->capture && forbids(stream, context)) {
            stream->is_capture_ruined = true;
            result = status;
        }
    }
    return result;
}

static bool forbids_unsafe_calls(const struct stream *stream, const void *unused)
{
    (void)unused;
    if (pthread_equal(stream->capturer, pthread_self()))
        return thread_mode != CAPTURE_RELAXED && stream->capture_mode != CAPTURE_RELAXED;
    return thread_mode == CAPTURE_GLOBAL && stream->capture_mode == CAPTURE_GLOBAL;
}

int sim_check_unsafe_call(void)
{
    return ruin_captures(forbids_unsafe_calls, NULL, CAPTURE_UNSUPPORTED);
}

static bool blocks_legacy_stream(const struct stream *stream, const void *context)
{
    return stream->object.context == context && !(stream->flags & STREAM_NON_BLOCKING);
}

int sim_check_legacy_stream_use(const struct stream *stream)
{
    const struct context *context = stream->object.context;
    if (stream != context->legacy_stream)
        return SUCCESS;
    return ruin_captures(blocks_legacy_stream, context, CAPTURE_IMPLICIT);
}

int cuThreadExchangeStreamCaptureMode(int *mode)
{
    ENTER(cuThreadExchangeStreamCaptureMode, NEEDS_INIT);
    int previous = thread_mode;
    thread_mode = *mode;
    *mode = previous;
    return SUCCESS;
}

int cuStreamBeginCapture_v2(CUstream handle, int mode)
{
    ENTER(cuStreamBeginCapture_v2, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    REQUIRE(stream != sim_current_context()->legacy_stream, CAPTURE_UNSUPPORTED);
    LOCKED();
    REQUIRE(!stream->capture, ILLEGAL_STATE);
    stream->capture = sim_create(GRAPH, sizeof(struct graph), NULL);
    stream->capture_mode = mode;
    stream->capturer = pthread_self();
    sim_active_captures++;
    return SUCCESS;
}

int cuStreamEndCapture(CUstream handle, CUgraph *graph)
{
    ENTER(cuStreamEndCapture, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    LOCKED();
    REQUIRE(stream->capture, ILLEGAL_STATE);
    *graph = stream->is_capture_ruined ? NULL : stream->capture;
    stream->capture = NULL;
    stream->is_capture_ruined = false;
    sim_active_captures--;
    return *graph ? SUCCESS : CAPTURE_INVALIDATED;
}

int cuStreamIsCapturing(CUstream handle, int *status)
{
    ENTER(cuStreamIsCapturing, NEEDS_CONTEXT);
    struct stream *stream = sim_stream(handle, false);
    REQUIRE(stream, INVALID_HANDLE);
    LOCKED();
    for (struct object *at = sim_active_captures ? sim_objects : NULL; at; at = at->next)
        if (stream == stream->object.context->legacy_stream && at->kind == STREAM &&
            ((struct stream *)at)->capture &&
            blocks_legacy_stream((struct stream *)at, stream->object.context))
            return CAPTURE_IMPLICIT;
    *status = (stream->capture != NULL) + stream->is_capture_ruined;
    return SUCCESS;
}

int cuStreamGetCaptureInfo_v3(CUstream handle, int *status, uint64_t *id, CUgraph *graph,
                              const CUgraphNode **tails, const struct edge_data **edges,
                              size_t *count)
{
    static const struct edge_data plain;
    ENTER(cuStreamGetCaptureInfo_v3, NEEDS_CONTEXT);
    PASS_ON(cuStreamIsCapturing(handle, status));
    LOCKED();
    struct graph *capture = sim_stream(handle, false)->capture;
    if (!capture)
        return SUCCESS;
    *id = capture->object.id;
    *graph = capture;
    *tails = &capture->last;
    *edges = &plain;
    *count = capture->last != NULL;
    return SUCCESS;
}

int cuStreamGetCaptureInfo_v2(CUstream handle, int *status, uint64_t *id, CUgraph *graph,
                              const CUgraphNode **tails, size_t *count)
{
    const struct edge_data *edges;
    return cuStreamGetCaptureInfo_v3(handle, status, id, graph, tails, &edges, count);
}

void sim_capture(struct stream *stream, struct operation operation)
{
    CUgraphNode previous = stream->capture->last;
    CUgraphNode node = sim_add_node(stream->capture, operation);
    bool overlaps = previous && operation.overlaps && previous->work.type == NODE_KERNEL;
    if (previous)
        sim_add_edge(stream->capture, (struct edge){previous, node, {overlaps, .type = overlaps}});
}
