// Chooses how a run reads its corpus and what it holds out, tells the user, and records both for resuming.
#include "train/stages/pretrain_data.h"

#include <math.h>

#include "data/division.h"
#include "data/held_out.h"
#include "data/identity.h"
#include "os/progress.h"

enum { IN_ORDER_PROMPTS = 4 };
static const double SHARD_BYTES_PER_TOKEN = 2; // roughly, as the shards are compressed

bool pretrain_data_open(PretrainData *data, const TrainOptions *options, const json_t *saved) {
    Corpus *corpus = &data->corpus;
    DataReading reading = options->reading;
    keep_older_reading(saved, &options->data, &reading);
    if (!corpus_open_as(corpus, &options->data, &options->validation_data, TRAIN_ON_TEXT, reading)) return false;
    if (!corpus_keep_apart(corpus)) return false;
    data->training = corpus_training_text(corpus);
    data->validation = corpus_validation_text(corpus);
    Strings training_files = corpus_training_files(corpus);
    data->identity = data_identity(&training_files, &reading);
    return true;
}

void pretrain_data_close(PretrainData *data) {
    tokenized_free(&data->text);
    tokenized_free(&data->validation_text);
    pool_free(data->pool);
    pool_free(data->validation_pool);
    json_decref(data->prompts);
    survey_free(&data->survey);
    json_decref(data->identity);
    corpus_close(&data->corpus);
}

bool has_same_files(const json_t *recipe, const json_t *identity) {
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)identity, key, value) {
        if (!json_equal(value, json_object_get(json_object_get(recipe, "data"), key))) return false;
    }
    return true;
}

bool pretrain_data_survey(PretrainData *data) {
    return data->survey.bytes || survey_text(data->training, &data->survey);
}

bool pretrain_data_count_tokens(PretrainData *data, const Tokenizer *tokenizer, double *tokens) {
    if (!data->corpus.is_shards)
        return pretrain_data_survey(data) && survey_count_tokens(&data->survey, tokenizer, tokens);
    *tokens = 0;
    for (size_t i = 0; i < data->corpus.training_files; i++)
        *tokens += (double)file_size(data->corpus.files.items[i]) / SHARD_BYTES_PER_TOKEN;
    return true;
}

static bool has_validation_files(const PretrainData *data) {
    return data->corpus.training_files < data->corpus.files.count;
}

// ---- In order ----

static bool take_prompts_in_order(PretrainData *data) {
    AUTO(document_batch_free) DocumentBatch batch = {0};
    Documents *documents = documents_open(data->validates ? data->validation : data->training, DOCUMENT_CAP);
    bool ok = documents_read(documents, &batch);
    documents_close(documents);
    data->prompts = json_array();
    for (size_t i = 0; ok && i < MIN(batch.count, (size_t)IN_ORDER_PROMPTS); i++) {
        Slice words = first_words(batch.documents[i]);
        json_array_append_new(data->prompts, json_stringn(words.data, words.size));
    }
    return ok;
}

static bool divide_in_order(PretrainData *data, const TrainOptions *options, const Division *saved) {
    data->pool = pool_new((int)options->device.threads);
    data->validation_pool = pool_new((int)options->device.threads);
    int64_t held_out_tokens = options->eval_every > 0 ? options->eval_tokens : 0;
    if (saved)
        corpus_divide_at(&data->corpus, saved->end, &data->training, &data->validation);
    else if (!corpus_divide(&data->corpus, data->tokenizer, held_out_tokens, &data->training, &data->validation))
        return false;
    data->validates = options->eval_every > 0 && !span_is_empty(data->validation);
    if (data->corpus.is_shards) return true;

    note("The text is read in order, not shuffled");
    if (data->validates && !has_validation_files(data))
        note("Held out for validation: the end of the text, from a place in %s",
             data->corpus.files.items[data->validation.begin.file]);
    return options->sample_every <= 0 || take_prompts_in_order(data);
}

// ---- Shuffled ----

static bool decide_shares(PretrainData *data, const PretrainOptions *options, const Division *saved) {
    const TrainOptions *train = &options->train;
    double corpus_tokens;
    if (!pretrain_data_count_tokens(data, data->tokenizer, &corpus_tokens)) return false;
    double needed = (double)train->steps * (double)train->step_tokens / corpus_tokens;
    double margin = options->minutes > 0 ? 4 : 1.25; // both counts are estimates
    data->shares.used = share_to_use(&data->survey, margin * needed);
    if (saved) {
        bool is_made_longer = train->resume_step >= 0 && saved->shares.used < fmin(1, needed);
        if (!is_made_longer) data->shares.used = saved->shares.used;
        data->shares.held_out = saved->shares.held_out;
    } else if (train->eval_every > 0 && !has_validation_files(data)) {
        data->shares.held_out = share_to_hold_out(&data->survey, options->given.eval_tokens ? train->eval_tokens : 0);
    }
    return true;
}

static void note_held_out(const PretrainData *data) {
    const Corpus *corpus = &data->corpus;
    size_t sampled = (size_t)data->text.held_out_files;
    AUTO(text_free) Text files = {0};
    if (corpus->training_files == 1)
        text_add(&files, corpus->files.items[0]);
    else if (sampled == corpus->training_files)
        text_printf(&files, "each of the %zu files", sampled);
    else
        text_printf(&files, "%zu of the %zu files", sampled, corpus->training_files);
    note("Held out for validation: %s kB (%.2g%% of the text), in passages from all through %s",
         figure_of((double)data->text.held_out_bytes / 1e3).text,
         100 * (double)data->text.held_out_bytes / (double)data->survey.bytes, files.items);
}

static const TokenFile *validation_file(const PretrainData *data) {
    return has_validation_files(data) ? &data->validation_text.kept : &data->text.held_out;
}

static bool divide_shuffled(PretrainData *data, const PretrainOptions *options, const Division *saved) {
    const TrainOptions *train = &options->train;
    int threads = (int)train->device.threads;
    bool reads_validation_files = has_validation_files(data) && train->eval_every > 0;
    if (reads_validation_files &&
        !tokenize_sample(data->validation, train->eval_tokens, data->tokenizer, threads, &data->validation_text))
        return false;
    if (!decide_shares(data, options, saved)) return false;
    if (!tokenize_text(data->training, &data->survey, data->shares, data->tokenizer, threads, &data->text))
        return false;

    if (data->shares.used < 1)
        note("The run needs only some of the text, so it draws 1 part in %.0f", 1 / data->shares.used);
    if (data->text.held_out_bytes) note_held_out(data);
    data->validates = train->eval_every > 0 && validation_file(data)->count > 0;
    data->prompts = json_incref(reads_validation_files ? data->validation_text.openings : data->text.openings);
    survey_free(&data->survey);
    return true;
}

// ---- Either way ----

bool pretrain_data_divide(PretrainData *data, const PretrainOptions *options, const Tokenizer *tokenizer,
                          const json_t *saved) {
    data->tokenizer = tokenizer;
    bool crops = options->packing ? !strcmp(options->packing, "crop") : data->corpus.is_shards;
    data->packing = crops ? PACKING_CROP : PACKING_SPLIT;
    Division division;
    bool resumes =
        has_same_files(saved, data->identity) && division_from_json(json_object_get(saved, "data"), &division);
    bool began_in_order = resumes && !division.is_shuffled;
    data->shuffles = !data->corpus.is_shards && !crops && !options->keeps_order && !began_in_order;
    const Division *kept = resumes && division.is_shuffled == data->shuffles ? &division : NULL;

    bool ok = data->shuffles ? divide_shuffled(data, options, kept) : divide_in_order(data, &options->train, kept);
    if (ok && options->train.eval_every > 0 && !data->validates)
        note("There is no validation, since %s: pass --val-data",
             kept ? "the saved run held nothing out" : "the text is too short");
    return ok;
}

json_t *pretrain_data_recipe(const PretrainData *data) {
    json_t *recipe = json_copy(data->identity);
    Division division = {
        .is_shuffled = data->shuffles, .shares = data->shares, .packing = data->packing, .end = data->training.end};
    division_to_json(division, recipe);
    if (data->corpus.shared_bytes) // so that other held-out files, which would change the batches, count as other data
        json_object_set_new(recipe, "shared_bytes", json_integer(data->corpus.shared_bytes));
    return recipe;
}

double validation_tokens(const PretrainData *data) {
    return data->shuffles ? (double)MAX(1, validation_file(data)->count) : INFINITY;
}

RowSource *training_rows(const PretrainData *data, int64_t length, uint64_t seed) {
    if (data->shuffles) return shuffled_rows(&data->text.kept, length, seed, false);
    return pack_documents(data->training, data->tokenizer, data->pool, data->packing, length, false);
}

// If only some of the rows are measured, shuffling makes those a fair sample. It is the same one whatever the seed.
RowSource *validation_rows(const PretrainData *data, int64_t length) {
    if (data->shuffles) return shuffled_rows(validation_file(data), length, 0, true);
    return pack_documents(data->validation, data->tokenizer, data->validation_pool, data->packing, length, true);
}
