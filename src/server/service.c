#include "server/service.h"

#include <poll.h>
#include <time.h>

#include "os/progress.h"
#include "os/system.h"

static const double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1;

struct Service {
    Engine *engine;
    int64_t max_jobs;
    pthread_mutex_t lock; // over all below, and over the exchanges' output and flags
    pthread_cond_t arrival;
    ARRAY(PendingRequest *) pending_requests;
    size_t started; // the exchanges from here on are not yet in the engine
    int64_t jobs;   // of all of them
    bool is_draining;
    ServerMetrics metrics;
};

static void condition_start(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void wait_for(Service *service, pthread_cond_t *condition, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_cond_timedwait(condition, &service->lock, &until);
}

Service *service_new(Engine *engine, int64_t queue_limit) {
    Service *service = NEW(Service, 1);
    *service = (Service){.engine = engine, .max_jobs = engine_stats(engine).rows + queue_limit};
    pthread_mutex_init(&service->lock, NULL);
    condition_start(&service->arrival);
    return service;
}

void service_free(Service *service) {
    if (!service) return;
    pthread_cond_destroy(&service->arrival);
    pthread_mutex_destroy(&service->lock);
    free(service->pending_requests.items);
    free(service);
}

// A reply that is not streamed writes nothing until its end, so only the socket can tell that its client has gone.
static void notice_hangups(Service *service) {
    size_t count = service->pending_requests.count;
    AUTO_FREE struct pollfd *sockets = NEW(struct pollfd, count + 1);
    for (size_t i = 0; i < count; i++)
        sockets[i] = (struct pollfd){service->pending_requests.items[i]->socket, POLLRDHUP, 0};
    if (poll(sockets, count, 0) <= 0) return;
    for (size_t i = 0; i < count; i++) service->pending_requests.items[i]->is_abandoned |= sockets[i].revents != 0;
}

static void report_failure(PendingRequest *pending) {
    json_t *error = error_object(500, error_message(), NULL, NULL);
    if (pending->completion.request.streams)
        add_event(json_incref(error), &pending->out);
    else
        add_json(error, &pending->out);
    json_decref(error);
    pending->has_failed = true;
}

static void advance(Service *service, PendingRequest *pending, bool is_new, bool engine_works) {
    Completion *completion = &pending->completion;
    bool ok = engine_works;
    for (size_t i = 0; i < completion->count && is_new && ok; i++)
        ok = engine_submit(service->engine, &completion->choices[i].job);
    if (!ok)
        report_failure(pending);
    else if (!pending->is_abandoned)
        completion_advance(completion, service->engine, &pending->out);
    if (pending->arrived_at > 0 && (completion->choices->heard || !completion->unfinished)) {
        count_first_token(&service->metrics, seconds_now() - pending->arrived_at);
        pending->arrived_at = 0;
    }
    pending->is_over = !ok || pending->is_abandoned || !completion->unfinished;
    for (size_t i = 0; i < completion->count && pending->is_over; i++)
        engine_cancel(service->engine, &completion->choices[i].job);
    service->metrics.hangups += pending->is_abandoned;
    if (pending->out.count || pending->is_over) pthread_cond_signal(&pending->changed);
}

static void advance_all(Service *service, bool engine_works) {
    notice_hangups(service);
    size_t kept = 0;
    for (size_t i = 0; i < service->pending_requests.count; i++) {
        PendingRequest *pending = service->pending_requests.items[i];
        advance(service, pending, i >= service->started, engine_works);
        if (pending->is_over)
            service->jobs -= (int64_t)pending->completion.count;
        else
            service->pending_requests.items[kept++] = pending;
    }
    service->started = service->pending_requests.count = kept;
    service->metrics.engine = engine_stats(service->engine);
}

bool service_run(Service *service) {
    for (bool works = true;; works = engine_is_idle(service->engine) || engine_step(service->engine)) {
        pthread_mutex_lock(&service->lock);
        if (!service->pending_requests.count) wait_for(service, &service->arrival, SECONDS_BETWEEN_SIGNAL_CHECKS);
        bool begins_draining = interrupted() && !service->is_draining;
        service->is_draining |= begins_draining || !works;
        advance_all(service, works);
        size_t left = service->pending_requests.count;
        bool is_done = service->is_draining && !left;
        pthread_mutex_unlock(&service->lock);
        if (is_done) return works;
        if (begins_draining) note("Stopping after the %zu request%s under way", left, left > 1 ? "s" : "");
    }
}

bool service_is_draining(Service *service) {
    pthread_mutex_lock(&service->lock);
    bool is_draining = service->is_draining;
    pthread_mutex_unlock(&service->lock);
    return is_draining;
}

bool service_submit(Service *service, PendingRequest *pending) {
    int64_t count = (int64_t)pending->completion.count;
    pthread_mutex_lock(&service->lock);
    bool ok = (!service->is_draining || fail("the server is shutting down")) &&
              (!service->jobs || service->jobs + count <= service->max_jobs ||
               fail("the server is busy with %lld replies: try again shortly", (long long)service->jobs));
    if (ok) {
        condition_start(&pending->changed);
        pending->arrived_at = seconds_now();
        service->jobs += count;
        PUSH(&service->pending_requests, pending);
        pthread_cond_signal(&service->arrival);
    }
    pthread_mutex_unlock(&service->lock);
    return ok;
}

bool service_read(Service *service, PendingRequest *pending, double seconds, size_t size, Text *out) {
    pthread_mutex_lock(&service->lock);
    if (!pending->out.count && !pending->is_over) wait_for(service, &pending->changed, seconds);
    size = MIN(size, pending->out.count);
    text_append(out, text_slice(&pending->out).data, size);
    text_remove_front(&pending->out, size);
    bool goes_on = size || !pending->is_over;
    pthread_mutex_unlock(&service->lock);
    return goes_on;
}

void service_release(Service *service, PendingRequest *pending) {
    pthread_mutex_lock(&service->lock);
    pending->is_abandoned = true;
    while (!pending->is_over) pthread_cond_wait(&pending->changed, &service->lock);
    pthread_mutex_unlock(&service->lock);
    pthread_cond_destroy(&pending->changed);
    text_free(&pending->out);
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
