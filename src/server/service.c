// One lock guards all that the threads share. The engine's thread holds it only between steps, so connections never
// wait for the device.
#include "server/service.h"

#include <poll.h>
#include <time.h>

#include "os/progress.h"
#include "os/system.h"
#include "server/json_output.h"

static const double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1;
enum { NANOSECONDS_PER_SECOND = 1000000000 };
// A stream's events wait in memory for a client that doesn't read them. Past this, its request fails.
enum { MAX_UNREAD_MIB = 64 };

struct Service {
    Engine *engine;   // only the engine's thread uses it
    int64_t max_jobs; // running and waiting together

    pthread_mutex_t lock;             // guards all below, and the requests themselves
    pthread_cond_t request_arrived;   // wakes the engine's thread
    ARRAY(PendingRequest *) requests; // those that are not over, oldest first
    int64_t job_count;                // of all those requests
    bool is_draining;
    ServerMetrics metrics;
};

// Its timeouts use the monotonic clock, which a change of the date does not move.
static void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

// Releases the lock until the condition is signalled, or the time has passed.
static void wait_for(Service *service, pthread_cond_t *condition, double seconds) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t nanoseconds = now.tv_nsec + (int64_t)(seconds * NANOSECONDS_PER_SECOND);
    struct timespec deadline = {
        .tv_sec = now.tv_sec + nanoseconds / NANOSECONDS_PER_SECOND,
        .tv_nsec = nanoseconds % NANOSECONDS_PER_SECOND,
    };
    pthread_cond_timedwait(condition, &service->lock, &deadline);
}

Service *service_new(Engine *engine, int64_t queue_limit) {
    Service *service = NEW(Service, 1);
    EngineStats stats = engine_stats(engine);
    *service = (Service){.engine = engine, .max_jobs = stats.rows + queue_limit, .metrics = {.engine = stats}};
    pthread_mutex_init(&service->lock, NULL);
    condition_init(&service->request_arrived);
    return service;
}

void service_free(Service *service) {
    if (!service) return;
    pthread_cond_destroy(&service->request_arrived);
    pthread_mutex_destroy(&service->lock);
    free(service->requests.items);
    free(service);
}

// ---- On the engine's thread. All but service_run are called with the lock held ----

// A response that is not streamed writes nothing until its end, so no failed write would show that its client has gone.
static void notice_hangups(Service *service) {
    size_t count = service->requests.count;
    AUTO_FREE struct pollfd *sockets = NEW(struct pollfd, count + 1);
    for (size_t i = 0; i < count; i++)
        sockets[i] = (struct pollfd){.fd = service->requests.items[i]->socket, .events = POLLRDHUP};
    if (poll(sockets, count, 0) <= 0) return;
    for (size_t i = 0; i < count; i++)
        if (sockets[i].revents) service->requests.items[i]->is_abandoned = true;
}

// Sends the client this thread's current error.
static void report_failure(PendingRequest *pending) {
    Completion *completion = &pending->completion;
    if (completion->request.streams) {
        completion->format->write_failure(completion, &pending->output);
    } else {
        AUTO_JSON json_t *error = error_object(STATUS_INTERNAL_ERROR, error_message(), NULL, NULL);
        append_json(error, &pending->output);
    }
    pending->has_failed = true;
}

static bool submit_jobs(Service *service, PendingRequest *pending) {
    Completion *completion = &pending->completion;
    for (size_t i = 0; i < completion->choice_count; i++)
        if (!engine_submit(service->engine, &completion->choices[i].job)) return false;
    pending->is_in_engine = true;
    return true;
}

static void time_first_token(Service *service, PendingRequest *pending) {
    if (pending->has_first_token) return;
    const Completion *completion = &pending->completion;
    // A reply can also end with no token at all.
    pending->has_first_token = completion->choices[0].tokens_taken > 0 || completion->unfinished_count == 0;
    if (pending->has_first_token) count_first_token(&service->metrics, seconds_now() - pending->arrived_at);
}

static void end_request(Service *service, PendingRequest *pending) {
    Completion *completion = &pending->completion;
    for (size_t i = 0; i < completion->choice_count; i++) engine_cancel(service->engine, &completion->choices[i].job);
    service->job_count -= (int64_t)completion->choice_count;
    if (pending->is_abandoned) service->metrics.hangups++;
    pending->is_over = true;
}

// Submits the request if it is new, turns its new tokens into output, and wakes its connection's thread.
static void advance_request(Service *service, PendingRequest *pending, bool engine_works) {
    bool ok = engine_works;
    if (ok && pending->output.count >> 20 >= MAX_UNREAD_MIB)
        ok = fail("%d MiB of the stream are unread", MAX_UNREAD_MIB);
    if (ok && !pending->is_in_engine) ok = submit_jobs(service, pending);
    if (!ok)
        report_failure(pending);
    else if (!pending->is_abandoned)
        completion_advance(&pending->completion, service->engine, &pending->output);
    time_first_token(service, pending);

    bool is_complete = pending->completion.unfinished_count == 0;
    if (is_complete || pending->has_failed || pending->is_abandoned) end_request(service, pending);
    if (pending->output.count > 0 || pending->is_over) pthread_cond_signal(&pending->changed);
}

static void advance_all_requests(Service *service, bool engine_works) {
    notice_hangups(service);
    size_t kept = 0;
    for (size_t i = 0; i < service->requests.count; i++) {
        PendingRequest *pending = service->requests.items[i];
        advance_request(service, pending, engine_works);
        if (pending->is_over) continue;
        service->requests.items[kept] = pending;
        kept++;
    }
    service->requests.count = kept;
    service->metrics.engine = engine_stats(service->engine);
}

bool service_run(Service *service) {
    bool engine_works = true;
    for (;;) {
        pthread_mutex_lock(&service->lock);
        if (service->requests.count == 0) wait_for(service, &service->request_arrived, SECONDS_BETWEEN_SIGNAL_CHECKS);
        bool is_newly_interrupted = interrupted() && !service->is_draining;
        if (is_newly_interrupted || !engine_works) service->is_draining = true;
        advance_all_requests(service, engine_works);
        size_t requests_left = service->requests.count;
        bool is_drained = service->is_draining && requests_left == 0;
        pthread_mutex_unlock(&service->lock);

        if (is_drained) return engine_works;
        if (is_newly_interrupted)
            note("Stopping after the %zu request%s under way", requests_left, requests_left > 1 ? "s" : "");
        if (!engine_is_idle(service->engine)) engine_works = engine_step(service->engine);
    }
}

// ---- On the connections' threads ----

// With the lock held.
static bool add_request(Service *service, PendingRequest *pending) {
    if (service->is_draining) return fail("the server is shutting down");
    int64_t new_jobs = (int64_t)pending->completion.choice_count;
    // An idle server takes a request of any size, or else one with very many choices could never run.
    if (service->job_count > 0 && service->job_count + new_jobs > service->max_jobs)
        return fail("the server is busy with %lld replies: try again shortly", (long long)service->job_count);

    condition_init(&pending->changed);
    pending->arrived_at = seconds_now();
    service->job_count += new_jobs;
    PUSH(&service->requests, pending);
    pthread_cond_signal(&service->request_arrived);
    return true;
}

bool service_submit(Service *service, PendingRequest *pending) {
    pthread_mutex_lock(&service->lock);
    bool ok = add_request(service, pending);
    pthread_mutex_unlock(&service->lock);
    return ok;
}

bool service_read(Service *service, PendingRequest *pending, double seconds, Text *out) {
    pthread_mutex_lock(&service->lock);
    if (pending->output.count == 0 && !pending->is_over) wait_for(service, &pending->changed, seconds);
    bool has_ended = pending->output.count == 0 && pending->is_over;
    text_append(out, text_slice(&pending->output).data, pending->output.count);
    text_free(&pending->output);
    pthread_mutex_unlock(&service->lock);
    return !has_ended;
}

void service_release(Service *service, PendingRequest *pending) {
    pthread_mutex_lock(&service->lock);
    pending->is_abandoned = true;
    while (!pending->is_over) pthread_cond_wait(&pending->changed, &service->lock);
    pthread_mutex_unlock(&service->lock);
    pthread_cond_destroy(&pending->changed);
    text_free(&pending->output);
}

bool service_is_draining(Service *service) {
    pthread_mutex_lock(&service->lock);
    bool is_draining = service->is_draining;
    pthread_mutex_unlock(&service->lock);
    return is_draining;
}

void service_count_response(Service *service, int status) {
    pthread_mutex_lock(&service->lock);
    service->metrics.responses[status]++;
    pthread_mutex_unlock(&service->lock);
}

void service_print_metrics(Service *service, Text *out) {
    pthread_mutex_lock(&service->lock);
    print_server_metrics(&service->metrics, out);
    pthread_mutex_unlock(&service->lock);
}
