// Passes requests from the connections' threads to the one thread that runs the engine, and their replies back.
#pragma once

#include <pthread.h>

#include "server/completion.h"
#include "server/metrics.h"

// From service_submit to service_release, only the service touches it.
typedef struct {
    Completion completion;
    int socket;
    double arrived_at; // 0 once it has had a token
    pthread_cond_t changed;
    Text out;
    bool is_over, has_failed, is_abandoned;
} PendingRequest;

typedef struct Service Service;
// It takes requests until `queue_limit` replies wait beyond those that the batch holds.
Service *service_new(Engine *engine, int64_t queue_limit);
void service_free(Service *service);

// On the engine's thread. It returns once SIGINT or SIGTERM has come and all the replies under way are complete.
bool service_run(Service *service);

// The rest is for any thread.
bool service_is_draining(Service *service);
bool service_submit(Service *service, PendingRequest *pending); // false and an error if it is full or draining
// Waits up to `seconds` for output, and moves up to `size` bytes of it. False once it is over and all is taken.
bool service_read(Service *service, PendingRequest *pending, double seconds, size_t size, Text *out);
void service_release(Service *service, PendingRequest *pending); // cancels whatever is left of it
void service_count_response(Service *service, int status);
void service_print_metrics(Service *service, Text *out);
