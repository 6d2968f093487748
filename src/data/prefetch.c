// A producer thread and a ring buffer of batches. Batch i lies in slot i % PREFETCH_SLOTS.
#include "data/prefetch.h"

#include <pthread.h>

#include "base/text.h"

enum {
    KEPT_BEHIND = 2, // batches before the newest that was asked for, which training may still be using
    MAX_AHEAD = PREFETCH_SLOTS - 1 - KEPT_BEHIND,
};

struct Prefetcher {
    RowSource *source;
    int64_t rows; // in a batch
    Prefetched slots[PREFETCH_SLOTS];
    pthread_t thread;

    pthread_mutex_t lock;   // guards the members below
    pthread_cond_t changed; // signalled when any of them changes
    int64_t count;          // of batches to make in all
    int64_t made;           // how many batches are ready, which is also the index of the next to make
    int64_t newest_asked;   // the highest index given to prefetcher_get
    bool closing;
    char *error; // a copy, since an error message belongs to the thread that failed
};

static bool make_batch(const Prefetcher *prefetcher, Prefetched *slot) {
    RowSource *source = prefetcher->source;
    int64_t taken;
    if (!take_rows(source, prefetcher->rows, prefetcher->rows, slot->inputs, slot->targets, &taken)) return false;
    slot->state.count = 0;
    source->save(source, &slot->state);
    return true;
}

// The producer thread. It holds the lock except while it waits or makes a batch.
static void *produce(void *argument) {
    Prefetcher *prefetcher = argument;
    pthread_mutex_lock(&prefetcher->lock);
    while (!prefetcher->closing && !prefetcher->error) {
        bool next_slot_is_in_use = prefetcher->made > prefetcher->newest_asked + MAX_AHEAD;
        if (next_slot_is_in_use || prefetcher->made >= prefetcher->count) {
            pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);
            continue;
        }
        Prefetched *slot = &prefetcher->slots[prefetcher->made % PREFETCH_SLOTS];
        pthread_mutex_unlock(&prefetcher->lock);
        bool ok = make_batch(prefetcher, slot);
        pthread_mutex_lock(&prefetcher->lock);
        if (ok)
            prefetcher->made++;
        else
            prefetcher->error = format_string("%s", error_message());
        pthread_cond_broadcast(&prefetcher->changed);
    }
    pthread_mutex_unlock(&prefetcher->lock);
    return NULL;
}

// Frees a prefetcher whose thread is not running.
static void release(Prefetcher *prefetcher) {
    for (int i = 0; i < PREFETCH_SLOTS; i++) {
        free(prefetcher->slots[i].inputs);
        free(prefetcher->slots[i].targets);
        ints_free(&prefetcher->slots[i].state);
    }
    pthread_cond_destroy(&prefetcher->changed);
    pthread_mutex_destroy(&prefetcher->lock);
    free(prefetcher->error);
    free(prefetcher);
}

Prefetcher *prefetcher_new(RowSource *source, int64_t rows, int64_t count) {
    Prefetcher *prefetcher = NEW(Prefetcher, 1);
    *prefetcher = (Prefetcher){.source = source, .rows = rows, .count = count};
    int64_t batch_tokens = rows * source->length;
    for (int i = 0; i < PREFETCH_SLOTS; i++) {
        prefetcher->slots[i].inputs = NEW(int32_t, batch_tokens);
        prefetcher->slots[i].targets = NEW(int32_t, batch_tokens);
    }
    pthread_mutex_init(&prefetcher->lock, NULL);
    pthread_cond_init(&prefetcher->changed, NULL);
    if (pthread_create(&prefetcher->thread, NULL, produce, prefetcher) != 0) {
        release(prefetcher);
        return fail_null("cannot start a thread to read the data");
    }
    return prefetcher;
}

void prefetcher_free(Prefetcher *prefetcher) {
    if (!prefetcher) return;
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->closing = true;
    pthread_cond_broadcast(&prefetcher->changed);
    pthread_mutex_unlock(&prefetcher->lock);
    pthread_join(prefetcher->thread, NULL);
    release(prefetcher);
}

const Prefetched *prefetcher_get(Prefetcher *prefetcher, int64_t index) {
    pthread_mutex_lock(&prefetcher->lock);
    prefetcher->newest_asked = MAX(prefetcher->newest_asked, index);
    if (index >= prefetcher->count) prefetcher->count = INT64_MAX; // the run has been made longer
    pthread_cond_broadcast(&prefetcher->changed);
    while (prefetcher->made <= index && !prefetcher->error) pthread_cond_wait(&prefetcher->changed, &prefetcher->lock);

    const Prefetched *batch = NULL;
    if (prefetcher->made > index)
        batch = &prefetcher->slots[index % PREFETCH_SLOTS];
    else
        error_set(ERROR_FAILURE, "%s", prefetcher->error);
    pthread_mutex_unlock(&prefetcher->lock);
    return batch;
}
