// Compiles the engine's programs on demand, and runs them.
#include "engine/runner.h"

#include <stdlib.h>

#include "engine/cache_size.h"

enum { XLA_STEPS = 8, SPECULATIVE_STEPS = 4 };
static const DecodingRules NO_RULES = {.pause_token = UNUSED_TOKEN};

// Several steps a launch spread the cost of starting it. On the cpu device that cost is nothing, so the host may as
// well see each token at once.
static int64_t default_steps(const Device *device, ExitMode exit) {
    if (exit == EXIT_LOSSLESS) return SPECULATIVE_STEPS;
    return device->compiles_quickly ? 1 : XLA_STEPS;
}

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options) {
    if (options.rows == 0) options.rows = DEFAULT_ENGINE_ROWS;
    if (options.steps == 0) options.steps = default_steps(model->device, options.exit);
    options.steps = MIN(options.steps, MAX_STEPS);
    Runner runner = {
        .model = model,
        .options = options,
        .rules = rules ? *rules : NO_RULES,
        .prefill_buckets = prefill_buckets(model->device, &options),
        .decode_buckets = decode_buckets(model->device, &options),
    };
    runner.rules.end_tokens = (Ints){0};
    if (rules) ints_append(&runner.rules.end_tokens, rules->end_tokens.items, rules->end_tokens.count);
    choose_cache_size(model, &options, runner.blocks);
    runner.cache = kv_cache_new(model, runner.blocks);
    return runner;
}

static void launch_free(Launch *launch) {
    program_free(launch->program);
    free(launch->feeds);
    free(launch->tokens);
    free(launch->logprobs);
    free(launch->scores);
    free(launch);
}

void runner_free(Runner *runner) {
    for (size_t i = 0; i < runner->launches.count; i++) launch_free(runner->launches.items[i]);
    free(runner->launches.items);
    free(runner->prefill_buckets.items);
    free(runner->decode_buckets.items);
    ints_free(&runner->rules.end_tokens);
    kv_cache_free(&runner->cache);
}

// ---- A program for each shape ----

static bool is_decode(LaunchKind kind) { return kind == LAUNCH_DECODE || kind == LAUNCH_DECODE_WITH_LOGPROBS; }

LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks) {
    LaunchShape shape = {.kind = kind, .size = size};
    bool may_be_dense = is_decode(kind) && size <= FEW_ROWS && runner->model->device->prefers_few_ops;
    if (may_be_dense) shape.row_blocks = length_bucket(runner->model, &runner->options, blocks);
    return shape;
}

static Launch *compile_launch(const Runner *runner, LaunchShape shape) {
    const Model *model = runner->model;
    int64_t steps = is_decode(shape.kind) ? runner->options.steps : 1;
    Launch launch = {.layout = layout_of(&model->config, shape, steps, runner->options.rows)};
    Graph *graph = engine_graph(model, &runner->cache, &launch.layout, runner->options.exit);
    launch.program = program_compile(model->device, graph);
    if (!launch.program) return NULL;

    int64_t chips = model->device->replicas;
    int64_t outputs = steps * chips * shape.size;
    launch.feeds = NEW(int32_t, chips * layout_words(&launch.layout));
    if (is_decode(shape.kind)) launch.tokens = NEW(int32_t, outputs);
    if (shape.kind == LAUNCH_DECODE_WITH_LOGPROBS) launch.logprobs = NEW(Logprobs, outputs);
    if (shape.kind == LAUNCH_SCORE) launch.scores = NEW(TokenScore, outputs);
    return duplicate(&launch, sizeof launch);
}

static bool has_shape(const Layout *layout, LaunchShape shape) {
    return layout->kind == shape.kind && layout->size == shape.size && layout->row_blocks == shape.row_blocks;
}

static Launch *find_or_compile(Runner *runner, LaunchShape shape) {
    for (size_t i = 0; i < runner->launches.count; i++)
        if (has_shape(&runner->launches.items[i]->layout, shape)) return runner->launches.items[i];
    Launch *launch = compile_launch(runner, shape);
    if (launch) PUSH(&runner->launches, launch);
    return launch;
}

// ---- One launch ----

HostFeed launch_feed(const Launch *launch, int chip) {
    return (HostFeed){.layout = &launch->layout, .words = launch->feeds + chip * layout_words(&launch->layout)};
}

// The fields that are the same in every launch.
static void set_constant_fields(const Runner *runner, HostFeed feed) {
    int32_t *stops = host_field(feed, FIELD_STOPS); // [STOP_TOKENS]
    const Ints *ends = &runner->rules.end_tokens;
    for (size_t i = 0; i < DEVICE_END_TOKENS; i++) stops[i] = i < ends->count ? ends->items[i] : UNUSED_TOKEN;
    stops[DEVICE_END_TOKENS] = runner->rules.pause_token;
    float confidence = (float)runner->options.confidence;
    memcpy(host_field(feed, FIELD_CONFIDENCE), &confidence, sizeof confidence);
}

Launch *launch_begin(Runner *runner, LaunchShape shape) {
    Launch *launch = find_or_compile(runner, shape);
    if (!launch) return NULL;
    for (int chip = 0; chip < runner->model->device->replicas; chip++) {
        HostFeed feed = launch_feed(launch, chip);
        feed_clear(feed);
        set_constant_fields(runner, feed);
    }
    return launch;
}

bool launch_run(const Launch *launch, int64_t steps) {
    // In the order that programs/programs.h gives. An output whose pointer is NULL is not copied to the host.
    void *fetches[2 * MAX_STEPS] = {0};
    if (launch->scores) fetches[0] = launch->scores;
    int64_t rows = launch->program->device->replicas * launch->layout.size;
    for (int64_t step = 0; step < steps; step++) {
        if (launch->tokens) fetches[step] = launch->tokens + step * rows;
        if (launch->logprobs) fetches[launch->layout.steps + step] = launch->logprobs + step * rows;
    }
    return program_run(launch->program, FEEDS(launch->feeds), fetches);
}

// ---- Compiling ahead ----

// Compiles one size, for each bucket of lengths that it has. Returns the longest one's launch, or NULL on failure.
static Launch *compile_all_lengths(Runner *runner, LaunchKind kind, int64_t size) {
    LaunchShape shape = launch_shape(runner, kind, size, 1);
    for (;;) {
        Launch *launch = launch_begin(runner, shape);
        if (!launch) return NULL;
        if (shape.row_blocks == 0) return launch; // attention loops, so this program takes any length
        LaunchShape longer = launch_shape(runner, kind, size, shape.row_blocks + 1);
        if (longer.row_blocks == shape.row_blocks) return launch;
        shape = longer;
    }
}

static bool compile_all_sizes(Runner *runner, LaunchKind kind, const Buckets *buckets) {
    for (size_t i = 0; i < buckets->count; i++) {
        Launch *launch = compile_all_lengths(runner, kind, buckets->items[i]);
        if (!launch) return false;
        // The smallest also runs once, on padding alone, so that a cache too large for the memory fails now.
        if (i == 0 && !launch_run(launch, 1)) return false;
    }
    return true;
}

bool runner_warm_up(Runner *runner) {
    if (!compile_all_sizes(runner, LAUNCH_PREFILL, &runner->prefill_buckets)) return false;
    return compile_all_sizes(runner, LAUNCH_DECODE, &runner->decode_buckets);
}
