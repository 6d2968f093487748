#include "server/server.h"

#include <time.h>
#include <unistd.h>

#include "os/system.h"
#include "server/routes.h"

enum { MAX_CONNECTIONS = 1000, SECONDS_TO_SEND_THE_REST = 10 };
// A body of unstated length can be refused only once it has ended. Past this many times the limit, nobody is told.
enum { MAX_LIMITS_READ = 16 };

// It is called for the headers, for each piece of the body, and once more at its end.
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data, size_t *size,
                                  void **state) {
    (void)version;
    Server *server = context;
    HttpCall *call = *state;
    if (!call) {
        *state = call = duplicate(&(HttpCall){.server = server, .connection = connection, .path = path}, sizeof *call);
        server->open_calls++;
        return route_headers(call, method) ? MHD_YES : MHD_NO;
    }
    if (!*size) return !call->route || route_call(call) ? MHD_YES : MHD_NO;
    call->body_size += (int64_t)*size;
    if (call->body_size <= server->options->body_limit) text_append(&call->body, data, *size);
    *size = 0;
    return call->body_size / MAX_LIMITS_READ > server->options->body_limit ? MHD_NO : MHD_YES;
}

static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode how) {
    (void)connection;
    (void)how;
    Server *server = context;
    HttpCall *call = *state;
    if (!call) return;
    if (call->is_submitted) service_release(server->service, &call->pending);
    completion_free(&call->pending.completion);
    text_free(&call->body);
    free(call);
    *state = NULL;
    server->open_calls--;
}

bool serve(Listening *listening, Engine *engine, const ServerOptions *options) {
    Server server = {options, service_new(engine, options->queue_limit), listening->is_loopback, time(NULL), 0};
    json_object_seed(0); // before any thread needs it
    struct MHD_Daemon *daemon =
        MHD_start_daemon(MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL,
                         on_request, &server, MHD_OPTION_LISTEN_SOCKET, listening->socket, MHD_OPTION_NOTIFY_COMPLETED,
                         on_end, &server, MHD_OPTION_CONNECTION_LIMIT, (unsigned)MAX_CONNECTIONS,
                         MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_END);
    if (daemon) listening->socket = -1;
    bool ok = daemon ? service_run(server.service) : fail_errno("cannot start the server at %s", listening->url);
    for (double until = seconds_now() + SECONDS_TO_SEND_THE_REST; server.open_calls && seconds_now() < until;)
        usleep(10000);
    if (daemon) MHD_stop_daemon(daemon);
    service_free(server.service);
    return ok;
}
