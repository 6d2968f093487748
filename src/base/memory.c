#include "base/memory.h"

#include <malloc.h>
#include <stdalign.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/error.h"

enum { ARENA_BLOCK_SIZE = 64 << 10, CACHE_LINE = 64, MIN_MAPPED = 1 << 20 };

static void *or_abort(void *memory) {
    if (memory) return memory;
    fputs("nanochat: out of memory\n", stderr);
    abort();
}

void *allocate(size_t count, size_t size) { return or_abort(calloc(MAX(count, 1), MAX(size, 1))); }

void *duplicate(const void *data, size_t size) {
    void *copy = allocate(size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

void free_pointee(void *pointer_to_pointer) { free(*(void **)pointer_to_pointer); }

void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size) {
    *capacity = MAX(MAX(wanted, *capacity * 2), 4);
    return or_abort(reallocarray(items, *capacity, size));
}

void ints_append(Ints *ints, const int32_t *values, size_t count) {
    RESERVE(ints, ints->count + count);
    if (count) memcpy(ints->items + ints->count, values, count * sizeof *values);
    ints->count += count;
}

void ints_free(Ints *ints) {
    free(ints->items);
    *ints = (Ints){0};
}

struct ArenaBlock {
    struct ArenaBlock *previous;
    size_t used, size;
    alignas(max_align_t) char data[];
};

void *arena_allocate(Arena *arena, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 4) return or_abort(NULL);
    bytes = (size_t)round_up((int64_t)bytes, alignof(max_align_t));
    struct ArenaBlock *block = arena->last;
    if (!block || block->size - block->used < bytes) {
        size_t block_size = MAX(bytes, ARENA_BLOCK_SIZE);
        block = allocate(1, sizeof *block + block_size);
        block->previous = arena->last;
        block->size = block_size;
        arena->last = block;
    }
    block->used += bytes;
    return block->data + block->used - bytes;
}

void *arena_duplicate(Arena *arena, const void *data, size_t size) {
    void *copy = arena_allocate(arena, size + 1, 1);
    return size ? memcpy(copy, data, size) : copy;
}

void arena_free(Arena *arena) {
    while (arena->last) {
        struct ArenaBlock *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}

void return_free_memory(void) {
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

static void *new_pages(size_t size, int advice) {
    if (size < MIN_MAPPED) {
        size_t whole_lines = (size_t)round_up((int64_t)MAX(size, 1), CACHE_LINE);
        return memset(or_abort(aligned_alloc(CACHE_LINE, whole_lines)), 0, whole_lines);
    }
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return fail_null("out of memory: could not get %.1f GB more", (double)size / 1e9);
    madvise(pages, size, advice);
    return pages;
}

void *pages_new(size_t size) { return new_pages(size, MADV_HUGEPAGE); }

// Huge pages are quicker to read through. They are kept from the start, so that touching a little costs a little.
void *pages_new_sparse(size_t size) {
    enum { SMALL_PAGED_BYTES = 1 << 20 };
    void *pages = new_pages(size, MADV_HUGEPAGE);
    if (pages && size >= MIN_MAPPED) madvise(pages, MIN(size, SMALL_PAGED_BYTES), MADV_NOHUGEPAGE);
    return pages;
}

void pages_free(void *pages, size_t size) {
    if (size < MIN_MAPPED)
        free(pages);
    else if (pages)
        munmap(pages, size);
}
