// Times and sizes as people type and read them.
#pragma once

#include "base/common.h"

// Takes "250us", "1.5 ms", "30s", "5m". A number without a unit is refused, except zero.
bool parse_duration(const char *text, uint64_t *ns);

// Takes "4096", "512M", "2GiB", and "2GB", which is decimal.
bool parse_size(const char *text, uint64_t *bytes);

// Returned by value, so that several can appear in one printf.
struct short_text {
    char text[32];
};

struct short_text format_duration(uint64_t ns);
// The same, going on to minutes, hours and days.
struct short_text format_long_duration(uint64_t ns);
struct short_text format_bytes(uint64_t bytes);
struct short_text format_count(uint64_t count);
// 13020 is "13.2".
struct short_text format_cuda_version(uint64_t version);
