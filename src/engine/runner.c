// Compiles the engine's programs on demand, and runs them.
#include "engine/runner.h"

#include <stdlib.h>

#include "engine/cache_size.h"

enum { XLA_STEPS = 8, SPECULATIVE_STEPS = 4 };
static const DecodingRules NO_RULES = {.pause_token = UNUSED_TOKEN};

// Several steps a launch spread the cost of starting it. On the cpu device that cost is nothing, so the host may as
// well see each token at once.
static int64_t default_steps(const Device *device) { return device->compiles_quickly ? 1 : XLA_STEPS; }

// An end token that the model lacks can't be sampled, and has no place in a mask.
static DecodingRules copy_rules(const DecodingRules *rules, int64_t vocab_size) {
    DecodingRules copy = *rules;
    copy.end_tokens = (Ints){0};
    for (size_t i = 0; i < rules->end_tokens.count; i++) {
        int32_t token = rules->end_tokens.items[i];
        if (token >= 0 && token < vocab_size) PUSH(&copy.end_tokens, token);
    }
    return copy;
}

Runner runner_new(const Model *model, const DecodingRules *rules, EngineOptions options) {
    const Device *device = model->device;
    int64_t speculated_steps = options.steps ? MIN(options.steps, MAX_VERIFIED_STEPS) : SPECULATIVE_STEPS;
    if (options.rows == 0) options.rows = DEFAULT_ENGINE_ROWS;
    if (options.steps == 0) options.steps = default_steps(device);
    options.steps = MIN(options.steps, MAX_STEPS);
    Runner runner = {
        .model = model,
        .options = options,
        .rules = copy_rules(rules ? rules : &NO_RULES, model->config.vocab_size),
        .verified_steps = verified_steps_buckets(device),
        .speculated_steps = speculated_steps,
        .table_memory = {.max_rows = device->replicas * options.rows, .vocab_size = model->config.vocab_size},
    };
    for (LaunchKind kind = 0; kind < LAUNCH_KINDS; kind++) runner.buckets[kind] = size_buckets(device, &options, kind);
    choose_cache_size(model, &options, runner.blocks);
    runner.cache = kv_cache_new(model, runner.blocks);
    return runner;
}

static void launch_free(Launch *launch) {
    program_free(launch->program);
    token_tables_free(&launch->tables);
    free(launch->feeds);
    free(launch->tokens);
    free(launch->logprobs);
    free(launch->scores);
    free(launch);
}

void runner_free(Runner *runner) {
    for (size_t i = 0; i < runner->launches.count; i++) launch_free(runner->launches.items[i]);
    free(runner->launches.items);
    for (LaunchKind kind = 0; kind < LAUNCH_KINDS; kind++) free(runner->buckets[kind].items);
    free(runner->verified_steps.items);
    table_memory_free(&runner->table_memory);
    ints_free(&runner->rules.end_tokens);
    kv_cache_free(&runner->cache);
}

// ---- A program for each shape ----

static int64_t max_steps_of(const Runner *runner, LaunchKind kind) {
    if (kind == LAUNCH_VERIFY) return MAX_VERIFIED_STEPS;
    if (kind == LAUNCH_SPECULATE) return runner->speculated_steps;
    return is_decode(kind) ? runner->options.steps : 1;
}

// On a processor, dense attention is an extra program for short texts, which only plain decoding is worth.
static bool may_be_dense(const Device *device, LaunchKind kind, int64_t size) {
    if (!is_decode(kind) || size > FEW_ROWS || !device->prefers_few_ops) return false;
    return device->is_accelerator || kind == LAUNCH_DECODE;
}

LaunchShape launch_shape(const Runner *runner, LaunchKind kind, int64_t size, int64_t blocks) {
    LaunchShape shape = {.kind = kind, .size = size, .steps = max_steps_of(runner, kind)};
    if (may_be_dense(runner->model->device, kind, size))
        shape.row_blocks = length_bucket(runner->model, shape.steps, blocks);
    return shape;
}

static bool compile_program(Runner *runner, Launch *launch) {
    const Model *model = runner->model;
    const Layout *layout = &launch->layout;
    if (is_general(layout->kind) &&
        !token_tables_init(&launch->tables, &runner->table_memory, model->device, layout->size))
        return false;
    Graph *graph = engine_graph(model, &runner->cache, &launch->tables, layout, runner->options.exit);
    launch->program = program_compile(model->device, graph);
    return launch->program;
}

static Launch *compile_launch(Runner *runner, LaunchShape shape) {
    Launch *launch = NEW(Launch, 1);
    launch->layout = layout_of(&runner->model->config, shape, runner->options.rows);
    if (!compile_program(runner, launch)) {
        launch_free(launch);
        return NULL;
    }
    int64_t chips = runner->model->device->replicas;
    int64_t outputs = shape.steps * chips * shape.size;
    launch->feeds = NEW(int32_t, chips * layout_words(&launch->layout));
    if (is_decode(shape.kind)) launch->tokens = NEW(int32_t, outputs);
    if (is_general(shape.kind) || shape.kind == LAUNCH_PREFILL_WITH_LOGPROBS) launch->logprobs = NEW(Logprobs, outputs);
    if (shape.kind == LAUNCH_SCORE) launch->scores = NEW(TokenScore, outputs);
    return launch;
}

static bool has_shape(const Layout *layout, LaunchShape shape) {
    return layout->kind == shape.kind && layout->size == shape.size && layout->steps == shape.steps &&
           layout->row_blocks == shape.row_blocks;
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

bool launch_run(Launch *launch, int64_t steps, bool fetches_logprobs) {
    if (is_general(launch->layout.kind) && !token_tables_send(&launch->tables)) return false;
    // In the order that programs/programs.h gives. An output whose pointer is NULL is not copied to the host.
    void *fetches[2 * MAX_STEPS] = {0};
    if (launch->scores) fetches[0] = launch->scores;
    int64_t rows = launch->program->device->replicas * launch->layout.size;
    int64_t first_logprobs = launch->tokens ? launch->layout.steps : 0;
    for (int64_t step = 0; step < steps; step++) {
        if (launch->tokens) fetches[step] = launch->tokens + step * rows;
        if (fetches_logprobs) fetches[first_logprobs + step] = launch->logprobs + step * rows;
    }
    return program_run(launch->program, FEEDS(launch->feeds), fetches);
}

// ---- Compiling ahead ----

// Only LAUNCH_VERIFY has a choice of steps.
static bool compile_all_steps(Runner *runner, LaunchShape shape) {
    if (shape.kind != LAUNCH_VERIFY) return find_or_compile(runner, shape);
    for (size_t i = 0; i < runner->verified_steps.count; i++) {
        shape.steps = runner->verified_steps.items[i];
        if (!can_check_exactly(runner->model->device, shape.size, shape.steps)) break;
        if (!find_or_compile(runner, shape)) return false;
    }
    return true;
}

// Compiles one size, for each bucket of lengths that it has. `shape` gets the longest one's.
static bool compile_all_lengths(Runner *runner, LaunchKind kind, int64_t size, LaunchShape *shape) {
    *shape = launch_shape(runner, kind, size, 1);
    for (;;) {
        if (!compile_all_steps(runner, *shape)) return false;
        if (shape->row_blocks == 0) return true; // attention loops, so this program takes any length
        LaunchShape longer = launch_shape(runner, kind, size, shape->row_blocks + 1);
        if (longer.row_blocks == shape->row_blocks) return true;
        *shape = longer;
    }
}

static bool run_on_padding(Runner *runner, LaunchShape shape) {
    Launch *launch = launch_begin(runner, shape);
    return launch && launch_run(launch, 1, false);
}

static bool compile_all_sizes(Runner *runner, LaunchKind kind) {
    const Buckets *buckets = &runner->buckets[kind];
    for (size_t i = 0; i < buckets->count; i++) {
        LaunchShape shape;
        if (!compile_all_lengths(runner, kind, buckets->items[i], &shape)) return false;
        // The smallest of the usual kinds also run once, so that a cache too large for the memory fails now.
        bool is_usual = kind == LAUNCH_PREFILL || kind == LAUNCH_DECODE;
        if (i == 0 && is_usual && !run_on_padding(runner, shape)) return false;
    }
    return true;
}

bool runner_warm_up(Runner *runner, bool is_plain_only) {
    for (LaunchKind kind = 0; kind < LAUNCH_KINDS; kind++) {
        bool is_on_request = kind == LAUNCH_PREFILL_WITH_LOGPROBS || kind == LAUNCH_DECODE_GENERAL;
        if (kind == LAUNCH_SCORE || (is_on_request && is_plain_only)) continue;
        if (!compile_all_sizes(runner, kind)) return false;
    }
    return true;
}
