// Training data as a stream of rows.
//
// A row is one sequence of a batch. It is made from T + 1 tokens: the first T are the inputs, and the last T, which are
// the same shifted by one, are the targets. Texts come in every length, so they are packed: several share a row.
// data/packing.h does that for documents, and data/chats.h for conversations.
//
// A RowSource is like PyTorch's IterableDataset, with a state that can be saved. The stream never depends on how rows
// are grouped into batches or spread over devices.
#pragma once

#include "base/error.h"
#include "base/memory.h"

enum { IGNORED = -1 }; // a target that adds nothing to the loss, like PyTorch's ignore_index

// An implementation has this as its first member, and casts the pointer that its functions are given.
typedef struct RowSource RowSource;
struct RowSource {
    int64_t length; // T
    // Fills inputs [T] and targets [T]. A source that makes one pass over its data sets `ended` instead, once it has no
    // more rows.
    bool (*next)(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended);
    // Appends everything that a new source needs to go on from here with exactly the same rows. Checkpoints store it.
    void (*save)(const RowSource *source, Ints *state);
    bool (*restore)(RowSource *source, const Ints *state);
    void (*close)(RowSource *source);
};

static inline void rows_close(RowSource *source) {
    if (source) source->close(source);
}

// Turns `count` <= T + 1 tokens into inputs [T] and targets [T], and pads the rest. If there is a `loss_mask` [count],
// only the tokens that it marks become targets.
void fill_row(const int32_t *tokens, const int32_t *loss_mask, int64_t count, int64_t length, int32_t *inputs,
              int32_t *targets);

// Fills a batch, inputs and targets [rows, T], with the next `wanted` rows or as many as are left. `taken` gets how
// many that was. The other rows are padding, whose targets are all ignored.
bool take_rows(RowSource *source, int64_t rows, int64_t wanted, int32_t *inputs, int32_t *targets, int64_t *taken);

void note_new_epoch(int64_t epoch); // tells the user that this pass over the data begins; the first is 1
