// Opens a corpus, divides and packs it as training did, and measures the bits per byte of each split.
#include "eval/base_model.h"

#include <math.h>

#include "data/corpus.h"
#include "data/division.h"
#include "data/identity.h"
#include "eval/score.h"
#include "os/progress.h"

enum { CPU_BATCH_TOKENS = 2048, ACCELERATOR_BATCH_TOKENS = 8192 }; // for each device, unless the user chooses

typedef enum { SPLIT_TRAINING, SPLIT_VALIDATION, SPLIT_COUNT } Split;

// Returns false, which is no error, unless the recipe is that of a run on the corpus's training files.
static bool find_trained_on(const Corpus *corpus, const json_t *recipe, Division *division) {
    Strings training_files = corpus_training_files(corpus);
    return division_from_json(json_object_get(recipe, "data"), division) &&
           data_identity_matches(recipe, &training_files, &corpus->training_reading);
}

static int64_t rows_per_device(const Device *device, const BpbOptions *options, int64_t length, int64_t max_rows) {
    int64_t batch_tokens = device->is_accelerator ? ACCELERATOR_BATCH_TOKENS : CPU_BATCH_TOKENS;
    int64_t rows = options->rows ? options->rows : MAX(1, batch_tokens / length);
    return MIN(rows, divide_up(max_rows, device->replicas));
}

// It closes the sources. A split with no text has none.
static bool measure_rows(const Model *model, const Tokenizer *tokenizer, const BpbOptions *options, int64_t length,
                         RowSource *const *sources, json_t **splits) {
    int64_t max_rows = MAX(1, options->tokens / length);
    Program *scorer = compile_scorer(model, rows_per_device(model->device, options, length, max_rows), length);
    double bpb[SPLIT_COUNT] = {NAN, NAN};
    bool ok = scorer;
    for (Split split = SPLIT_TRAINING; split < SPLIT_COUNT; split++) {
        if (ok && sources[split]) ok = bits_per_byte(scorer, sources[split], max_rows, tokenizer, &bpb[split]);
        rows_close(sources[split]);
    }
    program_free(scorer);
    if (!ok) return false;
    *splits = json_pack("{s:o, s:o}", "train", json_from_double(bpb[SPLIT_TRAINING]), "val",
                        json_from_double(bpb[SPLIT_VALIDATION]));
    return true;
}

static int64_t row_length(const Model *model, const BpbOptions *options) {
    return options->length ? options->length : config_default_row(&model->config);
}

static bool measure_in_order(const Model *model, const Tokenizer *tokenizer, const BpbOptions *options,
                             const Span *spans, Packing packing, json_t **splits) {
    int64_t length = row_length(model, options);
    Pool *pool = pool_new((int)options->threads);
    RowSource *sources[SPLIT_COUNT] = {0};
    for (Split split = SPLIT_TRAINING; split < SPLIT_COUNT; split++)
        if (!span_is_empty(spans[split]))
            sources[split] = pack_documents(spans[split], tokenizer, pool, packing, length, true);
    bool ok = measure_rows(model, tokenizer, options, length, sources, splits);
    pool_free(pool);
    return ok;
}

// With the rows that a run which shuffled this text validated on, and a sample of those that it trained on.
static bool measure_shuffled(const Model *model, const Tokenizer *tokenizer, const BpbOptions *options,
                             const Span *spans, Shares shares, json_t **splits) {
    int threads = (int)options->threads;
    AUTO(survey_free) Survey survey = {0};
    AUTO(tokenized_free) Tokenized text = {0};
    AUTO(tokenized_free) Tokenized validation_text = {0};
    if (!survey_text(spans[SPLIT_TRAINING], &survey)) return false;
    shares.used = fmin(shares.used, share_for_tokens(&survey, options->tokens));
    if (!tokenize_text(spans[SPLIT_TRAINING], &survey, shares, tokenizer, threads, &text)) return false;
    bool has_validation_files = !span_is_empty(spans[SPLIT_VALIDATION]);
    if (has_validation_files &&
        !tokenize_sample(spans[SPLIT_VALIDATION], options->tokens, tokenizer, threads, &validation_text))
        return false;

    const TokenFile *files[SPLIT_COUNT] = {&text.kept, has_validation_files ? &validation_text.kept : &text.held_out};
    int64_t length = row_length(model, options);
    RowSource *sources[SPLIT_COUNT] = {0};
    for (Split split = SPLIT_TRAINING; split < SPLIT_COUNT; split++)
        if (files[split]->count) sources[split] = shuffled_rows(files[split], length, 0, true);
    return measure_rows(model, tokenizer, options, length, sources, splits);
}

bool measure_splits(const Model *model, const Tokenizer *tokenizer, const json_t *meta, const BpbOptions *options,
                    json_t **splits) {
    *splits = NULL;
    if (options->length > model->config.context)
        return fail_usage("--max-seq-len is longer than the model's context of %lld", (long long)model->config.context);

    AUTO(corpus_close) Corpus corpus = {0};
    const json_t *recipe = json_object_get(meta, "recipe");
    DataReading reading = options->reading;
    bool is_validation_only = !options->data.count && options->validation_data.count;
    if (!is_validation_only) keep_older_reading(recipe, &options->data, &reading);
    if (is_validation_only) {
        if (!corpus_open_for_validation(&corpus, &options->validation_data, reading)) return false;
    } else if (!corpus_open_as(&corpus, &options->data, &options->validation_data, EVALUATE_ON_TEXT, reading)) {
        if (options->data.count || error_kind() == ERROR_USAGE) return false;
        note("Skipping bits per byte: %s", error_message());
        return true;
    }

    // Divided anywhere but where the run did, the validation text could include some that it trained on.
    Span spans[SPLIT_COUNT];
    Division division;
    if (find_trained_on(&corpus, recipe, &division)) {
        if (division.is_shuffled) division.end = (DataPosition){.file = (int64_t)corpus.training_files};
        corpus_divide_at(&corpus, division.end, &spans[SPLIT_TRAINING], &spans[SPLIT_VALIDATION]);
    } else {
        division = (Division){.packing = corpus.is_shards ? PACKING_CROP : PACKING_SPLIT};
        if (!corpus_divide(&corpus, tokenizer, options->tokens, &spans[SPLIT_TRAINING], &spans[SPLIT_VALIDATION]))
            return false;
    }
    if (options->packing) division.packing = strcmp(options->packing, "crop") == 0 ? PACKING_CROP : PACKING_SPLIT;
    if (!division.is_shuffled) return measure_in_order(model, tokenizer, options, spans, division.packing, splits);
    if (division.packing == PACKING_CROP) note("--packing crop has no effect, since the run shuffled this text");
    return measure_shuffled(model, tokenizer, options, spans, division.shares, splits);
}
