#include "engine/feed.h"

#include <assert.h>
#include <string.h>

#include "graph/ops.h"

static bool decodes(const Layout *layout) { return layout->kind >= LAUNCH_DECODE; }

Layout layout_of(const Config *config, LaunchShape shape, int64_t steps, int64_t max_sequences) {
    int64_t size = shape.size;
    Layout layout = {.kind = shape.kind, .size = size, .steps = steps, .row_blocks = shape.row_blocks};
    int64_t words[FIELD_COUNT] = {[FIELD_SAMPLING] = 3 * size,
                                  [FIELD_KEYS] = 2 * steps * size,
                                  [FIELD_STOPS] = STOP_TOKENS,
                                  [FIELD_CONFIDENCE] = 1,
                                  [FIELD_TOP_LOGPROBS] = 1};
    for (int field = FIELD_TOKENS; field <= FIELD_BUDGETS; field++) words[field] = size;
    for (LayerKind layers = 0; layers < LAYER_KINDS; layers++) {
        layout.windows[layers] = window_of_kind(config, layers);
        int64_t reach = MIN(config->context, layout.windows[layers] + (decodes(&layout) ? steps : size));
        int64_t blocks = max_blocks_for(reach); // for each sequence
        if (shape.row_blocks) blocks = MIN(blocks, shape.row_blocks);
        layout.max_block_refs[layers] = (shape.row_blocks ? size : MIN(size, max_sequences)) * blocks;
        words[FIELD_SLOTS + layers] = steps * size;
        words[FIELD_BLOCK_REFS + layers] = layout.max_block_refs[layers] * BLOCK_REF_WORDS;
        words[FIELD_BLOCK_REF_COUNT + layers] = 1;
    }
    for (int field = 0; field < FIELD_COUNT; field++) layout.at[field + 1] = layout.at[field] + words[field];
    return layout;
}

static void set_sampling(HostFeed feed, int64_t index, Sampling sampling) {
    float settings[] = {(float)sampling.temperature, (float)sampling.top_k, (float)sampling.top_p};
    memcpy(host_field(feed, FIELD_SAMPLING) + 3 * index, settings, sizeof settings);
}

// In a shared list, visits past the count are never looked at, so they stay as they are.
static void clear_block_refs(HostFeed feed, LayerKind kind) {
    const Layout *layout = feed.layout;
    BlockRef *block_refs = (BlockRef *)host_field(feed, FIELD_BLOCK_REFS + kind);
    int64_t count = layout->row_blocks ? layout->max_block_refs[kind] : 0;
    for (int64_t i = 0; i < count; i++) block_refs[i] = (BlockRef){.sequence = (int32_t)(i * layout->size / count)};
    *host_field(feed, FIELD_BLOCK_REF_COUNT + kind) = (int32_t)count;
}

void feed_clear(HostFeed feed) {
    const Layout *layout = feed.layout;
    memset(feed.words, 0, layout->at[FIELD_SLOTS] * sizeof *feed.words);
    for (int32_t i = 0; i < layout->size; i++) {
        host_field(feed, FIELD_POSITIONS)[i] = -1;
        host_field(feed, FIELD_SEQUENCES)[i] = decodes(layout) ? i : 0;
        set_sampling(feed, i, (Sampling){.top_p = 1});
    }
    for (int64_t at = layout->at[FIELD_SLOTS]; at < layout->at[FIELD_BLOCK_REFS]; at++) feed.words[at] = NO_SLOT;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) clear_block_refs(feed, kind);
}

static void add_token(HostFeed feed, int64_t index, int64_t sequence, const int32_t *tokens, int64_t position) {
    host_field(feed, FIELD_TOKENS)[index] = tokens[position];
    host_field(feed, FIELD_PREVIOUS)[index] = position ? tokens[position - 1] : -1;
    host_field(feed, FIELD_POSITIONS)[index] = (int32_t)position;
    host_field(feed, FIELD_SEQUENCES)[index] = (int32_t)sequence;
}

// Lists the blocks that the positions from `begin` up to `end` attend to.
static void add_block_refs(HostFeed feed, LayerKind kind, int64_t index, const BlockTable *table, int64_t begin,
                           int64_t end) {
    const Layout *layout = feed.layout;
    BlockRef *block_refs = (BlockRef *)host_field(feed, FIELD_BLOCK_REFS + kind);
    int32_t *count = host_field(feed, FIELD_BLOCK_REF_COUNT + kind);
    int64_t each = layout->max_block_refs[kind] / layout->size;
    int64_t next = layout->row_blocks ? index * each : *count;
    int64_t limit = layout->row_blocks ? next + each : layout->max_block_refs[kind];
    for (size_t i = 0; i < table->extents.count && table->extents.items[i].first < end; i++) {
        const Extent *extent = &table->extents.items[i];
        if (extent->first + extent->size <= begin - layout->windows[kind]) continue;
        assert(next < limit);
        block_refs[next++] = (BlockRef){extent->blocks[kind], (int32_t)index, extent->first, extent->size};
    }
    *count = (int32_t)MAX(*count, next);
}

// What the positions from `begin` up to `end` write and read.
static void add_blocks(HostFeed feed, int64_t index, const BlockTable *table, int64_t begin, int64_t end) {
    const Layout *layout = feed.layout;
    int64_t stride = decodes(layout) ? layout->size : 1;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (table->extents.items[table->extents.count - 1].blocks[kind] < 0) continue; // no layer is of this kind
        for (int64_t position = begin; position < end; position++)
            host_field(feed, FIELD_SLOTS + kind)[index + (position - begin) * stride] =
                block_table_slot(table, kind, position);
        add_block_refs(feed, kind, index, table, begin, end);
    }
}

void feed_add_span(HostFeed feed, int64_t index, const BlockTable *table, const int32_t *tokens, int64_t begin,
                   int64_t end) {
    for (int64_t position = begin; position < end; position++) {
        add_token(feed, index + position - begin, index, tokens, position);
        host_field(feed, FIELD_TARGETS)[index + position - begin] = tokens[position + 1];
    }
    add_blocks(feed, index, table, begin, end);
}

void feed_add_row(HostFeed feed, int64_t index, const BlockTable *table, const Job *job, int64_t budget) {
    add_token(feed, index, index, job->tokens.items, table->length);
    add_blocks(feed, index, table, table->length, table->length + budget);
    host_field(feed, FIELD_BUDGETS)[index] = (int32_t)budget;
    set_sampling(feed, index, job->sampling);
    int32_t *top_logprobs = host_field(feed, FIELD_TOP_LOGPROBS);
    *top_logprobs = (int32_t)MAX(*top_logprobs, job->top_logprobs);
    Random ahead = job->random;
    for (int64_t step = 0; step < budget; step++) {
        uint64_t bits = random_bits(&ahead);
        int32_t *key = host_field(feed, FIELD_KEYS) + 2 * (step * feed.layout->size + index);
        key[0] = (int32_t)bits;
        key[1] = (int32_t)(bits >> 32);
    }
}

Value feed_field(Feed feed, int field, Type type) {
    Value words = op_reshape(op_slice(feed.words, 0, feed.layout->at[field], type_count(type)), type);
    return type.dtype == F32 ? op_bitcast(words, F32) : words;
}

CacheView feed_cache_view(Feed feed, Value *pools) {
    const Layout *layout = feed.layout;
    CacheView view = {pools, feed_field(feed, FIELD_SEQUENCES, TYPE(I32, layout->size)),
                      .tiles = decodes(layout) ? layout->size : 1, .is_dense = layout->row_blocks};
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        view.kinds[kind].slots = feed_field(feed, FIELD_SLOTS + kind, TYPE(I32, layout->steps, layout->size));
        view.kinds[kind].block_refs =
            feed_field(feed, FIELD_BLOCK_REFS + kind, TYPE(I32, layout->max_block_refs[kind], BLOCK_REF_WORDS));
        view.kinds[kind].block_ref_count = feed_field(feed, FIELD_BLOCK_REF_COUNT + kind, SCALAR(I32));
        view.kinds[kind].usual_block_refs =
            view.tiles * (MIN(layout->windows[kind], ESTIMATED_LENGTH) / CACHE_BLOCK + 1);
    }
    return view;
}

Pass feed_pass(Feed feed, const Model *model, CacheView *view) {
    Type rows = TYPE(I32, feed.layout->size);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        view->kinds[kind].slots = op_reshape(view->kinds[kind].slots, rows);
    Value tokens = feed_field(feed, FIELD_TOKENS, rows), previous = feed_field(feed, FIELD_PREVIOUS, rows);
    return pass_over_cache(model, tokens, previous, feed_field(feed, FIELD_POSITIONS, rows), view);
}
