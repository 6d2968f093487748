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
#include "train/saved_run.h"
#include "train/stages/pacing.h"
#include "train/stages/pretrain_tokenizer.h"
#include "train/stages/saved_plan.h"
#include "train/stages/sizing.h"

enum { CORE_EVERY = 2000 };

typedef struct {
    const PretrainOptions *given;
    Checkpoint start; // with --init-from
    const Architecture *architecture;
    Tokenizer *tokenizer;
    PretrainData data;
    json_t *saved; // the recipe of the run that this may resume; NULL if there is none

    // For a planned run.
    bool is_planned;
    bool keeps_saved_steps; // so that its pace is not measured again
    PretrainOptions open;   // the flags, with what they leave to the plan marked
    Budget budget;
    json_t *plan;
    Pace pace;

    Recipe recipe;
    bool lacks_core; // its data could not be had
    Run run;
} Pretraining;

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

static bool pace(const Run *run, Device *device, int64_t step, int64_t *steps) {
    Pretraining *stage = run->stage_data;
    return pace_after_step(&stage->pace, run, device, step, steps);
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

// ---- Deciding the run ----

static const Config *start_config(const Pretraining *stage) { return stage->start.path ? &stage->start.config : NULL; }

static bool has_horizon(const PretrainOptions *options) {
    return options->train.steps > 0 || options->target_flops > 0 || options->given.data_ratio;
}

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

// Its depth is the one that the flags give, or else upstream's default.
static Config named_model(const Pretraining *stage, const PretrainOptions *options) {
    if (stage->start.path) return stage->start.config;
    return (Config){.architecture = stage->architecture, .layers = options->depth > 0 ? options->depth : DEFAULT_DEPTH};
}

static bool open_data_and_saved_run(Pretraining *stage) {
    const PretrainOptions *given = stage->given;
    Config model = named_model(stage, given);
    stage->saved = saved_recipe(STAGE_BASE, &given->train, &model);
    bool is_named = given->train.tag || stage->start.path || given->depth > 0;
    // A run at the default depth is this command's only if it went by upstream's rules, which --minutes never does.
    if (!is_named && (given->minutes > 0 || json_object_get(stage->saved, "plan"))) {
        json_decref(stage->saved);
        stage->saved = NULL;
    }
    if (!pretrain_data_open(&stage->data, &given->train, stage->saved)) return false;
    if (is_named || has_same_files(stage->saved, stage->data.identity)) return true;

    json_t *planned = find_planned_run(&stage->open, stage->architecture, stage->data.identity);
    if (!planned && given->train.resume_step >= 0) return true;
    json_decref(stage->saved);
    stage->saved = planned;
    return true;
}

static bool needs_plan(const Pretraining *stage) {
    const PretrainOptions *given = stage->given;
    bool names_step = given->train.resume_step >= 0;
    if (given->minutes > 0) return true;
    if (json_object_get(stage->saved, "plan")) {
        if (names_step || plan_has_same_flags(stage->saved, &stage->open)) return true;
    } else if (names_step || has_same_files(stage->saved, stage->data.identity)) {
        return false; // a run that began by upstream's rules goes on by them
    }
    bool has_model = stage->start.path || given->depth > 0;
    return given->train.data.count && !(has_model && has_horizon(given));
}

static double seconds_left(const PretrainOptions *options) {
    return options->started_at + 60 * options->minutes - seconds_now();
}

// Opens the device, whose chips a batch must divide among, and finds what it can do in the time that is left.
static bool measure_budget(Pretraining *stage) {
    const double share_for_timing = 0.004, max_seconds_for_timing = 2;
    const double least_share_left = 0.1; // if reading the text took all of the time, there is still a model
    const PretrainOptions *given = stage->given;
    Device *device = device_open(given->train.device);
    stage->run.device = device;
    if (!device) return false;
    stage->budget = (Budget){.replicas = device->replicas, .is_accelerator = device->is_accelerator};
    if (!stage->data.corpus.is_shards && !pretrain_data_survey(&stage->data)) return false;
    if (given->minutes <= 0 || stage->keeps_saved_steps) return true;

    double seconds = 60 * given->minutes;
    return measure_flops_in(device, fmax(seconds_left(given), least_share_left * seconds),
                            fmin(share_for_timing * seconds, max_seconds_for_timing), &stage->budget.flops);
}

static bool open_tokenizer(Pretraining *stage, const PretrainOptions *options) {
    if (stage->tokenizer) return true;
    Config model = named_model(stage, options);
    AUTO_FREE char *tag = run_tag(&options->train, &model);
    AUTO_FREE char *folder = stage->saved ? stage_folder(STAGE_BASE, tag) : NULL;
    bool is_first_host = !stage->run.device || stage->run.device->host == 0;
    stage->tokenizer =
        find_or_learn_tokenizer(&stage->data, &options->train, folder, stage->budget.flops, is_first_host);
    return stage->tokenizer;
}

// `options` get every setting that upstream's rules don't supply.
static bool make_plan(Pretraining *stage, PretrainOptions *options) {
    *options = stage->open;
    int64_t resume_step = options->train.resume_step;
    stage->keeps_saved_steps = plan_has_same_flags(stage->saved, options);
    if (stage->keeps_saved_steps || resume_step >= 0) plan_apply(stage->saved, stage->keeps_saved_steps, options);
    if (!measure_budget(stage)) return false;
    if (!open_tokenizer(stage, options)) return false;
    if (!pretrain_data_count_tokens(&stage->data, stage->tokenizer, &stage->budget.corpus_tokens)) return false;
    if (!fit_options(options, stage->budget, tokenizer_size(stage->tokenizer), start_config(stage))) return false;
    if (stage->budget.flops > 0 && resume_step > 0) // the time is for the steps after that one
        options->train.steps = MIN(options->train.steps + resume_step, INT32_MAX);
    stage->plan = plan_to_json(&stage->open, options);
    return true;
}

static void announce_plan(const Pretraining *stage) {
    const Recipe *recipe = &stage->recipe;
    const TrainOptions *train = &recipe->options.train;
    const char *basis = recipe->options.minutes > 0 ? "to the time" : "to the text";
    if (stage->keeps_saved_steps) basis = "as the saved run was";
    double tokens = (double)train->steps * (double)train->step_tokens;
    note("Sized %s: depth %lld, width %lld, rows of %lld tokens; %s%.3g epochs of the text's %.3gM tokens", basis,
         (long long)recipe->config.layers, (long long)recipe->config.width, (long long)train->length,
         stage->run.pace ? "about " : "", tokens / stage->budget.corpus_tokens, stage->budget.corpus_tokens / 1e6);
    if (recipe->options.minutes <= 0 && !stage->keeps_saved_steps && !has_horizon(stage->given))
        note("To size it to a time instead, pass --minutes");
}

static void start_pace(Pretraining *stage) {
    const PretrainOptions *options = &stage->recipe.options;
    const TrainOptions *train = &options->train;
    double validated = stage->data.validates ? fmin(validation_tokens(&stage->data), (double)train->eval_tokens) : 0;
    int64_t most_steps = most_useful_steps(stage->budget, train->step_tokens) + MAX(0, train->resume_step);
    stage->pace = (Pace){
        .deadline = seconds_now() + seconds_left(options),
        .planned_at = seconds_now(),
        .validation_steps = FORWARD_SHARE * validated / (double)train->step_tokens,
        .most_steps = MIN(most_steps, INT32_MAX),
    };
    stage->run.pace = pace;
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

static void explain_missed_time(const Pretraining *stage) {
    const double tolerance = 0.2;
    double seconds = 60 * stage->given->minutes;
    double left = seconds_left(stage->given);
    if (left > tolerance * seconds && stage->run.options->steps >= stage->pace.most_steps)
        note("The run ended early, since more epochs of so little text would only teach the model to recite it");
    if (left < -tolerance * seconds)
        note("The run took %.3g minutes, of which reading the text and compiling took %.3g", (seconds - left) / 60,
             (stage->pace.first_step_at - stage->given->started_at) / 60);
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
