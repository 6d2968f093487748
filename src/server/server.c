// Starts and stops libmicrohttpd (MHD), which speaks HTTP, and gathers each request from its callbacks.
#include "server/server.h"

#include <time.h>
#include <unistd.h>

#include "os/system.h"
#include "server/routes.h"

enum { SHUTDOWN_SECONDS = 10, SHUTDOWN_POLL_MICROSECONDS = 10000 };
// A body that is too large, and whose length no header gave, can be refused only once it has ended. If it goes on for
// this many times the limit, the connection is dropped with no response.
enum { MAX_LIMITS_READ = 16 };

// ---- The clock on a connection (connections.h) ----

static void on_connection(void *context, struct MHD_Connection *connection, void **watched,
                          enum MHD_ConnectionNotificationCode event) {
    Server *server = context;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        int socket = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        *watched = connections_add(server->connections, socket);
    } else if (*watched) {
        connections_remove(server->connections, *watched);
    }
}

// While it waits, our clock runs in place of MHD's, which any byte restarts.
static void set_waiting(Server *server, struct MHD_Connection *connection, bool is_waiting) {
    Connection *watched = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    connections_set_waiting(server->connections, watched, is_waiting);
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, is_waiting ? 0U : (unsigned)IDLE_SECONDS);
}

// A request's time runs from its first line, however long the connection was idle before. Returns the request's state.
static void *on_first_line(void *server, const char *uri, struct MHD_Connection *connection) {
    (void)uri;
    set_waiting(server, connection, true);
    return NULL;
}

// ---- A request ----

// These three return false if the connection must be dropped.
static bool on_headers(HttpCall *call, const char *method) {
    atomic_fetch_add(&call->server->open_calls, 1);
    return route_headers(call, method);
}

static bool on_body_piece(HttpCall *call, Slice piece) {
    int64_t limit = call->server->options->body_limit;
    call->body_size += (int64_t)piece.size;
    if (call->body_size <= limit) text_append(&call->body, piece.data, piece.size);
    return call->body_size / MAX_LIMITS_READ <= limit;
}

static bool on_body_end(HttpCall *call) {
    if (!call->route) return true; // its headers were refused, and that response is queued
    set_waiting(call->server, call->connection, false);
    return route_call(call);
}

// MHD calls this for the headers, for each piece of the body, and once more at the body's end. It keeps `*state`
// between the calls for one request.
static enum MHD_Result on_request(void *server, struct MHD_Connection *connection, const char *path, const char *method,
                                  const char *version, const char *data, size_t *size, void **state) {
    (void)version;
    HttpCall *call = *state;
    bool keeps_connection;
    if (!call) {
        call = NEW(HttpCall, 1);
        *call = (HttpCall){.server = server, .connection = connection, .path = path};
        *state = call;
        keeps_connection = on_headers(call, method);
    } else if (*size > 0) {
        keeps_connection = on_body_piece(call, (Slice){data, *size});
        *size = 0; // tells MHD that none of the piece is left
    } else {
        keeps_connection = on_body_end(call);
    }
    return keeps_connection ? MHD_YES : MHD_NO;
}

// MHD calls this when the response is sent, or the connection is lost.
static void on_request_end(void *context, struct MHD_Connection *connection, void **state,
                           enum MHD_RequestTerminationCode reason) {
    Server *server = context;
    if (reason == MHD_REQUEST_TERMINATED_COMPLETED_OK) set_waiting(server, connection, true);
    HttpCall *call = *state;
    if (!call) return;
    if (call->is_submitted) service_release(server->service, &call->pending);
    completion_free(&call->pending.completion);
    text_free(&call->body);
    text_free(&call->events);
    free(call);
    *state = NULL;
    atomic_fetch_sub(&server->open_calls, 1);
}

// ---- The daemon ----

static struct MHD_Daemon *start_daemon(Server *server, int socket) {
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    unsigned socket_limit = connections_socket_limit(server->connections);
    return MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,            //
                            MHD_OPTION_LISTEN_SOCKET, socket,                    //
                            MHD_OPTION_NOTIFY_CONNECTION, on_connection, server, //
                            MHD_OPTION_URI_LOG_CALLBACK, on_first_line, server,  //
                            MHD_OPTION_NOTIFY_COMPLETED, on_request_end, server, //
                            MHD_OPTION_CONNECTION_LIMIT, socket_limit,           //
                            MHD_OPTION_END);
}

// When the engine has finished every reply, the connections may still be sending them.
static void wait_for_open_calls(Server *server) {
    double deadline = seconds_now() + SHUTDOWN_SECONDS;
    while (atomic_load(&server->open_calls) > 0 && seconds_now() < deadline) usleep(SHUTDOWN_POLL_MICROSECONDS);
}

static bool run_server(Server *server, Listening *listening) {
    struct MHD_Daemon *daemon = start_daemon(server, listening->socket);
    if (!daemon) return fail_errno("cannot start the server at %s", listening->url);
    listening->socket = -1; // the daemon will close it
    bool ok = service_run(server->service);
    wait_for_open_calls(server);
    MHD_stop_daemon(daemon);
    return ok;
}

bool serve(Listening *listening, Engine *engine, const ServerOptions *options) {
    Connections *connections = connections_new(options->request_seconds);
    if (!connections) return false;
    Server server = {
        .options = options,
        .connections = connections,
        .service = service_new(engine, options->queue_limit),
        .is_loopback = listening->is_loopback,
        .started_at = time(NULL),
    };
    json_object_seed(0); // seeds jansson's hash tables now, so that threads don't race to do it
    bool ok = run_server(&server, listening);
    service_free(server.service);
    connections_free(connections);
    return ok;
}
