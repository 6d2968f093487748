// There are two recipes.
//
// - AdamW, as Transformers' Trainer has it: one rate, which falls in a line to 0, and a batch of a few conversations.
//   It is the default for a model that others trained, and for DPO.
// - Muon, as upstream has it: the base run's four rates and its batch, which is counted in tokens. Upstream's flags ask
//   for it. It is also the default for a model that was pretrained with it, whose batch and rates then shrink to suit
//   the data.
#include "train/stages/tuning_settings.h"

#include <math.h>

#include "os/progress.h"
#include "train/run.h"

static const char ADAMW[] = "adamw", MUON[] = "muon";

enum { MOMENTUM_WARMUP_STEPS = 300, UPSTREAM_EVAL_EVERY = 200, UPSTREAM_EVAL_TOKENS = 40 << 19 };
static const double UPSTREAM_LR_FRACTION = 0.8, UPSTREAM_WARMDOWN_RATIO = 0.5;
// The least share of a base run's rates, however small the batch. It falls with the width from what suits a toy model.
static const double TOY_LR_FRACTION = 0.2, TOY_WIDTH = 128;

// AdamW's rates suit SmolLM2-135M at its width. The full rate falls with the width, and an adapter's with its root.
static const double FULL_LR = 1e-4, LORA_LR = 5e-4, REFERENCE_WIDTH = 576, MAX_LR = 2e-3;
static const double DPO_LR_SHARE = 0.1; // DPO drifts from good replies at the rates that teach them

enum { MIN_BATCH = 8, MAX_BATCH = 128 };
enum { WANTED_STEPS = 72, MAX_EPOCHS = 10 }; // little data is gone over until the run has about that many steps
enum { PLENTY_OF_EXAMPLES = 5000 };          // from which one epoch is enough
enum { PLENTY_OF_STEPS = 100 };              // in an epoch, from which the base run's batch is kept

enum { MIN_EVAL_TOKENS = 1 << 12, MAX_EVAL_TOKENS = 1 << 17, MAX_VALIDATIONS = 20 };
static const double VALIDATION_TIME_SHARE = 0.05, FORWARD_TIME_SHARE = 1.0 / 3; // of a run's time, and of a step's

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

static bool asks_for_upstreams_recipe(const TuningOptions *options) {
    return options->is_as_upstream || flag_for_muon(options) || options->train.step_tokens > 0 ||
           options->initial_lr_fraction >= 0;
}

bool check_tuning_flags(const TuningOptions *options) {
    const TrainOptions *train = &options->train;
    if (train->steps == 0) return fail_usage("--num-iterations 0 would train nothing: leave it out to have it chosen");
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

static bool was_pretrained_with_muon(const Checkpoint *start) {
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

// ---- Sizes and rates ----

// A setting of the run that made the starting model. Ours are under "recipe". Upstream has its sizes at the top level,
// and its rates under "user_config".
static double inherited(const Checkpoint *start, const char *name, double otherwise) {
    const json_t *objects[] = {json_object_get(start->meta, "recipe"), start->meta,
                               json_object_get(start->meta, "user_config")};
    for (int i = 0; i < COUNT_OF(objects); i++) {
        const json_t *setting = json_object_get(objects[i], name);
        double value = json_number_value(setting);
        if (json_is_number(setting) && value >= 0 && value <= INT32_MAX) return value;
    }
    return otherwise;
}

void decide_length(TuningOptions *options, const Checkpoint *start) {
    if (options->train.length > 0) return;
    const Config *config = &start->config;
    int64_t row = config->architecture->training->sft_length;
    int64_t length = row ? MIN(row, config->context) : config->context;
    // Where the batch is counted in conversations, the length only says where they are cut.
    if (!asks_for_upstreams_recipe(options)) length = MAX(length, config_default_row(config));
    options->train.length = MAX(1, (int64_t)inherited(start, "max_seq_len", (double)length));
}

// A power of two that grows with the root of the data.
static int64_t default_batch_size(int64_t examples) {
    int64_t size = MIN_BATCH;
    while (size < MAX_BATCH && 4 * 2 * size <= (int64_t)sqrt((double)examples)) size *= 2;
    return size;
}

static double default_adamw_rate(const TuningOptions *options, const Config *config) {
    double narrowness = REFERENCE_WIDTH / (double)config->width;
    double lr = fmin(MAX_LR, options->lora.rank ? LORA_LR * sqrt(narrowness) : FULL_LR * narrowness);
    if (options->beta > 0) lr *= DPO_LR_SHARE;
    double digit = pow(10, floor(log10(lr))); // one is kept
    return rint(lr / digit) * digit;
}

// A base run's rates are for half a million tokens a step, and go with the root of that, as in pretraining.
static double default_muon_fraction(const TuningOptions *options, const Checkpoint *start) {
    double fraction = UPSTREAM_LR_FRACTION;
    if (was_pretrained_with_muon(start)) {
        double share = (double)options->train.step_tokens / (double)PRETRAIN_DEFAULTS.sft_batch_tokens;
        double least = TOY_LR_FRACTION * TOY_WIDTH / (double)start->config.width;
        fraction = fmin(fraction, fmax(least, fraction * sqrt(share)));
    }
    return options->beta > 0 ? fraction * DPO_LR_SHARE : fraction;
}

static void decide_rates(TuningOptions *options, const Checkpoint *start, bool is_upstreams_recipe) {
    TrainOptions *train = &options->train;
    LearningRates defaults = start->config.architecture->training->rates;
    LearningRates rates = {
        .embedding = inherited(start, "embedding_lr", defaults.embedding),
        .unembedding = inherited(start, "unembedding_lr", defaults.unembedding),
        .matrix = inherited(start, "matrix_lr", defaults.matrix),
        .scalar = inherited(start, "scalar_lr", defaults.scalar),
    };
    train->rates = rates_or(train->rates, rates);
    options->weight_decay = fmax(0, options->weight_decay);
    bool is_adamw = uses(options, ADAMW);
    if (train->warmdown_ratio < 0) train->warmdown_ratio = is_adamw ? 1 : UPSTREAM_WARMDOWN_RATIO;
    if (is_adamw && options->lr < 0) options->lr = default_adamw_rate(options, &start->config);

    double *fraction = &options->initial_lr_fraction;
    if (*fraction < 0 && options->lr >= 0) *fraction = 1;
    if (*fraction < 0) *fraction = is_upstreams_recipe ? UPSTREAM_LR_FRACTION : default_muon_fraction(options, start);
    // With Muon, --lr is the matrices' rate, and the others keep their proportions to it.
    if (!is_adamw && options->lr >= 0 && train->rates.matrix > 0) *fraction *= options->lr / train->rates.matrix;
}

bool decide_batch(TuningOptions *options, const Checkpoint *start, DataSize data) {
    TrainOptions *train = &options->train;
    bool is_muon = uses(options, MUON);
    bool is_upstreams_recipe = options->is_as_upstream || (is_muon && asks_for_upstreams_recipe(options));
    int64_t base_tokens =
        (int64_t)inherited(start, "total_batch_size", (double)start->config.architecture->training->sft_batch_tokens);
    bool suits_data = is_muon && was_pretrained_with_muon(start) && data.tokens >= PLENTY_OF_STEPS * base_tokens;
    bool counts_tokens = train->step_tokens > 0 || is_upstreams_recipe || suits_data;
    if (options->batch_size > 0 || options->beta > 0) counts_tokens = false;

    if (counts_tokens) {
        options->batch_size = 0;
        if (train->step_tokens <= 0)
            train->step_tokens = round_up(MAX(1, base_tokens), train->length * MAX(1, train->micro_rows));
    } else {
        if (options->batch_size <= 0) options->batch_size = default_batch_size(data.examples);
        train->step_tokens = MAX(1, MIN(options->batch_size, data.examples) * data.tokens / data.examples); // the mean
    }
    // Moments that were gathered from much larger batches would make the first steps too long.
    if (options->load_optimizer < 0) options->load_optimizer = counts_tokens && is_muon && !options->lora.rank;
    decide_rates(options, start, is_upstreams_recipe);
    return !counts_tokens ||
           check_batch_shape(train->step_tokens, train->length, train->micro_rows, 1, &(BatchShape){0});
}

// ---- The run's length, and validation ----

bool validates(const TuningOptions *options) {
    return options->train.eval_every > 0 || options->train.eval_every == AS_UPSTREAM;
}

int64_t tokens_to_hold_out(const TuningOptions *options) {
    return options->train.eval_tokens > 0 ? options->train.eval_tokens : MAX_EVAL_TOKENS;
}

static double default_epochs(const TuningOptions *options, DataSize data, double steps_per_epoch) {
    if (!options->batch_size) return 1;
    double least = data.examples < PLENTY_OF_EXAMPLES && options->beta <= 0 ? 2 : 1;
    return fmax(least, fmin(MAX_EPOCHS, rint(WANTED_STEPS / steps_per_epoch)));
}

static void decide_validation(TuningOptions *options, DataSize data) {
    TrainOptions *train = &options->train;
    if (options->is_as_upstream) {
        if (train->eval_tokens <= 0) train->eval_tokens = UPSTREAM_EVAL_TOKENS;
        if (train->eval_every == AS_UPSTREAM) train->eval_every = UPSTREAM_EVAL_EVERY;
        return;
    }
    double run_tokens = (double)train->steps * (double)train->step_tokens;
    if (train->eval_tokens <= 0)
        train->eval_tokens = (int64_t)fmax(MIN_EVAL_TOKENS, fmin(MAX_EVAL_TOKENS, VALIDATION_TIME_SHARE * run_tokens));
    if (train->eval_every != AS_UPSTREAM) return;
    double tokens = (double)MIN(data.validation_tokens, train->eval_tokens);
    double steps_of_time = FORWARD_TIME_SHARE * tokens / (double)train->step_tokens; // that one validation takes
    int64_t validations = (int64_t)fmin(MAX_VALIDATIONS, VALIDATION_TIME_SHARE * (double)train->steps / steps_of_time);
    train->eval_every = divide_up(train->steps, MAX(1, validations));
}

bool decide_duration(TuningOptions *options, DataSize data, double steps_per_epoch) {
    TrainOptions *train = &options->train;
    if (train->steps > 0) {
        options->epochs = (double)train->steps / steps_per_epoch;
    } else {
        if (options->epochs < 0) options->epochs = default_epochs(options, data, steps_per_epoch);
        double steps = ceil(options->epochs * steps_per_epoch);
        if (steps > INT32_MAX) return fail_usage("--num-epochs comes to %.0f steps, which is too many", steps);
        train->steps = (int64_t)steps;
    }
    decide_validation(options, data);
    return true;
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
    text_printf(&line, "--num-epochs %.3g", options->epochs);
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
