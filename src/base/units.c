#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char *skip_spaces(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

// Not strtod(), whose decimal point depends on the traced program's locale.
static const char *parse_decimal(const char *text, double *number)
{
    double digits = 0;
    double divisor = 1;
    bool has_digit = false;
    for (bool in_fraction = false;; text++) {
        if (*text == '.' && !in_fraction) {
            in_fraction = true;
        } else if (*text >= '0' && *text <= '9') {
            digits = digits * 10 + (*text - '0');
            divisor *= in_fraction ? 10 : 1;
            has_digit = true;
        } else {
            *number = digits / divisor;
            return has_digit ? text : NULL;
        }
    }
}

struct unit {
    const char *name;
    double worth;
};

static bool parse_amount(const char *text, const struct unit *units, size_t count, uint64_t *amount)
{
    double number;
    const char *unit = parse_decimal(skip_spaces(text), &number);
    if (!unit)
        return false;
    unit = skip_spaces(unit);
    for (size_t i = 0; i < count; i++) {
        size_t length = strlen(units[i].name);
        if (strncasecmp(unit, units[i].name, length) != 0 || *skip_spaces(unit + length))
            continue;
        double total = number * units[i].worth;
        if (!(total < 1e19) || (units[i].worth == 0 && number != 0))
            return false;
        *amount = (uint64_t)total;
        *amount += total - (double)*amount >= 0.5;
        return true;
    }
    return false;
}

bool parse_duration(const char *text, uint64_t *ns)
{
    static const struct unit units[] = {{"ns", 1},     {"us", 1e3},   {"µs", 1e3},    {"μs", 1e3},
                                        {"ms", 1e6},   {"s", 1e9},    {"sec", 1e9},   {"m", 60e9},
                                        {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}, {"", 0}};
    return parse_amount(text, units, COUNT_OF(units), ns);
}

bool parse_size(const char *text, uint64_t *bytes)
{
    static const struct unit units[] = {{"", 1},         {"B", 1},    {"K", 0x1p10}, {"Ki", 0x1p10},
                                        {"KiB", 0x1p10}, {"KB", 1e3}, {"M", 0x1p20}, {"Mi", 0x1p20},
                                        {"MiB", 0x1p20}, {"MB", 1e6}, {"G", 0x1p30}, {"Gi", 0x1p30},
                                        {"GiB", 0x1p30}, {"GB", 1e9}, {"T", 0x1p40}, {"Ti", 0x1p40},
                                        {"TiB", 0x1p40}, {"TB", 1e12}};
    return parse_amount(text, units, COUNT_OF(units), bytes);
}

static struct short_text scaled(uint64_t amount, double step, const char *const *names, int count)
{
    double value = (double)amount;
    int unit = 0;
    for (; value >= step && unit + 1 < count; unit++)
        value /= step;
    struct short_text out;
    int decimals = unit == 0 ? 0 : (value < 100) + (value < 10);
    snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value, names[unit]);
    return out;
}

struct short_text format_duration(uint64_t ns)
{
    static const char *const names[] = {"ns", "us", "ms", "s"};
    return scaled(ns, 1000, names, COUNT_OF(names));
}

struct short_text format_long_duration(uint64_t ns)
{
    double minutes = (double)ns / 60e9;
    if (minutes < 2)
        return format_duration(ns);
    struct short_text out;
    if (minutes < 120)
        snprintf(out.text, sizeof out.text, "%.1f min", minutes);
    else if (minutes < 48 * 60)
        snprintf(out.text, sizeof out.text, "%.1f h", minutes / 60);
    else
        snprintf(out.text, sizeof out.text, "%.1f d", minutes / (24 * 60));
    return out;
}

struct short_text format_bytes(uint64_t bytes)
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    return scaled(bytes, 1024, names, COUNT_OF(names));
}

struct short_text format_count(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text out = {{0}};
    for (int from = 0, to = 0; from < length; from++) {
        if (from > 0 && (length - from) % 3 == 0)
            out.text[to++] = ',';
        out.text[to++] = digits[from];
    }
    return out;
}

struct short_text format_cuda_version(uint64_t version)
{
    struct short_text out;
    snprintf(out.text, sizeof out.text, "%" PRIu64 ".%" PRIu64, version / 1000,
             version % 1000 / 10);
    return out;
}
