// `nanochat tok-eval`: how many bytes of text a token holds, with our tokenizer and with others for comparison.
#include "cli/commands.h"
#include "cli/common.h"
#include "cli/data_flags.h"
#include "cli/output.h"
#include "eval/compression.h"
#include "os/progress.h"
#include "tokenizer/store.h"

static const char DEFAULT_COMPARISON[] = "openai-community/gpt2";

typedef struct {
    TextSamples samples; // the texts to encode
    Pool *pool;
    json_t *results; // one for each tokenizer, ours first
} Comparison;

static void comparison_close(Comparison *comparison) {
    json_decref(comparison->results);
    pool_free(comparison->pool);
    text_samples_free(&comparison->samples);
}

// The built-in texts, and the start of a corpus. If no data was named, a missing corpus is no error.
static bool gather_texts(const Strings *data, const Strings *validation_data, DataReading reading,
                         int64_t max_characters, TextSamples *samples) {
    add_built_in_samples(samples);
    AUTO(corpus_close) Corpus corpus = {0};
    if (corpus_open_as(&corpus, data, validation_data, EVALUATE_ON_TEXT, reading))
        return add_corpus_samples(samples, &corpus, max_characters);
    if (data->count > 0 || validation_data->count > 0 || error_kind() == ERROR_USAGE) return false;
    note("Only the built-in texts are measured: %s", error_message());
    return true;
}

// ---- Measuring ----

static json_t *compression_to_json(const TextSample *sample, Compression compression) {
    double bytes_per_token = (double)sample->bytes / (double)compression.tokens;
    return json_pack("{s:I, s:I, s:o, s:b, s:f}", "bytes", (json_int_t)sample->bytes, "tokens",
                     (json_int_t)compression.tokens, "bytes_per_token", json_from_double(bytes_per_token), "round_trip",
                     compression.is_exact, "seconds", compression.seconds);
}

// Adds one tokenizer's result.
static bool measure_tokenizer(Comparison *comparison, const Tokenizer *tokenizer, const char *name) {
    json_t *texts = json_object();
    json_t *result = json_pack("{s:o, s:i, s:o}", "name", json_from_path(name), "vocab_size", tokenizer_size(tokenizer),
                               "texts", texts);
    json_array_append_new(comparison->results, result);
    for (size_t i = 0; i < comparison->samples.count; i++) {
        const TextSample *sample = &comparison->samples.items[i];
        Compression compression;
        if (!measure_compression(tokenizer, sample, comparison->pool, &compression)) return false;
        if (!compression.is_exact) note("With %s, decoding does not give the text \"%s\" back", name, sample->name);
        json_object_set_new(texts, sample->name, compression_to_json(sample, compression));
    }
    return true;
}

static bool measure_ours(Comparison *comparison, const char *path) {
    Tokenizer *tokenizer = tokenizer_load(path);
    if (!tokenizer) return false;
    bool ok = measure_tokenizer(comparison, tokenizer, "ours");
    tokenizer_free(tokenizer);
    return ok;
}

// `name` is a path, or owner/name on Hugging Face.
static bool measure_other(Comparison *comparison, const char *name) {
    Tokenizer *tokenizer = tokenizer_fetch(name);
    if (!tokenizer) return false;
    bool ok = measure_tokenizer(comparison, tokenizer, name);
    tokenizer_free(tokenizer);
    return ok;
}

// A tokenizer that the user named must be there. The default one is skipped if it can't be had, as when offline.
static bool measure_others(Comparison *comparison, const Strings *names) {
    if (names->count == 0) {
        if (!measure_other(comparison, DEFAULT_COMPARISON)) note("Skipping the comparison: %s", error_message());
        return true;
    }
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->items[i], "none") == 0) continue;
        if (!measure_other(comparison, names->items[i])) return false;
    }
    return true;
}

// ---- Printing ----

static double result_number(const json_t *result, const TextSample *sample, const char *name) {
    const json_t *text = json_object_get(json_object_get(result, "texts"), sample->name);
    return json_number_value(json_object_get(text, name));
}

// For another tokenizer's table, `ours` is our result, and a last column says how many fewer tokens we need. For our
// own table it is NULL.
static void print_table(const json_t *result, const json_t *ours, const TextSamples *samples) {
    printf("%s: %lld tokens\n", json_text(result, "name"), json_integer_value(json_object_get(result, "vocab_size")));
    printf("%-8s %11s %11s %12s%s\n", "text", "bytes", "tokens", "bytes/token", ours ? "  ours saves" : "");
    for (size_t i = 0; i < samples->count; i++) {
        const TextSample *sample = &samples->items[i];
        double tokens = result_number(result, sample, "tokens");
        printf("%-8s %11lld %11.0f %12.2f", sample->name, (long long)sample->bytes, tokens,
               result_number(result, sample, "bytes_per_token"));
        if (ours) printf(" %+10.1f%%", 100 * (1 - result_number(ours, sample, "tokens") / tokens));
        putchar('\n');
    }
}

static void print_tables(const Comparison *comparison) {
    const json_t *ours = json_array_get(comparison->results, 0);
    print_table(ours, NULL, &comparison->samples);
    for (size_t i = 1; i < json_array_size(comparison->results); i++) {
        putchar('\n');
        print_table(json_array_get(comparison->results, i), ours, &comparison->samples);
    }
}

static bool run(Flags *flags) {
    const char *path = NULL;
    AUTO(strings_free) Strings data = {0};
    AUTO(strings_free) Strings validation_data = {0};
    DataReading reading = {0};
    AUTO(strings_free) Strings others = {0};
    int64_t max_characters = 3000000;
    int64_t threads = 0;
    flag_text(flags, "tokenizer", &path, "its file or folder (default: tokenizer/ in the base directory)");
    flag_list(flags, "data", &data, "a file or folder of text; may be repeated (default: upstream's shards)");
    flag_list(flags, "val-data", &validation_data, "text that the tokenizer was not trained on");
    declare_columns(flags, &reading, DATA_TEXT);
    flag_integer(flags, "max-chars", &max_characters, 1, MAX_EXACT_INTEGER,
                 "most characters to read from each of those two");
    flag_list(flags, "compare", &others, "another tokenizer, owner/name on Hugging Face, or none (default: GPT-2's)");
    declare_threads(flags, &threads);
    if (!flags_parse(flags)) return false;

    AUTO(comparison_close) Comparison comparison = {.pool = pool_new((int)threads), .results = json_array()};
    if (!gather_texts(&data, &validation_data, reading, max_characters, &comparison.samples)) return false;
    if (!measure_ours(&comparison, path)) return false;
    if (!measure_others(&comparison, &others)) return false;

    if (flags->json)
        print_json(json_pack("{s:O}", "tokenizers", comparison.results));
    else
        print_tables(&comparison);
    return true;
}

const Command tok_eval_command = {
    .name = "tok-eval",
    .summary = "measure how well a tokenizer compresses text",
    .example = "nanochat tok-eval --data books/ --compare openai-community/gpt2",
    .run = run,
};
