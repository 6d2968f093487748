#include "base/heap.h"

#include <stdbool.h>

static bool before(HeapEntry a, HeapEntry b) { return a.key != b.key ? a.key < b.key : a.tie < b.tie; }

void heap_push(Heap *heap, HeapEntry entry) {
    PUSH(heap, entry);
    size_t at = heap->count - 1;
    for (; at && before(entry, heap->items[(at - 1) / 2]); at = (at - 1) / 2)
        heap->items[at] = heap->items[(at - 1) / 2];
    heap->items[at] = entry;
}

HeapEntry heap_pop(Heap *heap) {
    HeapEntry first = heap->items[0], last = heap->items[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        if (child + 1 < heap->count && before(heap->items[child + 1], heap->items[child])) child++;
        if (!before(heap->items[child], last)) break;
        heap->items[at] = heap->items[child];
    }
    heap->items[at] = last;
    return first;
}
