#include "cli/commands.h"
#include "cli/common.h"
#include "cli/output.h"
#include "eval/compression.h"
#include "os/progress.h"
#include "tokenizer/store.h"

static const char DEFAULT_RIVAL[] = "openai-community/gpt2";

// Takes over the tokenizer, which is NULL after an error.
static bool measure(Tokenizer *tokenizer, const char *name, const TextSamples *samples, Pool *pool, json_t *results) {
    if (!tokenizer) return false;
    json_t *texts = json_object();
    json_array_append_new(results, json_pack("{s:o, s:i, s:o}", "name", json_from_path(name), "vocab_size",
                                             tokenizer_size(tokenizer), "texts", texts));
    bool ok = true;
    for (const TextSample *sample = samples->items; ok && sample < samples->items + samples->count; sample++) {
        Compression found;
        ok = measure_compression(tokenizer, sample, pool, &found);
        if (ok && !found.is_exact) note("With %s, decoding does not give the text \"%s\" back", name, sample->name);
        json_object_set_new(texts, sample->name,
                            json_pack("{s:I, s:I, s:o, s:b, s:f}", "bytes", (json_int_t)sample->bytes, "tokens",
                                      (json_int_t)found.tokens, "bytes_per_token",
                                      json_from_double((double)sample->bytes / (double)found.tokens), "round_trip",
                                      found.is_exact, "seconds", found.seconds));
    }
    tokenizer_free(tokenizer);
    return ok;
}

static double figure(const json_t *result, const char *text, const char *name) {
    return json_number_value(json_object_get(json_object_get(json_object_get(result, "texts"), text), name));
}

static void print_tables(const json_t *results, const TextSamples *samples) {
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        printf("%s%s: %lld tokens\n%-8s %11s %11s %12s%s\n", i ? "\n" : "", json_text(result, "name"),
               json_integer_value(json_object_get(result, "vocab_size")), "text", "bytes", "tokens", "bytes/token",
               i ? "  ours saves" : "");
        for (const TextSample *sample = samples->items; sample < samples->items + samples->count; sample++) {
            double tokens = figure(result, sample->name, "tokens");
            printf("%-8s %11lld %11.0f %12.2f", sample->name, (long long)sample->bytes, tokens,
                   figure(result, sample->name, "bytes_per_token"));
            if (i)
                printf(" %+10.1f%%", 100 * (1 - figure(json_array_get(results, 0), sample->name, "tokens") / tokens));
            putchar('\n');
        }
    }
}

static bool gather_texts(const Strings *data, const Strings *validation_data, int64_t characters,
                         TextSamples *samples) {
    add_built_in_samples(samples);
    AUTO(corpus_close) Corpus corpus = {0};
    if (corpus_open(&corpus, data, validation_data)) return add_corpus_samples(samples, &corpus, characters);
    if (data->count || validation_data->count) return false;
    note("Only the built-in texts are measured: %s", error_message());
    return true;
}

static bool run(Flags *flags) {
    AUTO(strings_free) Strings data = {0};
    AUTO(strings_free) Strings validation_data = {0};
    AUTO(strings_free) Strings rivals = {0};
    const char *path = NULL;
    int64_t characters = 3000000, threads = 0;
    flag_text(flags, "tokenizer", &path, "its file or folder (default: tokenizer/ in the base directory)");
    flag_list(flags, "data", &data, "a file or folder of text; may be repeated (default: upstream's shards)");
    flag_list(flags, "val-data", &validation_data, "text that the tokenizer was not trained on");
    flag_integer(flags, "max-chars", &characters, 1, 0x1p53, "most characters to read from each of those two");
    flag_list(flags, "compare", &rivals, "another tokenizer, owner/name on Hugging Face, or none (default: GPT-2's)");
    declare_threads(flags, &threads);
    AUTO(text_samples_free) TextSamples samples = {0};
    if (!flags_parse(flags) || !gather_texts(&data, &validation_data, characters, &samples)) return false;

    AUTO_JSON json_t *results = json_array();
    Pool *pool = pool_new((int)threads);
    bool ok = measure(tokenizer_load(path), "ours", &samples, pool, results);
    if (ok && !rivals.count && !measure(tokenizer_fetch(DEFAULT_RIVAL), DEFAULT_RIVAL, &samples, pool, results))
        note("Skipping the comparison: %s", error_message());
    for (size_t i = 0; ok && i < rivals.count; i++)
        ok = !strcmp(rivals.items[i], "none") ||
             measure(tokenizer_fetch(rivals.items[i]), rivals.items[i], &samples, pool, results);
    pool_free(pool);
    if (ok && flags->json) print_json(json_pack("{s:O}", "tokenizers", results));
    if (ok && !flags->json) print_tables(results, &samples);
    return ok;
}

const Command tok_eval_command = {"tok-eval", "measure how well a tokenizer compresses text",
                                  "nanochat tok-eval --data books/ --compare openai-community/gpt2", run};
