// The cached tokens form a tree, a trie whose nodes are the long blocks. A path from the root spells a prefix. A child
// may branch off anywhere in its parent, so a path can use only the start of a node.
//
// Blocks are evicted least recently used first. A sequence holds every node on its path, and releases them from the
// leaf up. So a parent never waits longer than its child, and the long block to be evicted is always a leaf.
#include "engine/prefix_cache.h"

#include <assert.h>
#include <stdlib.h>

#include "engine/lru.h"

enum { NONE = -1 };
enum { MIN_SHARED_TOKENS = 4 }; // fewer are not worth making attention read one more block

// A node of the tree. Its index is that of its long block.
typedef struct {
    int32_t tokens[CACHE_BLOCK];
    int32_t count; // of the tokens so far
    int32_t first; // the position of tokens[0], which is where it branches off from its parent
    int32_t parent;
    int32_t newest_child;
    int32_t older_sibling;
    int32_t short_block; // NONE once that has been evicted
    bool has_writer;     // a sequence is appending to it
} PrefixNode;

static const PrefixNode UNUSED_NODE = {
    .parent = NONE, .newest_child = NONE, .older_sibling = NONE, .short_block = NONE};

struct PrefixCache {
    Lru pools[LAYER_KINDS];
    PrefixNode *nodes;      // one for each long block, and then the root, which has no tokens
    int32_t root;           // its index
    int32_t *node_of_short; // for each short block, the node whose tokens it holds, or NONE
    int64_t short_window;
};

PrefixCache *prefix_cache_new(const int64_t block_counts[LAYER_KINDS], int64_t short_window) {
    PrefixCache *cache = NEW(PrefixCache, 1);
    cache->short_window = MAX(1, short_window);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) cache->pools[kind] = lru_new((int32_t)block_counts[kind]);
    cache->root = (int32_t)block_counts[LAYERS_LONG];
    cache->nodes = NEW(PrefixNode, cache->root + 1);
    for (int32_t i = 0; i <= cache->root; i++) cache->nodes[i] = UNUSED_NODE;
    cache->node_of_short = NEW(int32_t, block_counts[LAYERS_SHORT] + 1);
    for (int64_t i = 0; i < block_counts[LAYERS_SHORT]; i++) cache->node_of_short[i] = NONE;
    return cache;
}

void prefix_cache_free(PrefixCache *cache) {
    if (!cache) return;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) lru_free(&cache->pools[kind]);
    free(cache->nodes);
    free(cache->node_of_short);
    free(cache);
}

int64_t blocks_in_use(const PrefixCache *cache, LayerKind kind) { return cache->pools[kind].in_use; }

static bool has_short_blocks(const PrefixCache *cache) { return cache->pools[LAYERS_SHORT].count > 0; }

static PrefixNode *node_of(const PrefixCache *cache, const Extent *extent) {
    return &cache->nodes[extent->blocks[LAYERS_LONG]];
}

static int64_t end_of(const Extent *extent) { return extent->first + extent->size; }

static Extent *last_extent(const BlockTable *table) { // NULL if it has none
    return table->extents.count ? &table->extents.items[table->extents.count - 1] : NULL;
}

// The position after the last that the table has a slot for.
static int64_t table_end(const BlockTable *table) { return table->extents.count ? end_of(last_extent(table)) : 0; }

static int32_t last_node(const PrefixCache *cache, const BlockTable *table) {
    return table->extents.count ? last_extent(table)->blocks[LAYERS_LONG] : cache->root;
}

static bool is_before_short_window(const PrefixCache *cache, const BlockTable *table, const Extent *extent) {
    return end_of(extent) <= table->length - cache->short_window;
}

// ---- Finding the longest cached prefix ----

// How many of the node's tokens, from its first on, the sequence has at the same positions.
static int32_t matching_tokens(const PrefixNode *node, const int32_t *tokens, int64_t count) {
    int64_t limit = MIN(node->count, count - node->first);
    int32_t size = 0;
    while (size < limit && node->tokens[size] == tokens[node->first + size]) size++;
    return size;
}

// The child of the table's last node that matches the tokens furthest. Its size is 0 if none gets past the table's end.
static Extent best_child(const PrefixCache *cache, const BlockTable *table, const int32_t *tokens, int64_t count) {
    int64_t matched = table_end(table);
    Extent best = {.first = (int32_t)matched, .size = 0};
    const PrefixNode *parent = &cache->nodes[last_node(cache, table)];
    for (int32_t index = parent->newest_child; index != NONE; index = cache->nodes[index].older_sibling) {
        const PrefixNode *child = &cache->nodes[index];
        if (child->first > matched) continue; // it follows tokens of the parent that this sequence doesn't have
        Extent shared = {
            .blocks = {[LAYERS_LONG] = index, [LAYERS_SHORT] = child->short_block},
            .first = child->first,
            .size = matching_tokens(child, tokens, count),
        };
        if (end_of(&shared) > end_of(&best)) best = shared;
    }
    return best;
}

// Walks down the tree for as long as the tokens match.
static BlockTable longest_path(const PrefixCache *cache, const int32_t *tokens, int64_t count) {
    BlockTable table = {0};
    for (;;) {
        Extent child = best_child(cache, &table, tokens, count);
        if (child.size == 0) return table;
        Extent *parent = last_extent(&table);
        if (parent) parent->size = child.first - parent->first;
        PUSH(&table.extents, child);
    }
}

// A sequence may go on in a shared block if it matches all the block's tokens, and no other is appending to it.
static bool can_append(const PrefixCache *cache, const Extent *extent) {
    const PrefixNode *node = node_of(cache, extent);
    return !node->has_writer && extent->size == node->count && extent->size < CACHE_BLOCK;
}

// Sets `length` and `in_window` for a table whose extents are all cached.
static void measure_table(const PrefixCache *cache, BlockTable *table) {
    table->length = table_end(table);
    table->in_window = table->extents.count;
    while (table->in_window > 0 && !is_before_short_window(cache, table, &table->extents.items[table->in_window - 1]))
        table->in_window--;
}

static bool is_worth_sharing(const PrefixCache *cache, const BlockTable *table) {
    const Extent *last = last_extent(table);
    if (can_append(cache, last)) return true; // which wastes no slot
    int64_t unused_slots = (int64_t)table->extents.count * CACHE_BLOCK - table->length;
    return last->size >= MIN_SHARED_TOKENS && unused_slots <= MAX_UNUSED_SLOTS;
}

// Short blocks are evicted apart from their long blocks, but the next token attends to all those in its window.
static bool has_whole_short_window(const PrefixCache *cache, const BlockTable *table) {
    if (!has_short_blocks(cache)) return true;
    for (size_t i = table->in_window; i < table->extents.count; i++)
        if (table->extents.items[i].blocks[LAYERS_SHORT] == NONE) return false;
    return true;
}

// The longest cached prefix that a sequence can go on from. The table holds no block yet.
static BlockTable find_prefix(const PrefixCache *cache, const int32_t *tokens, int64_t count) {
    BlockTable table = longest_path(cache, tokens, count);
    for (;;) {
        measure_table(cache, &table);
        if (table.extents.count == 0) return table;
        if (is_worth_sharing(cache, &table) && has_whole_short_window(cache, &table)) return table;
        table.extents.count--;
    }
}

int64_t prefix_cache_match(const PrefixCache *cache, const int32_t *tokens, int64_t count) {
    BlockTable table = find_prefix(cache, tokens, count);
    free(table.extents.items);
    return table.length;
}

// ---- Changing the tree ----

// The node must be a leaf, or unused.
static void remove_node(PrefixCache *cache, int32_t index) {
    PrefixNode *node = &cache->nodes[index];
    assert(node->newest_child == NONE);
    if (node->short_block != NONE) cache->node_of_short[node->short_block] = NONE;
    if (node->parent != NONE) {
        int32_t *link = &cache->nodes[node->parent].newest_child;
        while (*link != index) link = &cache->nodes[*link].older_sibling;
        *link = node->older_sibling;
    }
    *node = UNUSED_NODE;
}

// Evicts whatever the block held. The node that loses it stays in the tree.
static int32_t take_short_block(PrefixCache *cache, int32_t new_owner) {
    if (!has_short_blocks(cache)) return NONE;
    int32_t block = lru_take(&cache->pools[LAYERS_SHORT]);
    int32_t old_owner = cache->node_of_short[block];
    if (old_owner != NONE) cache->nodes[old_owner].short_block = NONE;
    cache->node_of_short[block] = new_owner;
    return block;
}

// Takes a block of each kind, for a new empty leaf that the caller will write to.
static Extent add_leaf(PrefixCache *cache, int32_t parent, int32_t first) {
    int32_t index = lru_take(&cache->pools[LAYERS_LONG]);
    remove_node(cache, index); // evicts whatever the block held
    int32_t short_block = take_short_block(cache, index);
    cache->nodes[index] = (PrefixNode){
        .first = first,
        .parent = parent,
        .newest_child = NONE,
        .older_sibling = cache->nodes[parent].newest_child,
        .short_block = short_block,
        .has_writer = true,
    };
    cache->nodes[parent].newest_child = index;
    return (Extent){
        .blocks = {[LAYERS_LONG] = index, [LAYERS_SHORT] = short_block},
        .first = first,
        .size = CACHE_BLOCK,
        .is_own = true,
    };
}

// ---- Block tables ----

static bool holds_short_block(const PrefixCache *cache, const BlockTable *table, size_t extent_index) {
    return has_short_blocks(cache) && extent_index >= table->in_window;
}

BlockTable block_table_open(PrefixCache *cache, const int32_t *tokens, int64_t count) {
    BlockTable table = find_prefix(cache, tokens, count);
    for (size_t i = 0; i < table.extents.count; i++) {
        const Extent *extent = &table.extents.items[i];
        lru_hold(&cache->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG]);
        if (holds_short_block(cache, &table, i)) lru_hold(&cache->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT]);
    }
    Extent *last = last_extent(&table);
    if (last && can_append(cache, last)) {
        last->size = CACHE_BLOCK;
        last->is_own = true;
        node_of(cache, last)->has_writer = true;
    }
    return table;
}

static bool is_any_pool_full(const PrefixCache *cache) {
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        const Lru *pool = &cache->pools[kind];
        if (pool->count > 0 && pool->in_use == pool->count) return true;
    }
    return false;
}

bool block_table_reserve(PrefixCache *cache, BlockTable *table, int64_t length) {
    while (table_end(table) < length) {
        if (is_any_pool_full(cache)) return false;
        Extent leaf = add_leaf(cache, last_node(cache, table), (int32_t)table_end(table));
        PUSH(&table->extents, leaf);
    }
    return true;
}

static const Extent *extent_at(const BlockTable *table, int64_t position) {
    // No extent is longer than a block, so the search can start here. Only shared ones are shorter, so it is brief.
    const Extent *extent = &table->extents.items[position / CACHE_BLOCK];
    while (end_of(extent) <= position) extent++;
    return extent;
}

int32_t block_table_slot(const BlockTable *table, LayerKind kind, int64_t position) {
    const Extent *extent = extent_at(table, position);
    return cache_slot(extent->blocks[kind], position - extent->first);
}

void block_table_extend(PrefixCache *cache, BlockTable *table, const int32_t *tokens, int64_t length) {
    while (table->length < length) {
        PrefixNode *node = node_of(cache, extent_at(table, table->length));
        assert(node->first + node->count == table->length);
        node->tokens[node->count] = tokens[table->length];
        node->count++;
        table->length++;
    }
}

void block_table_slide(PrefixCache *cache, BlockTable *table) {
    if (!has_short_blocks(cache)) return;
    while (table->in_window < table->extents.count) {
        const Extent *extent = &table->extents.items[table->in_window];
        if (!is_before_short_window(cache, table, extent)) return;
        lru_release(&cache->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], true);
        table->in_window++;
    }
}

void block_table_close(PrefixCache *cache, BlockTable *table) {
    // From the leaf up, so that children are evicted before their parents.
    for (size_t remaining = table->extents.count; remaining > 0; remaining--) {
        size_t i = remaining - 1;
        const Extent *extent = &table->extents.items[i];
        PrefixNode *node = node_of(cache, extent);
        if (extent->is_own) node->has_writer = false;
        bool is_worth_keeping = node->count > 0; // a block may have been reserved and never written
        if (!is_worth_keeping) remove_node(cache, extent->blocks[LAYERS_LONG]);
        if (holds_short_block(cache, table, i))
            lru_release(&cache->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], is_worth_keeping);
        lru_release(&cache->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG], is_worth_keeping);
    }
    free(table->extents.items);
    *table = (BlockTable){0};
}
