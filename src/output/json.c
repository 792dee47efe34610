#include "output/json.h"

#include "output/stack_format.h"
#include "output/text.h"

#include <inttypes.h>

void json_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, ", \"%s\": ", key);
    if (text && *text)
        print_json(out, text);
    else
        fputs("null", out);
}

void json_number(FILE *out, const char *key, uint64_t value)
{
    fprintf(out, ", \"%s\": %" PRIu64, key, value);
}

void json_number_if(FILE *out, const char *key, uint64_t value, bool is_known)
{
    if (is_known)
        json_number(out, key, value);
    else
        json_text(out, key, NULL);
}

void json_flag(FILE *out, const char *key, bool value)
{
    fprintf(out, ", \"%s\": %s", key, value ? "true" : "false");
}

void json_stack(FILE *out, const char *key, const struct stack *stack)
{
    fprintf(out, ", \"%s\": ", key);
    if (stack)
        print_stack_json(out, stack);
    else
        fputs("null", out);
}
