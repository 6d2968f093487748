// Plans a pretraining run: from the plan of the run that it resumes, or else from the corpus and the device's speed.
#include <math.h>

#include "os/progress.h"
#include "os/system.h"
#include "train/saved_run.h"
#include "train/stages/pretrain_state.h"
#include "train/stages/pretrain_tokenizer.h"
#include "train/stages/saved_plan.h"

// Its depth is the one that the flags give, or else upstream's default.
static Config named_model(const Pretraining *stage, const PretrainOptions *options) {
    if (stage->start.path) return stage->start.config;
    return (Config){.architecture = stage->architecture, .layers = options->depth > 0 ? options->depth : DEFAULT_DEPTH};
}

bool open_data_and_saved_run(Pretraining *stage) {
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

bool needs_plan(const Pretraining *stage) {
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

bool open_tokenizer(Pretraining *stage, const PretrainOptions *options) {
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
bool make_plan(Pretraining *stage, PretrainOptions *options) {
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

void announce_plan(const Pretraining *stage) {
    const Recipe *recipe = &stage->recipe;
    const TrainOptions *train = &recipe->options.train;
    const char *basis = recipe->options.minutes > 0 ? "to the time" : "to the text";
    if (stage->keeps_saved_steps) basis = "as the saved run was";
    double tokens = (double)train->steps * (double)train->step_tokens;
    note("Sized %s: depth %lld, width %lld, rows of %lld tokens; %s%s epochs of the text's %sM tokens", basis,
         (long long)recipe->config.layers, (long long)recipe->config.width, (long long)train->length,
         stage->run.pace ? "about " : "", figure_of(tokens / stage->budget.corpus_tokens).text,
         figure_of(stage->budget.corpus_tokens / 1e6).text);
    if (recipe->options.minutes <= 0 && !stage->keeps_saved_steps && !has_horizon(stage->given))
        note("To size it to a time instead, pass --minutes");
}

static bool pace(const Run *run, Device *device, int64_t step, int64_t *steps) {
    Pretraining *stage = run->stage_data;
    run->options->eval_tokens = stage->eval_tokens;
    return pace_after_step(&stage->pace, run, device, step, steps);
}

void start_pace(Pretraining *stage) {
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
    // Random weights find every token about equally likely, so one batch tells as much of them as all the text would.
    stage->eval_tokens = train->eval_tokens;
    if (!stage->start.path && !stage->saved)
        stage->run.options->eval_tokens = MIN(train->eval_tokens, train->step_tokens);
}

void explain_missed_time(const Pretraining *stage) {
    const double tolerance = 0.2;
    double seconds = 60 * stage->given->minutes;
    double left = seconds_left(stage->given);
    if (left > tolerance * seconds && stage->run.options->steps >= stage->pace.most_steps)
        note("The run ended early, since more epochs of so little text would only teach the model to recite it");
    if (left < -tolerance * seconds)
        note("The run took %s minutes, of which reading the text and compiling took %s",
             figure_of((seconds - left) / 60).text,
             figure_of((stage->pace.first_step_at - stage->given->started_at) / 60).text);
}
