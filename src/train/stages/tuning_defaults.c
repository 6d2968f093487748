// The sizes and rates that no flag gave, from the starting model and the size of the data.
#include "train/stages/tuning_defaults.h"

#include <math.h>

#include "train/batch.h"

enum { UPSTREAM_EVAL_EVERY = 200, UPSTREAM_EVAL_TOKENS = 40 << 19 };
static const double UPSTREAM_LR_FRACTION = 0.8, UPSTREAM_WARMDOWN_RATIO = 0.5;
// The least share of a base run's rates, however small the batch. It falls with the width from what suits a toy model.
static const double TOY_LR_FRACTION = 0.2, TOY_WIDTH = 128;

// AdamW's rates suit SmolLM2-135M at its width. The full rate falls with the width, and an adapter's with its root.
static const double FULL_LR = 1e-4, LORA_LR = 5e-4, REFERENCE_WIDTH = 576, MAX_LR = 2e-3;
static const double DPO_LR_SHARE = 0.1; // DPO drifts from good replies at the rates that teach them

enum { MIN_PLANNED_LENGTH = 512 };
enum { MIN_BATCH = 8, MAX_BATCH = 128, EXAMPLES_FOR_MORE = 4096 };
enum { WANTED_STEPS = 72, MAX_EPOCHS = 10 }; // little data is gone over until the run has about that many steps
enum { PLENTY_OF_EXAMPLES = 5000 };          // from which one epoch is enough
enum { PLENTY_OF_STEPS = 100 };              // in an epoch, from which the base run's batch is kept

enum { MIN_EVAL_TOKENS = 1 << 12, MAX_EVAL_TOKENS = 1 << 17, MAX_VALIDATIONS = 20 };
static const double VALIDATION_TIME_SHARE = 0.05, FORWARD_TIME_SHARE = 1.0 / 3; // of a run's time, and of a step's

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

// Whether pretraining chose that setting for itself (saved_plan.h). A short run's rates are far too high to tune with,
// and its rows too short for a conversation.
static bool was_planned(const Checkpoint *start, const char *name) {
    const json_t *plan = json_object_get(json_object_get(start->meta, "recipe"), "plan");
    return json_object_get(json_object_get(plan, "chosen"), name);
}

static double inherited_rate(const Checkpoint *start, const char *name, double upstreams, double otherwise) {
    return was_planned(start, name) ? upstreams : inherited(start, name, otherwise);
}

void decide_length(TuningOptions *options, const Checkpoint *start) {
    if (options->train.length > 0) return;
    const Config *config = &start->config;
    int64_t row = config->architecture->training->sft_length;
    int64_t length = row ? MIN(row, config->context) : config->context;
    // Where the batch is counted in conversations, the length only says where they are cut.
    if (!asks_for_upstreams_recipe(options)) length = MAX(length, config_default_row(config));
    options->train.length = MAX(1, (int64_t)inherited(start, "max_seq_len", (double)length));
    if (was_planned(start, "max_seq_len")) options->train.length = MAX(options->train.length, MIN_PLANNED_LENGTH);
}

// A power of two that grows with the root of the data.
static int64_t default_batch_size(int64_t examples) {
    int64_t size = MIN_BATCH;
    for (int64_t enough = EXAMPLES_FOR_MORE; size < MAX_BATCH && examples >= enough; enough *= 4) size *= 2;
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
        .embedding = inherited_rate(start, "embedding_lr", PRETRAIN_DEFAULTS.rates.embedding, defaults.embedding),
        .unembedding =
            inherited_rate(start, "unembedding_lr", PRETRAIN_DEFAULTS.rates.unembedding, defaults.unembedding),
        .matrix = inherited_rate(start, "matrix_lr", PRETRAIN_DEFAULTS.rates.matrix, defaults.matrix),
        .scalar = inherited_rate(start, "scalar_lr", PRETRAIN_DEFAULTS.rates.scalar, defaults.scalar),
    };
    train->rates = rates_or(train->rates, rates);
    options->weight_decay = fmax(0, options->weight_decay);
    bool is_adamw = uses_adamw(options);
    if (train->warmdown_ratio < 0)
        train->warmdown_ratio = is_adamw ? 1 - options->warmup_ratio : UPSTREAM_WARMDOWN_RATIO;
    if (is_adamw && options->lr < 0) options->lr = default_adamw_rate(options, &start->config);

    double *fraction = &options->initial_lr_fraction;
    if (*fraction < 0 && options->lr >= 0) *fraction = 1;
    if (*fraction < 0) *fraction = is_upstreams_recipe ? UPSTREAM_LR_FRACTION : default_muon_fraction(options, start);
    // With Muon, --lr is the matrices' rate, and the others keep their proportions to it.
    if (!is_adamw && options->lr >= 0 && train->rates.matrix > 0) *fraction *= options->lr / train->rates.matrix;
}

bool decide_batch(TuningOptions *options, const Checkpoint *start, DataSize data) {
    TrainOptions *train = &options->train;
    bool is_muon = !uses_adamw(options);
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
    if (train->steps <= 0) {
        if (options->epochs < 0) options->epochs = default_epochs(options, data, steps_per_epoch);
        double steps = ceil(options->epochs * steps_per_epoch);
        if (steps > INT32_MAX) return fail_usage("--num-epochs comes to %.0f steps, which is too many", steps);
        train->steps = (int64_t)steps;
    }
    decide_validation(options, data);
    return true;
}
