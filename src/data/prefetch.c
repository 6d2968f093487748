#include "data/prefetch.h"

#include <pthread.h>

#include "base/text.h"

enum { SLOTS = PREFETCH_SLOTS, KEPT = SLOTS - 2 };

struct Prefetcher {
    RowSource *source;
    int64_t rows, count;
    Prefetched slots[SLOTS];
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int64_t made, asked; // both under the lock, as is the rest
    bool closing;
    char *error;
};

static void *produce(void *argument) {
    Prefetcher *p = argument;
    pthread_mutex_lock(&p->lock);
    while (!p->closing && !p->error && p->made < p->count) {
        if (p->made > p->asked + SLOTS - KEPT) {
            pthread_cond_wait(&p->changed, &p->lock);
            continue;
        }
        Prefetched *slot = &p->slots[p->made % SLOTS];
        pthread_mutex_unlock(&p->lock);
        bool ok = take_rows(p->source, p->rows, p->rows, slot->inputs, slot->targets, &(int64_t){0});
        slot->state.count = 0;
        if (ok) p->source->save(p->source, &slot->state);
        pthread_mutex_lock(&p->lock);
        if (ok)
            p->made++;
        else
            p->error = format_string("%s", error_message());
        pthread_cond_broadcast(&p->changed);
    }
    pthread_mutex_unlock(&p->lock);
    return NULL;
}

static void release(Prefetcher *p) {
    for (int i = 0; i < SLOTS; i++) {
        free(p->slots[i].inputs);
        free(p->slots[i].targets);
        ints_free(&p->slots[i].state);
    }
    pthread_cond_destroy(&p->changed);
    pthread_mutex_destroy(&p->lock);
    free(p->error);
    free(p);
}

Prefetcher *prefetcher_new(RowSource *source, int64_t rows, int64_t count) {
    Prefetcher *p = NEW(Prefetcher, 1);
    *p = (Prefetcher){.source = source, .rows = rows, .count = count};
    for (int i = 0; i < SLOTS; i++)
        p->slots[i] = (Prefetched){NEW(int32_t, rows * source->length), NEW(int32_t, rows * source->length), {0}};
    pthread_mutex_init(&p->lock, NULL);
    pthread_cond_init(&p->changed, NULL);
    if (!pthread_create(&p->thread, NULL, produce, p)) return p;
    release(p);
    return fail_null("cannot start a thread to read the data");
}

void prefetcher_free(Prefetcher *p) {
    if (!p) return;
    pthread_mutex_lock(&p->lock);
    p->closing = true;
    pthread_cond_broadcast(&p->changed);
    pthread_mutex_unlock(&p->lock);
    pthread_join(p->thread, NULL);
    release(p);
}

const Prefetched *prefetcher_get(Prefetcher *p, int64_t index) {
    pthread_mutex_lock(&p->lock);
    p->asked = MAX(p->asked, index);
    pthread_cond_broadcast(&p->changed);
    while (p->made <= index && !p->error) pthread_cond_wait(&p->changed, &p->lock);
    const Prefetched *batch = p->made > index ? &p->slots[index % SLOTS] : fail_null("%s", p->error);
    pthread_mutex_unlock(&p->lock);
    return batch;
}
