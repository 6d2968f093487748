// The one array of 32-bit words that each of the engine's programs takes, as the host fills it and the graph reads it.
#pragma once

#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "model/pass.h"

typedef enum {
    LAUNCH_PREFILL, // N tokens of any sequences, end to end, into the cache
    LAUNCH_SCORE,   // the same, and how likely each one's target is
    LAUNCH_DECODE,  // N sequences, each for up to S more tokens
    LAUNCH_DECODE_WITH_LOGPROBS,
    LAUNCH_KINDS
} LaunchKind;

typedef enum {
    FIELD_TOKENS,     // [N]
    FIELD_PREVIOUS,   // [N]
    FIELD_POSITIONS,  // [N]; -1 for padding
    FIELD_SEQUENCES,  // [N]
    FIELD_TARGETS,    // [N]
    FIELD_BUDGETS,    // [N]: the most tokens that each may sample
    FIELD_SAMPLING,   // f32 [N, 3]: temperature, top-k, top-p
    FIELD_KEYS,       // [S, N, 2]
    FIELD_STOPS,      // [STOP_TOKENS]
    FIELD_CONFIDENCE, // an f32
    FIELD_TOP_LOGPROBS,
    // Each of these is there once for each LayerKind.
    FIELD_SLOTS, // [S, N]
    FIELD_BLOCK_REFS = FIELD_SLOTS + LAYER_KINDS,
    FIELD_BLOCK_REF_COUNT = FIELD_BLOCK_REFS + LAYER_KINDS,
    FIELD_COUNT = FIELD_BLOCK_REF_COUNT + LAYER_KINDS
} Field;

// Decides a program. Where few rows are decoded densely, each has `row_blocks` visits to itself, used or not.
typedef struct {
    LaunchKind kind;
    int64_t size;       // N
    int64_t row_blocks; // 0 if the rows share one list of visits, which attention loops over
} LaunchShape;

typedef struct {
    LaunchKind kind;
    int64_t size, steps, row_blocks; // N and S
    int64_t windows[LAYER_KINDS], max_block_refs[LAYER_KINDS];
    int64_t at[FIELD_COUNT + 1];
} Layout;
Layout layout_of(const Config *config, LaunchShape shape, int64_t steps, int64_t max_sequences);
static inline int64_t layout_words(const Layout *layout) { return layout->at[FIELD_COUNT]; }

// ---- On the host, for one chip.

typedef struct {
    const Layout *layout;
    int32_t *words;
} HostFeed;
static inline int32_t *host_field(HostFeed feed, int field) { return feed.words + feed.layout->at[field]; }
void feed_clear(HostFeed feed); // to all padding
// Puts tokens[begin .. end) at `index` and on. `tokens[end]` must be there too, as a target.
void feed_add_span(HostFeed feed, int64_t index, const BlockTable *table, const int32_t *tokens, int64_t begin,
                   int64_t end);
void feed_add_row(HostFeed feed, int64_t index, const BlockTable *table, const Job *job, int64_t budget);

// ---- In the graph.

enum { ESTIMATED_LENGTH = 512 }; // of each sequence, where a program is only priced

typedef struct {
    const Layout *layout;
    Value words;
} Feed;
Value feed_field(Feed feed, int field, Type type);
// With every step's slots, [S, N].
CacheView feed_cache_view(Feed feed, Value *pools);
Pass feed_pass(Feed feed, const Model *model, CacheView *view); // over the tokens of a prefill; it flattens the slots
