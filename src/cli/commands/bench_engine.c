// `nanochat bench infer` and `bench batch`: the engine's speed, with a saved model or with random weights. Prefill is
// reading a prompt into the KV cache, and decoding is generating a reply, one token at a time.
#include "cli/commands/bench_engine.h"

#include "checkpoint/initialize.h"
#include "cli/engine_flags.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "cli/training.h"
#include "data/corpus.h"
#include "measure/inference_speed.h"
#include "model/create.h"

typedef struct {
    Loaded loaded;
    EngineFlags engine;
    Workload workload;

    // With --depth, the sizes of a model with random weights.
    PretrainOptions sizes;
    int64_t vocab_size;

    // For measuring the early exit, whose gain depends on the text.
    Strings data;
    ARRAY(Ints) prompts;
} Bench;

static void bench_close(Bench *bench) {
    for (size_t i = 0; i < bench->prompts.count; i++) ints_free(&bench->prompts.items[i]);
    free(bench->prompts.items);
    strings_free(&bench->data);
    loaded_close(&bench->loaded);
}

// ---- The model ----

static void declare_model_and_engine(Flags *flags, Bench *bench) {
    bench->loaded = (Loaded){.source = "base", .chips = CHIPS_ASKED_FOR};
    bench->sizes = pretrain_defaults();
    bench->sizes.train.steps = 1; // nothing is trained, but a recipe needs a length
    bench->vocab_size = DEFAULT_VOCAB_SIZE;
    flag_integer(flags, "depth", &bench->sizes.depth, 1, 256,
                 "measure random weights of this depth, not a saved model");
    flag_integer(flags, "vocab-size", &bench->vocab_size, 2, MAX_VOCAB_SIZE, "and this vocabulary");
    flag_text(flags, "window-pattern", &bench->sizes.window_pattern, "and these windows");
    bench->engine.speculate = "off"; // replies to random tokens repeat themselves, which would flatter drafts
    declare_engine(flags, &bench->engine);
    declare_inference(flags, &bench->loaded);
}

static bool open_random_model(Bench *bench) {
    Loaded *loaded = &bench->loaded;
    Recipe recipe;
    if (!recipe_decide(&recipe, &bench->sizes, bench->vocab_size, NULL)) return false;
    if (!loaded_open_device(loaded)) return false;
    ModelOptions options = inference_options(loaded->storage, &loaded->device_options);
    loaded->model = model_new(&recipe.config, loaded->device, options);
    if (!loaded->model) return false;
    return model_initialize(loaded->model, 0);
}

// Opens the model, and completes the workload with it.
static bool bench_open(Bench *bench) {
    bool needs_tokenizer = bench->data.count > 0;
    bool opened = bench->sizes.depth > 0 ? open_random_model(bench) : loaded_open(&bench->loaded, needs_tokenizer);
    if (!opened) return false;
    bench->workload.model = bench->loaded.model;
    return decide_engine(bench->engine, &bench->loaded.model->config, &bench->workload.options);
}

// ---- The early exit ----

enum { EXIT_PROMPT_TOKENS = 32 };

// The prompt is the document's start, and leaves half of the context or more for the reply.
static bool add_prompt(Bench *bench, Slice document) {
    const Tokenizer *tokenizer = bench->loaded.tokenizer;
    AUTO(ints_free) Ints ids = {0};
    PUSH(&ids, tokenizer->bos);
    if (!tokenizer_encode(tokenizer, document, &ids)) return false;
    size_t max_tokens = (size_t)MIN(EXIT_PROMPT_TOKENS, divide_up(bench->loaded.model->config.context, 2));
    Ints prompt = {0};
    ints_append(&prompt, ids.items, MIN(ids.count, max_tokens));
    PUSH(&bench->prompts, prompt);
    return true;
}

// Stops at `count` prompts, or when the documents run out.
static bool add_prompts(Bench *bench, Documents *documents, size_t count) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    while (bench->prompts.count < count) {
        if (!documents_read(documents, &batch)) return false;
        if (batch.count == 0) break;
        for (size_t i = 0; i < batch.count && bench->prompts.count < count; i++)
            if (!add_prompt(bench, batch.documents[i])) return false;
    }
    return true;
}

// The starts of the first documents of --data, or without that one random token each.
static bool gather_prompts(Bench *bench, size_t count) {
    if (bench->data.count == 0) {
        Random random = {0};
        for (size_t i = 0; i < count; i++) PUSH(&bench->prompts, random_prompt(bench->loaded.model, 1, &random));
        return true;
    }
    AUTO(corpus_close) Corpus corpus = {0};
    if (!corpus_open(&corpus, &bench->data, &(Strings){0})) return false;
    Documents *documents = documents_open(span_of_files(&corpus.files, 0, corpus.files.count), DOCUMENT_CAP);
    bool ok = add_prompts(bench, documents, count);
    documents_close(documents);
    if (!ok) return false;
    if (bench->prompts.count == 0) return fail("%s holds no text", bench->data.items[0]);
    return true;
}

static json_t *exit_report_to_json(ExitReport report) {
    return json_pack("{s:f, s:f, s:f, s:o, s:o}", "exit_rate", report.exit_rate, "agreement", report.agreement,
                     "identical_replies", report.identical, "tokens_per_second", json_from_double(report.speed),
                     "speedup", json_from_double(report.speed / report.plain_speed));
}

static void print_exit_report(ExitReport report, size_t prompt_count) {
    printf("on %zu prompts, %.1f%% of tokens exit, %.1f%% agree with the whole model, and %.0f%% of replies are "
           "identical\n",
           prompt_count, 100 * report.exit_rate, 100 * report.agreement, 100 * report.identical);
    printf("decode %.1f tokens/s, %.2fx the speed without the exit\n", report.speed, report.speed / report.plain_speed);
}

// ---- The two subjects ----

bool bench_infer(Flags *flags) {
    AUTO(bench_close)
    Bench bench = {.workload = {.prompt_tokens = 512, .new_tokens = 128}, .engine = {.options = {.rows = 1}}};
    int64_t prompt_count = 8;
    flag_integer(flags, "prompt-tokens", &bench.workload.prompt_tokens, 1, 1 << 20, "to prefill");
    flag_integer(flags, "max-tokens", &bench.workload.new_tokens, 1, 1 << 20, "to decode");
    flag_integer(flags, "filled-tokens", &bench.workload.filled_tokens, 0, 1 << 20,
                 "decode after a prompt of this length (default: from an empty context)");
    flag_list(flags, "data", &bench.data, "with --early-exit, documents whose starts are the prompts");
    flag_integer(flags, "prompts", &prompt_count, 1, 1 << 20, "and how many");
    declare_model_and_engine(flags, &bench);
    if (!flags_parse(flags)) return false;

    bool measures_exit = bench.engine.is_lossless || flag_was_given(flags, "early-exit");
    if (measures_exit && bench.data.count && bench.sizes.depth > 0)
        return fail_usage("--data needs a saved model: the random weights of --depth have no tokenizer");

    if (!bench_open(&bench)) return false;
    int64_t context = bench.loaded.model->config.context;
    if (bench.workload.filled_tokens > 0 && bench.workload.filled_tokens + bench.workload.new_tokens > context + 1)
        return fail_usage("--filled-tokens and --max-tokens together exceed the model's context of %lld",
                          (long long)context);
    double prefill, decode; // in tokens per second
    if (!measure_inference(bench.workload, &prefill, &decode)) return false;
    if (!flags->json) printf("prefill %.1f tokens/s, decode %.1f tokens/s\n", prefill, decode);

    json_t *early_exit = NULL;
    if (bench.workload.options.exit != EXIT_NEVER) {
        if (!gather_prompts(&bench, prompt_count)) return false;
        ExitReport report;
        if (!measure_exit(bench.workload, bench.prompts.items, bench.prompts.count, &report)) return false;
        if (flags->json)
            early_exit = exit_report_to_json(report);
        else
            print_exit_report(report, bench.prompts.count);
    }
    if (flags->json)
        print_json(json_pack("{s:f, s:f, s:o*}", "prefill_tokens_per_second", prefill, "decode_tokens_per_second",
                             decode, "early_exit", early_exit));
    return true;
}

bool bench_batch(Flags *flags) {
    AUTO(bench_close) Bench bench = {.workload = {.prompt_tokens = 1500, .new_tokens = 128}};
    int64_t prompt_count = 200;
    bool checks = false;
    flag_integer(flags, "prompts", &prompt_count, 1, 1 << 16, "of random tokens, all submitted at once");
    flag_integer(flags, "prompt-tokens", &bench.workload.prompt_tokens, 5, 1 << 20, "their lengths are from 5 to this");
    flag_integer(flags, "max-tokens", &bench.workload.new_tokens, 1, 1 << 20, "and their replies' from 1 to this");
    flag_switch(flags, "check", &checks, "also run each alone, and count the replies that differ");
    declare_model_and_engine(flags, &bench);
    if (!flags_parse(flags)) return false;

    if (!bench_open(&bench)) return false;
    BatchReport report;
    if (!measure_batching(bench.workload, prompt_count, checks, &report)) return false;

    if (flags->json) {
        json_t *differing = checks ? json_integer(report.differing) : json_null();
        print_json(json_pack("{s:f, s:f, s:f, s:I, s:o}", "tokens_per_second", report.tokens_per_second, "padding",
                             report.padding, "excess_blocks", report.excess_blocks, "compilations",
                             (json_int_t)report.compilations, "differing_replies", differing));
        return true;
    }
    printf("%.0f tokens/s, %.1f%% padding, blocks at most %.1f%% over need beyond one a row, %lld compilations\n",
           report.tokens_per_second, 100 * report.padding, 100 * report.excess_blocks, (long long)report.compilations);
    if (checks)
        printf("%lld of %lld replies differ when run alone\n", (long long)report.differing, (long long)prompt_count);
    return true;
}
