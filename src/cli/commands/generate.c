// `nanochat generate`: continues a prompt as plain text, with no chat format. Several samples make one batch. With
// --data it answers a whole file instead (cli/batch/answers.h).
#include "cli/batch/answers.h"
#include "cli/commands.h"
#include "cli/engine_flags.h"
#include "cli/json_replies.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/reply_printer.h"
#include "engine/generation_config.h"
#include "engine/text_engine.h"
#include "os/progress.h"
#include "os/system.h"

enum { JOBS_AT_ONCE = 1024 }; // each holds a copy of the prompt, so this bounds the memory

typedef struct {
    Loaded loaded;
    Engine *engine;
    Ints prompt;
    Job settings; // every sample's job starts as a copy of this
    JsonReplies json;
    int64_t seed;

    enum {
        OUTPUT_TEXT, // streamed as it comes
        OUTPUT_IDS,  // for a model with no tokenizer
        OUTPUT_JSON, // gathered in `json_samples`
    } output;
    ReplyPrinter printer;
    json_t *json_samples;

    // For the statistics. Times are in seconds.
    double started_at, first_token_at;
    int64_t token_count;
} Generation;

static void generation_close(Generation *generation) {
    engine_free(generation->engine);
    json_replies_free(&generation->json);
    ints_free(&generation->prompt);
    json_decref(generation->json_samples);
    loaded_close(&generation->loaded);
}

static void choose_output(Generation *generation, const Flags *flags) {
    if (flags->json) {
        generation->output = OUTPUT_JSON;
        generation->json_samples = json_array();
    } else if (generation->loaded.tokenizer) {
        generation->output = OUTPUT_TEXT;
    } else {
        generation->output = OUTPUT_IDS;
    }
}

// Returns false to stop the sample, when nobody reads the output any more.
static bool on_token(void *context, int32_t token) {
    Generation *generation = context;
    if (generation->token_count == 0) generation->first_token_at = seconds_now();
    generation->token_count++;
    if (generation->output != OUTPUT_TEXT) return true;
    return reply_printer_add(&generation->printer, token);
}

// With no tokenizer, the text is empty.
static json_t *sample_to_json(const Job *job, const Tokenizer *tokenizer) {
    const int32_t *ids = job->tokens.items + job->prompt_size;
    size_t count = job_reply_size(job);
    AUTO(text_free) Text text = {0};
    if (tokenizer) tokenizer_decode(tokenizer, ids, count, &text);
    const char *finish_reason = job->finish == FINISH_STOP ? "stop" : "length";
    return json_pack("{s:o, s:s%, s:s}", "ids", json_from_ids(ids, count), "text", text_slice(&text).data, text.count,
                     "finish_reason", finish_reason);
}

// Runs the engine until this job is done, and outputs its sample. The other submitted jobs advance meanwhile.
static bool finish_sample(Generation *generation, Job *job) {
    const Loaded *loaded = &generation->loaded;
    generation->printer = reply_printer_start(loaded->tokenizer, "", !generation->json.is_on);
    bool ok = engine_follow(generation->engine, job, on_token, generation);
    if (generation->output == OUTPUT_TEXT && (ok || job_reply_size(job) > 0))
        reply_printer_finish(&generation->printer);
    if (!ok) return false;
    if (generation->output == OUTPUT_IDS) print_ids(job->tokens.items + job->prompt_size, job_reply_size(job));
    if (generation->output == OUTPUT_JSON)
        json_array_append_new(generation->json_samples, sample_to_json(job, loaded->tokenizer));

    const char *json_fault = json_replies_fault(&generation->json, job);
    if (job->finish == FINISH_CONTEXT)
        note("Stopped at the end of the model's context of %lld tokens", (long long)loaded->model->config.context);
    else if (json_fault)
        note("The sample is not whole: %s", json_fault);
    return true;
}

// Generates `count` samples together, and outputs them one after another. Their numbers start at `first`. Each number
// has its own random stream, so a sample doesn't depend on how many others there are.
static bool generate_samples(Generation *generation, int64_t first, int64_t count) {
    AUTO_FREE Job *jobs = NEW(Job, count);
    AUTO_FREE Matcher **matchers = NEW(Matcher *, count);
    bool ok = true;
    for (int64_t i = 0; i < count && ok; i++) {
        jobs[i] = generation->settings;
        jobs[i].random = random_stream(generation->seed, first + i);
        ints_append(&jobs[i].tokens, generation->prompt.items, generation->prompt.count);
        matchers[i] = json_replies_constrain(&generation->json, &jobs[i]);
        ok = engine_submit(generation->engine, &jobs[i]);
    }
    for (int64_t i = 0; i < count && ok; i++) ok = finish_sample(generation, &jobs[i]);
    for (int64_t i = 0; i < count; i++) {
        job_free(&jobs[i]);
        matcher_free(matchers[i]);
    }
    return ok;
}

static json_t *stats_to_json(const Generation *generation) {
    double now = seconds_now();
    double first_token_at = generation->token_count > 0 ? generation->first_token_at : now;
    double first_token_ms = 1000 * (first_token_at - generation->started_at);
    // The speed leaves out the first token, whose time is that of compiling and of reading the prompt.
    int64_t later_tokens = generation->token_count - 1;
    double tokens_per_second = later_tokens > 0 ? (double)later_tokens / (now - first_token_at) : 0;

    EngineStats engine = engine_stats(generation->engine);
    DeviceStats device = engine.device;
    double exit_rate = (double)engine.exited / (double)MAX(1, engine.sampled);
    json_t *stats = json_object();
    json_object_set_new(stats, "compilations", json_integer(device.compilations));
    json_object_set_new(stats, "cache_hits", json_integer(device.cache_hits));
    json_object_set_new(stats, "bytes_to_host", json_integer(device.bytes_to_host));
    json_object_set_new(stats, "first_token_ms", json_real(first_token_ms));
    json_object_set_new(stats, "tokens_per_second", json_real(tokens_per_second));
    json_object_set_new(stats, "launches", json_integer(engine.launches));
    json_object_set_new(stats, "exit_rate", json_real(exit_rate));
    json_object_set_new(stats, "drafted", json_integer(engine.drafted));
    json_object_set_new(stats, "accepted", json_integer(engine.accepted));
    return stats;
}

static Engine *engine_for(const Loaded *loaded, EngineOptions options) {
    if (loaded->tokenizer) return text_engine_new(loaded->model, loaded->tokenizer, options);
    AUTO(ints_free) Ints end_tokens = {0};
    append_end_tokens(loaded->generation_config, &end_tokens);
    DecodingRules rules = {.end_tokens = end_tokens, .pause_token = UNUSED_TOKEN};
    return engine_new(loaded->model, &rules, options);
}

static bool continue_prompt(Generation *generation, const Flags *flags, int64_t sample_count) {
    choose_output(generation, flags);
    for (int64_t first = 0; first < sample_count; first += JOBS_AT_ONCE)
        if (!generate_samples(generation, first, MIN(JOBS_AT_ONCE, sample_count - first))) return false;
    if (flags->json)
        print_json(json_pack("{s:O, s:o}", "samples", generation->json_samples, "stats", stats_to_json(generation)));
    if (has_unread_input()) note("Standard input was not read: the prompt is only what the flags give");
    return true;
}

static bool answer_file(Generation *generation, const Flags *flags, const BatchFlags *batch, Answerer answerer) {
    answerer.loaded = &generation->loaded;
    answerer.engine = generation->engine;
    answerer.settings = generation->settings;
    answerer.json = &generation->json;
    answerer.seed = generation->seed;
    AUTO_JSON json_t *summary = json_object();
    if (!answer_prompts(batch, &answerer, summary)) return false;
    if (flags->json) print_json(json_incref(summary));
    return true;
}

static bool run(Flags *flags) {
    AUTO(generation_close)
    Generation generation = {.loaded = {.source = "base", .chips = CHIPS_ASKED_FOR}, .seed = DEFAULT_SEED};
    Loaded *loaded = &generation.loaded;
    PromptFlags prompt = {0};
    AUTO(batch_flags_free) BatchFlags batch = {0};
    EngineFlags engine_flags = {0};
    int64_t sample_count = 1;
    declare_prompt(flags, &prompt);
    declare_batch(flags, &batch);
    flag_integer(flags, "num-samples|n", &sample_count, 1, 1 << 20, "continuations of each prompt");
    declare_json_replies(flags, &generation.json);
    declare_sampling(flags, &generation.settings.sampling, &generation.settings.max_tokens);
    declare_seed(flags, &generation.seed);
    declare_engine(flags, &engine_flags);
    declare_inference(flags, loaded);
    if (!flags_parse(flags)) return false;
    if (!survey_prompts(flags, &batch)) return false;

    bool is_open = batch.data ? loaded_open(loaded, true) : loaded_open_with_prompt(loaded, prompt, &generation.prompt);
    if (!is_open) return false;
    if (!decide_json_replies(&generation.json, loaded->tokenizer)) return false;
    if (!decide_sampling(flags, loaded->generation_config, &generation.settings.sampling)) return false;
    int64_t prompt_count = batch.data ? batch.rows : 1;
    engine_flags.options.is_brief = prompt_count <= DEFAULT_ENGINE_ROWS;
    EngineOptions engine_options;
    if (!decide_engine(engine_flags, &loaded->model->config, &engine_options)) return false;
    int64_t samples_per_chip = divide_up(prompt_count * sample_count, loaded->device->replicas);
    if (engine_options.rows == 0) engine_options.rows = MIN(DEFAULT_ENGINE_ROWS, samples_per_chip);

    generation.started_at = seconds_now();
    generation.engine = engine_for(loaded, engine_options);
    if (!batch.data) return continue_prompt(&generation, flags, sample_count);
    return answer_file(&generation, flags, &batch,
                       (Answerer){.engine_rows = engine_options.rows, .samples = sample_count});
}

const Command generate_command = {
    .name = "generate",
    .summary = "continue a prompt, or answer a file of prompts",
    .example = "nanochat generate --prompt 'Once upon a time' --max-tokens 64",
    .run = run,
};
