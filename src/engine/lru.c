// The queue is a doubly linked ring, so every operation takes constant time. One extra entry, the sentinel, closes the
// ring: its `next` is the front of the queue, and its `previous` the back.
#include "engine/lru.h"

#include <assert.h>
#include <stdlib.h>

#include "base/memory.h"

struct LruEntry {
    int32_t previous, next; // only while it has no holders
    int32_t holders;
};

static int32_t sentinel(const Lru *lru) { return lru->count; }

static void join(Lru *lru, int32_t first, int32_t second) {
    lru->entries[first].next = second;
    lru->entries[second].previous = first;
}

Lru lru_new(int32_t count) {
    Lru lru = {.entries = NEW(struct LruEntry, count + 1), .count = count};
    for (int32_t i = 0; i < count; i++) join(&lru, i, i + 1);
    join(&lru, sentinel(&lru), 0);
    return lru;
}

void lru_free(Lru *lru) { free(lru->entries); }

int32_t lru_take(Lru *lru) {
    assert(lru->in_use < lru->count);
    int32_t front = lru->entries[sentinel(lru)].next;
    lru_hold(lru, front);
    return front;
}

void lru_hold(Lru *lru, int32_t index) {
    struct LruEntry *entry = &lru->entries[index];
    entry->holders++;
    if (entry->holders > 1) return;
    join(lru, entry->previous, entry->next); // takes it out of the queue
    lru->in_use++;
}

void lru_release(Lru *lru, int32_t index, bool is_worth_keeping) {
    struct LruEntry *entry = &lru->entries[index];
    entry->holders--;
    if (entry->holders > 0) return;
    int32_t back = lru->entries[sentinel(lru)].previous;
    int32_t previous = is_worth_keeping ? back : sentinel(lru);
    int32_t next = lru->entries[previous].next;
    join(lru, previous, index);
    join(lru, index, next);
    lru->in_use--;
}
