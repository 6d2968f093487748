// Allocation: small blocks, growing arrays, arenas, and pages for tensors.
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))
// These evaluate an argument twice.
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }
static inline int64_t round_up(int64_t n, int64_t to) { return divide_up(n, to) * to; }

// Zeroed memory for bookkeeping. These abort when memory runs out: anything model-sized goes through pages_new.
void *allocate(size_t count, size_t size) __attribute__((returns_nonnull));
void *duplicate(const void *data, size_t size) __attribute__((returns_nonnull));
#define NEW(type, count) ((type *)allocate(count, sizeof(type)))

// Runs `function(&variable)` when the variable leaves its scope.
#define AUTO(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO(free_pointee)
void free_pointee(void *pointer_to_pointer);

// A growing array. Start from {0} and free `items`.
#define ARRAY(type)                                                                                                    \
    struct {                                                                                                           \
        type *items;                                                                                                   \
        size_t count, capacity;                                                                                        \
    }
void *array_grow(void *items, size_t *capacity, size_t wanted, size_t size) __attribute__((returns_nonnull));
#define RESERVE(array, wanted)                                                                                         \
    ((array)->items && (wanted) <= (array)->capacity                                                                   \
         ? (void)0                                                                                                     \
         : (void)((array)->items = array_grow((array)->items, &(array)->capacity, wanted, sizeof *(array)->items)))
#define PUSH(array, ...) (RESERVE(array, (array)->count + 1), (array)->items[(array)->count++] = (__VA_ARGS__))

typedef ARRAY(int32_t) Ints;
void ints_append(Ints *ints, const int32_t *values, size_t count);
void ints_free(Ints *ints);

// Zeroed blocks that are all freed at once. Start from {0}.
typedef struct {
    struct ArenaBlock *last;
} Arena;
void *arena_allocate(Arena *arena, size_t count, size_t size) __attribute__((returns_nonnull));
void *arena_duplicate(Arena *arena, const void *data, size_t size); // with a NUL after the copy
void arena_free(Arena *arena);
#define ARENA_NEW(arena, type, count) ((type *)arena_allocate(arena, count, sizeof(type)))

void return_free_memory(void); // to the system

// Zeroed memory aligned to a cache line, on huge pages if it is large. NULL and an error if there is none.
void *pages_new(size_t size);
void *pages_new_sparse(size_t size); // for what may be used only at its start. Pages count once touched
void pages_free(void *pages, size_t size);
