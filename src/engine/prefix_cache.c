#include "engine/prefix_cache.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "engine/lru.h"

enum { NONE = -1, LEAST_SHARED = 4 }; // fewer tokens are not worth reading a block for

// One for each long block. Its tokens follow its parent's up to position `first`.
typedef struct {
    int32_t tokens[CACHE_BLOCK], count, first;
    int32_t parent, child, sibling; // the newest child, and the next older sibling
    int32_t short_block;            // NONE once that has been taken for something else
    bool has_writer;
} Prefix;

// A sequence holds all its ancestors and lets go of them last, so the long block that has waited longest is a leaf.
struct Blocks {
    Lru pools[LAYER_KINDS];
    Prefix *prefixes; // and after them the root
    int32_t *prefix_of_short, root;
    int64_t short_window;
};

static const Prefix UNUSED = {.parent = NONE, .child = NONE, .sibling = NONE, .short_block = NONE};

static bool has_short(const Blocks *blocks) { return blocks->pools[LAYERS_SHORT].count; }

Blocks *blocks_new(const int64_t counts[LAYER_KINDS], int64_t short_window) {
    Blocks *blocks = NEW(Blocks, 1);
    *blocks = (Blocks){.root = (int32_t)counts[LAYERS_LONG], .short_window = MAX(1, short_window)};
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) blocks->pools[kind] = lru_new((int32_t)counts[kind]);
    blocks->prefixes = NEW(Prefix, blocks->root + 1);
    blocks->prefix_of_short = NEW(int32_t, counts[LAYERS_SHORT] + 1);
    for (int32_t i = 0; i <= blocks->root; i++) blocks->prefixes[i] = UNUSED;
    for (int64_t i = 0; i < counts[LAYERS_SHORT]; i++) blocks->prefix_of_short[i] = NONE;
    return blocks;
}

void blocks_free(Blocks *blocks) {
    if (!blocks) return;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) lru_free(&blocks->pools[kind]);
    free(blocks->prefixes);
    free(blocks->prefix_of_short);
    free(blocks);
}

int64_t blocks_in_use(const Blocks *blocks, LayerKind kind) { return blocks->pools[kind].in_use; }

static int64_t end_of(const Extent *extent) { return extent->first + extent->size; }

// The child that agrees with the tokens furthest past `reach`; its size is 0 if there is none.
static Extent best_child(const Blocks *blocks, int32_t parent, const int32_t *tokens, int64_t count, int64_t reach) {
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

static bool can_append(const Blocks *blocks, const Extent *extent) {
    const Prefix *prefix = &blocks->prefixes[extent->blocks[LAYERS_LONG]];
    return !prefix->has_writer && extent->size == prefix->count && extent->size < CACHE_BLOCK;
}

// Also finds the start of its window.
static bool can_go_on_from(const Blocks *blocks, Chain *chain) {
    const Extent *extents = chain->extents.items, *last = &extents[chain->extents.count - 1];
    chain->length = end_of(last);
    int64_t unused = (int64_t)chain->extents.count * CACHE_BLOCK - chain->length;
    if (!can_append(blocks, last) && (last->size < LEAST_SHARED || unused > MOST_UNUSED_SLOTS)) return false;
    chain->in_window = chain->extents.count;
    while (chain->in_window && end_of(&extents[chain->in_window - 1]) > chain->length - blocks->short_window)
        if (extents[--chain->in_window].blocks[LAYERS_SHORT] == NONE && has_short(blocks)) return false;
    return true;
}

static Chain find_chain(const Blocks *blocks, const int32_t *tokens, int64_t count) {
    Chain chain = {0};
    for (Extent next = best_child(blocks, blocks->root, tokens, count, 0); next.size;
         next = best_child(blocks, next.blocks[LAYERS_LONG], tokens, count, end_of(&next))) {
        Extent *parent = chain.extents.count ? &chain.extents.items[chain.extents.count - 1] : NULL;
        if (parent) parent->size = next.first - parent->first;
        PUSH(&chain.extents, next);
    }
    while (chain.extents.count && !can_go_on_from(blocks, &chain)) chain.extents.count--;
    if (!chain.extents.count) chain.length = (int64_t)(chain.in_window = 0);
    return chain;
}

int64_t blocks_match(const Blocks *blocks, const int32_t *tokens, int64_t count) {
    Chain chain = find_chain(blocks, tokens, count);
    free(chain.extents.items);
    return chain.length;
}

Chain chain_open(Blocks *blocks, const int32_t *tokens, int64_t count) {
    Chain chain = find_chain(blocks, tokens, count);
    for (size_t i = 0; i < chain.extents.count; i++) {
        Extent *extent = &chain.extents.items[i];
        lru_hold(&blocks->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG]);
        if (has_short(blocks) && i >= chain.in_window)
            lru_hold(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT]);
        if (i + 1 < chain.extents.count || !can_append(blocks, extent)) continue;
        extent->size = CACHE_BLOCK;
        extent->is_own = blocks->prefixes[extent->blocks[LAYERS_LONG]].has_writer = true;
    }
    return chain;
}

static void forget_prefix(Blocks *blocks, int32_t index) {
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

static Extent add_prefix(Blocks *blocks, int32_t parent, int32_t first) {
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

bool chain_reserve(Blocks *blocks, Chain *chain, int64_t length) {
    for (;;) {
        const Extent *last = chain->extents.count ? &chain->extents.items[chain->extents.count - 1] : NULL;
        int32_t end = last ? (int32_t)end_of(last) : 0;
        if (end >= length) return true;
        for (const Lru *pool = blocks->pools; pool < blocks->pools + LAYER_KINDS; pool++)
            if (pool->count && pool->in_use == pool->count) return false;
        Extent fresh = add_prefix(blocks, last ? last->blocks[LAYERS_LONG] : blocks->root, end);
        PUSH(&chain->extents, fresh);
    }
}

static const Extent *extent_at(const Chain *chain, int64_t position) {
    const Extent *extent = &chain->extents.items[position / CACHE_BLOCK];
    while (end_of(extent) <= position) extent++;
    return extent;
}

int32_t chain_slot(const Chain *chain, LayerKind kind, int64_t position) {
    const Extent *extent = extent_at(chain, position);
    return cache_slot(extent->blocks[kind], position - extent->first);
}

void chain_extend(Blocks *blocks, Chain *chain, const int32_t *tokens, int64_t length) {
    for (; chain->length < length; chain->length++) {
        Prefix *prefix = &blocks->prefixes[extent_at(chain, chain->length)->blocks[LAYERS_LONG]];
        assert(prefix->first + prefix->count == chain->length);
        prefix->tokens[prefix->count++] = tokens[chain->length];
    }
}

void chain_slide(Blocks *blocks, Chain *chain) {
    for (; has_short(blocks) && chain->in_window < chain->extents.count; chain->in_window++) {
        const Extent *extent = &chain->extents.items[chain->in_window];
        if (end_of(extent) > chain->length - blocks->short_window) break;
        lru_release(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], true);
    }
}

void chain_close(Blocks *blocks, Chain *chain) {
    for (size_t i = chain->extents.count; i--;) {
        const Extent *extent = &chain->extents.items[i];
        Prefix *prefix = &blocks->prefixes[extent->blocks[LAYERS_LONG]];
        bool has_tokens = prefix->count;
        if (extent->is_own) prefix->has_writer = false;
        if (!has_tokens) forget_prefix(blocks, extent->blocks[LAYERS_LONG]);
        if (has_short(blocks) && i >= chain->in_window)
            lru_release(&blocks->pools[LAYERS_SHORT], extent->blocks[LAYERS_SHORT], has_tokens);
        lru_release(&blocks->pools[LAYERS_LONG], extent->blocks[LAYERS_LONG], has_tokens);
    }
    free(chain->extents.items);
    *chain = (Chain){0};
}
