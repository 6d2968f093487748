// A priority queue that yields the smallest (key, tie) first.
#pragma once

#include "base/memory.h"

typedef struct {
    int64_t key, tie, payload;
} HeapEntry;

typedef ARRAY(HeapEntry) Heap;
void heap_push(Heap *heap, HeapEntry entry);
HeapEntry heap_pop(Heap *heap); // the heap must not be empty
