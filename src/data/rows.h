// A stream of training rows. It never depends on how rows are grouped into batches or spread over devices.
#pragma once

#include "base/error.h"
#include "base/memory.h"

enum { IGNORED = -1 }; // a target that adds nothing to the loss

typedef struct RowSource RowSource;
struct RowSource {
    int64_t length; // T
    // Fills inputs [T] and targets [T]. A source that makes one pass sets `ended` instead when it has no more.
    bool (*next)(RowSource *source, int32_t *inputs, int32_t *targets, bool *ended);
    // Everything needed to go on from here, exactly.
    void (*save)(const RowSource *source, Ints *state);
    bool (*restore)(RowSource *source, const Ints *state);
    void (*close)(RowSource *source);
};

static inline void rows_close(RowSource *source) {
    if (source) source->close(source);
}

// Splits `count` <= T + 1 tokens into inputs and targets, and pads the rest. `trained`, if given, masks the targets.
void fill_row(const int32_t *tokens, const int32_t *loss_mask, int64_t count, int64_t length, int32_t *inputs,
              int32_t *targets);
void note_new_pass(int64_t pass);

// Fills inputs and targets [rows, length] with the next `wanted` rows or as many as are left, then with ignored rows.
bool take_rows(RowSource *source, int64_t rows, int64_t wanted, int32_t *inputs, int32_t *targets, int64_t *taken);
