#include "cli/commands/bench_engine.h"

#include "checkpoint/initialize.h"
#include "cli/loaded.h"
#include "cli/output.h"
#include "data/corpus.h"
#include "measure/inference_speed.h"
#include "model/create.h"
#include "train/stages/recipe.h"

enum { EXIT_PROMPT_TOKENS = 32 };

typedef struct {
    Loaded loaded;
    PretrainOptions dial;
    int64_t vocab_size;
    EngineFlags engine;
    Workload workload;
    Strings data;
    ARRAY(Ints) prompts;
} Bench;

static void bench_close(Bench *bench) {
    for (size_t i = 0; i < bench->prompts.count; i++) ints_free(&bench->prompts.items[i]);
    free(bench->prompts.items);
    strings_free(&bench->data);
    loaded_close(&bench->loaded);
}

static bool open_random_model(Bench *bench) {
    Loaded *loaded = &bench->loaded;
    Recipe recipe;
    if (!recipe_decide(&recipe, &bench->dial, bench->vocab_size, NULL) || !loaded_open_device(loaded)) return false;
    loaded->model =
        model_new(&recipe.config, loaded->device, inference_options(loaded->quantization, &loaded->device_options));
    return loaded->model && model_initialize(loaded->model, 0);
}

static bool bench_open(Bench *bench, Flags *flags) {
    bench->loaded = (Loaded){.source = "base", .chips = CHIPS_ASKED_FOR};
    bench->dial = pretrain_defaults();
    bench->dial.train.steps = 1;
    bench->vocab_size = 32768;
    flag_integer(flags, "depth", &bench->dial.depth, 1, 256, "measure random weights of this depth, not a saved model");
    flag_integer(flags, "vocab-size", &bench->vocab_size, 2, MAX_VOCAB_SIZE, "and this vocabulary");
    flag_text(flags, "window-pattern", &bench->dial.window_pattern, "and these windows");
    declare_engine(flags, &bench->engine);
    declare_inference(flags, &bench->loaded);
    if (!flags_parse(flags) ||
        !(bench->dial.depth ? open_random_model(bench) : loaded_open(&bench->loaded, bench->data.count)))
        return false;
    bench->workload.model = bench->loaded.model;
    return decide_engine(bench->engine, &bench->loaded.model->config, &bench->workload.options);
}

static bool add_prompt(Bench *bench, Slice document) {
    const Tokenizer *tokenizer = bench->loaded.tokenizer;
    AUTO(ints_free) Ints ids = {0};
    PUSH(&ids, tokenizer->bos);
    if (!tokenizer_encode(tokenizer, document, &ids)) return false;
    PUSH(&bench->prompts, (Ints){0});
    size_t max = (size_t)MIN(EXIT_PROMPT_TOKENS, divide_up(bench->loaded.model->config.context, 2));
    ints_append(&bench->prompts.items[bench->prompts.count - 1], ids.items, MIN(ids.count, max));
    return true;
}

// The starts of the first documents, or with no data random tokens.
static bool gather_prompts(Bench *bench, size_t count) {
    Random random = {0};
    while (!bench->data.count && bench->prompts.count < count)
        PUSH(&bench->prompts, random_prompt(bench->loaded.model, 1, &random));
    if (!bench->data.count) return true;
    AUTO(corpus_close) Corpus corpus = {0};
    AUTO(document_batch_free) DocumentBatch batch = {0};
    if (!corpus_open(&corpus, &bench->data, &(Strings){0})) return false;
    Documents *documents = documents_open(span_of_files(&corpus.files, 0, corpus.files.count), DOCUMENT_CAP);
    bool ok = true;
    while (ok && bench->prompts.count < count && (ok = documents_read(documents, &batch)) && batch.count)
        for (size_t i = 0; i < batch.count && ok && bench->prompts.count < count; i++)
            ok = add_prompt(bench, batch.documents[i]);
    documents_close(documents);
    return ok && (bench->prompts.count || fail("%s holds no text", bench->data.items[0]));
}

static bool report_exit(Bench *bench, size_t prompt_count, json_t *result) {
    ExitReport report;
    if (!gather_prompts(bench, prompt_count) ||
        !measure_exit(bench->workload, bench->prompts.items, bench->prompts.count, &report))
        return false;
    if (result)
        json_object_set_new(result, "early_exit",
                            json_pack("{s:f, s:f, s:f, s:o, s:o}", "exit_rate", report.exit_rate, "agreement",
                                      report.agreement, "identical_replies", report.identical, "tokens_per_second",
                                      json_from_double(report.speed), "speedup",
                                      json_from_double(report.speed / report.plain_speed)));
    else
        printf("on %zu prompts, %.1f%% of tokens exit, %.1f%% agree with the whole model, and %.0f%% of replies are "
               "identical\n"
               "decode %.1f tokens/s, %.2fx the speed without the exit\n",
               bench->prompts.count, 100 * report.exit_rate, 100 * report.agreement, 100 * report.identical,
               report.speed, report.speed / report.plain_speed);
    return true;
}

bool bench_infer(Flags *flags) {
    AUTO(bench_close)
    Bench bench = {.workload = {.prompt_tokens = 512, .new_tokens = 128}, .engine = {.options = {.rows = 1}}};
    int64_t prompt_count = 8;
    flag_integer(flags, "prompt-tokens", &bench.workload.prompt_tokens, 1, 1 << 20, "to prefill");
    flag_integer(flags, "max-tokens", &bench.workload.new_tokens, 1, 1 << 20, "to decode, from an empty context");
    flag_list(flags, "data", &bench.data, "with --early-exit, documents whose starts are the prompts");
    flag_integer(flags, "prompts", &prompt_count, 1, 1 << 20, "and how many");
    double prefill, decode;
    if (!bench_open(&bench, flags) || !measure_inference(bench.workload, &prefill, &decode)) return false;
    AUTO_JSON json_t *result =
        flags->json ? json_pack("{s:f, s:f}", "prefill_tokens_per_second", prefill, "decode_tokens_per_second", decode)
                    : NULL;
    if (!result) printf("prefill %.1f tokens/s, decode %.1f tokens/s\n", prefill, decode);
    if (bench.workload.options.exit != EXIT_NEVER && !report_exit(&bench, prompt_count, result)) return false;
    if (result) print_json(json_incref(result));
    return true;
}

bool bench_batch(Flags *flags) {
    AUTO(bench_close) Bench bench = {.workload = {.prompt_tokens = 1500, .new_tokens = 128}};
    int64_t count = 200;
    bool checks = false;
    flag_integer(flags, "prompts", &count, 1, 1 << 16, "of random tokens, all submitted at once");
    flag_integer(flags, "prompt-tokens", &bench.workload.prompt_tokens, 5, 1 << 20, "their lengths are from 5 to this");
    flag_integer(flags, "max-tokens", &bench.workload.new_tokens, 1, 1 << 20, "and their replies' from 1 to this");
    flag_switch(flags, "check", &checks, "also run each alone, and count the replies that differ");
    BatchReport report;
    if (!bench_open(&bench, flags) || !measure_batching(bench.workload, count, checks, &report)) return false;
    if (flags->json) {
        print_json(json_pack("{s:f, s:f, s:f, s:I, s:o}", "tokens_per_second", report.tokens_per_second, "padding",
                             report.padding, "excess_blocks", report.excess_blocks, "compilations",
                             (json_int_t)report.compilations, "differing_replies",
                             checks ? json_integer(report.differing) : json_null()));
        return true;
    }
    printf("%.0f tokens/s, %.1f%% padding, blocks at most %.1f%% over need beyond one a row, %lld compilations\n",
           report.tokens_per_second, 100 * report.padding, 100 * report.excess_blocks, (long long)report.compilations);
    if (checks) printf("%lld of %lld replies differ when run alone\n", (long long)report.differing, (long long)count);
    return true;
}
