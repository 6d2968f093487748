// The shapes of packed micro-batches. Where compiling is quick, a micro-batch is one row with next to no padding. On
// XLA a run has one usual shape, sized to its data, and a few more only if some examples are too long for that.
#pragma once

#include "model/model.h"
#include "train/packed/rows.h"

typedef struct {
    const ExampleList *all; // that the run trains on
    int64_t per_step;       // about how many of them
    // The most on each device at a time; 0 to choose.
    int64_t micro_tokens, micro_examples;
    bool recompute; // even if memory would allow not to
    double beta;    // DPO's; 0 for conversations
} PackingOptions;

typedef struct {
    int64_t rows; // on each device
    RowSize room;
    bool is_plain; // each row is one conversation, so a device's fused attention can take it
} PackedShape;

bool same_packed_shape(PackedShape a, PackedShape b);

int64_t default_micro_tokens(const Model *model);
// Rows are packed to fit its room, which is at most `micro_tokens` long over all the rows, if the examples allow.
PackedShape usual_shape(const Model *model, const PackingOptions *options, int64_t micro_tokens);
// The shape in which a row of that size runs.
PackedShape shape_for_row(const Model *model, const PackingOptions *options, PackedShape usual, RowSize row);
