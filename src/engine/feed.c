// Lays a feed out, writes it on the host, and reads it in the graph.
#include "engine/feed.h"

#include <assert.h>
#include <string.h>

#include "engine/programs/sampler.h"
#include "graph/ops.h"

static const double MIN_REPETITION_PENALTY = 1e-20; // keeps a logit that it divides finite

static bool is_dense(const Layout *layout) { return layout->row_blocks > 0; }

// ---- The layout ----

// The longest list of block refs that a launch can need for layers with this window.
static int64_t max_block_refs(const Layout *layout, int64_t window, int64_t context, int64_t max_sequences) {
    int64_t new_tokens = is_decode(layout->kind) ? layout->steps : layout->size; // of one sequence
    int64_t attended_tokens = MIN(context, window + new_tokens);
    int64_t blocks_each = max_blocks_for(attended_tokens);
    if (is_dense(layout)) return layout->size * MIN(blocks_each, layout->row_blocks);
    return MIN(layout->size, max_sequences) * blocks_each;
}

Layout layout_of(const Config *config, LaunchShape shape, int64_t max_sequences) {
    int64_t N = shape.size, steps = shape.steps;
    Layout layout = {.kind = shape.kind, .size = N, .steps = steps, .row_blocks = shape.row_blocks};
    int64_t words[FIELD_COUNT] = {
        [FIELD_TOKENS] = N,
        [FIELD_PREVIOUS] = N,
        [FIELD_POSITIONS] = N,
        [FIELD_SEQUENCES] = N,
        [FIELD_TARGETS] = N,
        [FIELD_BUDGETS] = N,
        [FIELD_SAMPLING] = N * SAMPLING_SETTINGS,
        [FIELD_KEYS] = steps * N * KEY_WORDS,
        [FIELD_STOPS] = STOP_TOKENS,
        [FIELD_CONFIDENCE] = 1,
        [FIELD_TOP_LOGPROBS] = 1,
    };
    if (is_general(shape.kind)) {
        layout.mask_words = mask_words(config->vocab_size);
        words[FIELD_WANTS_LOGPROBS] = 1;
        words[FIELD_ADJUSTMENTS] = N * ADJUSTMENTS;
        words[FIELD_MASKS] = N * layout.mask_words;
    }
    if (shape.kind == LAUNCH_VERIFY) words[FIELD_DRAFTS] = (steps - 1) * N;
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        layout.windows[kind] = window_of_kind(config, kind);
        layout.max_block_refs[kind] = max_block_refs(&layout, layout.windows[kind], config->context, max_sequences);
        words[FIELD_SLOTS + kind] = steps * N;
        words[FIELD_BLOCK_REFS + kind] = layout.max_block_refs[kind] * BLOCK_REF_WORDS;
        words[FIELD_BLOCK_REF_COUNT + kind] = 1;
    }
    for (int field = 0; field < FIELD_COUNT; field++) layout.at[field + 1] = layout.at[field] + words[field];
    return layout;
}

// ---- Writing it on the host ----

static void set_sampling(HostFeed feed, int64_t row, Sampling sampling) {
    float settings[SAMPLING_SETTINGS] = {
        [SETTING_TEMPERATURE] = (float)sampling.temperature,
        [SETTING_TOP_K] = (float)sampling.top_k,
        [SETTING_TOP_P] = (float)sampling.top_p,
    };
    memcpy(host_field(feed, FIELD_SAMPLING) + row * SAMPLING_SETTINGS, settings, sizeof settings);
}

static BlockRef *block_refs_of(HostFeed feed, LayerKind kind) {
    return (BlockRef *)host_field(feed, FIELD_BLOCK_REFS + kind);
}

static int64_t dense_refs_per_row(const Layout *layout, LayerKind kind) {
    return layout->max_block_refs[kind] / layout->size;
}

static void clear_block_refs(HostFeed feed, LayerKind kind) {
    const Layout *layout = feed.layout;
    int32_t *count = host_field(feed, FIELD_BLOCK_REF_COUNT + kind);
    if (!is_dense(layout)) {
        *count = 0; // refs past the count are never read, so the old ones can stay
        return;
    }
    // Dense attention reads the whole list, so every row's part is filled with empty refs.
    *count = (int32_t)layout->max_block_refs[kind];
    BlockRef *refs = block_refs_of(feed, kind);
    int64_t refs_per_row = dense_refs_per_row(layout, kind);
    for (int64_t i = 0; i < layout->max_block_refs[kind]; i++)
        refs[i] = (BlockRef){.sequence = (int32_t)(i / refs_per_row), .size = 0};
}

void feed_clear(HostFeed feed) {
    const Layout *layout = feed.layout;
    memset(feed.words, 0, layout->at[FIELD_MASKS] * sizeof *feed.words); // a mask counts only if its row says so
    for (int32_t row = 0; row < layout->size; row++) {
        host_field(feed, FIELD_POSITIONS)[row] = NO_POSITION;
        host_field(feed, FIELD_SEQUENCES)[row] = is_decode(layout->kind) ? row : 0;
        set_sampling(feed, row, (Sampling){.top_p = 1}); // greedy with no filter, which costs the sampler least
    }
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        int32_t *slots = host_field(feed, FIELD_SLOTS + kind);
        for (int64_t i = 0; i < layout->steps * layout->size; i++) slots[i] = NO_SLOT;
        clear_block_refs(feed, kind);
    }
}

static void set_token(HostFeed feed, int64_t row, int64_t sequence, const int32_t *tokens, int64_t position) {
    host_field(feed, FIELD_TOKENS)[row] = tokens[position];
    host_field(feed, FIELD_PREVIOUS)[row] = position > 0 ? tokens[position - 1] : -1;
    host_field(feed, FIELD_POSITIONS)[row] = (int32_t)position;
    host_field(feed, FIELD_SEQUENCES)[row] = (int32_t)sequence;
}

// One sequence's part in a launch: it computes the positions from `begin` up to `end`.
typedef struct {
    const BlockTable *table;
    int64_t first_row; // which is also its number in FIELD_SEQUENCES
    int64_t begin, end;
} SequenceSpan;

// Where the span's keys and values are written.
static void set_slots(HostFeed feed, LayerKind kind, SequenceSpan span) {
    // Slots are [S, N]. In prefill the next position is in the next row, and in decode it is in the next step.
    int64_t stride = is_decode(feed.layout->kind) ? feed.layout->size : 1;
    int32_t *slots = host_field(feed, FIELD_SLOTS + kind) + span.first_row;
    for (int64_t position = span.begin; position < span.end; position++)
        slots[(position - span.begin) * stride] = block_table_slot(span.table, kind, position);
}

// Lists the blocks that the span attends to.
static void add_block_refs(HostFeed feed, LayerKind kind, SequenceSpan span) {
    const Layout *layout = feed.layout;
    BlockRef *refs = block_refs_of(feed, kind);
    int32_t *count = host_field(feed, FIELD_BLOCK_REF_COUNT + kind);
    int64_t next = *count;
    int64_t limit = layout->max_block_refs[kind];
    if (is_dense(layout)) {
        next = span.first_row * dense_refs_per_row(layout, kind);
        limit = next + dense_refs_per_row(layout, kind);
    }
    int64_t window_start = span.begin - layout->windows[kind];
    for (size_t i = 0; i < span.table->extents.count; i++) {
        const Extent *extent = &span.table->extents.items[i];
        if (extent->first >= span.end) break;
        if (extent->first + extent->size <= window_start) continue;
        assert(next < limit);
        refs[next] = (BlockRef){
            .block = extent->blocks[kind],
            .sequence = (int32_t)span.first_row,
            .first = extent->first,
            .size = extent->size,
        };
        next++;
    }
    if (!is_dense(layout)) *count = (int32_t)next;
}

static void add_block_table(HostFeed feed, SequenceSpan span) {
    const Extent *last = &span.table->extents.items[span.table->extents.count - 1];
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        if (last->blocks[kind] < 0) continue; // the model has no layer of this kind
        set_slots(feed, kind, span);
        add_block_refs(feed, kind, span);
    }
}

void feed_add_span(HostFeed feed, int64_t first_row, const BlockTable *table, const int32_t *tokens, int64_t begin,
                   int64_t end) {
    for (int64_t position = begin; position < end; position++) {
        int64_t row = first_row + position - begin;
        set_token(feed, row, first_row, tokens, position);
        host_field(feed, FIELD_TARGETS)[row] = tokens[position + 1];
    }
    add_block_table(feed, (SequenceSpan){.table = table, .first_row = first_row, .begin = begin, .end = end});
}

// Draws from a copy of the job's generator. The job's own moves on by one for each token that the job accepts, so a
// reply's n-th sampled token always has the n-th key, however its steps fall into launches.
static void set_keys(HostFeed feed, int64_t row, Random random, int64_t steps) {
    for (int64_t step = 0; step < steps; step++) {
        uint64_t bits = random_bits(&random);
        int32_t *key = host_field(feed, FIELD_KEYS) + (step * feed.layout->size + row) * KEY_WORDS;
        key[0] = (int32_t)bits;
        key[1] = (int32_t)(bits >> 32);
    }
}

static void set_adjustments(HostFeed feed, int64_t row, const Job *job) {
    Sampling sampling = job->sampling;
    double repetition = sampling.repetition_penalty == 0 ? 1 : MAX(sampling.repetition_penalty, MIN_REPETITION_PENALTY);
    bool has_mask = job->allowed != ALLOW_ANY;
    float settings[ADJUSTMENTS] = {
        [ADJUST_MIN_P] = (float)sampling.min_p,
        [ADJUST_REPETITION] = (float)repetition,
        [ADJUST_FREQUENCY] = (float)sampling.frequency_penalty,
        [ADJUST_PRESENCE] = (float)sampling.presence_penalty,
        [ADJUST_HAS_PENALTIES] = has_penalties(sampling),
        [ADJUST_HAS_BIASES] = job->bias_count > 0,
        [ADJUST_HAS_MASK] = has_mask,
    };
    memcpy(host_field(feed, FIELD_ADJUSTMENTS) + row * ADJUSTMENTS, settings, sizeof settings);
    int64_t words = feed.layout->mask_words;
    if (has_mask) memcpy(host_field(feed, FIELD_MASKS) + row * words, job->mask, words * sizeof *job->mask);
}

void feed_want_top_logprobs(HostFeed feed, int64_t count) {
    int32_t *top_logprobs = host_field(feed, FIELD_TOP_LOGPROBS);
    *top_logprobs = (int32_t)MAX(*top_logprobs, count);
}

void feed_add_row(HostFeed feed, int64_t row, const BlockTable *table, const Job *job, int64_t budget) {
    int64_t begin = table->length;
    set_token(feed, row, row, job->tokens.items, begin);
    add_block_table(feed, (SequenceSpan){.table = table, .first_row = row, .begin = begin, .end = begin + budget});
    host_field(feed, FIELD_BUDGETS)[row] = (int32_t)budget;
    set_sampling(feed, row, job->sampling);
    set_keys(feed, row, job->random, budget);
    if (is_general(feed.layout->kind)) set_adjustments(feed, row, job);
    if (job->wants_logprobs) {
        *host_field(feed, FIELD_WANTS_LOGPROBS) = 1;
        feed_want_top_logprobs(feed, job->top_logprobs);
    }
}

void feed_add_drafts(HostFeed feed, int64_t row, const int32_t *drafts, int64_t count) {
    for (int64_t i = 0; i < count; i++) host_field(feed, FIELD_DRAFTS)[i * feed.layout->size + row] = drafts[i];
}

// ---- Reading it in the graph ----

Value feed_field(Feed feed, int field, Type type) {
    Value words = op_slice(feed.words, 0, feed.layout->at[field], type_count(type));
    words = op_reshape(words, type);
    return type.dtype == F32 ? op_bitcast(words, F32) : words;
}

CacheView feed_cache_view(Feed feed, Value *pools) {
    const Layout *layout = feed.layout;
    CacheView view = {
        .pools = pools,
        .sequences = feed_field(feed, FIELD_SEQUENCES, TYPE(I32, layout->size)),
        .tiles = is_decode(layout->kind) ? layout->size : 1,
        .is_dense = is_dense(layout),
    };
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++) {
        Type refs = TYPE(I32, layout->max_block_refs[kind], BLOCK_REF_WORDS);
        int64_t usual_blocks = MIN(layout->windows[kind], ESTIMATED_LENGTH) / CACHE_BLOCK + 1; // of one sequence
        view.kinds[kind].slots = feed_field(feed, FIELD_SLOTS + kind, TYPE(I32, layout->steps, layout->size));
        view.kinds[kind].block_refs = feed_field(feed, FIELD_BLOCK_REFS + kind, refs);
        view.kinds[kind].block_ref_count = feed_field(feed, FIELD_BLOCK_REF_COUNT + kind, SCALAR(I32));
        view.kinds[kind].usual_block_refs = view.tiles * usual_blocks;
    }
    return view;
}

Pass feed_pass(Feed feed, const Model *model, CacheView *view) {
    Type rows = TYPE(I32, feed.layout->size);
    for (LayerKind kind = 0; kind < LAYER_KINDS; kind++)
        view->kinds[kind].slots = op_reshape(view->kinds[kind].slots, rows);
    Value tokens = feed_field(feed, FIELD_TOKENS, rows);
    Value previous = feed_field(feed, FIELD_PREVIOUS, rows);
    Value positions = feed_field(feed, FIELD_POSITIONS, rows);
    return pass_over_cache(model, tokens, previous, positions, view);
}
