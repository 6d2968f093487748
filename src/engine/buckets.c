// Which buckets each device gets. A device that compiles quickly, as `cpu` does, gets finer ones.
#include "engine/buckets.h"

// ---- Sizes ----

// These two give the size after `size`, and the smallest for 0.
static int64_t next_prefill_size(const Device *device, bool is_brief, int64_t size) {
    if (!device->compiles_quickly) return MAX(16, 4 * size); // 16, 64, 256
    if (is_brief) return size + 8;                           // 8, 16, 24 ... of which few are ever compiled
    return MAX(8, 2 * size);                                 // 8, 16, 32 ... 256
}

static int64_t next_decode_size(const Device *device, int64_t size) {
    if (device->compiles_quickly) return size < 8 ? size + 1 : size + 4; // 1, 2, 3 ... 8, 12, 16 ...
    if (size == 0) return 1;
    return MAX(4, 2 * size); // 4, 8, 16 ...
}

Buckets prefill_buckets(const Device *device, const EngineOptions *options) {
    Buckets buckets = {0};
    if (options->is_brief && !device->compiles_quickly) {
        // One compilation serves every prompt. Padding costs a processor more than it does an accelerator.
        PUSH(&buckets, device->is_accelerator ? CHUNK_TOKENS : CHUNK_TOKENS / 4);
        return buckets;
    }
    int64_t size = next_prefill_size(device, options->is_brief, 0);
    while (size < CHUNK_TOKENS) {
        PUSH(&buckets, size);
        size = next_prefill_size(device, options->is_brief, size);
    }
    PUSH(&buckets, CHUNK_TOKENS);
    return buckets;
}

Buckets decode_buckets(const Device *device, const EngineOptions *options) {
    Buckets buckets = {0};
    for (int64_t size = next_decode_size(device, 0); size < options->rows; size = next_decode_size(device, size))
        PUSH(&buckets, size);
    PUSH(&buckets, options->rows);
    return buckets;
}

int64_t bucket_above(const Buckets *buckets, int64_t count) {
    size_t i = 0;
    while (i + 1 < buckets->count && buckets->items[i] < count) i++;
    return buckets->items[i];
}

int64_t bucket_below(const Buckets *buckets, int64_t count) {
    size_t i = 0;
    while (i + 1 < buckets->count && buckets->items[i + 1] <= count) i++;
    return buckets->items[i];
}

// ---- Lengths ----

enum {
    // On an accelerator, attending to this many tokens costs little beside reading the weights. A compilation costs
    // much, so the buckets grow fast.
    ACCELERATOR_FIRST_LENGTH = 1024,
    ACCELERATOR_LENGTH_GROWTH = 4,
    // A processor would be slowed by that much padding, and its loops cost nothing. So it has one short bucket.
    PROCESSOR_ONLY_LENGTH = 256,
};

int64_t length_bucket(const Model *model, const EngineOptions *options, int64_t blocks) {
    int64_t bucket = PROCESSOR_ONLY_LENGTH / CACHE_BLOCK;
    if (model->device->is_accelerator) {
        bucket = ACCELERATOR_FIRST_LENGTH / CACHE_BLOCK;
        while (bucket < blocks) bucket *= ACCELERATOR_LENGTH_GROWTH;
    }
    // A bucket that reaches two thirds of the longest possible length grows to all of it, which saves a program.
    int64_t max_attended = MIN(window_of_kind(&model->config, LAYERS_LONG) + options->steps, model->config.context);
    int64_t max_blocks = max_blocks_for(max_attended);
    if (3 * bucket >= 2 * max_blocks) return max_blocks;
    return bucket >= blocks ? bucket : 0;
}
