// By default the cache holds a whole context for every sequence of the batch, or as much of that as memory allows.
#include "engine/cache_size.h"

static const int64_t MAX_HOST_CACHE_BYTES = 1 << 30; // a machine's own memory has other uses
enum { SHRINK_DIVISOR = 64 };                        // a cache that does not fit loses this part of itself at a time

// A third of the free memory.
static int64_t cache_budget_bytes(const Device *device) {
    if (device->memory_bytes == 0) return MAX_HOST_CACHE_BYTES; // the memory's size is unknown
    int64_t bytes = (device->memory_bytes - device->variable_bytes) / 3;
    return device->is_accelerator ? bytes : MIN(bytes, MAX_HOST_CACHE_BYTES);
}

// Short layers need only each sequence's window, and one chunk of prefill. Every short block belongs to a long one.
static int64_t short_blocks_for(const Model *model, const EngineOptions *options, int64_t long_blocks) {
    if (cache_block_bytes(model, LAYERS_SHORT) == 0) return 0; // the model has no short layers
    int64_t per_sequence = max_blocks_for(window_of_kind(&model->config, LAYERS_SHORT) + options->steps);
    int64_t wanted = options->rows * per_sequence + max_blocks_for(CHUNK_TOKENS);
    return MIN(long_blocks, wanted);
}

static int64_t cache_bytes(const Model *model, const EngineOptions *options, int64_t long_blocks) {
    int64_t short_blocks = short_blocks_for(model, options, long_blocks);
    return long_blocks * cache_block_bytes(model, LAYERS_LONG) + short_blocks * cache_block_bytes(model, LAYERS_SHORT);
}

static int64_t long_blocks_that_fit(const Model *model, const EngineOptions *options) {
    int64_t one_context = max_blocks_for(model->config.context);
    int64_t budget = cache_budget_bytes(model->device);
    int64_t count = options->rows * one_context;
    while (count > one_context && cache_bytes(model, options, count) > budget)
        count -= divide_up(count, SHRINK_DIVISOR);
    return count;
}

void choose_cache_size(const Model *model, const EngineOptions *options, int64_t block_counts[LAYER_KINDS]) {
    int64_t wanted =
        options->cache_tokens ? divide_up(options->cache_tokens, CACHE_BLOCK) : long_blocks_that_fit(model, options);
    // With one whole context, the oldest sequence can always finish once all the others are preempted.
    block_counts[LAYERS_LONG] = MAX(wanted, max_blocks_for(model->config.context));
    block_counts[LAYERS_SHORT] = short_blocks_for(model, options, block_counts[LAYERS_LONG]);
}
