// What each path answers, and who may ask.
#pragma once

#include <microhttpd.h>
#include <stdatomic.h>

#include "server/options.h"
#include "server/service.h"

enum { IDLE_SECONDS = 30 }; // after which a silent connection is closed

typedef struct {
    const ServerOptions *options;
    Service *service;
    bool is_loopback;
    int64_t started_at;
    atomic_int open_calls;
} Server;

// One HTTP request.
typedef struct {
    Server *server;
    struct MHD_Connection *connection;
    const struct Route *route;
    const char *path;
    Text body;
    int64_t body_size; // past the limit, it is only counted
    PendingRequest pending;
    bool is_submitted;
} HttpCall;

// Each returns false if the connection must be dropped.
bool route_headers(HttpCall *call, const char *method); // refuses now what can be refused before the body
bool route_call(HttpCall *call);
