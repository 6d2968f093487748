// The batch source of pretraining and fine-tuning: the next rows of a stream.
#include "train/batch_source.h"

#include "data/prefetch.h"

typedef struct {
    BatchSource source;
    Prefetcher *prefetcher; // NULL until the first batch, since a resumed run first moves the stream to its position
    int64_t first_step;
} RowBatches;

static bool next_batch(BatchSource *source, BatchRequest request, StepBatch *out, json_t *metrics) {
    (void)metrics;
    RowBatches *batches = (RowBatches *)source;
    if (!batches->prefetcher) {
        batches->first_step = request.step;
        batches->prefetcher = prefetcher_new(source->rows, request.shape.rows, request.end_step - request.step);
        if (!batches->prefetcher) return false;
    }
    int64_t index = request.step - batches->first_step;
    const Prefetched *now = prefetcher_get(batches->prefetcher, index);
    if (!now) return false;
    *out = (StepBatch){
        .batch = {.inputs = now->inputs, .targets = now->targets},
        .data_state = &now->state,
        .tokens = request.shape.rows * request.shape.length,
    };
    // A fault in the following batch is reported when its own step asks for it.
    const Prefetched *next =
        request.step + 1 < request.end_step ? prefetcher_get(batches->prefetcher, index + 1) : NULL;
    if (next) out->following = (Batch){.inputs = next->inputs, .targets = next->targets};
    return true;
}

static void close_batches(BatchSource *source) {
    RowBatches *batches = (RowBatches *)source;
    prefetcher_free(batches->prefetcher);
    rows_close(source->rows);
    free(batches);
}

BatchSource *batches_of_rows(RowSource *rows) {
    RowBatches *batches = NEW(RowBatches, 1);
    batches->source = (BatchSource){.next_batch = next_batch, .close = close_batches, .rows = rows};
    return &batches->source;
}
