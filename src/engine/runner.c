#include "engine/runner.h"

#include <stdlib.h>

enum { XLA_STEPS = 8, DRAFTED_STEPS = 4 };
static const int64_t MAX_HOST_CACHE_BYTES = 1 << 30; // a machine's own memory has other uses
static const DecodingRules NO_RULES = {.end_tokens = {UNUSED_TOKEN, UNUSED_TOKEN}, .pause_token = UNUSED_TOKEN};

static int64_t short_blocks_for(const Runner *runner, int64_t long_blocks) {
    const Model *model = runner->model;
    int64_t row = max_blocks_for(window_of_kind(&model->config, LAYERS_SHORT) + runner->options.steps);
    int64_t wanted = runner->options.rows * row + max_blocks_for(CHUNK_TOKENS);
    return cache_block_bytes(model, LAYERS_SHORT) ? MIN(long_blocks, wanted) : 0;
}

// Room for every row's whole context, if a third of the free memory allows it.
static void choose_blocks(Runner *runner) {
    const Model *model = runner->model;
    const Device *device = model->device;
    int64_t min = max_blocks_for(model->config.context), count = runner->options.rows * min;
    int64_t bytes = (device->memory_bytes - device->variable_bytes) / 3;
    if (!device->is_accelerator || !device->memory_bytes)
        bytes = device->memory_bytes ? MIN(bytes, MAX_HOST_CACHE_BYTES) : MAX_HOST_CACHE_BYTES;
    while (count > min && count * cache_block_bytes(model, LAYERS_LONG) +
                                  short_blocks_for(runner, count) * cache_block_bytes(model, LAYERS_SHORT) >
                              bytes)
        count -= divide_up(count, 64);
    if (runner->options.cache_tokens) count = divide_up(runner->options.cache_tokens, CACHE_BLOCK);
    runner->blocks[LAYERS_LONG] = MAX(count, min);
    runner->blocks[LAYERS_SHORT] = short_blocks_for(runner, runner->blocks[LAYERS_LONG]);
}

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options) {
    if (!options.rows) options.rows = DEFAULT_ENGINE_ROWS;
    // A launch costs the cpu device nothing, so its tokens may as well be seen one by one.
    if (!options.steps)
        options.steps = options.exit == EXIT_LOSSLESS ? DRAFTED_STEPS : model->device->compiles_quickly ? 1 : XLA_STEPS;
    options.steps = MIN(options.steps, MAX_STEPS);
    Runner runner = {.model = model, .options = options};
    choose_blocks(&runner);
    runner.cache = kv_cache_new(model, runner.blocks);
    runner.rules = rules ? *rules : NO_RULES;
    return runner;
}

void runner_free(Runner *runner) {
    for (size_t i = 0; i < runner->launches.count; i++) {
        Launch *launch = runner->launches.items[i];
        program_free(launch->program);
        free(launch->feeds);
        free(launch->tokens);
        free(launch->logprobs);
        free(launch->scores);
        free(launch);
    }
    free(runner->launches.items);
    kv_cache_free(&runner->cache);
}

// The shape after `size`, from 0. The largest follows itself.
static int64_t next_shape(const Runner *runner, LaunchKind kind, int64_t size) {
    bool is_cheap = runner->model->device->compiles_quickly;
    if (kind < LAUNCH_DECODE && runner->options.is_brief)
        return is_cheap                                ? MIN(CHUNK_TOKENS, size + 8)
               : runner->model->device->is_accelerator ? CHUNK_TOKENS
                                                       : CHUNK_TOKENS / 4;
    if (kind < LAUNCH_DECODE) return MIN(CHUNK_TOKENS, is_cheap ? MAX(8, 2 * size) : MAX(16, 4 * size));
    int64_t next = is_cheap ? size + (size < 8 ? 1 : 4) : size == 1 ? 4 : MAX(1, 2 * size);
    return MIN(next, runner->options.rows);
}

int64_t bucket_above(const Runner *runner, LaunchKind kind, int64_t count) {
    int64_t size = next_shape(runner, kind, 0);
    while (size < count && next_shape(runner, kind, size) > size) size = next_shape(runner, kind, size);
    return size;
}

int64_t bucket_below(const Runner *runner, LaunchKind kind, int64_t count) {
    int64_t size = next_shape(runner, kind, 0);
    for (int64_t next; (next = next_shape(runner, kind, size)) > size && next <= count;) size = next;
    return size;
}

// An accelerator's buckets start at 1024 tokens, which cost little beside the weights, and grow fourfold, as a
// compilation costs much. One that comes near the whole context takes it all. A processor would feel that padding and
// loops for free, so it has one small bucket, and after that none.
static int64_t length_bucket(const Runner *runner, int64_t blocks) {
    const Model *model = runner->model;
    bool is_accelerator = model->device->is_accelerator;
    int64_t max = max_blocks_for(window_of_kind(&model->config, LAYERS_LONG) + runner->options.steps);
    max = MIN(max, max_blocks_for(model->config.context));
    int64_t bucket = (is_accelerator ? 1024 : 256) / CACHE_BLOCK;
    while (is_accelerator && bucket < blocks) bucket *= 4;
    if (3 * bucket >= 2 * max) return max;
    return bucket >= blocks ? bucket : 0;
}

LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks) {
    bool is_dense = kind >= LAUNCH_DECODE && size <= FEW_ROWS && runner->model->device->prefers_few_ops;
    return (LaunchShape){kind, size, is_dense ? length_bucket(runner, blocks) : 0};
}

static Launch *find_launch(Runner *runner, LaunchShape shape) {
    LaunchKind kind = shape.kind;
    int64_t size = shape.size;
    for (size_t i = 0; i < runner->launches.count; i++) {
        Launch *launch = runner->launches.items[i];
        const Layout *layout = &launch->layout;
        if (layout->kind == kind && layout->size == size && layout->row_blocks == shape.row_blocks) return launch;
    }
    const Model *model = runner->model;
    int64_t steps = kind >= LAUNCH_DECODE ? runner->options.steps : 1, chips = model->device->replicas;
    Launch launch = {.layout = layout_of(&model->config, shape, steps, runner->options.rows)};
    launch.program =
        program_compile(model->device, engine_graph(model, &runner->cache, &launch.layout, runner->options.exit));
    if (!launch.program) return NULL;
    launch.feeds = NEW(int32_t, chips * layout_words(&launch.layout));
    if (kind >= LAUNCH_DECODE) launch.tokens = NEW(int32_t, steps * chips * size);
    if (kind == LAUNCH_DECODE_WITH_LOGPROBS) launch.logprobs = NEW(Logprobs, steps * chips * size);
    if (kind == LAUNCH_SCORE) launch.scores = allocate(chips * size, sizeof *launch.scores);
    return PUSH(&runner->launches, duplicate(&launch, sizeof launch));
}

HostFeed launch_feed(const Launch *launch, int chip) {
    return (HostFeed){&launch->layout, launch->feeds + chip * layout_words(&launch->layout)};
}

Launch *launch_begin(Runner *runner, LaunchShape shape) {
    Launch *launch = find_launch(runner, shape);
    for (int chip = 0; launch && chip < runner->model->device->replicas; chip++) {
        HostFeed feed = launch_feed(launch, chip);
        feed_clear(feed);
        int32_t *stops = host_field(feed, FIELD_STOPS); // [STOP_TOKENS]
        memcpy(stops, runner->rules.end_tokens, sizeof runner->rules.end_tokens);
        stops[END_TOKENS] = runner->rules.pause_token;
        memcpy(host_field(feed, FIELD_CONFIDENCE), &(float){(float)runner->options.confidence}, sizeof(float));
    }
    return launch;
}

bool launch_run(const Launch *launch, int64_t steps) {
    void *fetches[2 * MAX_STEPS] = {launch->scores};
    int64_t rows = launch->program->device->replicas * launch->layout.size;
    for (int64_t step = 0; step < steps && launch->tokens; step++) {
        fetches[step] = launch->tokens + step * rows;
        if (launch->logprobs) fetches[launch->layout.steps + step] = launch->logprobs + step * rows;
    }
    return program_run(launch->program, FEEDS(launch->feeds), fetches);
}
