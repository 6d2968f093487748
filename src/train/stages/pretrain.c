#include "train/stages/pretrain.h"

#include "checkpoint/optimizer_state.h"
#include "data/corpus.h"
#include "data/files.h"
#include "data/packing.h"
#include "data/prefetch.h"
#include "eval/core.h"
#include "os/progress.h"
#include "os/system.h"
#include "tokenizer/store.h"
#include "train/loop.h"

enum { CORE_EVERY = 2000 };

typedef struct {
    Checkpoint start;
    Tokenizer *tokenizer;
    Recipe recipe;
    Corpus corpus;
    Span training, validation;
    Packing packing;
    Pool *pool, *validation_pool; // training's is in use on another thread
    bool lacks_core;
    Run run;
} Pretraining;

static void pretraining_close(Pretraining *p) {
    rows_close(p->run.rows);
    json_decref(p->run.recipe);
    pool_free(p->pool);
    pool_free(p->validation_pool);
    corpus_close(&p->corpus);
    tokenizer_free(p->tokenizer);
    checkpoint_close(&p->start);
}

static RowSource *open_validation(const Run *run) {
    const Pretraining *p = run->stage_data;
    return pack_documents(p->validation, p->tokenizer, p->validation_pool, p->packing, run->shape.length, true);
}

// Data that is missing or damaged is no reason to stop training, nor worth looking for again.
static bool measure_core(const Run *run, EvalModel eval_model, json_t *metrics) {
    Pretraining *p = run->stage_data;
    AUTO_JSON json_t *scores = NULL;
    if (p->lacks_core) return true;
    if (!core_evaluate(eval_model.model, eval_model.tokenizer,
                       (CoreOptions){.max_per_task = run->options->benchmark_items}, &scores)) {
        if (eval_model.model->device->hosts > 1) return false; // the others cannot know
        note("Skipping CORE: %s", error_message());
    }
    p->lacks_core = !scores;
    if (!scores) return true;
    json_t *whole = json_member(scores, "core_metric");
    json_object_set(metrics, whole ? "core_metric" : "core_partial", json_object_get(scores, "mean_centered"));
    add_details(metrics, "core", json_object_get(scores, "centered_results"));
    return true;
}

static StepSettings schedule(const Run *run, int64_t step) {
    return recipe_settings(&((const Pretraining *)run->stage_data)->recipe, step);
}

// Upstream goes on with the row group after those that its processes were last reading.
static bool upstream_position(const Run *run, const Checkpoint *checkpoint, Ints *data_state) {
    const Pretraining *p = run->stage_data;
    int file, group, epoch = 1, processes = checkpoint_processes(checkpoint);
    return p->corpus.is_shards && processes &&
           !json_unpack(checkpoint->meta, "{s:{s:i, s:i, s?i}}", "dataloader_state_dict", "pq_idx", &file, "rg_idx",
                        &group, "epoch", &epoch) &&
           packing_state_at_group(p->training, file, ((int64_t)group / processes + 1) * processes, (int64_t)epoch - 1,
                                  data_state);
}

static json_t *stage_recipe(const Pretraining *p) {
    const PretrainOptions *o = &p->recipe.options;
    Strings files = {p->corpus.files.items, p->corpus.training_files, 0};
    DataPosition end = p->training.end;
    return json_pack("{s:{s:s, s:s, s:[III]}, s:f, s:I}", "data", "files", files_fingerprint(&files).hex, "packing",
                     p->packing == PACKING_CROP ? "crop" : "split", "end", (json_int_t)end.file,
                     (json_int_t)end.document, (json_int_t)end.byte, "weight_decay", o->weight_decay, "warmup_steps",
                     (json_int_t)o->warmup_steps);
}

static bool pretraining_open(Pretraining *p, const PretrainOptions *options) {
    const TrainOptions *given = &options->train;
    bool has_start = given->start.path, validates = given->eval_every > 0;
    if (has_start && !checkpoint_open(&p->start, given->start)) return false;
    // Impossible flags are reported first, as they need no files to be wrong.
    if (!has_start && !recipe_check(options)) return false;
    p->tokenizer = has_start ? checkpoint_tokenizer(&p->start, given->tokenizer) : tokenizer_load(given->tokenizer);
    if (!p->tokenizer ||
        !recipe_decide(&p->recipe, options, tokenizer_size(p->tokenizer), has_start ? &p->start.config : NULL) ||
        !corpus_open(&p->corpus, &given->data, &given->validation_data) ||
        !corpus_divide(&p->corpus, p->tokenizer, validates ? given->eval_tokens : 0, &p->training, &p->validation))
        return false;
    p->packing =
        (options->packing ? !strcmp(options->packing, "crop") : p->corpus.is_shards) ? PACKING_CROP : PACKING_SPLIT;
    decide_benchmarks(&p->recipe.options.train, CORE_EVERY);
    p->pool = pool_new((int)given->device.threads);
    p->validation_pool = pool_new((int)given->device.threads);
    p->run = (Run){
        .stage = STAGE_BASE,
        .options = &p->recipe.options.train,
        .given_rates = given->rates,
        .config = p->recipe.config,
        .shape = p->recipe.shape,
        .tokenizer = p->tokenizer,
        .start = has_start ? &p->start : NULL,
        .recipe = stage_recipe(p),
        .rows = pack_documents(p->training, p->tokenizer, p->pool, p->packing, p->recipe.shape.length, false),
        .open_validation = open_validation,
        .benchmark = measure_core,
        .schedule = schedule,
        .upstream_position = upstream_position,
        .stage_data = p,
    };
    return true;
}

bool pretrain(const PretrainOptions *options, TrainResult *result) {
    AUTO(pretraining_close) Pretraining p = {0};
    return pretraining_open(&p, options) && train(&p.run, result);
}

bool measure_loader(const PretrainOptions *options, double *tokens_per_second) {
    AUTO(pretraining_close) Pretraining p = {0};
    if (!pretraining_open(&p, options)) return false;
    const TrainOptions *decided = p.run.options;
    double started = seconds_now();
    Prefetcher *batches = prefetcher_new(p.run.rows, p.run.shape.rows, decided->steps);
    bool ok = batches;
    for (int64_t step = 0; step < decided->steps && ok; step++) ok = prefetcher_get(batches, step);
    *tokens_per_second = (double)(decided->steps * decided->step_tokens) / (seconds_now() - started);
    prefetcher_free(batches);
    return ok;
}
