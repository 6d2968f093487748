// Batch sources that give lists of examples.
#include "train/packed/batches.h"

#include "base/random.h"
#include "data/chats_packing.h"

enum { STATE_EPOCH, STATE_TAKEN, STATE_WORDS }; // the layout of a Shuffler's saved state

// A place in the epochs' orders. It makes no rows, and is a RowSource so that checkpoints keep that place.
typedef struct {
    RowSource source;
    uint64_t seed;
    int32_t epoch, taken;
    Ints order;
} Shuffler;

Ints epoch_order(size_t count, uint64_t seed, int64_t epoch) {
    Ints order = {0};
    for (size_t i = 0; i < count; i++) PUSH(&order, (int32_t)i);
    Random random = random_stream(seed, epoch);
    random_shuffle(&random, order.items, count);
    return order;
}

int64_t examples_taken(const BatchSource *batches) {
    const Shuffler *shuffler = (const Shuffler *)batches->rows;
    return shuffler->epoch * (int64_t)shuffler->order.count + shuffler->taken;
}

static void move_to(Shuffler *shuffler, int32_t epoch, int32_t taken) {
    Ints order = epoch_order(shuffler->order.count, shuffler->seed, epoch);
    ints_free(&shuffler->order);
    shuffler->order = order;
    shuffler->epoch = epoch;
    shuffler->taken = taken;
}

static void take_shuffled(RowSource *source, int64_t count, Ints *indices) {
    Shuffler *shuffler = (Shuffler *)source;
    if ((size_t)shuffler->taken == shuffler->order.count) move_to(shuffler, shuffler->epoch + 1, 0);
    count = MIN(count, (int64_t)shuffler->order.count - shuffler->taken);
    ints_append(indices, shuffler->order.items + shuffler->taken, count);
    shuffler->taken += (int32_t)count;
}

static void save_shuffler(const RowSource *source, Ints *state) {
    const Shuffler *shuffler = (const Shuffler *)source;
    ints_append(state, (int32_t[]){[STATE_EPOCH] = shuffler->epoch, [STATE_TAKEN] = shuffler->taken}, STATE_WORDS);
}

static bool restore_shuffler(RowSource *source, const Ints *state) {
    Shuffler *shuffler = (Shuffler *)source;
    const int32_t *words = state->items;
    bool is_whole = state->count == STATE_WORDS && words[STATE_EPOCH] >= 0 && words[STATE_EPOCH] < INT32_MAX / 2 &&
                    words[STATE_TAKEN] >= 0 && (size_t)words[STATE_TAKEN] <= shuffler->order.count;
    if (!is_whole) return fail("the saved place in the data is damaged");
    move_to(shuffler, words[STATE_EPOCH], words[STATE_TAKEN]);
    return true;
}

static void close_shuffler(RowSource *source) {
    ints_free(&((Shuffler *)source)->order);
    free(source);
}

typedef struct {
    BatchSource source;
    const ExampleList *all;
    void (*take)(RowSource *source, int64_t count, Ints *indices);
    int64_t count; // to take for a step
    ExampleList batch;
    Ints state;
} ExampleBatches;

static bool next_batch(BatchSource *source, BatchRequest request, StepBatch *out, json_t *metrics) {
    (void)request;
    (void)metrics;
    ExampleBatches *batches = (ExampleBatches *)source;
    AUTO(ints_free) Ints indices = {0};
    batches->take(source->rows, batches->count, &indices);
    batches->batch.count = 0;
    for (size_t i = 0; i < indices.count; i++) PUSH(&batches->batch, batches->all->items[indices.items[i]]);
    batches->state.count = 0;
    source->rows->save(source->rows, &batches->state);
    *out = (StepBatch){
        .examples = &batches->batch, .data_state = &batches->state, .tokens = examples_tokens(&batches->batch)};
    return true;
}

static void close_batches(BatchSource *source) {
    ExampleBatches *batches = (ExampleBatches *)source;
    rows_close(source->rows);
    examples_free(&batches->batch);
    ints_free(&batches->state);
    free(batches);
}

static BatchSource *new_batches(ExampleBatches settings, RowSource *place) {
    ExampleBatches *batches = duplicate(&settings, sizeof settings);
    batches->source = (BatchSource){.next_batch = next_batch, .close = close_batches, .rows = place};
    return &batches->source;
}

BatchSource *batches_of_examples(const ExampleList *all, int64_t batch_size, uint64_t seed) {
    Shuffler *shuffler = NEW(Shuffler, 1);
    *shuffler = (Shuffler){.seed = seed, .order = epoch_order(all->count, seed, 0)};
    shuffler->source = (RowSource){.save = save_shuffler, .restore = restore_shuffler, .close = close_shuffler};
    return new_batches((ExampleBatches){.all = all, .take = take_shuffled, .count = batch_size}, &shuffler->source);
}

BatchSource *batches_of_packed_chats(const ExampleList *all, RowSource *packer, int64_t rows) {
    return new_batches((ExampleBatches){.all = all, .take = take_packed_chats, .count = rows}, packer);
}
