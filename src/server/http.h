// One HTTP request, and the ways to respond to it. MHD is libmicrohttpd.
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "server/connections.h"
#include "server/options.h"
#include "server/service.h"

enum { IDLE_SECONDS = 30 }; // a client that takes none of its response for this long is dropped
#define JSON_TYPE "application/json"

// What all connections share.
typedef struct {
    const ServerOptions *options;
    Service *service;
    Connections *connections;
    bool is_loopback;      // only this machine can connect
    int64_t started_at;    // Unix time
    atomic_int open_calls; // how many HttpCalls exist
} Server;

// One HTTP request, from its headers until its response is sent.
typedef struct {
    Server *server;
    struct MHD_Connection *connection;
    const struct Route *route; // NULL unless the headers were accepted
    const char *path;
    bool is_uncounted; // in /metrics
    Text body;
    int64_t body_size; // counts the bytes past the limit too, which `body` does not keep
    // For the routes that generate.
    PendingRequest pending;
    bool is_submitted; // to the service, from which it must be released
    Text events;       // of a stream, taken from the service
    size_t bytes_sent; // of those
} HttpCall;

const char *http_header(const HttpCall *call, const char *name); // "" if the request has none
// The request comes from a page of a site that --allow-origin names. Every response then lets that page read it (CORS).
bool http_has_allowed_origin(const HttpCall *call);

// Each queues the response, and returns false if the connection must be dropped instead. `type` is the Content-Type,
// or NULL if there is no body.
bool http_send(const HttpCall *call, int status, const char *type, struct MHD_Response *response); // takes it over
bool http_send_bytes(const HttpCall *call, int status, const char *type, Slice bytes);
bool http_send_json(const HttpCall *call, int status, json_t *value);                      // takes it over
bool http_refuse(const HttpCall *call, int status, const char *message, const char *code); // with OpenAI's error body
