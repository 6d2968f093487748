// There are two recipes.
//
// - AdamW, as Transformers' Trainer has it: one rate, which falls in a line to 0, and a batch of a few conversations.
//   It is the default for a model that others trained, and for DPO.
// - Muon, as upstream has it: the base run's four rates and its batch, which is counted in tokens. Upstream's flags ask
//   for it. It is also the default for a model that was pretrained with it, whose batch and rates then shrink to suit
//   the data.
//
// This file checks the flags and chooses between the two. tuning_defaults.c then chooses the sizes and the rates.
#include "train/stages/tuning_settings.h"

#include <math.h>

#include "os/progress.h"
#include "train/run.h"

static const char ADAMW[] = "adamw", MUON[] = "muon";

enum { MOMENTUM_WARMUP_STEPS = 300 };

TuningOptions tuning_options_new(Stage starts_from) {
    return (TuningOptions){
        .train = {.seed = 42,
                  .start = {.stage = starts_from, .step = -1},
                  .steps = NOT_GIVEN,
                  .rates = RATES_NOT_GIVEN,
                  .warmdown_ratio = NOT_GIVEN,
                  .eval_every = AS_UPSTREAM,
                  .sample_every = AS_UPSTREAM,
                  .benchmark_every = AS_UPSTREAM,
                  .benchmark_items = 24,
                  .save_every = -1,
                  .resume_step = -1},
        .epochs = NOT_GIVEN,
        .batch_size = NOT_GIVEN,
        .lora = {.rank = NOT_GIVEN, .alpha = NOT_GIVEN},
        .lr = NOT_GIVEN,
        .weight_decay = NOT_GIVEN,
        .max_grad_norm = NOT_GIVEN,
        .initial_lr_fraction = NOT_GIVEN,
        .load_optimizer = NOT_GIVEN,
        .mmlu_epochs = 3,
        .gsm8k_epochs = 4,
    };
}

// ---- The flags ----

static bool uses(const TuningOptions *options, const char *optimizer) {
    return options->optimizer && strcmp(options->optimizer, optimizer) == 0;
}

bool uses_adamw(const TuningOptions *options) { return uses(options, ADAMW); }

// Each of these names a flag of its kind that was given; NULL if there is none.
static const char *flag_for_other_weights(const TuningOptions *options) { // than the layers' matrices
    if (options->train.rates.embedding >= 0) return "--embedding-lr";
    if (options->train.rates.unembedding >= 0) return "--unembedding-lr";
    return options->train.rates.scalar >= 0 ? "--scalar-lr" : NULL;
}

static const char *flag_for_a_rate(const TuningOptions *options) {
    return options->train.rates.matrix >= 0 ? "--matrix-lr" : flag_for_other_weights(options);
}

static const char *flag_for_muon(const TuningOptions *options) {
    return options->load_optimizer == 1 ? "--load-optimizer 1" : flag_for_a_rate(options);
}

bool asks_for_upstreams_recipe(const TuningOptions *options) {
    return options->is_as_upstream || flag_for_muon(options) || options->train.step_tokens > 0 ||
           options->initial_lr_fraction >= 0;
}

bool check_tuning_flags(const TuningOptions *options) {
    const TrainOptions *train = &options->train;
    if (options->epochs == 0) return fail_usage("--num-epochs 0 would train nothing: leave it out to have it chosen");
    if (options->epochs > 0 && train->steps > 0) return fail_usage("pass either --num-epochs or --num-iterations");
    if (options->batch_size > 0 && train->step_tokens > 0)
        return fail_usage("pass either --batch-size, in conversations, or --total-batch-size, in tokens");
    if (options->batch_size > 0 && !train->data.count)
        return fail_usage("--batch-size needs --data: upstream's mixture is batched by --total-batch-size");

    if (train->sample_every > 0 && !train->data.count) return fail_usage("--sample-every needs --data");

    if (options->lr >= 0 && flag_for_a_rate(options))
        return fail_usage("--lr sets every rate, so pass either it or %s", flag_for_a_rate(options));
    if (uses(options, ADAMW) && flag_for_muon(options))
        return fail_usage("%s is for --optimizer muon: adamw starts afresh, and takes --lr", flag_for_muon(options));
    if (options->max_grad_norm >= 0 && (uses(options, MUON) || flag_for_muon(options)))
        return fail_usage("--max-grad-norm is for --optimizer adamw");
    const char *for_base = options->load_optimizer == 1 ? flag_for_muon(options) : flag_for_other_weights(options);
    if (options->lora.rank > 0 && for_base)
        return fail_usage("%s has no effect with --lora-rank, which trains only an adapter", for_base);
    return true;
}

// ---- The method ----

bool was_pretrained_with_muon(const Checkpoint *start) {
    const json_t *weights = json_object_get(json_object_get(start->meta, "recipe"), "starting_weights");
    bool is_from_scratch = json_is_string(weights) && json_string_length(weights) == 0;
    return start->config.architecture->is_upstreams || is_from_scratch;
}

static const char *default_optimizer(const TuningOptions *options, const Checkpoint *start) {
    if (flag_for_muon(options)) return MUON;
    if (options->lr >= 0 || options->max_grad_norm >= 0 || options->lora.rank > 0 || options->beta > 0) return ADAMW;
    return asks_for_upstreams_recipe(options) || was_pretrained_with_muon(start) ? MUON : ADAMW;
}

bool decide_method(TuningOptions *options, const Checkpoint *start) {
    LoraOptions *lora = &options->lora;
    if (lora->rank < 0) { // whoever made the start with LoRA may have no memory for more
        lora->rank = flag_for_muon(options) ? 0 : start->lora.rank;
        if (lora->rank && lora->alpha < 0) lora->alpha = start->lora.alpha;
    }
    if (!lora->rank && lora->alpha >= 0) return fail_usage("--lora-alpha has no effect without --lora-rank");
    if (lora->alpha == 0) return fail_usage("with --lora-alpha 0 the adapter would change nothing");
    if (lora->alpha < 0) lora->alpha = 2 * (double)lora->rank;
    if (!options->optimizer) options->optimizer = default_optimizer(options, start);
    return true;
}

TrainMethod tuning_method(const TuningOptions *options) {
    TrainMethod method = {.lora = options->lora};
    if (!uses(options, ADAMW)) return method;
    method.adamw = PLAIN_ADAMW;
    method.adamw.constants.weight_decay = options->weight_decay;
    if (options->max_grad_norm >= 0) method.adamw.max_norm = options->max_grad_norm;
    return method;
}

// ---- Once all is decided ----

StepSettings tuning_step_settings(const TuningOptions *options, int64_t step) {
    const TrainOptions *train = &options->train;
    double progress = (double)step / (double)train->steps;
    double factor;
    if (progress < options->warmup_ratio)
        factor = fmin(1, (double)(step + 1) / (double)train->steps / options->warmup_ratio);
    else
        factor = warmdown_factor(progress, train->warmdown_ratio, train->final_lr_fraction);
    return (StepSettings){
        .rates = train->rates,
        .lr = options->lr,
        .lr_factor = options->initial_lr_fraction * factor,
        .momentum = 0.85 + 0.10 * fmin(1, (double)step / MOMENTUM_WARMUP_STEPS), // rising to 0.95
        .weight_decay = options->weight_decay,
    };
}

// With upstream's recipe it has just what release 0.1.0 recorded, so that its runs are still recognised.
void add_tuning_recipe(const TuningOptions *options, json_t *recipe) {
    json_object_set_new(recipe, "init_lr_frac", json_real(options->initial_lr_fraction));
    json_object_set_new(recipe, "warmup_ratio", json_real(options->warmup_ratio));
    json_object_set_new(recipe, "load_optimizer", json_boolean(options->load_optimizer));
    if (uses(options, ADAMW)) json_object_set_new(recipe, "lr", json_real(options->lr));
    if (options->weight_decay > 0 || !options->is_as_upstream)
        json_object_set_new(recipe, "weight_decay", json_real(options->weight_decay));
    if (options->is_as_upstream) return;
    json_object_set_new(recipe, "optimizer", json_string(options->optimizer));
    json_object_set_new(recipe, "batch_size", json_integer(options->batch_size));
    if (options->beta > 0) json_object_set_new(recipe, "beta", json_real(options->beta));
}

// As flags, so that a user can copy the line and change one.
void note_tuning_settings(const TuningOptions *options) {
    const TrainOptions *train = &options->train;
    AUTO(text_free) Text line = {0};
    if (options->epochs > 0)
        text_printf(&line, "--num-epochs %g", options->epochs);
    else
        text_printf(&line, "--num-iterations %lld", (long long)train->steps);
    if (options->batch_size)
        text_printf(&line, " --batch-size %lld", (long long)options->batch_size);
    else
        text_printf(&line, " --total-batch-size %lld", (long long)train->step_tokens);
    double lr = options->initial_lr_fraction * (uses(options, ADAMW) ? options->lr : train->rates.matrix);
    text_printf(&line, " --optimizer %s --lr %.3g", options->optimizer, lr);
    if (options->lora.rank)
        text_printf(&line, " --lora-rank %lld --lora-alpha %g", (long long)options->lora.rank, options->lora.alpha);
    if (options->beta > 0) text_printf(&line, " --beta %g", options->beta);
    note("Settings: %s --max-seq-len %lld", line.items, (long long)train->length);
}
