#include "cli/commands.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "engine/text_engine.h"
#include "os/progress.h"
#include "os/system.h"

enum { JOBS_AT_ONCE = 1024 };

typedef struct {
    Loaded loaded;
    Engine *engine;
    Job settings;
    Ints prompt;
    int64_t seed;
    ReplyText *stream; // NULL if nothing is printed as it comes
    json_t *samples;   // with --json
    double started, first_token_at;
    int64_t tokens;
} Generation;

static void generation_close(Generation *g) {
    engine_free(g->engine);
    ints_free(&g->prompt);
    json_decref(g->samples);
    loaded_close(&g->loaded);
}

static bool on_token(void *context, int32_t token) {
    Generation *g = context;
    if (!g->tokens++) g->first_token_at = seconds_now();
    return !g->stream || stream_token(g->stream, token);
}

static bool add_sample(Generation *g, Job *job) {
    if (!engine_follow(g->engine, job, on_token, g)) return false;
    const int32_t *ids = job->tokens.items + job->prompt_size;
    size_t count = job_reply_size(job);
    if (g->stream)
        stream_end(g->stream);
    else if (!g->samples)
        print_ids(ids, count);
    if (job->finish == FINISH_CONTEXT)
        note("Stopped at the end of the model's context of %lld tokens", (long long)g->loaded.model->config.context);
    if (!g->samples) return true;
    AUTO(text_free) Text text = {0};
    if (g->loaded.tokenizer) tokenizer_decode(g->loaded.tokenizer, ids, count, &text);
    json_array_append_new(g->samples, json_pack("{s:o, s:s%, s:s}", "ids", json_from_ids(ids, count), "text",
                                                text_slice(&text).data, text.count, "finish_reason",
                                                job->finish == FINISH_STOP ? "stop" : "length"));
    return true;
}

// They are computed together, and printed one after another.
static bool add_samples(Generation *g, int64_t first, int64_t count) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    bool ok = true;
    for (int64_t i = 0; i < count && ok; i++) {
        jobs[i] = g->settings;
        jobs[i].random = random_stream(g->seed, first + i);
        ints_append(&jobs[i].tokens, g->prompt.items, g->prompt.count);
        ok = engine_submit(g->engine, &jobs[i]);
    }
    for (int64_t i = 0; i < count && ok; i++) ok = add_sample(g, &jobs[i]);
    for (int64_t i = 0; i < count; i++) job_free(&jobs[i]);
    return ok;
}

static json_t *stats_of(const Generation *g) {
    EngineStats engine = engine_stats(g->engine);
    DeviceStats device = engine.device;
    double now = seconds_now(), first = g->tokens ? g->first_token_at : now;
    return json_pack("{s:I, s:I, s:I, s:f, s:f, s:I, s:f}", "compilations", (json_int_t)device.compilations,
                     "cache_hits", (json_int_t)device.cache_hits, "bytes_to_host", (json_int_t)device.bytes_to_host,
                     "first_token_ms", 1000 * (first - g->started), "tokens_per_second",
                     g->tokens > 1 ? (double)(g->tokens - 1) / (now - first) : 0.0, "launches",
                     (json_int_t)engine.launches, "exit_rate", (double)engine.exited / (double)MAX(1, engine.sampled));
}

static bool run(Flags *flags) {
    AUTO(generation_close) Generation g = {.loaded = {.source = "base", .chips = CHIPS_ASKED_FOR}};
    PromptFlags prompt = {0};
    EngineFlags engine = {.options = {.is_brief = true}};
    int64_t count = 1;
    declare_prompt(flags, &prompt);
    flag_integer(flags, "num-samples|n", &count, 1, 1 << 20, "continuations of the prompt");
    declare_sampling(flags, &g.settings.sampling, &g.settings.max_tokens, &g.seed);
    declare_engine(flags, &engine);
    declare_inference(flags, &g.loaded);
    if (!flags_parse(flags) || !loaded_open_with_prompt(&g.loaded, prompt, &g.prompt) ||
        !decide_engine(engine, &g.loaded.model->config, &engine.options))
        return false;

    ReplyText stream = {.tokenizer = g.loaded.tokenizer};
    g.stream = g.loaded.tokenizer && !flags->json ? &stream : NULL;
    g.samples = flags->json ? json_array() : NULL;
    g.started = seconds_now();
    if (!engine.options.rows)
        engine.options.rows = MIN(DEFAULT_ENGINE_ROWS, divide_up(count, g.loaded.device->replicas));
    g.engine = text_engine_new(g.loaded.model, g.loaded.tokenizer, engine.options);
    for (int64_t first = 0; first < count; first += JOBS_AT_ONCE)
        if (!add_samples(&g, first, MIN(JOBS_AT_ONCE, count - first))) return false;
    if (g.samples) print_json(json_pack("{s:O, s:o}", "samples", g.samples, "stats", stats_of(&g)));
    return true;
}

const Command generate_command = {"generate", "continue a prompt",
                                  "nanochat generate --prompt 'Once upon a time' --max-tokens 64", run};
