#include "engine/prefix_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "engine/lru.h"

enum { NONE = -1, MIN_SHARED = 4 }; // fewer tokens are not worth reading a block for

// One for each long block. Its tokens follow its parent's up to position `first`.
typedef struct {
    int32_t tokens[CACHE_BLOCK], count, first;
    int32_t parent, child, sibling; // the newest child, and the next older sibling
    int32_t short_block;            // NONE once that has been taken for something else
    bool has_writer;
} Prefix;

// A sequence holds all its ancestors and lets go of them last, so the long block that has waited longest is a leaf.
struct PrefixCache {
    Lru pools[LAYER_KINDS];
    Prefix *prefixes; // and after them the root
    int32_t *prefix_of_short, root;
    int64_t short_window;
};

static const Prefix UNUSED = {.parent = NONE, .child = NONE, .sibling = NONE, .short_block = NONE};

static bool has_short(const PrefixCache *blocks) { return blocks->pools[LAYERS_SHORT].count; }

PrefixCache *prefix_cache_new(const int64_t counts[LAYER_KINDS], int64_t short_window) {
    PrefixCache *blocks = NEW(PrefixCache, 1);
    *blocks = (PrefixCache){.root = (int32_t)counts[LAYERS_LONG], .short_window = MAX(1, short_window)};
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) blocks->pools[kind] = lru_new((int32_t)counts[kind]);
    blocks->prefixes = NEW(Prefix, blocks->root + 1);
    blocks->prefix_of_short = NEW(int32_t, counts[LAYERS_SHORT] + 1);
    for (int32_t i = 0; i <= blocks->root; i++) blocks->prefixes[i] = UNUSED;
    for (int64_t i = 0; i < counts[LAYERS_SHORT]; i++) blocks->prefix_of_short[i] = NONE;
    return blocks;
}

void prefix_cache_free(PrefixCache *blocks) {
    if (!blocks) return;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) lru_free(&blocks->pools[kind]);
    free(blocks->prefixes);
    free(blocks->prefix_of_short);
    free(blocks);
}

int64_t blocks_in_use(const PrefixCache *blocks, LayerKind kind) { return blocks->pools[kind].in_use; }

static int64_t end_of(const Extent *extent) { return extent->first + extent->size; }

// The child that agrees with the tokens furthest past `reach`; its size is 0 if there is none.
static Extent best_child(const PrefixCache *blocks, int32_t parent, const int32_t *tokens, int64_t count,
                         int64_t reach) {
    Extent best = {.first = (int32_t)reach};
    for (int32_t at = blocks->prefixes[parent].child; at != NONE; at = blocks->prefixes[at].sibling) {
        const Prefix *child = &blocks->prefixes[at];
        Extent shared = {{at, child->short_block}, child->first, 0, false};
        while (child->first <= reach && shared.size < child->count && end_of(&shared) < count &&
               child->tokens[shared.size] == tokens[end_of(&shared)])
            shared.size++;
        if (shared.size && end_of(&shared) > end_of(&best)) best = shared;
    }
    return best;
}

static bool can_append(const PrefixCache *blocks, const Extent *extent) {
    const Prefix *prefix = &blocks->prefixes[extent->blocks[LAYERS_LONG]];
    return !prefix->has_writer && extent->size == prefix->count && extent->size < CACHE_BLOCK;
}

// Also finds the start of its window.
static bool can_go_on_from(const PrefixCache *blocks, BlockTable *table) {
    const Extent *extents = table->extents.items, *last = &extents[table->extents.count - 1];
    table->length = end_of(last);
    int64_t unused = (int64_t)table->extents.count * CACHE_BLOCK - table->length;
    if (!can_append(blocks, last) && (last->size < MIN_SHARED || unused > MAX_UNUSED_SLOTS)) return false;
    table->in_window = table->extents.count;
    while (table->in_window && end_of(&extents[table->in_window - 1]) > table->length - blocks->short_window)
        if (extents[--table->in_window].blocks[LAYERS_SHORT] == NONE && has_short(blocks)) return false;
    return true;
}

static BlockTable find_table(const PrefixCache *blocks, const int32_t *tokens, int64_t count) {
    BlockTable table = {0};
    for (Extent next = best_child(blocks, blocks->root, tokens, count, 0); next.size;
         next = best_child(blocks, next.blocks[LAYERS_LONG], tokens, count, end_of(&next))) {
        Extent *parent = table.extents.count ? &table.extents.items[table.extents.count - 1] : NULL;
        if (parent) parent->size = next.first - parent->first;
        PUSH(&table.extents, next);
    }
    while (table.extents.count && !can_go_on_from(blocks, &table)) table.extents.count--;
    if (!table.extents.count) table.length = (int64_t)(table.in_window = 0);
    return table;
}

int64_t prefix_cache_match(const PrefixCache *blocks, const int32_t *tokens, int64_t count) {
    BlockTable table = find_table(blocks, tokens, count);
    free(table.extents.items);
    return table.length;
}

BlockTable block_table_open(PrefixCache *blocks, const int32_t *tokens, int64_t count) {
    BlockTable table = find_table(blocks, tokens, count);
    for (size_t i = 0; i < table.extents.count; i++) {
        Extent *extent = &table.extents.items[i];
        lru_hold(&blocks->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG]);
        if (has_short(blocks) && i >= table.in_window)
            lru_hold(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT]);
        if (i + 1 < table.extents.count || !can_append(blocks, extent)) continue;
        extent->size = CACHE_BLOCK;
        extent->is_own = blocks->prefixes[extent->blocks[LAYERS_LONG]].has_writer = true;
    }
    return table;
}

static void forget_prefix(PrefixCache *blocks, int32_t index) {
    Prefix *prefix = &blocks->prefixes[index];
    assert(prefix->child == NONE);
    if (prefix->short_block != NONE) blocks->prefix_of_short[prefix->short_block] = NONE;
    if (prefix->parent != NONE) {
        int32_t *link = &blocks->prefixes[prefix->parent].child;
        while (*link != index) link = &blocks->prefixes[*link].sibling;
        *link = prefix->sibling;
    }
    *prefix = UNUSED;
}

static Extent add_prefix(PrefixCache *blocks, int32_t parent, int32_t first) {
    int32_t index = lru_take(&blocks->pools[LAYERS_LONG]);
    forget_prefix(blocks, index);
    int32_t short_block = has_short(blocks) ? lru_take(&blocks->pools[LAYERS_SHORT]) : NONE;
    if (short_block != NONE) {
        int32_t *owner = &blocks->prefix_of_short[short_block];
        if (*owner != NONE) blocks->prefixes[*owner].short_block = NONE;
        *owner = index;
    }
    blocks->prefixes[index] = (Prefix){{0}, 0, first, parent, NONE, blocks->prefixes[parent].child, short_block, true};
    blocks->prefixes[parent].child = index;
    return (Extent){{index, short_block}, first, CACHE_BLOCK, true};
}

bool block_table_reserve(PrefixCache *blocks, BlockTable *table, int64_t length) {
    for (;;) {
        const Extent *last = table->extents.count ? &table->extents.items[table->extents.count - 1] : NULL;
        int32_t end = last ? (int32_t)end_of(last) : 0;
        if (end >= length) return true;
        for (const Lru *pool = blocks->pools; pool < blocks->pools + LAYER_KINDS; pool++)
            if (pool->count && pool->in_use == pool->count) return false;
        Extent fresh = add_prefix(blocks, last ? last->blocks[LAYERS_LONG] : blocks->root, end);
        PUSH(&table->extents, fresh);
    }
}

static const Extent *extent_at(const BlockTable *table, int64_t position) {
    const Extent *extent = &table->extents.items[position / CACHE_BLOCK];
    while (end_of(extent) <= position) extent++;
    return extent;
}

int32_t block_table_slot(const BlockTable *table, LayerKind kind, int64_t position) {
    const Extent *extent = extent_at(table, position);
    return cache_slot(extent->blocks[kind], position - extent->first);
}

void block_table_extend(PrefixCache *blocks, BlockTable *table, const int32_t *tokens, int64_t length) {
    for (; table->length < length; table->length++) {
        Prefix *prefix = &blocks->prefixes[extent_at(table, table->length)->blocks[LAYERS_LONG]];
        assert(prefix->first + prefix->count == table->length);
        prefix->tokens[prefix->count++] = tokens[table->length];
    }
}

void block_table_slide(PrefixCache *blocks, BlockTable *table) {
    for (; has_short(blocks) && table->in_window < table->extents.count; table->in_window++) {
        const Extent *extent = &table->extents.items[table->in_window];
        if (end_of(extent) > table->length - blocks->short_window) break;
        lru_release(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], true);
    }
}

void block_table_close(PrefixCache *blocks, BlockTable *table) {
    for (size_t i = table->extents.count; i--;) {
        const Extent *extent = &table->extents.items[i];
        Prefix *prefix = &blocks->prefixes[extent->blocks[LAYERS_LONG]];
        bool has_tokens = prefix->count;
        if (extent->is_own) prefix->has_writer = false;
        if (!has_tokens) forget_prefix(blocks, extent->blocks[LAYERS_LONG]);
        if (has_short(blocks) && i >= table->in_window)
            lru_release(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], has_tokens);
        lru_release(&blocks->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG], has_tokens);
    }
    free(table->extents.items);
    *table = (BlockTable){0};
}
