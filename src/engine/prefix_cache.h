// Which of one chip's cache blocks hold which tokens.
//
// Blocks form a tree of prefixes, and outlive their sequences until they are needed for something else. A sequence that
// starts like another reads the same blocks, up to the very token where they part, and goes on in a block of its own.
#pragma once

#include "model/kv_cache.h"

// Parting in mid-block leaves the rest of that block unused. A sequence never has more unused slots than this.
enum { MAX_UNUSED_SLOTS = 2 * CACHE_BLOCK };
static inline int64_t max_blocks_for(int64_t tokens) { return (tokens + MAX_UNUSED_SLOTS) / CACHE_BLOCK + 2; }

typedef struct {
    int32_t blocks[LAYER_KINDS];
    int32_t first, size; // the positions that it holds, or will hold, for this sequence
    bool is_own;         // to write to
} Extent;

// One sequence's hold on the cache. Start from {0}.
typedef struct {
    ARRAY(Extent) extents;
    size_t in_window; // the first extent that still has its short block
    int64_t length;   // of what is computed
} BlockTable;

typedef struct PrefixCache PrefixCache;
PrefixCache *prefix_cache_new(const int64_t counts[LAYER_KINDS], int64_t short_window); // there may be no short ones
void prefix_cache_free(PrefixCache *blocks);
int64_t blocks_in_use(const PrefixCache *blocks, LayerKind kind);

int64_t prefix_cache_match(const PrefixCache *blocks, const int32_t *tokens,
                           int64_t count);                                              // how many of them are computed
BlockTable block_table_open(PrefixCache *blocks, const int32_t *tokens, int64_t count); // takes hold of those
bool block_table_reserve(PrefixCache *blocks, BlockTable *table, int64_t length);       // false if the pool is used up
// tokens[chain->length .. length) are computed, or will be before any launch that is made up later.
void block_table_extend(PrefixCache *blocks, BlockTable *table, const int32_t *tokens, int64_t length);
void block_table_slide(PrefixCache *blocks, BlockTable *table); // lets go of the short blocks that its window has left
void block_table_close(PrefixCache *blocks, BlockTable *table);
int32_t block_table_slot(const BlockTable *table, LayerKind kind, int64_t position); // as cache_slot gives it
