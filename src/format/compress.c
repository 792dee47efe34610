#include "format/compress.h"

#include "base/memory.h"

#define ZLIB_CONST
#include <zlib.h>
// Custom allocators are outside zstd's stable interface, so it is always linked statically.
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

enum {
    FASTEST_LEVEL = 1
};

// zstd calls this if any module defines it, and the traced program must not see our chunks.
unsigned long long
decline_zstd_tracing(const ZSTD_CCtx *context) __asm__("ZSTD_trace_compress_begin");
unsigned long long decline_zstd_tracing(const ZSTD_CCtx *context)
{
    (void)context;
    return 0;
}

static void *allocate_for_zstd(void *unused, size_t size)
{
    (void)unused;
    return memory_zeroed(size);
}

static void *allocate_for_zlib(void *unused, unsigned count, unsigned size)
{
    return allocate_for_zstd(unused, (size_t)count * size);
}

static void release(void *unused, void *block)
{
    (void)unused;
    memory_free(block);
}

static bool compress_zstd(struct compressor *compressor, struct bytes chunk, struct buffer *out)
{
    if (!compressor->zstd) {
        compressor->zstd =
            ZSTD_createCCtx_advanced((ZSTD_customMem){allocate_for_zstd, release, NULL});
        if (!compressor->zstd)
            return false;
        ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, FASTEST_LEVEL);
        ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_checksumFlag, 1);
    }
    size_t bound = ZSTD_compressBound(chunk.size);
    uint8_t *room = buffer_reserve(out, bound);
    if (!room)
        return false;
    size_t size = ZSTD_compress2(compressor->zstd, room, bound, chunk.data, chunk.size);
    if (ZSTD_isError(size))
        return false;
    out->size += size;
    return true;
}

static z_stream *create_zlib(void)
{
    z_stream *stream = memory_zeroed(sizeof *stream);
    if (!stream)
        return NULL;
    *stream = (z_stream){.zalloc = allocate_for_zlib, .zfree = release};
    if (deflateInit(stream, FASTEST_LEVEL) == Z_OK)
        return stream;
    memory_free(stream);
    return NULL;
}

static bool compress_deflate(struct compressor *compressor, struct bytes chunk, struct buffer *out)
{
    if (!compressor->zlib)
        compressor->zlib = create_zlib();
    z_stream *stream = compressor->zlib;
    if (!stream || deflateReset(stream) != Z_OK)
        return false;
    stream->next_in = chunk.data;
    stream->avail_in = (unsigned)chunk.size;
    stream->avail_out = (unsigned)deflateBound(stream, chunk.size);
    stream->next_out = buffer_reserve(out, stream->avail_out);
    if (!stream->next_out || deflate(stream, Z_FINISH) != Z_STREAM_END)
        return false;
    out->size += stream->total_out;
    return true;
}

void compress_chunk(struct compressor *compressor, enum compression how, struct bytes chunk,
                    struct buffer *out)
{
    if (!(how == COMPRESSION_ZSTD ? compress_zstd : compress_deflate)(compressor, chunk, out))
        out->failed = true;
}

void compressor_free(struct compressor *compressor)
{
    ZSTD_freeCCtx(compressor->zstd);
    if (compressor->zlib)
        deflateEnd(compressor->zlib);
    memory_free(compressor->zlib);
    *compressor = (struct compressor){0};
}
