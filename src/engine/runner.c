#include "engine/runner.h"

#include <stdlib.h>

enum { XLA_STEPS = 8, DRAFTED_STEPS = 4 };
static const int64_t MOST_HOST_CACHE_BYTES = 1 << 30; // a machine's own memory has other uses

static int64_t short_blocks_for(const Launcher *launcher, int64_t long_blocks) {
    const Model *model = launcher->model;
    int64_t row = most_blocks_for(window_of_kind(&model->config, LAYERS_SHORT) + launcher->options.steps);
    int64_t wanted = launcher->options.rows * row + most_blocks_for(CHUNK_TOKENS);
    return cache_block_bytes(model, LAYERS_SHORT) ? MIN(long_blocks, wanted) : 0;
}

// Room for every row's whole context, if a third of the free memory allows it.
static void choose_blocks(Launcher *launcher) {
    const Model *model = launcher->model;
    const Device *device = model->device;
    int64_t least = most_blocks_for(model->config.context), count = launcher->options.rows * least;
    int64_t bytes = (device->memory_bytes - device->variable_bytes) / 3;
    if (!device->is_accelerator || !device->memory_bytes)
        bytes = device->memory_bytes ? MIN(bytes, MOST_HOST_CACHE_BYTES) : MOST_HOST_CACHE_BYTES;
    while (count > least && count * cache_block_bytes(model, LAYERS_LONG) +
                                    short_blocks_for(launcher, count) * cache_block_bytes(model, LAYERS_SHORT) >
                                bytes)
        count -= divide_up(count, 64);
    if (launcher->options.cache_tokens) count = divide_up(launcher->options.cache_tokens, CACHE_BLOCK);
    launcher->blocks[LAYERS_LONG] = MAX(count, least);
    launcher->blocks[LAYERS_SHORT] = short_blocks_for(launcher, launcher->blocks[LAYERS_LONG]);
}

Launcher launcher_new(const Model *model, const Tokenizer *tokenizer, EngineOptions options) {
    if (!options.rows) options.rows = DEFAULT_ENGINE_ROWS;
    // A launch costs the cpu device nothing, so its tokens may as well be seen one by one.
    if (!options.steps)
        options.steps = options.exit == EXIT_LOSSLESS ? DRAFTED_STEPS : model->device->compiles_quickly ? 1 : XLA_STEPS;
    options.steps = MIN(options.steps, MOST_STEPS);
    Launcher launcher = {.model = model, .options = options};
    choose_blocks(&launcher);
    launcher.cache = kv_cache_new(model, launcher.blocks);
    list_stop_tokens(tokenizer, launcher.stops);
    return launcher;
}

void launcher_free(Launcher *launcher) {
    for (size_t i = 0; i < launcher->launches.count; i++) {
        Launch *launch = launcher->launches.items[i];
        program_free(launch->program);
        free(launch->feeds);
        free(launch->tokens);
        free(launch->odds);
        free(launch->scores);
        free(launch);
    }
    free(launcher->launches.items);
    kv_cache_free(&launcher->cache);
}

// The shape after `size`, from 0. The largest follows itself.
static int64_t next_shape(const Launcher *launcher, LaunchKind kind, int64_t size) {
    bool is_cheap = launcher->model->device->compiles_quickly;
    if (kind < LAUNCH_DECODE && launcher->options.is_brief)
        return is_cheap                                  ? MIN(CHUNK_TOKENS, size + 8)
               : launcher->model->device->is_accelerator ? CHUNK_TOKENS
                                                         : CHUNK_TOKENS / 4;
    if (kind < LAUNCH_DECODE) return MIN(CHUNK_TOKENS, is_cheap ? MAX(8, 2 * size) : MAX(16, 4 * size));
    int64_t next = is_cheap ? size + (size < 8 ? 1 : 4) : size == 1 ? 4 : MAX(1, 2 * size);
    return MIN(next, launcher->options.rows);
}

int64_t shape_above(const Launcher *launcher, LaunchKind kind, int64_t count) {
    int64_t size = next_shape(launcher, kind, 0);
    while (size < count && next_shape(launcher, kind, size) > size) size = next_shape(launcher, kind, size);
    return size;
}

int64_t shape_below(const Launcher *launcher, LaunchKind kind, int64_t count) {
    int64_t size = next_shape(launcher, kind, 0);
    for (int64_t next; (next = next_shape(launcher, kind, size)) > size && next <= count;) size = next;
    return size;
}

// An accelerator's buckets start at 1024 tokens, which cost little beside the weights, and grow fourfold, as a
// compilation costs much. One that comes near the whole context takes it all. A processor would feel that padding and
// loops for free, so it has one small bucket, and after that none.
static int64_t bucket_above(const Launcher *launcher, int64_t blocks) {
    const Model *model = launcher->model;
    bool is_accelerator = model->device->is_accelerator;
    int64_t most = most_blocks_for(window_of_kind(&model->config, LAYERS_LONG) + launcher->options.steps);
    most = MIN(most, most_blocks_for(model->config.context));
    int64_t bucket = (is_accelerator ? 1024 : 256) / CACHE_BLOCK;
    while (is_accelerator && bucket < blocks) bucket *= 4;
    if (3 * bucket >= 2 * most) return most;
    return bucket >= blocks ? bucket : 0;
}

LaunchShape launch_shape(const Launcher *launcher, LaunchKind kind, int64_t size, int64_t blocks) {
    bool is_dense = kind >= LAUNCH_DECODE && size <= FEW_ROWS && launcher->model->device->prefers_few_ops;
    return (LaunchShape){kind, size, is_dense ? bucket_above(launcher, blocks) : 0};
}

static Launch *find_launch(Launcher *launcher, LaunchShape shape) {
    LaunchKind kind = shape.kind;
    int64_t size = shape.size;
    for (size_t i = 0; i < launcher->launches.count; i++) {
        Launch *launch = launcher->launches.items[i];
        const Layout *layout = &launch->layout;
        if (layout->kind == kind && layout->size == size && layout->row_blocks == shape.row_blocks) return launch;
    }
    const Model *model = launcher->model;
    int64_t steps = kind >= LAUNCH_DECODE ? launcher->options.steps : 1, chips = model->device->replicas;
    Launch launch = {.layout = layout_of(&model->config, shape, steps, launcher->options.rows)};
    launch.program =
        program_compile(model->device, engine_graph(model, &launcher->cache, &launch.layout, launcher->options.exit));
    if (!launch.program) return NULL;
    launch.feeds = NEW(int32_t, chips * layout_words(&launch.layout));
    if (kind >= LAUNCH_DECODE) launch.tokens = NEW(int32_t, steps * chips * size);
    if (kind == LAUNCH_DECODE_WITH_ODDS) launch.odds = NEW(Odds, steps * chips * size);
    if (kind == LAUNCH_SCORE) launch.scores = allocate(chips * size, sizeof *launch.scores);
    return PUSH(&launcher->launches, duplicate(&launch, sizeof launch));
}

HostFeed launch_feed(const Launch *launch, int chip) {
    return (HostFeed){&launch->layout, launch->feeds + chip * layout_words(&launch->layout)};
}

Launch *launch_begin(Launcher *launcher, LaunchShape shape) {
    Launch *launch = find_launch(launcher, shape);
    for (int chip = 0; launch && chip < launcher->model->device->replicas; chip++) {
        HostFeed feed = launch_feed(launch, chip);
        feed_clear(feed);
        memcpy(host_field(feed, FIELD_STOPS), launcher->stops, sizeof launcher->stops);
        memcpy(host_field(feed, FIELD_CONFIDENCE), &(float){(float)launcher->options.confidence}, sizeof(float));
    }
    return launch;
}

bool launch_run(const Launch *launch, int64_t steps) {
    void *fetches[2 * MOST_STEPS] = {launch->scores};
    int64_t rows = launch->program->device->replicas * launch->layout.size;
    for (int64_t step = 0; step < steps && launch->tokens; step++) {
        fetches[step] = launch->tokens + step * rows;
        if (launch->odds) fetches[launch->layout.steps + step] = launch->odds + step * rows;
    }
    return program_run(launch->program, FEEDS(launch->feeds), fetches);
}
