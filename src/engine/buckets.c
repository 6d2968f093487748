// Which buckets each device gets. A device that compiles quickly, as `cpu` does, gets finer ones.
#include "engine/buckets.h"

// ---- Sizes ----

// These two give the size after `size`. The first gives the smallest for 0.
static int64_t next_prefill_size(const Device *device, bool is_brief, int64_t size) {
    if (!device->compiles_quickly) return MAX(16, 4 * size); // 16, 64, 256
    if (is_brief) return size + 8;                           // 8, 16, 24 ... of which few are ever compiled
    return MAX(8, 2 * size);                                 // 8, 16, 32 ... 256
}

static int64_t next_decode_size(const Device *device, bool is_rare, int64_t size) {
    if (device->compiles_quickly) return size < 8 ? size + 1 : size + 4; // 1, 2, 3 ... 8, 12, 16 ...
    return is_rare ? 8 * size : MAX(4, 2 * size);                        // 8, 64 ... or 4, 8, 16 ...
}

static Buckets prefill_buckets(const Device *device, const EngineOptions *options, bool is_rare) {
    Buckets buckets = {0};
    if (is_rare && !device->compiles_quickly) {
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

static Buckets decode_buckets(const Device *device, int64_t rows, bool is_rare) {
    Buckets buckets = {0};
    for (int64_t size = 1; size < rows; size = next_decode_size(device, is_rare, size)) PUSH(&buckets, size);
    PUSH(&buckets, rows);
    return buckets;
}

// Drafts pay only for a few rows. Where compiling is slow they get one size, and only an accelerator can afford to pad.
static Buckets drafting_buckets(const Device *device, const EngineOptions *options, LaunchKind kind) {
    int64_t rows = MIN(options->rows, FEW_ROWS);
    if (device->compiles_quickly || kind == LAUNCH_SPECULATE) return decode_buckets(device, rows, false);
    Buckets buckets = {0};
    PUSH(&buckets, device->is_accelerator ? rows : 1);
    return buckets;
}

// A server compiles every program before it starts. So the kinds that few requests need get few sizes.
Buckets size_buckets(const Device *device, const EngineOptions *options, LaunchKind kind) {
    bool verifies = options->drafts_from_prompt && options->exit != EXIT_CONFIDENT;
    switch (kind) {
    case LAUNCH_PREFILL:
    case LAUNCH_SCORE: return prefill_buckets(device, options, options->is_brief);
    case LAUNCH_PREFILL_WITH_LOGPROBS: return prefill_buckets(device, options, true);
    case LAUNCH_DECODE: return decode_buckets(device, options->rows, false);
    case LAUNCH_DECODE_GENERAL: return decode_buckets(device, options->rows, true);
    case LAUNCH_VERIFY: return verifies ? drafting_buckets(device, options, kind) : (Buckets){0};
    default: return options->exit == EXIT_LOSSLESS ? drafting_buckets(device, options, kind) : (Buckets){0};
    }
}

Buckets verified_steps_buckets(const Device *device) {
    Buckets buckets = {0};
    if (device->compiles_quickly) {
        PUSH(&buckets, 2);
        PUSH(&buckets, 4);
    }
    PUSH(&buckets, MAX_VERIFIED_STEPS);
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

int64_t length_bucket(const Model *model, int64_t steps, int64_t blocks) {
    int64_t bucket = PROCESSOR_ONLY_LENGTH / CACHE_BLOCK;
    if (model->device->is_accelerator) {
        bucket = ACCELERATOR_FIRST_LENGTH / CACHE_BLOCK;
        while (bucket < blocks) bucket *= ACCELERATOR_LENGTH_GROWTH;
    }
    // A bucket that reaches two thirds of the longest possible length grows to all of it, which saves a program.
    int64_t max_attended = MIN(window_of_kind(&model->config, LAYERS_LONG) + steps, model->config.context);
    int64_t max_blocks = max_blocks_for(max_attended);
    if (3 * bucket >= 2 * max_blocks) return max_blocks;
    return bucket >= blocks ? bucket : 0;
}
