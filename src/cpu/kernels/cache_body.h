// Reading rows of the KV cache, in each of its types. `type` is a constant at each call.
#pragma once

#include "cpu/kernels/gemm_body.h"

// From channel `at` on. In 8 bits a head is whole groups, so every lane is live.
INLINE Floats load_cached(CacheType type, const char *row, int64_t at, int live) {
    if (type == CACHE_F32) return load_some((const float *)row + at, live);
    if (type == CACHE_BF16) return load_some_bf16((const uint16_t *)row + at, live);
    const float *group = (const float *)row + (uint64_t)at / PACKED_GROUP * BYTE_GROUP_WORDS;
    return load_bytes((const int8_t *)group + (uint64_t)at % PACKED_GROUP) * group[BYTE_GROUP_WORDS - 1];
}

// The weights have pushed the cache out to memory, and a head's rows lie too far apart for the hardware to fetch ahead.
// So rows that are read, `count` from `key` on, ask for those in their places in the next batch. `pool` is the head's
// keys or its values.
INLINE void prefetch_cached(int count, CacheType type, const KeyBatch *batch, const char *pool, int64_t key) {
    int64_t at = 0;
    do {
        UNROLLED for (int i = 0; i < count; i++) {
            const char *lines = pool + batch->next->offsets[key + i] + at;
            __builtin_prefetch(lines, 0, 2);
            __builtin_prefetch(lines + CACHE_LINE_BYTES, 0, 2);
        }
        at += 2 * (int64_t)CACHE_LINE_BYTES;
    } while (at < cached_bytes(type, batch->size));
}

// Runs the statement with `type` as a constant.
#define FOR_CACHE_TYPE(given, statement)                                                                               \
    do {                                                                                                               \
        if ((given) == CACHE_F32) {                                                                                    \
            const CacheType type = CACHE_F32;                                                                          \
            statement;                                                                                                 \
        } else if ((given) == CACHE_BF16) {                                                                            \
            const CacheType type = CACHE_BF16;                                                                         \
            statement;                                                                                                 \
        } else {                                                                                                       \
            const CacheType type = CACHE_INT8;                                                                         \
            statement;                                                                                                 \
        }                                                                                                              \
    } while (0)
