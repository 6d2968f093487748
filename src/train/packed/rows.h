// Packs examples into rows, and writes the rows out as a program's feeds. graph/layers.h explains a row's layout.
#pragma once

#include "train/packed/examples.h"

// What a row holds, or has room for.
typedef struct {
    int64_t length, targets, examples;
} RowSize;

static inline bool row_fits(RowSize row, RowSize room) {
    return row.length <= room.length && row.targets <= room.targets && row.examples <= room.examples;
}

RowSize row_size_of(const Example *example); // alone

typedef struct {
    RowSize size;
    Ints examples; // their indices in the batch
} Row;
typedef ARRAY(Row) Rows;

// An example that needs more than `room` gets a row of its own.
Rows pack_examples(const ExampleList *batch, RowSize room);
void rows_free(Rows *rows);

// A micro-batch, with the rows of all devices. It has B rows, each with room for T tokens, K targets and P examples.
typedef struct {
    RowSize room;
    int64_t rows_per_device;
    int32_t *tokens, *previous, *positions, *ends; // [B, T]

    // [B, K]
    int32_t *targets; // IGNORED in the places that are left over
    int32_t *sources; // which of its device's tokens predicts each
    int32_t *owners;  // which of its row's examples it belongs to
    float *signs;     // -1 in a rejected reply, and else 1

    // [B, P]
    float *weights;           // `weight` for each example, and 0 in the places that are left over
    float *reference_margins; // the chosen reply's reference, less the rejected one's

    float *losses; // [B, K], for the program to fill
    Arena arena;
} RowFeeds;

RowFeeds row_feeds_new(RowSize room, int64_t rows_per_device, int devices); // all padding
void row_feeds_set(RowFeeds *feeds, int64_t index, const Row *row, const ExampleList *batch, float weight);
// Adds that row's `losses` to its examples' `scores`, which has one for each of the batch.
void row_feeds_score(const RowFeeds *feeds, int64_t index, const Row *row, const Tokenizer *tokenizer,
                     ExampleScore *scores);
static inline void row_feeds_free(RowFeeds *feeds) { arena_free(&feeds->arena); }
