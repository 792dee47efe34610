// The report, which `cutrace run` prints too.
#pragma once

#include "analysis/summary/summary.h"
#include "output/json.h"

#include <stdio.h>

struct report_options {
    bool as_json;
    size_t rows; // For each list of the text form.
    const char *digest;
    bool repeats_ending; // Below the rest, where a terminal shows it.
    struct buffer debug_folders;
};

enum {
    REPORT_DEFAULT_ROWS = 15
};

// Returns the exit status.
int report_traces(FILE *out, char **paths, int count, const struct report_options *options);

void report_print_text(FILE *out, const struct summary *summary, size_t rows);
// The first screen: findings, where the time went, steps and stragglers.
void report_print_answers(FILE *out, const struct summary *summary, size_t rows);
// The first line of each finding that says how the job ended.
void report_print_ending(FILE *out, const struct summary *summary);
// report_ranks.c
void report_print_stragglers(FILE *out, const struct buffer *stragglers, size_t compared,
                             size_t rows);
void report_print_communicators(FILE *out, const struct summary *summary, size_t rows);
void report_print_steps(FILE *out, const char *owner, const struct process_summary *process);
void report_print_places(FILE *out, const struct summary *summary, size_t rows);
void report_print_tables(FILE *out, const struct summary *summary, size_t rows);
void report_print_json(FILE *out, const struct summary *summary);
void print_process_heading(FILE *out, const struct process_facts *process);

// The members that these add to the JSON form.
void report_print_processes_json(struct json *json, const struct summary *summary);
void print_device_time_json(struct json *json, const struct device_time *time);
void print_steps_json(struct json *json, const struct process_summary *process);
void print_finding_json(struct json *json, const struct finding *finding);
void print_answers_json(struct json *json, const struct summary *summary);
void print_places_json(struct json *json, const struct summary *summary);
void print_ranks_json(struct json *json, const struct summary *summary);
void print_members_json(struct json *json, const struct communicator *communicator);
