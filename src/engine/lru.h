// Reference counts for items numbered from 0, with least-recently-used (LRU) eviction.
//
// An item that nobody holds waits in a queue. It can be held again with its contents intact, until it reaches the front
// of the queue and lru_take gives it out for something else.
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    struct LruEntry *entries;
    int32_t count;
    int32_t in_use; // how many items are held
} Lru;

Lru lru_new(int32_t count); // none is held
void lru_free(Lru *lru);
int32_t lru_take(Lru *lru); // holds the item at the front of the queue, which must not be empty
void lru_hold(Lru *lru, int32_t index);
// After its last holder, an item joins the back of the queue if it is worth keeping, and otherwise the front.
void lru_release(Lru *lru, int32_t index, bool is_worth_keeping);
