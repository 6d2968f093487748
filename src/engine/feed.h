// The feed: all the inputs of one launch, packed into one array of 32-bit words, so that they reach the device in one
// transfer. A Layout says where each field lies. The host fills the fields in, and the graph slices them out again.
//
// programs/programs.h explains prefill, score and decode. Shapes: N rows, and up to S steps. In prefill and score a row
// is a token, and S is 1. In decode a row is a sequence. A program's shape is fixed, so unused rows are padding.
#pragma once

#include "engine/job.h"
#include "engine/prefix_cache.h"
#include "model/pass.h"

// ---- The layout ----

// Most replies need only the plain decode program, which is kept as lean as can be. The kinds after it are general:
// they also apply masks, biases, penalties and min-p, and can give Logprobs.
typedef enum {
    LAUNCH_PREFILL,               // N tokens of any sequences, end to end, into the cache
    LAUNCH_SCORE,                 // the same, and how likely each one's target is
    LAUNCH_PREFILL_WITH_LOGPROBS, // the same, and each target's Logprobs
    LAUNCH_DECODE,                // N sequences, each for up to S more tokens
    LAUNCH_DECODE_GENERAL,
    LAUNCH_VERIFY,    // S positions of each sequence in one pass, with drafts from the host
    LAUNCH_SPECULATE, // the same, with drafts that it first gets from the early exit
    LAUNCH_KINDS
} LaunchKind;
static inline bool is_decode(LaunchKind kind) { return kind >= LAUNCH_DECODE; }
static inline bool is_general(LaunchKind kind) { return kind >= LAUNCH_DECODE_GENERAL; }
static inline bool has_drafts(LaunchKind kind) { return kind >= LAUNCH_VERIFY; }

// A row's settings in a general program.
typedef enum {
    ADJUST_MIN_P,
    ADJUST_REPETITION,
    ADJUST_FREQUENCY,
    ADJUST_PRESENCE,
    // Each is 1 or 0.
    ADJUST_HAS_PENALTIES,
    ADJUST_HAS_BIASES,
    ADJUST_HAS_MASK,
    ADJUSTMENTS
} Adjustment;

// In the order that they lie in. Each is i32 unless it says f32.
typedef enum {
    FIELD_TOKENS,    // [N]
    FIELD_PREVIOUS,  // [N]: the token before each, or -1
    FIELD_POSITIONS, // [N]: where each token is in its sequence; NO_POSITION for padding
    FIELD_SEQUENCES, // [N]: each token's sequence, numbered by that sequence's first row
    // For score.
    FIELD_TARGETS, // [N]: the token after each
    // For decode.
    FIELD_BUDGETS,      // [N]: the most tokens that each sequence may sample
    FIELD_SAMPLING,     // f32 [N, SAMPLING_SETTINGS]: temperature, top-k and top-p
    FIELD_KEYS,         // [S, N, KEY_WORDS]: the sampler's random bits
    FIELD_STOPS,        // [STOP_TOKENS]: a sequence that samples one of these takes no more steps
    FIELD_CONFIDENCE,   // one f32: the probability that the early exit must exceed
    FIELD_TOP_LOGPROBS, // one number: how many of the likeliest tokens to report
    // Only in the general programs.
    FIELD_WANTS_LOGPROBS, // one number: 1 if any row does
    FIELD_ADJUSTMENTS,    // f32 [N, ADJUSTMENTS]
    FIELD_DRAFTS,         // [S - 1, N], in LAUNCH_VERIFY: the inputs after the first
    FIELD_MASKS,          // [N, mask_words]: see constraint.h
    // The block tables, in the form that attention takes. Each field is there once for each LayerKind: add the kind.
    FIELD_SLOTS,                                            // [S, N]: where each token's keys and values are written
    FIELD_BLOCK_REFS = FIELD_SLOTS + LAYER_KINDS,           // BlockRefs (graph/layers.h): the blocks that are read
    FIELD_BLOCK_REF_COUNT = FIELD_BLOCK_REFS + LAYER_KINDS, // one number: how many of them are in use
    FIELD_COUNT = FIELD_BLOCK_REF_COUNT + LAYER_KINDS
} Field;
enum { NO_POSITION = -1 };

// The cpu device multiplies more positions than this by another kernel, whose last bits differ.
enum { MAX_EXACT_POSITIONS = 8 };

// Each shape is a program of its own.
//
// Usually the rows share one list of block refs, which attention loops over. Dense attention, for decoding a few rows,
// has no loop: each row has an equal part of the list, padded with empty refs.
typedef struct {
    LaunchKind kind;
    int64_t size;       // N
    int64_t steps;      // S
    int64_t row_blocks; // for dense attention, the most block refs that a row has; otherwise 0
} LaunchShape;

typedef struct {
    LaunchKind kind;
    int64_t size;                        // N
    int64_t steps;                       // S
    int64_t row_blocks;                  // as in LaunchShape
    int64_t mask_words;                  // of one row
    int64_t windows[LAYER_KINDS];        // how far back attention looks, in tokens
    int64_t max_block_refs[LAYER_KINDS]; // the length of the list
    int64_t at[FIELD_COUNT + 1];         // each field's first word, and then the total
} Layout;
Layout layout_of(const Config *config, LaunchShape shape, int64_t max_sequences);
static inline int64_t layout_words(const Layout *layout) { return layout->at[FIELD_COUNT]; }

// ---- Writing it on the host, for one chip ----

typedef struct {
    const Layout *layout;
    int32_t *words;
} HostFeed;
static inline int32_t *host_field(HostFeed feed, int field) { return feed.words + feed.layout->at[field]; }
void feed_clear(HostFeed feed); // makes every row padding

// For prefill and score: puts a sequence's tokens[begin .. end) in the rows from `first_row` on. `tokens[end]` must
// exist too, as the last target.
void feed_add_span(HostFeed feed, int64_t first_row, const BlockTable *table, const int32_t *tokens, int64_t begin,
                   int64_t end);
// For decode: puts the job's first uncached token in a row, to be followed by up to `budget` sampled ones.
void feed_add_row(HostFeed feed, int64_t row, const BlockTable *table, const Job *job, int64_t budget);
void feed_add_drafts(HostFeed feed, int64_t row, const int32_t *drafts, int64_t count); // one less than its budget
void feed_want_top_logprobs(HostFeed feed, int64_t count); // a launch finds the most that any row wants

// ---- Reading it in the graph ----

enum { ESTIMATED_LENGTH = 512 }; // the length that `plan` assumes for every sequence when it estimates a program's time

typedef struct {
    const Layout *layout;
    Value words; // i32 [layout_words]
} Feed;
Value feed_field(Feed feed, int field, Type type);
// Its slots are those of every step, [S, N]. A Pass needs [N], so the caller picks one step's, or flattens them.
CacheView feed_cache_view(Feed feed, Value *pools);
// The pass over the tokens of a prefill or a score. It flattens the view's slots, and the view must outlive it.
Pass feed_pass(Feed feed, const Model *model, CacheView *view);
