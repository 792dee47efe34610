// Serves the page on loopback. One thread answers every request.
#include "rewrite/cut_runs.h"
#include "server/browser.h"
#include "support/diagnostic.h"
#include "support/heap.h"

#include "server/view.h"

#include <arpa/inet.h>
#include <errno.h>
#include <microhttpd.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

enum {
    TOKEN_BYTES = 16
};

struct server {
    const struct view *view;
    char prefix[2 * TOKEN_BYTES + sizeof "//"];
};

// Another site's name may be made to point here. Any port will do, since a tunnel changes it.
static bool is_loopback_name(const char *host)
{
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < COUNT_OF(names); i++) {
        if (strncasecmp(host, names[i], strlen(names[i])) != 0)
            continue;
        const char *rest = host + strlen(names[i]);
        return !*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]);
    }
    return false;
}

// The time that this takes says nothing of the token.
static bool has_prefix(const char *path, const char *prefix)
{
    unsigned difference = strlen(path) < strlen(prefix);
    for (size_t i = 0; i < strlen(prefix) && i < strlen(path); i++)
        difference |= (unsigned)(path[i] ^ prefix[i]);
    return !difference;
}

static uint64_t number_in(struct MHD_Connection *connection, const char *key, uint64_t otherwise)
{
    const char *text = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, key);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

// False if it could read nothing.
static bool write_cut(FILE *out, const struct view *view, const struct viewed_process *process,
                      uint64_t from_ns, uint64_t to_ns)
{
    // Deflate opens in every Perfetto.
    struct cut_request request = {process->start_ns + min_u64(from_ns, process->duration_ns),
                                  process->start_ns + min_u64(to_ns, process->duration_ns),
                                  .compression = COMPRESSION_DEFLATE, .is_absolute = true};
    uint64_t slices = 0;
    int status = cut_listed(out, BUFFER_ITEMS(&view->inputs, struct input) + process->first_input,
                            process->input_count, &request, &slices);
    return status == EXIT_SUCCESS || slices;
}

struct request {
    const struct view *view;
    struct MHD_Connection *connection;
    const char *route;
    FILE *body;
    const char *type; // Of the body. NULL if there is no such page.
    bool has_failed;
    bool has_lost_trace;
};

// No part of a request ever becomes a path.
static void write_answer(void *context)
{
    struct request *request = context;
    const struct view *view = request->view;
    const char *route = request->route;
    FILE *out = request->body;
    uint64_t position = number_in(request->connection, "process", 0);
    uint64_t from_ns = number_in(request->connection, "from", 0),
             to_ns = number_in(request->connection, "to", UINT64_MAX);
    uint64_t file = number_in(request->connection, "file", UINT64_MAX);
    const struct viewed_process *process = view_process(view, position);
    request->type = "application/json";
    if (!*route) {
        request->type = "text/html; charset=utf-8";
        fwrite(view_page().data, 1, view_page().size, out);
    } else if (position < view_process_count(view) && strcmp(route, "cut") == 0) {
        request->type = "application/octet-stream";
        request->has_failed = !write_cut(out, view, process, from_ns, to_ns);
        request->has_lost_trace = !view_has_inputs(view, process);
    } else if (file < sources_count(&view->sources) && strcmp(route, "source") == 0) {
        struct json json = {.file = out};
        json_array(&json, NULL);
        free(sources_print(&json, &view->sources, file));
        json_end(&json);
    } else if (strcmp(route, "run") == 0) {
        view_print_run(out, view);
    } else if (process && strcmp(route, "names") == 0) {
        fputs(process->names, out);
    } else if (process && strcmp(route, "window") == 0) {
        view_print_window(out, process, from_ns, to_ns);
    } else {
        request->type = NULL;
    }
}

static FILE *open_body(void)
{
    int fd = memfd_create("answer", MFD_CLOEXEC);
    FILE *body = fd >= 0 ? fdopen(fd, "wb") : NULL;
    if (fd >= 0 && !body)
        close(fd);
    return body;
}

static enum MHD_Result send_file(struct MHD_Connection *connection, unsigned status,
                                 const char *type, FILE *body)
{
    const char *const headers[][2] = {{"Content-Type", type},
                                      {"Cache-Control", "no-store"},
                                      {"Referrer-Policy", "no-referrer"},
                                      {"X-Content-Type-Options", "nosniff"},
                                      {"X-Frame-Options", "DENY"}};
    struct MHD_Response *response =
        fflush(body) == 0 ? MHD_create_response_from_fd64((uint64_t)ftello(body), dup(fileno(body)))
                          : NULL;
    fclose(body);
    if (!response)
        return MHD_NO;
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        MHD_add_response_header(response, headers[i][0], headers[i][1]);
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_text(struct MHD_Connection *connection, unsigned status,
                                 const char *text)
{
    FILE *body = open_body();
    if (!body)
        return MHD_NO;
    fputs(text, body);
    return send_file(connection, status, "text/plain", body);
}

// NOLINTBEGIN(readability-non-const-parameter): the library sets this signature.
static enum MHD_Result answer(void *context, struct MHD_Connection *connection, const char *path,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct server *server = context;
    if (!is_loopback_name(MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Host")) ||
        !has_prefix(path, server->prefix))
        return send_text(connection, MHD_HTTP_FORBIDDEN,
                         "Open the whole address that `cutrace view` printed, on localhost.\n");
    struct request request = {server->view, connection, path + strlen(server->prefix),
                              .body = open_body()};
    if (!request.body)
        return MHD_NO;
    // This is the library's thread, which the guard in main() does not cover.
    bool had_memory = strcmp(method, "GET") != 0 || heap_guard(write_answer, &request);
    bool has_failed = !had_memory || request.has_failed || ferror(request.body);
    if (request.type && !has_failed && !request.has_lost_trace)
        return send_file(connection, MHD_HTTP_OK, request.type, request.body);
    fclose(request.body);
    if (request.has_lost_trace)
        return send_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
                         "The trace was removed or replaced after cutrace view had read it. Start "
                         "cutrace view again.\n");
    return has_failed ? send_text(connection, MHD_HTTP_INTERNAL_SERVER_ERROR,
                                  "cutrace ran out of memory, or cannot read the trace again.\n")
                      : send_text(connection, MHD_HTTP_NOT_FOUND, "There is no such page.\n");
}

// NOLINTEND(readability-non-const-parameter)

static bool make_prefix(struct server *server)
{
    uint8_t token[TOKEN_BYTES];
    if (getrandom(token, sizeof token, 0) != sizeof token)
        return false;
    server->prefix[0] = '/';
    for (size_t i = 0; i < sizeof token; i++)
        snprintf(server->prefix + 1 + 2 * i, sizeof "ff/", "%02x/", token[i]);
    return true;
}

int view_serve(const struct view *view, uint16_t port, bool opens_browser)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    sigprocmask(SIG_BLOCK, &endings, NULL);
    signal(SIGPIPE, SIG_IGN);
    struct server server = {.view = view};
    struct sockaddr_in address = {AF_INET, htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *daemon =
        make_prefix(&server) ? MHD_start_daemon(MHD_USE_AUTO_INTERNAL_THREAD, port, NULL, NULL,
                                                answer, &server, MHD_OPTION_SOCK_ADDR, &address,
                                                MHD_OPTION_CONNECTION_TIMEOUT, 120U, MHD_OPTION_END)
                             : NULL;
    if (!daemon) {
        diagnostic("cannot listen on port %u: %s: choose another with --port", port,
                   strerror(errno));
        return EXIT_FAILURE;
    }
    port = MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port;
    char *url = must_format("http://127.0.0.1:%u%s", port, server.prefix);
    printf("%s\n", url);
    diagnostic(
        "serving until Ctrl-C. From another machine, first run: ssh -L %u:127.0.0.1:%u THIS-HOST",
        port, port);
    char *launcher = opens_browser ? browser_open(url) : NULL;
    sigwait(&endings, &(int){0});
    MHD_stop_daemon(daemon);
    browser_forget(launcher);
    free(url);
    return EXIT_SUCCESS;
}
