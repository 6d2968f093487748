// Pretraining: next-token prediction on documents that are packed into rows.
//
// Its sizes and schedules are upstream's (recipe.h) for upstream's data, and when the flags give both the model and the
// length of the run. Otherwise, what the flags leave open is first planned to suit the corpus or the time (sizing.h).
#include "train/stages/pretrain.h"

#include <math.h>

#include "checkpoint/optimizer_state.h"
#include "eval/core.h"
#include "model/architectures/table.h"
#include "os/progress.h"
#include "os/system.h"
#include "tokenizer/store.h"
#include "train/loop.h"
#include "train/stages/pretrain_state.h"
#include "train/stages/saved_plan.h"

enum { CORE_EVERY = 2000 };

static void pretraining_close(Pretraining *stage) {
    batch_source_close(stage->run.batches);
    json_decref(stage->run.recipe);
    device_close(stage->run.device);
    json_decref(stage->plan);
    json_decref(stage->saved);
    pretrain_data_close(&stage->data);
    tokenizer_free(stage->tokenizer);
    checkpoint_close(&stage->start);
}

// ---- What the loop calls ----

static RowSource *open_validation(const Run *run) {
    const Pretraining *stage = run->stage_data;
    return validation_rows(&stage->data, run->shape.length);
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
    if (!stage->data.corpus.is_shards || ranks == 0) return false;
    int shard, row_group;
    int epoch = 1;
    if (json_unpack(checkpoint->meta, "{s:{s:i, s:i, s?i}}", "dataloader_state_dict", "pq_idx", &shard, "rg_idx",
                    &row_group, "epoch", &epoch) != 0)
        return false;
    int64_t next_group = ((int64_t)row_group / ranks + 1) * ranks;
    return packing_state_at_group(stage->data.training, shard, next_group, (int64_t)epoch - 1, data_state);
}

// ---- Describing the run ----

// Impossible flags are reported before any file is read, as far as they can be without a plan.
static bool open_start(Pretraining *stage) {
    const PretrainOptions *given = stage->given;
    if (given->minutes > 0 && has_horizon(given))
        return fail_usage("--minutes decides the length of the run, so leave out --num-iterations, --target-flops and "
                          "--target-param-data-ratio");
    if (given->train.start.path) {
        if (!checkpoint_open(&stage->start, given->train.start)) return false;
        stage->architecture = stage->start.config.architecture;
        stage->tokenizer = checkpoint_tokenizer(&stage->start, given->train.tokenizer);
        return stage->tokenizer;
    }
    stage->architecture = given->architecture ? architecture_named(given->architecture) : &NANOCHAT;
    if (!stage->architecture) return fail_usage("%s", error_message());
    bool may_plan = given->train.data.count || given->minutes > 0;
    if ((!may_plan || (given->depth > 0 && given->train.length > 0)) && !recipe_check(given)) return false;
    if (given->train.data.count) return true;
    stage->tokenizer = tokenizer_load(given->train.tokenizer);
    return stage->tokenizer;
}

static json_t *stage_recipe(const Pretraining *stage) {
    const PretrainOptions *options = &stage->recipe.options;
    return json_pack("{s:o, s:f, s:I, s:O*}", "data", pretrain_data_recipe(&stage->data), "weight_decay",
                     options->weight_decay, "warmup_steps", (json_int_t)options->warmup_steps, "plan", stage->plan);
}

static void describe_run(Pretraining *stage) {
    Recipe *recipe = &stage->recipe;
    stage->run = (Run){
        .stage = STAGE_BASE,
        .options = &recipe->options.train,
        .given_rates = stage->given->train.rates,
        .config = recipe->config,
        .shape = recipe->shape,
        .tokenizer = stage->tokenizer,
        .start = stage->start.path ? &stage->start : NULL,
        .recipe = stage_recipe(stage),
        .device = stage->run.device,
        .batches = batches_of_rows(training_rows(&stage->data, recipe->shape.length, recipe->options.train.seed)),
        .schedule = schedule,
        .open_validation = stage->data.validates ? open_validation : NULL,
        .benchmark = measure_core,
        .sample_prompts = stage->data.prompts,
        .takes_saved_steps = stage->keeps_saved_steps && stage->given->minutes > 0,
        .upstream_position = upstream_position,
        .stage_data = stage,
    };
}

static bool pretraining_open(Pretraining *stage, const PretrainOptions *given, bool may_plan) {
    stage->given = given;
    stage->open = *given;
    open_options(&stage->open);
    if (!open_start(stage)) return false;
    if (!open_data_and_saved_run(stage)) return false;

    PretrainOptions options = *given;
    stage->is_planned = may_plan && needs_plan(stage);
    bool has_tokenizer = stage->is_planned ? make_plan(stage, &options) : open_tokenizer(stage, &options);
    if (!has_tokenizer) return false;
    if (!recipe_decide(&stage->recipe, &options, tokenizer_size(stage->tokenizer), start_config(stage))) return false;

    PretrainOptions *decided = &stage->recipe.options;
    decide_benchmarks(&decided->train, given->minutes > 0 ? -1 : CORE_EVERY); // whose time can't be foreseen
    if (stage->is_planned) fit_validation(decided, INFINITY);
    if (!pretrain_data_divide(&stage->data, decided, stage->tokenizer, stage->saved)) return false;
    if (stage->is_planned) fit_validation(decided, validation_tokens(&stage->data));
    describe_run(stage);
    if (stage->budget.flops > 0) start_pace(stage);
    if (stage->is_planned) announce_plan(stage);
    return true;
}

bool pretrain(const PretrainOptions *options, TrainResult *result) {
    AUTO(pretraining_close) Pretraining stage = {0};
    if (!pretraining_open(&stage, options, true)) return false;
    if (!train(&stage.run, result)) return false;
    if (stage.pace.first_step_at > 0) explain_missed_time(&stage);
    return true;
}

bool measure_loader(const PretrainOptions *options, double *tokens_per_second) {
    PretrainOptions in_order = *options;
    in_order.keeps_order = true; // or the tokenizing would be over before the timing began
    AUTO(pretraining_close) Pretraining stage = {0};
    if (!pretraining_open(&stage, &in_order, false)) return false;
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
