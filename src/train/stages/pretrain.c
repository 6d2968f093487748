// Pretraining: next-token prediction on documents that are packed into rows. recipe.c decides its sizes and schedules.
#include "train/stages/pretrain.h"

#include "checkpoint/optimizer_state.h"
#include "data/corpus.h"
#include "data/files.h"
#include "data/packing.h"
#include "eval/core.h"
#include "os/progress.h"
#include "os/system.h"
#include "tokenizer/store.h"
#include "train/loop.h"

enum { CORE_EVERY = 2000 };

typedef struct {
    Checkpoint start; // with --init-from
    Tokenizer *tokenizer;
    Recipe recipe;
    Corpus corpus;
    Span training, validation; // the corpus's two parts
    Packing packing;
    Pool *pool, *validation_pool; // for tokenizing; the first is in use on the prefetcher's thread
    bool lacks_core;              // its data could not be had
    Run run;
} Pretraining;

static void pretraining_close(Pretraining *stage) {
    batch_source_close(stage->run.batches);
    json_decref(stage->run.recipe);
    pool_free(stage->pool);
    pool_free(stage->validation_pool);
    corpus_close(&stage->corpus);
    tokenizer_free(stage->tokenizer);
    checkpoint_close(&stage->start);
}

static RowSource *open_validation(const Run *run) {
    const Pretraining *stage = run->stage_data;
    return pack_documents(stage->validation, stage->tokenizer, stage->validation_pool, stage->packing,
                          run->shape.length, true);
}

// CORE's data being missing or damaged is no reason to stop training, nor worth looking for again.
static bool measure_core(const Run *run, EvalModel model, json_t *metrics) {
    Pretraining *stage = run->stage_data;
    if (stage->lacks_core) return true;
    AUTO_JSON json_t *scores = NULL;
    CoreOptions options = {.max_per_task = run->options->benchmark_items};
    if (!core_evaluate(model.model, model.tokenizer, options, &scores)) {
        if (model.model->device->hosts > 1) return false; // the other hosts cannot know that this one skips it
        note("Skipping CORE: %s", error_message());
    }
    if (!scores) {
        stage->lacks_core = true;
        return true;
    }
    bool has_every_task = json_member(scores, "core_metric");
    json_object_set(metrics, has_every_task ? "core_metric" : "core_partial", json_object_get(scores, "mean_centered"));
    add_details(metrics, "core", json_object_get(scores, "centered_results"));
    return true;
}

static StepSettings schedule(const Run *run, int64_t step) {
    const Pretraining *stage = run->stage_data;
    return recipe_settings(&stage->recipe, step);
}

// Upstream's ranks read neighbouring row groups of a Parquet shard. It resumes with the group after the last of those.
static bool upstream_position(const Run *run, const Checkpoint *checkpoint, Ints *data_state) {
    const Pretraining *stage = run->stage_data;
    int ranks = checkpoint_processes(checkpoint);
    if (!stage->corpus.is_shards || ranks == 0) return false;
    int shard, row_group;
    int epoch = 1;
    if (json_unpack(checkpoint->meta, "{s:{s:i, s:i, s?i}}", "dataloader_state_dict", "pq_idx", &shard, "rg_idx",
                    &row_group, "epoch", &epoch) != 0)
        return false;
    int64_t next_group = ((int64_t)row_group / ranks + 1) * ranks;
    return packing_state_at_group(stage->training, shard, next_group, (int64_t)epoch - 1, data_state);
}

static json_t *stage_recipe(const Pretraining *stage) {
    const PretrainOptions *options = &stage->recipe.options;
    Strings training_files = {.items = stage->corpus.files.items, .count = stage->corpus.training_files};
    DataPosition end = stage->training.end;
    json_t *data = json_object();
    json_object_set_new(data, "files", json_string(files_fingerprint(&training_files).hex));
    json_object_set_new(data, "packing", json_string(stage->packing == PACKING_CROP ? "crop" : "split"));
    json_object_set_new(data, "end",
                        json_pack("[III]", (json_int_t)end.file, (json_int_t)end.document, (json_int_t)end.byte));
    return json_pack("{s:o, s:f, s:I}", "data", data, "weight_decay", options->weight_decay, "warmup_steps",
                     (json_int_t)options->warmup_steps);
}

static bool decide_model(Pretraining *stage, const PretrainOptions *options) {
    const TrainOptions *given = &options->train;
    if (given->start.path) {
        if (!checkpoint_open(&stage->start, given->start)) return false;
        stage->tokenizer = checkpoint_tokenizer(&stage->start, given->tokenizer);
    } else {
        if (!recipe_check(options)) return false; // impossible flags are reported before a missing tokenizer
        stage->tokenizer = tokenizer_load(given->tokenizer);
    }
    if (!stage->tokenizer) return false;
    const Config *start = given->start.path ? &stage->start.config : NULL;
    return recipe_decide(&stage->recipe, options, tokenizer_size(stage->tokenizer), start);
}

static bool open_data(Pretraining *stage, const PretrainOptions *options) {
    const TrainOptions *given = &options->train;
    if (!corpus_open(&stage->corpus, &given->data, &given->validation_data)) return false;
    int64_t held_out_tokens = given->eval_every > 0 ? given->eval_tokens : 0;
    if (!corpus_divide(&stage->corpus, stage->tokenizer, held_out_tokens, &stage->training, &stage->validation))
        return false;
    bool crops = options->packing ? !strcmp(options->packing, "crop") : stage->corpus.is_shards;
    stage->packing = crops ? PACKING_CROP : PACKING_SPLIT;
    stage->pool = pool_new((int)given->device.threads);
    stage->validation_pool = pool_new((int)given->device.threads);
    return true;
}

static bool pretraining_open(Pretraining *stage, const PretrainOptions *options) {
    if (!decide_model(stage, options)) return false;
    if (!open_data(stage, options)) return false;
    Recipe *recipe = &stage->recipe;
    decide_benchmarks(&recipe->options.train, CORE_EVERY);
    RowSource *rows =
        pack_documents(stage->training, stage->tokenizer, stage->pool, stage->packing, recipe->shape.length, false);
    stage->run = (Run){
        .stage = STAGE_BASE,
        .options = &recipe->options.train,
        .given_rates = options->train.rates,
        .config = recipe->config,
        .shape = recipe->shape,
        .tokenizer = stage->tokenizer,
        .start = stage->start.path ? &stage->start : NULL,
        .recipe = stage_recipe(stage),
        .batches = batches_of_rows(rows),
        .schedule = schedule,
        .open_validation = open_validation,
        .benchmark = measure_core,
        .upstream_position = upstream_position,
        .stage_data = stage,
    };
    return true;
}

bool pretrain(const PretrainOptions *options, TrainResult *result) {
    AUTO(pretraining_close) Pretraining stage = {0};
    return pretraining_open(&stage, options) && train(&stage.run, result);
}

bool measure_loader(const PretrainOptions *options, double *tokens_per_second) {
    AUTO(pretraining_close) Pretraining stage = {0};
    if (!pretraining_open(&stage, options)) return false;
    const Run *run = &stage.run;
    double started = seconds_now();
    for (int64_t step = 0; step < run->options->steps; step++) {
        BatchRequest request = {.step = step, .end_step = run->options->steps, .shape = run->shape};
        StepBatch batch;
        if (!run->batches->next_batch(run->batches, request, &batch, NULL)) return false;
    }
    *tokens_per_second = (double)(run->options->steps * run->options->step_tokens) / (seconds_now() - started);
    return true;
}
