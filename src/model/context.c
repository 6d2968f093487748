// Applies --context, or else halves a long context until its KV cache is of a sensible size.
#include "model/context.h"

#include "model/kv_cache.h"
#include "os/memory_info.h"
#include "os/progress.h"

enum { MIN_FITTED_CONTEXT = 8192 }; // a context of up to this many tokens is never shortened unasked

// XLA on the host writes the whole cache at the start, where the cpu device touches only what it uses.
static const int64_t MAX_WRITTEN_HOST_BYTES = INT64_C(2) << 30;

// A third of what is free, as the engine takes for its cache.
static int64_t cache_budget(const Device *device) {
    int64_t memory = device->memory_bytes;
    if (!device->is_accelerator) memory = MIN(memory, memory_now().available / device->replicas);
    int64_t budget = (memory - device->variable_bytes) / 3;
    bool writes_host_memory = !device->is_accelerator && !device->shares_memory;
    return writes_host_memory ? MIN(budget, MAX_WRITTEN_HOST_BYTES) : budget;
}

static int64_t fitting_context(const Model *model) {
    int64_t context = model->config.context;
    if (context <= MIN_FITTED_CONTEXT || !model->device->memory_bytes) return context;
    // The layers with a short window need the same few blocks whatever the context.
    int64_t bytes_per_token = cache_block_bytes(model, LAYERS_LONG) / CACHE_BLOCK;
    int64_t budget = cache_budget(model->device);
    while (context > MIN_FITTED_CONTEXT && context * bytes_per_token > budget)
        context = MAX(MIN_FITTED_CONTEXT, context / 2);
    if (context < model->config.context)
        note("Using %lld of the model's %lld tokens of context, whose whole KV cache would take %.1f GB: --context "
             "sets it",
             (long long)context, (long long)model->config.context,
             (double)(model->config.context * bytes_per_token) / 1e9);
    return context;
}

void limit_context(Model *model) {
    int64_t wanted = model->options.context;
    if (wanted == CONTEXT_TO_FIT) wanted = fitting_context(model);
    if (wanted > 0) model->config.context = MIN(model->config.context, wanted);
}
