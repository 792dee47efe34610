// A trace's text only ever reaches SQLite as a bound value.
#include "output/export/export.h"
#include "output/text.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include <sqlite3.h>
#include <stdlib.h>

#define AS_DEFINITION(name, type) #name " " #type ", "
#define AS_PLACEHOLDER(name, type) ", ?"

static const char schema[] =
    "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = 1; BEGIN;"
    "CREATE TABLE processes (process INTEGER PRIMARY KEY, path TEXT, command TEXT, start_ns "
    "INTEGER);"
    "CREATE TABLE events (" EXPORT_COLUMNS(
        AS_DEFINITION) "id INTEGER PRIMARY KEY);"
                       "CREATE VIEW calls AS SELECT * FROM events WHERE kind = 'call';"
                       "CREATE VIEW device_operations AS SELECT * FROM events WHERE kind = "
                       "'device' AND category != 'gpu_gap';";

struct database {
    sqlite3 *handle;
    sqlite3_stmt *add_event, *add_process;
    int64_t process;
    int error;
};

static bool start(struct export *export)
{
    struct database *database = export->state = must_have(calloc(1, sizeof *database));
    // Debian's SQLite takes a name that starts with "file:" for a URI.
    char *path = must_format("%s%s", export->path[0] == '/' ? "" : "./", export->path);
    char *add_event =
        must_format("INSERT INTO events VALUES (%s, NULL)", &EXPORT_COLUMNS(AS_PLACEHOLDER)[1]);
    database->error = sqlite3_open(path, &database->handle)
        ?: sqlite3_exec(database->handle, schema, NULL, NULL, NULL)
        ?: sqlite3_prepare_v2(database->handle, add_event, -1, &database->add_event, NULL)
        ?: sqlite3_prepare_v2(database->handle, "INSERT INTO processes VALUES (?, ?, ?, ?)", -1, &database->add_process, NULL);
    free(path);
    free(add_event);
    return database->error == SQLITE_OK;
}

static void insert(struct export *export, sqlite3_stmt *statement, const struct value *values,
                   int count)
{
    struct database *database = export->state;
    for (int i = 0; i < count; i++) {
        export->line.size = 0;
        if (values[i].is_number) {
            sqlite3_bind_int64(statement, i + 1, values[i].number);
        } else if (values[i].text) {
            append_text(&export->line, values[i].text, values[i].length, QUOTE_LINES);
            sqlite3_bind_text(statement, i + 1, (const char *)export->line.data,
                              (int)export->line.size, SQLITE_TRANSIENT);
        } else {
            sqlite3_bind_null(statement, i + 1);
        }
    }
    if (!database->error) {
        sqlite3_step(statement);
        database->error = sqlite3_reset(statement);
    }
}

static void put_row(struct export *export, const struct export_row *row)
{
    struct database *database = export->state;
    const struct process_facts *facts = row->process;
    const struct value process[] = {row->values[COLUMN_process],
                                    {facts->path, .length = strlen(facts->path)},
                                    {facts->command, .length = strlen(facts->command)},
                                    {.number = (int64_t)facts->start_ns, .is_number = true}};
    if (database->process != process->number)
        insert(export, database->add_process, process, COUNT_OF(process));
    database->process = process->number;
    insert(export, database->add_event, row->values, COLUMN_COUNT);
}

static bool finish(struct export *export)
{
    struct database *database = export->state;
    int error = database->error ?: sqlite3_exec(database->handle, "COMMIT", NULL, NULL, NULL);
    if (error)
        diagnostic("cannot write %s: %s", export->path, sqlite3_errstr(error));
    sqlite3_finalize(database->add_event);
    sqlite3_finalize(database->add_process);
    sqlite3_close(database->handle);
    free(database);
    return !error;
}

const struct export_format sqlite_format = {"sqlite", ".sqlite", start, put_row, .finish = finish};
