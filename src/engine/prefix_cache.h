// The host's side of one chip's paged KV cache: which blocks hold which tokens. model/kv_cache.h is the device's side.
//
// A paged cache is cut into blocks of CACHE_BLOCK tokens, as memory is cut into pages. A sequence gets blocks as it
// grows, from anywhere in the pool, and its block table lists them in order.
//
// Prefix caching: a block keeps its contents after its sequence ends, until it is needed for something else. A sequence
// that starts like an earlier one reads that one's blocks and does not compute those tokens again. It shares them up to
// the very token where the two differ, even in mid-block, and goes on in a block of its own. Nothing is ever copied.
//
// Layers with a short attention window have a pool of their own (LayerKind). So a run of tokens has a long block, for
// the layers with the long window, and a short block, which is released once the short window has moved past it. A
// model may have no short layers, and then has no short blocks.
#pragma once

#include "model/kv_cache.h"

// ---- The cache ----

typedef struct PrefixCache PrefixCache;
PrefixCache *prefix_cache_new(const int64_t block_counts[LAYER_KINDS], int64_t short_window);
void prefix_cache_free(PrefixCache *cache);
int64_t blocks_in_use(const PrefixCache *cache, LayerKind kind); // those that some block table holds
// How many of the tokens, from the first on, a new sequence could reuse.
int64_t prefix_cache_match(const PrefixCache *cache, const int32_t *tokens, int64_t count);

// ---- A sequence's block table ----

// An entry of a block table: a run of the sequence's positions, which lies at the start of one block of each kind.
typedef struct {
    int32_t blocks[LAYER_KINDS]; // -1 for none
    int32_t first, size;         // the positions that it holds, or will hold
    bool is_own;                 // this sequence may write to it
} Extent;

// Start from {0}, or from block_table_open.
typedef struct {
    ARRAY(Extent) extents;
    size_t in_window; // the first extent that the short window reaches; earlier ones don't hold their short blocks
    int64_t length;   // how many tokens have their keys and values in the cache
} BlockTable;

// A shared block that a sequence leaves in the middle has slots that the sequence never uses. Sharing stops before a
// table has more of those than this, which bounds the table's size.
enum { MAX_UNUSED_SLOTS = 2 * CACHE_BLOCK };
// The most blocks that a run of tokens can lie in. The 2 is for a partly covered block at each end.
static inline int64_t max_blocks_for(int64_t tokens) { return (tokens + MAX_UNUSED_SLOTS) / CACHE_BLOCK + 2; }

// Holds the blocks of the prefix that prefix_cache_match finds. The table's length is that prefix's.
BlockTable block_table_open(PrefixCache *cache, const int32_t *tokens, int64_t count);
// Adds blocks until there are slots for `length` tokens. False if the pool runs out first.
bool block_table_reserve(PrefixCache *cache, BlockTable *table, int64_t length);
// Records that tokens[table->length .. length) are in the cache, so that other sequences may share them. If they are
// not computed yet, they must be by the time that any launch planned after this call reads them.
void block_table_extend(PrefixCache *cache, BlockTable *table, const int32_t *tokens, int64_t length);
void block_table_slide(PrefixCache *cache, BlockTable *table); // releases the short blocks that the window has left
void block_table_close(PrefixCache *cache, BlockTable *table); // releases all its blocks, which stay cached
// Where that position's keys and values go, as cache_slot numbers it.
int32_t block_table_slot(const BlockTable *table, LayerKind kind, int64_t position);
