#include "server/service.h"

#include <poll.h>
#include <time.h>

#include "os/progress.h"
#include "os/system.h"

static const double SECONDS_BETWEEN_SIGNAL_CHECKS = 0.1;

struct Service {
    Engine *engine;
    int64_t most_jobs;
    pthread_mutex_t lock; // over all below, and over the exchanges' output and flags
    pthread_cond_t arrival;
    ARRAY(Exchange *) exchanges;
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
    *service = (Service){.engine = engine, .most_jobs = engine_stats(engine).rows + queue_limit};
    pthread_mutex_init(&service->lock, NULL);
    condition_start(&service->arrival);
    return service;
}

void service_free(Service *service) {
    if (!service) return;
    pthread_cond_destroy(&service->arrival);
    pthread_mutex_destroy(&service->lock);
    free(service->exchanges.items);
    free(service);
}

// A reply that is not streamed writes nothing until its end, so only the socket can tell that its client has gone.
static void notice_hangups(Service *service) {
    size_t count = service->exchanges.count;
    AUTO_FREE struct pollfd *sockets = NEW(struct pollfd, count + 1);
    for (size_t i = 0; i < count; i++) sockets[i] = (struct pollfd){service->exchanges.items[i]->socket, POLLRDHUP, 0};
    if (poll(sockets, count, 0) <= 0) return;
    for (size_t i = 0; i < count; i++) service->exchanges.items[i]->is_abandoned |= sockets[i].revents != 0;
}

static void report_failure(Exchange *exchange) {
    json_t *error = error_object(500, error_message(), NULL, NULL);
    if (exchange->completion.request.streams)
        add_event(json_incref(error), &exchange->out);
    else
        add_json(error, &exchange->out);
    json_decref(error);
    exchange->has_failed = true;
}

static void advance(Service *service, Exchange *exchange, bool is_new, bool engine_works) {
    Completion *completion = &exchange->completion;
    bool ok = engine_works;
    for (size_t i = 0; i < completion->count && is_new && ok; i++)
        ok = engine_submit(service->engine, &completion->choices[i].job);
    if (!ok)
        report_failure(exchange);
    else if (!exchange->is_abandoned)
        completion_advance(completion, service->engine, &exchange->out);
    if (exchange->arrived_at > 0 && (completion->choices->heard || !completion->unfinished)) {
        count_first_token(&service->metrics, seconds_now() - exchange->arrived_at);
        exchange->arrived_at = 0;
    }
    exchange->is_over = !ok || exchange->is_abandoned || !completion->unfinished;
    for (size_t i = 0; i < completion->count && exchange->is_over; i++)
        engine_cancel(service->engine, &completion->choices[i].job);
    service->metrics.hangups += exchange->is_abandoned;
    if (exchange->out.count || exchange->is_over) pthread_cond_signal(&exchange->changed);
}

static void advance_all(Service *service, bool engine_works) {
    notice_hangups(service);
    size_t kept = 0;
    for (size_t i = 0; i < service->exchanges.count; i++) {
        Exchange *exchange = service->exchanges.items[i];
        advance(service, exchange, i >= service->started, engine_works);
        if (exchange->is_over)
            service->jobs -= (int64_t)exchange->completion.count;
        else
            service->exchanges.items[kept++] = exchange;
    }
    service->started = service->exchanges.count = kept;
    service->metrics.engine = engine_stats(service->engine);
}

bool service_run(Service *service) {
    for (bool works = true;; works = engine_is_idle(service->engine) || engine_step(service->engine)) {
        pthread_mutex_lock(&service->lock);
        if (!service->exchanges.count) wait_for(service, &service->arrival, SECONDS_BETWEEN_SIGNAL_CHECKS);
        bool begins_draining = interrupted() && !service->is_draining;
        service->is_draining |= begins_draining || !works;
        advance_all(service, works);
        size_t left = service->exchanges.count;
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

bool service_submit(Service *service, Exchange *exchange) {
    int64_t count = (int64_t)exchange->completion.count;
    pthread_mutex_lock(&service->lock);
    bool ok = (!service->is_draining || fail("the server is shutting down")) &&
              (!service->jobs || service->jobs + count <= service->most_jobs ||
               fail("the server is busy with %lld replies: try again shortly", (long long)service->jobs));
    if (ok) {
        condition_start(&exchange->changed);
        exchange->arrived_at = seconds_now();
        service->jobs += count;
        PUSH(&service->exchanges, exchange);
        pthread_cond_signal(&service->arrival);
    }
    pthread_mutex_unlock(&service->lock);
    return ok;
}

bool service_read(Service *service, Exchange *exchange, double seconds, size_t size, Text *out) {
    pthread_mutex_lock(&service->lock);
    if (!exchange->out.count && !exchange->is_over) wait_for(service, &exchange->changed, seconds);
    size = MIN(size, exchange->out.count);
    text_append(out, text_slice(&exchange->out).data, size);
    text_remove_front(&exchange->out, size);
    bool goes_on = size || !exchange->is_over;
    pthread_mutex_unlock(&service->lock);
    return goes_on;
}

void service_release(Service *service, Exchange *exchange) {
    pthread_mutex_lock(&service->lock);
    exchange->is_abandoned = true;
    while (!exchange->is_over) pthread_cond_wait(&exchange->changed, &service->lock);
    pthread_mutex_unlock(&service->lock);
    pthread_cond_destroy(&exchange->changed);
    text_free(&exchange->out);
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
