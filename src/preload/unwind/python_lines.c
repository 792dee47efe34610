#include "preload/unwind/python_lines.h"

enum {
    INSTRUCTION_SIZE = 2,
    NO_LINE = -128,
    ENTRY_START = 0x80,
    FORM_ONE_LINE = 10, // And the next two, which add 1 and 2 to the line.
    FORM_NO_COLUMNS = 13,
    FORM_NO_LOCATION = 15
};

// Pairs of steps, each of which applies from its offset on.
static struct python_line find_in_3_9(const uint8_t *table, size_t size, int line, int64_t offset)
{
    size_t at = 0;
    for (; at + 1 < size && (offset -= table[at]) >= 0; at += 2)
        line += (int8_t)table[at + 1];
    return (struct python_line){line, min_u64(at + 2, size)};
}

// Pairs of a range's length and its line's step.
static struct python_line find_in_3_10(const uint8_t *table, size_t size, int line, int64_t offset)
{
    for (size_t at = 0; at + 1 < size; at += 2) {
        bool has_line = (int8_t)table[at + 1] != NO_LINE;
        line += has_line ? (int8_t)table[at + 1] : 0;
        if ((offset -= table[at]) < 0)
            return (struct python_line){has_line ? line : 0, at + 2};
    }
    return (struct python_line){0, size};
}

// Six bits at a time, lowest first, with the sign in the lowest bit of all.
static int read_step(const uint8_t *at, const uint8_t *end)
{
    unsigned value = 0;
    for (unsigned shift = 0; at < end && shift < 30; shift += 6) {
        value |= (*at & 0x3fU) << shift;
        if (!(*at++ & 0x40))
            break;
    }
    return value & 1 ? -(int)(value >> 1) : (int)(value >> 1);
}

// Entries of any length, whose first byte gives a form and a count of instructions.
static struct python_line find_in_3_11(const uint8_t *table, size_t size, int line, int64_t offset)
{
    for (size_t at = 0; at < size;) {
        int form = table[at] >> 3 & 0xf;
        offset -= ((table[at] & 7) + 1) * INSTRUCTION_SIZE;
        if (form >= FORM_NO_COLUMNS && form < FORM_NO_LOCATION)
            line += read_step(table + at + 1, table + size);
        else if (form >= FORM_ONE_LINE && form < FORM_NO_COLUMNS)
            line += form - FORM_ONE_LINE;
        do
            at++;
        while (at < size && !(table[at] & ENTRY_START));
        if (offset < 0)
            return (struct python_line){form == FORM_NO_LOCATION ? 0 : line, at};
    }
    return (struct python_line){0, size};
}

struct python_line python_find_line(int minor, const uint8_t *table, size_t size, int first_line,
                                    int64_t offset)
{
    if (offset < 0)
        return (struct python_line){first_line, 0};
    if (minor == 9)
        return find_in_3_9(table, size, first_line, offset);
    return (minor == 10 ? find_in_3_10 : find_in_3_11)(table, size, first_line, offset);
}
