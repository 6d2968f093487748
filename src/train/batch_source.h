// Where a stage's batches come from: a stream of rows (pretraining, upstream's mixture), lists of examples (a user's
// conversations or pairs), or the model's own replies (RL). The loop treats them alike.
#pragma once

#include "data/rows.h"
#include "eval/chat_task.h"
#include "train/batch.h"
#include "train/packed/examples.h"

typedef struct {
    int64_t step, end_step; // this one, counted from 0, and the run's length. Steps are asked for in order
    BatchShape shape;
    EvalModel model; // with its present weights; it has an engine if the source `generates`
} BatchRequest;

// Everything in it is the source's, and lasts until the next call.
typedef struct {
    Batch batch;
    const ExampleList *examples; // in place of that, for a run that has `packing`
    Batch following;             // the next step's, if that is known already; else its `inputs` are NULL
    const Ints *data_state;      // the position in `rows` after this batch; NULL if the source has no rows
    int64_t tokens;              // that were read or generated for it
    double reward;               // the mean over its replies, if the source `generates`
} StepBatch;

typedef struct BatchSource BatchSource;
struct BatchSource {
    // Fills in `out`, and may add to the step's `metrics`, by name. If a signal cuts it short, the error's kind is
    // ERROR_INTERRUPTED.
    bool (*next_batch)(BatchSource *source, BatchRequest request, StepBatch *out, json_t *metrics);
    void (*close)(BatchSource *source);
    // The stream whose position a checkpoint keeps. If NULL, a batch must follow from the step and the weights alone,
    // so that a resumed run makes the same one.
    RowSource *rows;
    bool generates;   // it samples from the model, and so needs an engine
    bool weighs_rows; // its batches have weights
};

static inline void batch_source_close(BatchSource *source) {
    if (source) source->close(source);
}

// Groups rows into batches, on a thread that works ahead of training. It takes over `rows`.
BatchSource *batches_of_rows(RowSource *rows);
