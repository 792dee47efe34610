// Compresses one chunk of packets at a time. Owned by one thread; all zeros is ready for use.
#pragma once

#include "base/settings/settings.h"
#include "format/proto.h"

struct compressor {
    struct ZSTD_CCtx_s *zstd;
    struct z_stream_s *zlib;
};

// Appends one zstd frame or one zlib stream. Running out of memory sets `out->failed`.
void compress_chunk(struct compressor *compressor, enum compression how, struct bytes chunk,
                    struct buffer *out);
void compressor_free(struct compressor *compressor);
