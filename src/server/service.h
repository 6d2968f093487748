// The service passes requests from the connections' threads to the one thread that runs the engine, and passes the
// responses' bytes back.
//
// A connection's thread calls service_submit, then service_read until the response has ended, and then service_release.
// At shutdown the service drains: it takes no new requests, and finishes the ones that it has.
#pragma once

#include <pthread.h>

#include "server/completion.h"
#include "server/metrics.h"

// A request that the engine is working on. The caller sets `completion` and `socket`, and zeroes the rest. From
// service_submit on, the service's lock guards it until it is over.
typedef struct {
    Completion completion;
    int socket; // the client's, which is watched for a hang-up

    Text output;            // bytes of the response that service_read has not yet taken
    pthread_cond_t changed; // signalled when there is output, or the request is over
    double arrived_at;
    bool is_in_engine;    // its jobs have been submitted
    bool has_first_token; // so its time to first token has been counted
    bool is_abandoned;    // the client has gone
    bool has_failed;      // the output ends with an error
    bool is_over;         // no more output will come, and the engine holds none of its jobs
} PendingRequest;

typedef struct Service Service;
// It takes requests until `queue_limit` jobs wait, beyond those that the batch holds.
Service *service_new(Engine *engine, int64_t queue_limit);
void service_free(Service *service);

// The loop of the engine's thread. Returns true once SIGINT or SIGTERM has come and the service has drained, or false
// if the engine fails.
bool service_run(Service *service);

// ---- For any thread ----

bool service_submit(Service *service, PendingRequest *pending); // fails if the service is full or draining
// Waits up to `seconds` for output, and moves it to the end of `out`. Returns false once the request is
// over and all its output has been taken.
bool service_read(Service *service, PendingRequest *pending, double seconds, Text *out);
// Cancels the request if it is not over, and waits until the engine has let go of it.
void service_release(Service *service, PendingRequest *pending);

bool service_is_draining(Service *service);
void service_count_response(Service *service, int status);
void service_print_metrics(Service *service, Text *out);
